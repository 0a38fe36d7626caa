#!/bin/bash
# Runs the Windows wheel under Wine: the core tests, and those of `blockops.torch.enable()`.
source .ci/platforms.sh
[ "$HOST_PLATFORM" = linux-64 ] || fail "Wine needs an x86-64 host"
need_debian wine wine64
use_platform win-64
leave_checkout

# On a file system that tells cases apart, this stray folder of conda's hides Python's `Lib`.
rm -rf "$ENVIRONMENT/lib"
unpack_wheel
# Wine lacks functions that NumPy and PyTorch's OpenMP call, and its C++ runtime mishandles their exceptions.
export WINEPREFIX=$ENVIRONMENTS/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml="
export KMP_AFFINITY=disabled PYTHONPATH=Z:$WORK/$PLATFORM PYTHONUTF8=1
unset BLOCKOPS_NO_SKIPS

# Python needs pipes for its standard streams there.
python() {
    true | wine "$ENVIRONMENT/python.exe" "$@" 2>&1 | tr -d '\r'
}

expect_config "OpenMP: [0-9]+" python
expect_config "^threads: $(nproc)$" python
python -m blockops
expect_working python
python -m pytest -q -rs "${EMULATED_TESTS[@]}" --seeds=10 "$@"

# PyTorch asks for CUDA's packages where pip runs on Linux, so its requirements are spelt out.
torch=$("$PYTHON" -c "import importlib.metadata as m; print(m.version('torch').split('+')[0])")
unpack_packages "$WORK/torch" --no-deps "torch==$torch" filelock fsspec jinja2 markupsafe "mpmath<1.4" networkx \
    setuptools sympy typing-extensions
PYTHONPATH+=";Z:$WORK/torch"
python -m pytest -q tests/torch_adapter/test_torch_enable.py -k "not keeps_to_pytorchs_threads" "$@"
