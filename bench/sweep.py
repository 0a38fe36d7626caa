"""Times seeded random cases, and ranks them by their ratios to the fastest peer and to the floor."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import torch

import blockops as bo

from . import dropout, report
from .arrays import random_array
from .pooling_problem import Pooling
from .targets import PEERS, over_peers
from .timing import FLOOR, OURS, Contenders, Seconds, measure

FLOATS = ["float32"] * 4 + ["float16", "bfloat16", "float64"]
LEAST_ELEMENTS, MOST_ELEMENTS = 10_000, 24_000_000


class Trial(NamedTuple):
    name: str
    threads: int
    streams: bool  # it is out of cache, and reads each input once
    prepare: Callable[[], Contenders]


def _log_uniform(rng: np.random.Generator, least: int, most: int) -> int:
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def _shape(rng: np.random.Generator) -> tuple[int, ...]:
    rank = rng.choice([1, 2, 2, 3])
    while True:
        sizes = [_log_uniform(rng, 7, 512) for _ in range(rank)]
        shape = (_log_uniform(rng, 1, 64), _log_uniform(rng, 1, 2048), *sizes)
        if LEAST_ELEMENTS <= math.prod(shape) <= MOST_ELEMENTS:
            return shape


def _window(rng: np.random.Generator, kind: str) -> tuple[int, ...]:
    if kind != "lp" and rng.random() < 0.2:
        return (int(rng.choice([1, 1, 2, 3, 7])),)
    stride = int(rng.integers(1, 5))
    kernel = max(2, stride) if rng.random() < 0.5 else int(rng.choice([2, 3, 3, 5, 7]))
    return kernel, stride, kernel // 2 if kind != "lp" and kernel > stride and rng.random() < 0.6 else 0


def trial(seed: int, cache_bytes: float) -> Trial:
    rng = np.random.default_rng(seed)
    kind = str(rng.choice(["max"] * 4 + ["avg"] * 4 + ["lp", "dropout"]))
    shape, window, threads = _shape(rng), _window(rng, kind), int(rng.integers(1, 3))
    channels_last, training = bool(rng.random() < 0.5), bool(rng.random() < 0.4) and kind != "dropout"
    takes_integers = kind == "max" and not training and len(window) > 1
    dtype = str(rng.choice(FLOATS + ["uint8", "int32"] * takes_integers))
    problem = Pooling(kind, shape, window, channels_last, training, dtype)
    is_large = math.prod(shape) * random_array((1,), dtype).itemsize > cache_bytes
    details = f"{dtype}, {'training' if training else 'inference'}, {threads} thr."
    if kind == "dropout":
        name = re.sub(r" (\d+,\d+,\d+|to \d+)", "", problem.name)
        return Trial(
            f"{name}, {details}",
            threads,
            is_large,
            lambda: dropout.against_peers(random_array(shape, dtype, channels_last), with_onnx=False),
        )
    overlaps = window[0] > window[1] if len(window) > 1 else any(size % window[0] for size in shape[2:])
    return Trial(
        f"{problem.name}, {details}", threads, is_large and not overlaps, lambda: problem.contenders(False)
    )


def _ranking(title: str, ratios: dict[str, float], results: dict[str, Seconds], worst: Callable) -> str:
    if not ratios:
        return f"{title}: no cases"
    ranked = sorted(ratios, key=ratios.__getitem__, reverse=worst is max)[: math.ceil(len(ratios) / 10)]
    mean, extreme = geometric_mean(ratios.values()), worst(ratios.values())
    summary = f"{title}: {len(ratios)} cases, geometric mean {mean:.2f}, worst {extreme:.2f}"
    return f"{summary}\n\n{report.cases_table({name: results[name] for name in ranked})}\n"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.sweep", description=__doc__)
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in a case's name")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--cache", type=float, default=32, help="MiB; a larger input is out of cache")
    parser.add_argument("--json", type=Path, default=Path("build/sweep.json"), help="receives the timings")
    options = parser.parse_args()

    machine, results, streaming = report.machine(), {}, []
    for seed in range(options.first, options.first + options.cases):
        case = trial(seed, options.cache * 2**20)
        name = f"{seed}: {case.name}"
        if not re.search(options.filter, name):
            continue
        bo.set_num_threads(case.threads)
        torch.set_num_threads(case.threads)
        results[name] = measure(case.prepare(), 2, 0.015)
        streaming += [name] * case.streams
        print(f"{name}: {report.one_line(results[name])}", file=sys.stderr)

    peered = {name: over_peers(s) for name, s in results.items() if any(n.startswith(PEERS) for n in s)}
    floored = {name: results[name][OURS] / results[name][FLOOR] for name in streaming}
    print(f"{machine}\n")
    print(_ranking("Speed over the fastest peer", peered, results, min))
    print(_ranking("Time over the floor, out of cache and without overlap", floored, results, max))
    print(f"Slower than a peer: {sum(ratio < 1 for ratio in peered.values())}")
    print(f"Over 1.5 times the floor: {sum(ratio > 1.5 for ratio in floored.values())}")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps({"machine": machine, "seconds": results, "streaming": streaming}))


if __name__ == "__main__":
    main()
