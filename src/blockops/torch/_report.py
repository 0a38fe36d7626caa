"""`report`: what the switch does for one step of a user's model."""

import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import torch

from .._core.arguments import integer, show
from ._calls import Calls, find_calls, has_switched
from ._page_faults import count_faults, seconds_per_fault
from ._private import is_profiling
from ._switch import disable, enable

Step = Callable[[], object]

# Below this share of a step, page faults are not worth a user's attention.
_REAL_SHARE = 0.05
_RECIPE = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000"


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` found. It prints as a table.

    Attributes
    ----------
    stock_seconds, blockops_seconds : float
        The median time of a step without blockops, and with it.
    taken, missed : tuple
        The table's rows, longest first. Each has `operation`, `shape`, `times`, `seconds`, `reason` and
        `remedy`. The shape is that of the call's first tensor. Attention that is written out as products and
        a softmax has the shape of its weights, and the time of its forward pass.
    page_faults : int
        The page faults of one step with blockops. They are counted only on Linux.
    page_fault_share : float
        Their estimated share of the step's processor time. It is printed if it is 5% or more.
    """

    stock_seconds: float
    blockops_seconds: float
    taken: tuple[Calls, ...]
    missed: tuple[Calls, ...]
    page_faults: int  # in a step with blockops
    page_fault_share: float  # of that step's processor time; an estimate

    @property
    def speedup(self) -> float:
        """How many times as fast the step is with blockops."""
        return self.stock_seconds / self.blockops_seconds

    def __repr__(self) -> str:
        misses = list(dict.fromkeys((calls.reason, calls.remedy) for calls in self.missed))
        rows = [_row(calls, "taken") for calls in self.taken]
        rows += [_row(calls, f"missed [{misses.index(calls[-2:]) + 1}]") for calls in self.missed]
        notes = [f"[{number}] {' '.join(miss)}" for number, miss in enumerate(misses, 1)]
        if self.page_fault_share >= _REAL_SHARE:
            notes.append(
                f"A step has {self.page_faults:,} page faults, which take about {self.page_fault_share:.0%} "
                f"of its processor time. Start Python with {_RECIPE}. "
                'See "Page faults" in docs/pytorch.md.'
            )
        times = (
            f"A step takes {self.stock_seconds * 1e3:,.2f} ms on PyTorch and "
            f"{self.blockops_seconds * 1e3:,.2f} ms with blockops, which is {self.speedup:.2f} times as fast."
        )
        table = _table(rows) if rows else "The step's thread ran no dropout, pooling or attention."
        return "\n\n".join([times, table, *(textwrap.fill(note, 100) for note in notes)])


def _row(calls: Calls, fate: str) -> Sequence[str]:
    shape = " x ".join(map(str, calls.shape))
    return calls.operation, shape, f"{calls.times:,}", f"{calls.seconds * 1e3:,.2f}", fate


def _table(rows: Sequence[Sequence[str]]) -> str:
    rows = [("Operation", "Shape", "Calls", "ms", "blockops"), *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<>><", widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in rows)


class _Run(NamedTuple):
    seconds: float
    processor_seconds: float
    page_faults: int


def _time(step: Step, switch: Callable[[], Any]) -> _Run:
    with switch():
        faults, used, start = count_faults(), time.process_time(), time.perf_counter()
        step()
        return _Run(time.perf_counter() - start, time.process_time() - used, count_faults() - faults)


def _profile(step: Step, switch: Callable[[], Any]) -> Any:
    """Unlike a mode or a hook, the profiler does not change the route that PyTorch takes."""
    with switch(), torch.autograd.profiler.profile(record_shapes=True) as profile:
        step()
    return profile.function_events


def report(step: Step, *, repeats: int = 5) -> Report:
    """Times `step` with and without blockops, and lists the calls that blockops took and missed.

    Parameters
    ----------
    step : callable
        It takes no arguments, and is called `2 * repeats + 4` times. Whatever it changes stays changed.
    repeats : int
        The number of timed calls each way, of which the median is reported.

    Returns
    -------
    Report

    Raises
    ------
    ValueError
        If `step` calls `enable` itself.
    RuntimeError
        If PyTorch's profiler is already running.

    Notes
    -----
    The switch and PyTorch's CPU generator are left as they were, even if `step` raises. Other threads see
    the switch flip meanwhile. The explicit functions and the compile back end ignore the switch, so they
    run on blockops in both timings.

    The list comes from PyTorch's profiler, which sees only the calling thread and may log to stderr.
    """
    if not callable(step):
        raise TypeError(f"step must be a function that takes no arguments, got {show(step)}")
    repeats = integer("repeats", repeats, 1)
    if is_profiling():
        raise RuntimeError("report uses PyTorch's profiler, so it cannot run inside another profile")
    with torch.random.fork_rng(devices=[]):
        # The first calls warm up. After them the two sides take turns, so that both meet the same noise.
        _time(step, enable), _time(step, disable)
        if has_switched(_profile(step, disable)):
            raise ValueError("step turns blockops on itself, so report cannot time it without blockops")
        calls = find_calls(_profile(step, enable))
        turns = [(_time(step, disable), _time(step, enable)) for _ in range(repeats)]
    stock, ours = (_Run(*map(median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True))
    fault_share = ours.page_faults * seconds_per_fault() / max(ours.processor_seconds, ours.seconds)
    return Report(
        stock_seconds=stock.seconds,
        blockops_seconds=ours.seconds,
        taken=tuple(each for each in calls if not each.reason),
        missed=tuple(each for each in calls if each.reason),
        page_faults=int(ours.page_faults),
        page_fault_share=min(fault_share, 1),
    )
