#!/bin/bash
# Shows that the Linux wheels choose the right kernels on old CPUs and give the same bits, under qemu.
# The architecture that is not the host's also runs the kernel tests there, but for the rarer floats.
source .ci/qemu.sh
leave_checkout

# A host may pin OpenBLAS to kernels that this CPU lacks, with OPENBLAS_CORETYPE. So this NumPy has the reference BLAS.
CONDA_OVERRIDE_GLIBC=2.17 need_conda netlib-numpy linux-64 "python=$OLDEST_PYTHON" numpy=1.26 "libblas=*=*netlib"
emulate linux-64 Nehalem "$ENVIRONMENTS/netlib-numpy/lib/python$OLDEST_PYTHON/site-packages"
expect_config "instruction set: portable \(available: portable\)" "$python"
expect_same_bits "$python"

emulate linux-64 $HASWELL
expect_config "instruction set: avx2 \(available: portable, avx2\)" "$python"
BLOCKOPS_ISA=avx2 expect_same_bits "$python"
[ "$PLATFORM" = "$HOST_PLATFORM" ] || "$python" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=10 -k "not ($RARER_FLOATS)" "$@"

emulate linux-aarch64 $OLDEST_ARM
expect_config "NumPy .*, aarch64" "$python"
expect_config "OpenMP: [0-9]+" "$python"
expect_same_bits "$python"
[ "$PLATFORM" = "$HOST_PLATFORM" ] || "$python" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=10 -k "not ($RARER_FLOATS)" "$@"
