"""Timings as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import blockops as bo

from .targets import PEERS, Outcome, Results, fastest, outcomes
from .timing import FLOOR, OURS, Seconds


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "onnxruntime"))
    cpu = model[1] if model else platform.machine()
    return (
        f"{cpu}, {bo.get_num_threads()} threads, {bo.isa()}; Python {platform.python_version()}, {packages}"
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _libraries(cases: Iterable[Seconds]) -> list[str]:
    """A library that was tried in several ways is shown once, at its best."""
    names = dict.fromkeys(name.split(",")[0] for seconds in cases for name in seconds if name != OURS)
    return sorted(names, key=FLOOR.__eq__)


def _ratio(seconds: Seconds, library: str) -> str:
    is_present = any(name.startswith(library) for name in seconds)
    return figure(fastest(seconds, library) / seconds[OURS]) if is_present else ""


def one_line(seconds: Seconds) -> str:
    ratios = (f"{library} {_ratio(seconds, library)}" for library in _libraries([seconds]))
    return f"{figure(seconds[OURS] * 1e6)} µs; {', '.join(ratios)}"


def _peers_that_ran(cases: dict[str, Seconds]) -> str:
    """Empty unless several peers compete."""
    peers = [library for library in _libraries(cases.values()) if library in PEERS]
    ran = [[peer for peer in peers if _ratio(seconds, peer)] for seconds in cases.values()]
    winners = [
        min(present, key=partial(fastest, seconds), default=None)
        for seconds, present in zip(cases.values(), ran, strict=True)
    ]
    counts = (
        f"{peer} ran in {sum(peer in present for present in ran)} and was fastest in {winners.count(peer)}"
        for peer in peers
    )
    return f"\n\nPeers, of {len(cases)} cases: {'; '.join(counts)}." if len(peers) > 1 else ""


def cases_table(cases: dict[str, Seconds]) -> str:
    libraries = _libraries(cases.values())
    rows = (
        [name, figure(seconds[OURS] * 1e6), *(_ratio(seconds, library) for library in libraries)]
        for name, seconds in cases.items()
    )
    return table(["Case", "blockops, µs", *libraries], rows) + _peers_that_ran(cases)


def _target_row(outcome: Outcome) -> list[str]:
    target = outcome.target
    return [
        f"{', '.join(filter(None, (target.group, target.part)))}: {target.what}",
        f"{'≤' if target.is_ceiling else '≥'} {target.goal:g}",
        figure(outcome.reached),
        "" if outcome.of_floor is None else f"{outcome.of_floor:.0%}",
        "yes" if outcome.is_met else "at the floor" if outcome.is_met_at_the_floor else "**no**",
    ]


def targets_table(results: Results, isa: str) -> str:
    header = ["Target", "Goal", "Reached", "Of the floor", "Met"]
    return table(header, map(_target_row, outcomes(results, isa)))
