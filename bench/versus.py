"""Times pooling in this tree beside another built tree, such as `python -m bench.versus ../released/src`.

Each tree runs in a process of its own, and they take turns at each case. A ratio is our time over theirs.
"""

import argparse
import math
import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

PASSES = "max", "argmax", "max gradient", "mean", "mean gradient"
RARE_PASSES = "min", "nanmean", "unpadded mean", "unpadded mean gradient", "norm", "norm gradient"
DTYPES = ["float32"] * 5 + ["float16", "bfloat16", "float64", "uint8", "int16", "int32"]
TURNS, TURN_SECONDS, SLOWER = 3, 0.002, 1.5


class Problem(NamedTuple):
    name: str
    shape: tuple[int, ...]
    window: tuple[Any, ...]  # kernel size, stride and padding
    channels_last: bool = False
    dtype: str = "float32"


def random_problem(seed: int) -> Problem:
    rng = np.random.default_rng(seed)

    def spread(least: int, most: int) -> int:
        return round(math.exp(rng.uniform(math.log(least), math.log(most))))

    rank, dtype = int(rng.choice([1, 2, 2, 2, 3])), str(rng.choice(DTYPES))
    while True:
        sizes = [spread(4, [20_000, 600, 64][rank - 1]) for _ in range(rank)]
        shape = (spread(1, 32), spread(1, 512), *sizes)
        if 20_000 <= math.prod(shape) <= 6_000_000:
            break
    kernel = min(*sizes, int(rng.choice([2, 2, 3, 3, 3, 4, 5, 7, spread(8, [200, 32, 8][rank - 1])])))
    stride = int(rng.choice([1, 2, kernel, kernel]))
    window = kernel, stride, kernel // 2 * int(stride < kernel and rng.random() < 0.6)
    names = [*PASSES * 3, *RARE_PASSES] if "float" in dtype else ["max", "max", "argmax", "mean", "mean"]
    name, channels_last = str(rng.choice(names)), bool(rng.random() < 0.5)
    return Problem(name, shape, (tuple(sizes), 1, 0) if rng.random() < 0.1 else window, channels_last, dtype)


CLIFFS = [
    Problem("mean gradient", (5, 60, 721), (63, 2, 0)),
    Problem("max", (170, 12, 13, 54), (12, 1, 0)),
    Problem("max gradient", (1, 96, 24, 24), (9, 1, 4), True),
    Problem("block mean", (128, 512, 512), (10,), dtype="float64"),
    Problem("block max", (128, 512, 512), (64,), dtype="uint16"),
    Problem("mean", (1, 1, 2048, 2048), (3, 1, 1), dtype="uint8"),
    Problem("mean", (1, 1, 2048, 2048), (51, 1, 25), dtype="uint8"),
    Problem("mean", (1, 1, 4_000_000), (100_000, 1, 0), dtype="float64"),
    Problem("mean", (1, 1, 4_000_000), (200, 1, 0), dtype="float64"),
    Problem("groups", (8_000_000, 1), (800_000,), dtype="float64"),
]


def layers() -> list[Problem]:
    from .passes import LAYERS

    return [
        Problem(name, *layer, last) for layer in LAYERS.values() for last in (False, True) for name in PASSES
    ]


