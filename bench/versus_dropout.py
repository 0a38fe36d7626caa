"""Times the dropout family beside another built tree: `python -m bench.versus_dropout ../released/src`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .two_trees import compare, options_parser

P, SEED = 0.1, 7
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


if __name__ == "__main__":
    compare(options_parser("versus_dropout", __doc__, slower=1.1).parse_args(), prepare, problems())
