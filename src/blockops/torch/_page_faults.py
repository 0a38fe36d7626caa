"""Counts the page faults of this process, and estimates what they cost."""

import mmap
import sys
import time

_PROBE_BYTES = 2**20  # too small for a huge page


def count_faults() -> int:
    """Those that need no disk. It is always 0 off Linux, where the manual's recipe does not apply."""
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def seconds_per_fault() -> float:
    """The time to fault in a fresh page and give it back, which differs severalfold between machines."""
    pages, best = _PROBE_BYTES // mmap.PAGESIZE, float("inf")
    for _ in range(5):
        start = time.perf_counter()
        with mmap.mmap(-1, _PROBE_BYTES, access=mmap.ACCESS_COPY) as memory:
            memory[:: mmap.PAGESIZE] = bytes(pages)
        best = min(best, time.perf_counter() - start)
    return best / pages