def prepare(bo: Any, problem: Problem) -> Callable[[], object]:
    name, shape, window, channels_last, dtype = problem
    rng = np.random.default_rng(0)

    def array(shape: tuple[int, ...]) -> np.ndarray:
        stored = (shape[0], *shape[2:], shape[1]) if channels_last else shape
        kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
        values = bo._kernels.empty(stored, kind)  # aligned as PyTorch's memory is
        values[...] = np.resize((100 * rng.random(50_021)).astype(kind), stored)
        return np.moveaxis(values, -1, 1) if channels_last else values

    x = array(shape)
    if name == "groups":
        return partial(
            bo.sequence_pool, x, offsets=np.r_[0, np.sort(rng.integers(0, len(x), window)), len(x)]
        )
    pool, options = {
        "max": (bo.max_pool, {}),
        "argmax": (bo.max_pool, {"return_argmax": True}),
        "min": (bo.min_pool, {}),
        "block mean": (bo.block_reduce, {}),
        "block max": (bo.block_reduce, {"reduction": "max"}),
        "mean": (bo.avg_pool, {}),
        "nanmean": (bo.avg_pool, {"skip_nan": True}),
        "unpadded mean": (bo.avg_pool, {"count_include_pad": False}),
        "norm": (lambda x, *window: bo.lp_pool(x, 2, *window), {}),
    }[name.removesuffix(" gradient")]
    if not name.endswith("gradient"):
        return partial(pool, x, *window, **options)
    y, argmax = bo.max_pool(x, *window, return_argmax=True)
    if name == "max gradient":
        return partial(bo.max_pool_backward, y, argmax)
    if name == "norm gradient":
        return partial(bo.lp_pool_backward, y, x, 2, *window)
    return partial(bo.avg_pool_backward, y, shape, *window, out=x, **options)


def serve(tree: str, threads: int, pipe: Connection) -> None:
    """Answers a problem by preparing it, and None with the least time of a turn."""
    sys.path.insert(0, tree)
    import blockops as bo

    assert Path(bo.__file__).is_relative_to(tree), f"{tree} holds no blockops"
    bo.set_num_threads(threads)
    clock = time.thread_time if threads == 1 else time.perf_counter
    while True:
        if problem := pipe.recv():
            call = prepare(bo, problem)
            call()
            pipe.send(bo._kernels.take_trace()["method"])
            continue
        marks = [clock()]
        while marks[-1] - marks[0] < TURN_SECONDS or len(marks) < 3:
            call()
            marks.append(clock())
        pipe.send(np.diff(marks).min())


def ask(pipes: list[Connection], question: Problem | None) -> list[Any]:
    answers = []
    for pipe in pipes:
        pipe.send(question)
        answers.append(pipe.recv())
    return answers


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.versus", description=__doc__)
    parser.add_argument("other", type=Path, help="the src folder of the other tree")
    parser.add_argument("--set", choices=["random", "layers", "cliffs"], default="random")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first random case")
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--show", type=float, default=SLOWER, help="list the cases above this ratio")
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in a case")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.cases)
    problems = {"random": lambda: map(random_problem, seeds), "layers": layers, "cliffs": lambda: CLIFFS}

    context, pipes, ratios = multiprocessing.get_context("spawn"), [], []
    for tree in (Path(__file__).parents[1] / "src", options.other):
        near, far = context.Pipe()
        context.Process(target=serve, args=(str(tree.resolve()), options.threads, far), daemon=True).start()
        far.close()  # so that a process which dies is noticed
        pipes.append(near)
    for problem in problems[options.set]():
        if not re.search(options.filter, str(tuple(problem))):
            continue
        methods = ask(pipes, problem)
        ours, theirs = np.min([ask(pipes, None) for _ in range(TURNS)], axis=0)
        if ours > SLOWER * theirs:  # it may have met a noisy spell, or unlucky addresses
            ask(pipes, problem)
            ours, theirs = np.min([(ours, theirs), *(ask(pipes, None) for _ in range(4 * TURNS))], axis=0)
        ratios.append(ours / theirs)
        if ratios[-1] > options.show:
            times = f"{ours * 1e6:.0f} us by {methods[0]}, {theirs * 1e6:.0f} by {methods[1]}"
            print(f"{ratios[-1]:.2f} {tuple(problem)}: {times}", flush=True)
    for process in context.active_children():
        process.terminate()
    summary = f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
    print(f"{len(ratios)} cases: {summary}, {sum(ratio > SLOWER for ratio in ratios)} over {SLOWER}")


if __name__ == "__main__":
    main()
