"""Times NumPy calls in this tree beside another built tree.

Each tree runs in a process of its own, and they take turns at each case. A ratio is our time over theirs.
"""

import argparse
import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

TURNS, TURN_SECONDS = 3, 0.002
IDLE_SECONDS = 0.01  # until OpenMP's threads stop spinning, which would slow the other process

Prepare = Callable[[Any, Any], Callable[[], object]]  # from a tree's `blockops` and a problem


def options_parser(module: str, description: str, slower: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m bench.{module}", description=description)
    parser.add_argument("other", type=Path, help="the src folder of the other tree")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--isa", help="the instruction set, if not the fastest")
    parser.add_argument("--show", type=float, default=slower, help="list the cases above this ratio")
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in a case")
    parser.set_defaults(slower=slower)
    return parser


def _serve(tree: str, options: argparse.Namespace, prepare: Prepare, pipe: Connection) -> None:
    """Answers a problem by preparing it, and None with the least time of a turn."""
    sys.path.insert(0, tree)
    import blockops as bo

    assert Path(bo.__file__).is_relative_to(tree), f"{tree} holds no blockops"
    bo.set_num_threads(options.threads)
    bo._kernels.select_isa(options.isa or bo.isa())
    while True:
        if problem := pipe.recv():
            call = prepare(bo, problem)
            call()
            pipe.send(bo._kernels.take_trace()["method"])
            continue
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < TURN_SECONDS or len(marks) < 3:
            call()
            marks.append(time.perf_counter())
        time.sleep(IDLE_SECONDS * (options.threads > 1))
        pipe.send(np.diff(marks).min())


def _ask(pipes: list[Connection], question: Any) -> list[Any]:
    answers = []
    for pipe in pipes:
        pipe.send(question)
        answers.append(pipe.recv())
    return answers


def compare(options: argparse.Namespace, prepare: Prepare, problems: Iterable[Any]) -> None:
    context, pipes, ratios = multiprocessing.get_context("spawn"), [], []
    for tree in (Path(__file__).parents[1] / "src", options.other):
        near, far = context.Pipe()
        context.Process(target=_serve, args=(str(tree.resolve()), options, prepare, far), daemon=True).start()
        far.close()  # so that a process which dies is noticed
        pipes.append(near)
    for problem in problems:
        if not re.search(options.filter, str(tuple(problem))):
            continue
        methods = [f" by {method}" if method else "" for method in _ask(pipes, problem)]
        ours, theirs = np.min([_ask(pipes, None) for _ in range(TURNS)], axis=0)
        if ours > options.slower * theirs:  # it may have met a noisy spell, or unlucky addresses
            _ask(pipes, problem)
            ours, theirs = np.min([(ours, theirs), *(_ask(pipes, None) for _ in range(4 * TURNS))], axis=0)
        ratios.append(ours / theirs)
        if ratios[-1] > options.show:
            times = f"{ours * 1e6:.1f} us{methods[0]}, {theirs * 1e6:.1f}{methods[1]}"
            print(f"{ratios[-1]:.2f} {tuple(problem)}: {times}", flush=True)
    for process in context.active_children():
        process.terminate()
    summary = f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
    print(f"{len(ratios)} cases: {summary}, {sum(r > options.slower for r in ratios)} over {options.slower}")
