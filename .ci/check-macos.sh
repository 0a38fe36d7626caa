#!/bin/bash
# Compiles and links every module for macOS on arm64, with zig. Nothing is run.
source .ci/platforms.sh
need_debian llvm
use_platform osx-arm64
enter_platform_copy macos

zig=$("$PYTHON" -c "import ziglang; print(ziglang.__path__[0])")/zig
export CC="$zig cc -target aarch64-macos.11.0" CFLAGS=-DNDEBUG
# As with python.org's Python, the name of the platform does not tell the architecture.
export _PYTHON_HOST_PLATFORM=macosx-11.0-universal2
# With Python's library in the link, a name that macOS lacks is an error.
export LDSHARED="$CC -shared $ENVIRONMENT/lib/libpython$OLDEST_PYTHON.dylib"
export BLOCKOPS_CFLAGS="$WARNINGS $QUICK" ZIG_GLOBAL_CACHE_DIR=$PWD/build/zig ZIG_LOCAL_CACHE_DIR=$PWD/build/zig
quietly "$PYTHON" setup.py build_ext

find build/lib.wheel -name '*.so' -exec llvm-objdump --macho --dylibs-used {} +
symbols=$(llvm-nm build/lib.wheel/blockops/_kernels.abi3.so)
grep " U _dispatch_apply_f" <<<"$symbols" || fail "the build does not take its threads from the system"
! grep -E " U _+(kmpc|omp|GOMP)_" <<<"$symbols" || fail "the build needs an OpenMP runtime"
grep " _bo_neon_kernels" <<<"$symbols" || fail "the build has no NEON kernels"
