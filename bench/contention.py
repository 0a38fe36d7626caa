"""Times calls after an idle spell and beside a busy process, on one thread and on all.

Arguments name the conditions to run. By default all do.
"""

import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

import blockops as bo
from blockops import _kernels

from . import report

# Busy processes, and seconds between calls.
CONDITIONS = {
    "back to back": (0, 0),
    "50 ms apart": (0, 0.05),
    "beside a busy process": (1, 0),
    "busy, 50 ms apart": (1, 0.05),
    "every core busy": (bo.get_num_threads(), 0),
}
# Threads, and whether they back off.
SETTINGS = {"one thread": (1, True), "all threads": (None, True), "all, never backing off": (None, False)}
TURNS, TURN_SECONDS = 3, 1.5


@contextmanager
def _busy(processes: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _turn(x: np.ndarray, gap: float) -> Iterator[float]:
    end = time.perf_counter() + TURN_SECONDS
    while time.perf_counter() < end:
        if gap:
            time.sleep(gap)
        start = time.perf_counter()
        bo.dropout(x, 0.1, seed=1)
        yield (time.perf_counter() - start) * 1e6


def _rows(x: np.ndarray, conditions: Iterable[str]) -> Iterator[list[str]]:
    for condition in conditions:
        print(condition, file=sys.stderr)
        processes, gap = CONDITIONS[condition]
        samples: dict[str, list[float]] = {name: [] for name in SETTINGS}
        with _busy(processes):
            for name, (threads, backs_off) in [*SETTINGS.items()] * TURNS:
                bo.set_num_threads(threads)
                _kernels.set_backing_off(backs_off)
                samples[name] += _turn(x, gap)
        for name, times in samples.items():
            figures = np.mean(times), np.median(times), max(times), 100 * np.mean(np.array(times) > 2000)
            yield [f"{condition}: {name}", *map(report.figure, figures)]


if __name__ == "__main__":
    print(f"{report.machine()}\nDropout of 2**20 float32 elements\n")
    header = ["Case", "Mean, µs", "Median, µs", "Worst, µs", "Over 2 ms, %"]
    print(report.table(header, _rows(np.ones(2**20, np.float32), sys.argv[1:] or CONDITIONS)))
