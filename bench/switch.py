"""Times the PyTorch adapter beside processes that cannot share one with it.

One of them has never called `enable()`, so it is stock PyTorch with no kernel replaced. The other imports
another build of blockops, such as the last release. The processes take turns.
"""

import argparse
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import median
from typing import NamedTuple

import torch

import blockops.torch as bt

from .models import MODELS, Model
from .pytorch import COMPILED, OPERATIONS, step
from .timing import Call, measure

STOCK, OFF, ON, OTHER = "stock", "switched off", "switched on", "other build"


class Comparison(NamedTuple):
    prepare: Callable[[], Call]
    contenders: tuple[str, ...]  # the first is compared with each of the others
    turn_seconds: float


def _model(build: Callable[[], Model], training: bool = True, compiled: bool = False) -> Call:
    torch.manual_seed(0)
    model, x = build()
    model = torch.compile(model, backend="blockops") if compiled else model.train(training)
    return partial(step, model, x) if training else partial(torch.inference_mode()(model), x)


def _operation(name: str) -> Call:
    return partial(OPERATIONS[name], torch.randn(1, 4, 8, 8))


EXPLICIT = {"dropout": 0.1, "max_pool2d": 2, "avg_pool2d": 2}


def _explicit(name: str, requires_grad: bool) -> Call:
    x = torch.randn(1, 4, 8, 8, requires_grad=requires_grad)
    return partial(getattr(bt.functional, name), x, EXPLICIT[name])


def _empty_block() -> None:
    with bt.enable():
        pass


COMPARISONS = {
    **{
        f"step: {name}": Comparison(partial(_model, build), (ON, OTHER), 0.06)
        for name, build in MODELS.items()
    },
    **{
        f"compiled step: {name}": Comparison(partial(_model, build, compiled=True), (OFF, OTHER), 0.06)
        for name, build in COMPILED.items()
    },
    **{
        f"batch 1: {name}, {mode}": Comparison(
            partial(_model, partial(build, batch=1), mode == "training"), (ON, STOCK), 0.02
        )
        for name, build in MODELS.items()
        for mode in ("inference", "training")
    },
    **{f"call: {name}": Comparison(partial(_operation, name), (OFF, STOCK), 0.003) for name in OPERATIONS},
    **{
        f"call, switched on: {name}": Comparison(partial(_operation, name), (ON, STOCK), 0.003)
        for name in OPERATIONS
    },
    **{
        f"explicit: {name}{', with grad' * records}": Comparison(
            partial(_explicit, name, records), (OFF, OTHER), 0.003
        )
        for name in EXPLICIT
        for records in (False, True)
    },
    "switch: a decorated call": Comparison(lambda: bt.enable(int), (OFF,), 0.003),
    "switch: a with block": Comparison(lambda: _empty_block, (OFF,), 0.003),
}


@cache
def _prepared(name: str) -> Call:
    call = COMPARISONS[name].prepare()
    call(), torch.ones(2**20).sum()  # threads that start later would inherit one core
    return call


def _turn(name: str, contender: str) -> float:
    if contender != STOCK:
        bt.enable()
    if contender == OFF or (contender == OTHER and name.startswith("compiled")):
        bt.disable()
    call, cpus = _prepared(name), os.sched_getaffinity(0)
    # The cores of a shared machine differ in speed, so the calling threads all take the same one.
    os.sched_setaffinity(0, {min(cpus)})
    seconds = measure({name: call}, 1, COMPARISONS[name].turn_seconds)[name]
    os.sched_setaffinity(0, cpus)
    measure({name: int}, 1, 1e-6)  # it first waits until this process's threads are idle
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.switch", description=__doc__)
    parser.add_argument("other", help="the folder that holds the other build's `blockops`")
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in a case's name")
    parser.add_argument("--turns", type=int, default=40, help="turns for each process")
    options = parser.parse_args()

    def start(*path: str) -> ProcessPoolExecutor:
        # A spawned process takes over this one's path.
        sys.path[:0] = path
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        process.submit(int).result()
        del sys.path[: len(path)]
        return process

    processes = dict.fromkeys((ON, OFF), start()) | {STOCK: start(), OTHER: start(options.other)}
    for name, comparison in COMPARISONS.items():
        if not re.search(options.filter, name):
            continue
        turns = [
            [
                processes[contender].submit(_turn, name, contender).result()
                for contender in comparison.contenders
            ]
            for _ in range(options.turns)
        ]
        # Neighbouring turns meet the same noise, so each is compared within its round.
        ratios = (
            f"{median(turn[0] / turn[i] for turn in turns):.3f} of {contender} "
            f"({median(turn[0] - turn[i] for turn in turns) * 1e6:+.1f} µs)"
            for i, contender in enumerate(comparison.contenders[1:], 1)
        )
        ours = median(turn[0] for turn in turns)
        print(f"{name}: {ours * 1e6:.1f} µs", *ratios, sep=", ", flush=True)


if __name__ == "__main__":
    main()
