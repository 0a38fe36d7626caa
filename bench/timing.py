"""Times contenders in turns, so that a noisy spell cannot favour one of them."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import torch

import blockops as bo

Call = Callable[[], object]
Contenders = dict[str, Call]
Seconds = dict[str, float]

OURS, FLOOR, NUMPY, PYTORCH, JAX = "blockops", "floor", "NumPy", "PyTorch", "JAX"
SLOW_PEERS = NUMPY, "scikit-image", "xarray", "accelerated xarray"


class Case(NamedTuple):
    """`prepare` makes the inputs and checks the contenders' results against each other."""

    group: str
    name: str
    prepare: Callable[[], Contenders]
    threads: int | None = None  # for every library; by default each takes all


@contextlib.contextmanager
def on_threads(count: int | None) -> Iterator[None]:
    libraries = [
        (bo.set_num_threads, None),
        (cv2.setNumThreads, -1),
        (torch.set_num_threads, torch.get_num_threads()),
    ]
    for set_count, _ in libraries if count else ():
        set_count(count)
    try:
        yield
    finally:
        for set_count, default in libraries if count else ():
            set_count(default)


def _wait_for_idle_threads() -> None:
    """A thread pool that is still spinning would take a core from the next contender."""
    for _ in range(200):
        used = time.process_time()
        time.sleep(0.002)
        if time.process_time() - used < 0.0005:
            return


def _durations(call: Call, seconds: float) -> list[float]:
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    return [end - start for start, end in pairwise(marks)]


def measure(contenders: Contenders, turns: int, turn_seconds: float) -> Seconds:
    """The median call of each contender's best turn. A turn starts with a warm-up a third as long."""
    best = dict.fromkeys(contenders, float("inf"))
    for turn in range(turns):
        for name, call in contenders.items():
            if turn and name.startswith(SLOW_PEERS) and best[name] > 3 * turn_seconds:
                continue  # it would take most of the run
            _wait_for_idle_threads()
            _durations(call, turn_seconds / 3)
            best[name] = min(best[name], statistics.median(_durations(call, turn_seconds)))
    return best
