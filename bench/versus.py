"""Times pooling in this tree beside another built tree, such as `python -m bench.versus ../released/src`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .two_trees import compare, options_parser

PASSES = "max", "argmax", "max gradient", "mean", "mean gradient"
RARE_PASSES = "min", "nanmean", "unpadded mean", "unpadded mean gradient", "norm", "norm gradient"
DTYPES = ["float32"] * 5 + ["float16", "bfloat16", "float64", "uint8", "int16", "int32"]


class Problem(NamedTuple):
    name: str
    shape: tuple[int, ...]
    window: tuple[Any, ...]  # kernel size, stride, padding and dilation, or an adaptive output size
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
    kind = rng.random()
    if kind < 0.1:
        window = tuple(sizes), 1, 0
    elif kind < 0.2 and name in PASSES:
        name, window = f"adaptive {name}", (tuple(spread(1, size) for size in sizes),)
    elif kind < 0.25 and 2 * kernel <= min(sizes) and "norm" not in name:
        window = *window, 2
    return Problem(name, shape, window, channels_last, dtype)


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


def large() -> list[Problem]:
    """Layers of 25 to 100 MB, which are out of every cache."""
    sizes = [
        ((16, 64, 112, 112), (3, 2, 1)),
        ((8, 64, 224, 224), (2, 2, 0)),
        ((32, 256, 28, 28), (3, 1, 1)),
        ((128, 2048, 7, 7), (7, 1, 0)),
        ((32, 256, 40, 40), (5, 1, 2)),
        ((2, 32, 32, 64, 64), (2, 2, 0)),
        ((64, 128, 1024), (4, 4, 0)),
    ]
    return [Problem(name, *size, last) for size in sizes for last in (False, True) for name in PASSES]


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
        "adaptive max": (bo.adaptive_max_pool, {}),
        "adaptive argmax": (bo.adaptive_max_pool, {"return_argmax": True}),
        "adaptive mean": (bo.adaptive_avg_pool, {}),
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
    y, argmax = (bo.adaptive_max_pool if "adaptive" in name else bo.max_pool)(x, *window, return_argmax=True)
    if name == "adaptive mean gradient":
        return partial(bo.adaptive_avg_pool_backward, y, shape, out=x)
    if name.endswith("max gradient"):
        return partial(bo.max_pool_backward, y, argmax)
    if name == "norm gradient":
        return partial(bo.lp_pool_backward, y, x, 2, *window)
    return partial(bo.avg_pool_backward, y, shape, *window, out=x, **options)


def main() -> None:
    parser = options_parser("versus", __doc__, slower=1.5)
    parser.add_argument("--set", choices=["random", "layers", "large", "cliffs"], default="random")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first random case")
    parser.add_argument("--cases", type=int, default=500)
    options = parser.parse_args()
    random = map(random_problem, range(options.first, options.first + options.cases))
    sets = {"random": lambda: random, "layers": layers, "large": large, "cliffs": lambda: CLIFFS}
    compare(options, prepare, sets[options.set]())


if __name__ == "__main__":
    main()
