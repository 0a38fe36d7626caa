"""Prints what a bug report should quote. The exit status is 1 if a known answer is wrong."""

import argparse
import sys

from ._report import answers, machine, timings


def main() -> int:
    argparse.ArgumentParser(prog="python -m blockops", description=__doc__).parse_args()
    # What was printed must survive a crash, also in a file.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    machine.show()
    print()
    are_right = answers.show()
    print()
    timings.show()
    print()
    machine.show_thread_pools()
    return 0 if are_right else 1


if __name__ == "__main__":
    sys.exit(main())
