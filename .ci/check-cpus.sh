#!/bin/bash
# Shows that the Linux wheels choose the right kernels on old CPUs and give the same bits, under qemu.
# The architecture that is not the host's also runs the kernel tests there, but for the rarer floats.
source .ci/qemu.sh
leave_checkout

emulate linux-64 Nehalem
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
