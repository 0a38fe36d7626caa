#!/bin/bash
# Runs the quick tests, under ASan and UBSan. Of the adapters', it takes those of their native code.
# Arguments choose other tests.
source .ci/common.sh

# Python compiles with -fwrapv, which would hide signed overflow.
export CC=gcc BLOCKOPS_CFLAGS="-O1 -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all"
BLOCKOPS_CFLAGS+=" -DBO_QUICK_BUILD"
enter_build sanitizers

# ASan can intercept PyTorch's C++ exceptions only if libstdc++ is loaded at the start.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
export LD_PRELOAD
# Python does not free everything at exit, so tests/safety/test_leaks.py looks for leaks instead.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1

expect_config "^$PWD/src/" "$PYTHON"
expect_same_bits "$PYTHON"
# Capturing file descriptors would swallow the report of a process that aborts.
"$PYTHON" -m pytest -q --capture=sys --seeds=10 --ignore=tests/{dask,keras,xarray}_adapter \
    --ignore=tests/jax_adapter/test_jax_{cache,export,flax,nnx,sharding,transformations}.py "$@"
