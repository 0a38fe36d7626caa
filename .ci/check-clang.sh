#!/bin/bash
# Tests a Clang build with OpenMP. On x86-64 its AVX-512 is emulated, so that path runs on any AVX2 CPU.
source .ci/common.sh
need_debian clang libomp-dev libsimde-dev

export CC=clang BLOCKOPS_CFLAGS="$WARNINGS -DBO_QUICK_BUILD"
expected_isa=portable
if [ "$(uname -m)" = x86_64 ]; then
    BLOCKOPS_CFLAGS+=" -mno-avx512f -Wno-psabi -include .ci/avx512_emulation.h"
    # setup.py does not see that objects depend on a header given by a flag.
    BLOCKOPS_CFLAGS+=" -DBO_EMULATION_CHECKSUM=$(cksum <.ci/avx512_emulation.h | cut -d' ' -f1)"
    expected_isa=avx512
fi
enter_build clang

expect_config "compiler: .*Clang" "$PYTHON"
expect_config "OpenMP: [0-9]+" "$PYTHON"
expect_config "instruction set: $expected_isa " "$PYTHON"
expect_same_bits "$PYTHON"
"$PYTHON" -m pytest -q "${CORE_TESTS[@]}" --seeds=10
