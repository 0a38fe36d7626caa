"""Runs the benchmark. Each ratio is a contender's time over ours, so above 1 we are faster."""

import argparse
import json
import re
import sys
import traceback
from pathlib import Path

import blockops as bo

from . import (
    attention,
    chart,
    data,
    dropout,
    dropout_cliffs,
    jax,
    keras,
    noise,
    passes,
    plain_attention,
    pooling,
    pooling_cliffs,
    pretrained,
    pytorch,
    report,
    small_calls,
    sparse,
    statistics,
)
from .targets import Results
from .timing import measure, on_threads

# The seconds of a turn, and how many turns stand for one. To show 1%, contenders must alternate often.
TURNS = dict.fromkeys(("PyTorch models", "compiled models", "attention", "JAX models"), (0.4, 1)) | {
    "Keras models": (0.4, 1),
    "plain attention inference": (0.2, 1),
    "plain attention training": (0.2, 1),
    "pretrained inference": (0.3, 1),
    "pretrained LoRA": (0.3, 1),
    "batch 1": (0.03, 6),
    "single passes": (0.003, 2),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in 'group: case'")
    parser.add_argument("--turns", type=int, default=5, help="turns for each contender")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), help="receives the timings")
    parser.add_argument("--chart", type=Path, default=Path("build/bench.png"), help="receives the chart")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    modules = (
        dropout,
        dropout_cliffs,
        noise,
        pooling,
        passes,
        pooling_cliffs,
        data,
        small_calls,
        sparse,
        pytorch,
        attention,
        plain_attention,
        pretrained,
        jax,
        keras,
        # Last, because stock PyTorch's tiled attention is many times slower once Numba has started threads.
        statistics,
    )
    cases = [case for module in modules for case in module.cases()]
    cases = [case for case in cases if re.search(options.filter, f"{case.group}: {case.name}")]
    if not cases:
        sys.exit(f"no case matches {options.filter!r}")
    results: Results = {}
    failures = []
    for number, (group, name, prepare, threads) in enumerate(cases, 1):
        turn_seconds, repeats = TURNS.get(group, (0.03, 1))
        try:
            with on_threads(threads):
                seconds = measure(prepare(), options.turns * repeats, turn_seconds)
        except Exception:
            traceback.print_exc()
            failures.append(f"{group}: {name}")
            continue
        results.setdefault(group, {})[name] = seconds
        print(f"[{number}/{len(cases)}] {group}: {name}: {report.one_line(seconds)}", file=sys.stderr)
    saved = {
        name: [pytorch.saved_bytes(name, enabled) for enabled in (True, False)]
        for name in results.get("PyTorch models", ())
    }

    print(f"{report.machine()}\n\n## Targets\n\n{report.targets_table(results, bo.isa())}")
    for group, timings in results.items():
        print(f"\n## {group[0].upper()}{group[1:]}\n\n{report.cases_table(timings)}")
    if saved:
        rows = ([name, *(f"{size / 2**20:.1f}" for size in sizes)] for name, sizes in saved.items())
        print(f"\n## Saved for backward\n\n{report.table(['Model', 'blockops, MiB', 'PyTorch, MiB'], rows)}")
    if "JAX models" in results:
        temporary = {name: jax.temporary_bytes(name) for name in results["JAX models"]}
        rows = ([name, *(f"{size / 2**20:.1f}" for size in sizes)] for name, sizes in temporary.items())
        print(f"\n## Temporary memory\n\n{report.table(['Model', 'blockops, MiB', 'JAX, MiB'], rows)}")
    for path in (options.json, options.chart):
        path.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(
        json.dumps({"machine": report.machine(), "seconds": results, "saved_bytes": saved})
    )
    chart.draw(results, report.machine().split(";")[0], options.chart)
    if failures:
        sys.exit(f"these cases failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
