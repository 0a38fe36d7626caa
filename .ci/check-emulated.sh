#!/bin/bash
# Runs the core tests on the Linux wheel of the architecture that is not the host's, under qemu.
source .ci/qemu.sh
leave_checkout

case $OTHER_PLATFORM in
linux-64) emulate linux-64 $HASWELL ;;
*) emulate linux-aarch64 $OLDEST_ARM ;;
esac
"$python" -m blockops
expect_working "$python"
"$python" -m pytest -q "${EMULATED_TESTS[@]}" --seeds=3 "$@"
