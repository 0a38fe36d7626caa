#!/bin/bash
# Runs the core tests on the Linux wheel of the architecture that is not the host's, under qemu.
# The digests and most kernel tests are left to check-cpus.sh.
source .ci/qemu.sh
leave_checkout

case $OTHER_PLATFORM in
linux-64) emulate linux-64 $HASWELL ;;
*) emulate linux-aarch64 $OLDEST_ARM ;;
esac
"$python" -m blockops

options=(--seeds=3)
for file in "${KERNEL_TESTS[@]}"; do [ ! -f "$file" ] || options+=("--ignore=$file"); done
# qemu ignores limits on memory and advice on pages, stretches CPU time, and cannot fork safely beside threads.
options+=(--ignore=tests/safety/test_{size_limits,wrong_arguments,interrupts,fork}.py
    --deselect=tests/safety/test_spare_memory.py::test_numpys_switch_for_huge_pages_is_honoured
    --deselect=tests/safety/test_thread_counts.py::test_no_more_threads_start_than_the_work_and_the_cpus_can_use)
"$python" -m pytest -q "${EMULATED_TESTS[@]}" "${options[@]}" "$@"
"$python" -m pytest -q "${KERNEL_TESTS[@]}" --seeds=10 -k "$RARER_FLOATS" "$@"
