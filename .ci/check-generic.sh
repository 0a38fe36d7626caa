#!/bin/bash
# Tests the target that has no intrinsics, which any other CPU would be built for.
source .ci/common.sh

BLOCKOPS_TARGET=generic BLOCKOPS_CFLAGS=$WARNINGS enter_build generic
expect_config "instruction set: portable \(available: portable\)" "$PYTHON"
expect_same_bits "$PYTHON"
"$PYTHON" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=30
