#!/bin/bash
# Runs the executor of macOS on Linux, with Apple's open-source libdispatch. Only the binding is compiled anew.
source .ci/platforms.sh
need_conda libdispatch "$HOST_PLATFORM" libdispatch

library=$ENVIRONMENTS/libdispatch
# Its headers use two macros of Clang's, which GCC has only from release 14.
mkdir -p "$BUILDS"
printf '#ifndef %s\n#define %s(name) 0\n#endif\n' __has_feature{,} __has_extension{,} >"$BUILDS/clang_macros.h"
export BLOCKOPS_MODULE_CFLAGS="-DBO_DISPATCH -isystem $library/include -include $BUILDS/clang_macros.h"
export BLOCKOPS_OPENMP=0 LDFLAGS="-Wl,--no-as-needed $library/lib/libdispatch.so -Wl,-rpath,$library/lib"
enter_build dispatch

expect_config "dispatch_apply" "$PYTHON"
OMP_NUM_THREADS=3 expect_config "^threads: 3$" "$PYTHON"
expect_same_bits "$PYTHON"
"$PYTHON" - <<'END'
import os, numpy, blockops
before = len(os.listdir("/proc/self/task"))
blockops.dropout(numpy.ones(1 << 24), seed=0)
assert len(os.listdir("/proc/self/task")) > before, "no thread was started"
END
"$PYTHON" -m pytest -q tests/safety/test_{thread_safety,fork,float_mode,interrupts,thread_counts}.py \
    -m "not slow" -k "not (openmp_has or omp_thread_limit or threads_start or threads_that_run or affinity)" "$@"
