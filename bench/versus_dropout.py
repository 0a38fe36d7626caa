"""Times the dropout family beside another built tree: `python -m bench.versus_dropout ../released/src`.

Each tree runs in a process of its own, and they take turns at each case. A ratio is our time over theirs.
"""

import argparse
import multiprocessing
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from . import versus

P, SEED, TURNS, SLOWER = 0.1, 7, 5, 1.1
SIZE, ROWS, IMAGES = (2**20,), (2048, 512), (16, 64, 32, 32)
CHANNELS_LAST = (0, 2, 3, 1)


class Problem(NamedTuple):
    name: str
    shape: tuple[int, ...]
    variant: str = ""
    order: tuple[int, ...] | None = None  # the axes in memory, from the outermost
    noise_shape: tuple[int | None, ...] | None = None
    dtype: str = "float32"


LAYOUTS = [
    (IMAGES, CHANNELS_LAST),
    ((8, 3, 224, 224), CHANNELS_LAST),
    ((32, 512, 7, 7), CHANNELS_LAST),
    ((2, 16, 8, 8), CHANNELS_LAST),
    (IMAGES, (3, 2, 1, 0)),
    (ROWS, (1, 0)),
    ((3000, 3001), (1, 0)),
    ((3, 512, 512), (2, 1, 0)),
    ((512, 512, 3), (2, 1, 0)),
    ((512, 512, 3), (1, 0, 2)),
    ((100_000, 3, 3), (0, 2, 1)),
    ((8, 16, 512, 16), (0, 2, 1, 3)),
]
SHARED = [
    (IMAGES, None, (None, None, 1, 1)),
    (IMAGES, CHANNELS_LAST, (None, None, 1, 1)),
    (IMAGES, None, (None, 1, 1, 1)),
    (IMAGES, None, (1, None, None, None)),
    ((256, 512, 3, 3), None, (None, None, 1, 1)),
    ((50_000, 4, 5), None, (None, 1, None)),
    ((4, 8, 16), None, (None, 1, None)),
    (ROWS, None, (1, None)),
]


def problems() -> Iterator[Problem]:
    names = "dropout", "alpha_dropout", "dropout_add", "gaussian_dropout", "gaussian_noise"
    for name, dtype in product(names, ("float32", "bfloat16", "float16", "float64")):
        yield Problem(name, SIZE, dtype=dtype)
    for name in "dropout", "gaussian_noise":
        yield from (Problem(name, (size,)) for size in (100, 1000, 10_000, 2**17, 2**24))
        yield from (Problem(name, shape, order=order) for shape, order in LAYOUTS)
        yield from (Problem(name, shape, "", order, noise) for shape, order, noise in SHARED)
        yield from (Problem(name, ROWS, variant) for variant in ("shard", "crop", "flip", "in place"))
        yield from (Problem(name, (2**19 // width, width), "ids") for width in (1, 5, 9, 16, 40, 100, 5000))
    for variant in "row bias", "channel bias":
        yield Problem("dropout_add", IMAGES, variant)
    for name, variant in product(("dropout_mask", "apply_mask"), ("", "packed")):
        yield Problem(name, ROWS, variant)
    yield from (Problem("apply_mask", shape, order=order) for shape, order in LAYOUTS[::2])
    yield Problem("apply_mask", ROWS, dtype="bfloat16")
    for shape, order in product((IMAGES, (1024, 16, 8, 8)), (None, CHANNELS_LAST, (3, 2, 1, 0))):
        yield Problem("drop_block", shape, order=order)
    yield Problem("drop_block", IMAGES, dtype="bfloat16")


def prepare(bo: Any, problem: Problem) -> Callable[[], object]:
    name, shape, variant, order, noise_shape, dtype = problem
    rng, kind = np.random.default_rng(0), np.dtype(getattr(ml_dtypes, dtype, dtype))

    def array(shape: tuple[int, ...], order: tuple[int, ...] | None = None) -> np.ndarray:
        stored = tuple(shape[axis] for axis in order) if order else shape
        values = bo._kernels.empty(stored, kind)  # aligned as PyTorch's memory is
        values[...] = np.resize(rng.random(50_021).astype(kind), stored)
        return values.transpose(np.argsort(order)) if order else values

    x, function = array(shape, order), getattr(bo, name)
    if name in ("dropout_mask", "apply_mask"):
        draw = partial(bo.dropout_mask, shape, P, seed=SEED, packed=variant == "packed")
        return draw if name == "dropout_mask" else partial(function, x, draw(), 1 / (1 - P))
    if name == "drop_block":
        return partial(function, x, P, 3, seed=SEED)
    x = {"crop": x[..., 3:-5], "flip": x[..., ::-1]}.get(variant, x)
    options = {
        "shard": lambda: {"shard": bo.Shard([2 * size + 3 for size in shape], [3] * len(shape))},
        "ids": lambda: {"sample_ids": rng.permutation(10 * shape[0])[: shape[0]]},
        "in place": lambda: {"out": x},
        "row bias": lambda: {"bias": array(shape[-1:])},
        "channel bias": lambda: {"bias": array((*shape[:2], 1, 1))},
    }.get(variant, dict)()
    inputs = (x, array(shape, order)) if name == "dropout_add" else (x,)
    return partial(function, *inputs, P, seed=SEED, noise_shape=noise_shape, **options)


def serve(tree: str, threads: int, pipe: Connection) -> None:
    """The server of `versus`, which in this process prepares our problems."""
    vars(versus)["prepare"] = prepare
    versus.serve(tree, threads, pipe)


def least_times(pipes: list[Connection], problem: Any) -> np.ndarray:
    versus.ask(pipes, problem)
    return np.min([versus.ask(pipes, None) for _ in range(TURNS)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.versus_dropout", description=__doc__)
    parser.add_argument("other", type=Path, help="the src folder of the other tree")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("-k", "--filter", default="", help="a regular expression to find in a case")
    options = parser.parse_args()

    context, pipes, ratios = multiprocessing.get_context("spawn"), [], []
    for tree in (Path(__file__).parents[1] / "src", options.other):
        near, far = context.Pipe()
        context.Process(target=serve, args=(str(tree.resolve()), options.threads, far), daemon=True).start()
        far.close()  # so that a process which dies is noticed
        pipes.append(near)
    for problem in problems():
        label = " ".join(str(field) for field in problem if field)
        if not re.search(options.filter, label):
            continue
        ours, theirs = least_times(pipes, problem)
        if ours > SLOWER * theirs:  # it may have met a noisy spell, or unlucky addresses
            ours, theirs = np.minimum((ours, theirs), least_times(pipes, problem))
        ratios.append(ours / theirs)
        print(f"{ratios[-1]:.2f} {label}: {ours * 1e6:.1f} us, {theirs * 1e6:.1f}", flush=True)
    summary = f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
    print(f"{len(ratios)} cases: {summary}, {sum(ratio > SLOWER for ratio in ratios)} over {SLOWER}")
    for process in context.active_children():
        process.terminate()


if __name__ == "__main__":
    main()
