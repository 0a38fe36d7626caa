#!/bin/bash
# Links a C program to the library alone, and runs it: as it is built for users, and under ThreadSanitizer.
source .ci/common.sh

# Usage: run_program NAME FLAGS..., with the library that the last build left in this folder.
run_program() {
    cc -std=c11 -D_POSIX_C_SOURCE=200809L -O1 $WARNINGS "${@:2}" -Isrc/blockops/cpu tests/c/library_test.c \
        @build/library.objects -lm -pthread -o "$BUILDS/$1"
    # ThreadSanitizer does not know the widest address randomisation of newer kernels.
    setarch --addr-no-randomize "$BUILDS/$1"
}

run_program library_test

BLOCKOPS_CFLAGS="-O1 -g1 -fsanitize=thread -DBO_QUICK_BUILD" enter_build threads
TSAN_OPTIONS=halt_on_error=1 run_program library_test_tsan -g1 -fsanitize=thread
