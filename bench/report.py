"""Timings as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import blockops as bo

from .targets import Results, fastest, outcomes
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


def cases_table(cases: dict[str, Seconds]) -> str:
    libraries = _libraries(cases.values())
    rows = (
        [name, figure(seconds[OURS] * 1e6), *(_ratio(seconds, library) for library in libraries)]
        for name, seconds in cases.items()
    )
    return table(["Case", "blockops, µs", *libraries], rows)


def targets_table(results: Results, isa: str) -> str:
    rows = (
        [
            f"{', '.join(filter(None, (target.group, target.part)))}: {target.what}",
            f"{'≤' if target.is_ceiling else '≥'} {target.goal:g}",
            figure(reached),
            "yes" if is_met else "**no**",
        ]
        for target, reached, is_met in outcomes(results, isa)
    )
    return table(["Target", "Goal", "Reached", "Met"], rows)
