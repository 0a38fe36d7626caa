"""The cost of a call, on 1,024 elements, beside the cheapest call that NumPy has."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, product

import numpy as np

import blockops as bo
from blockops import reference

from .arrays import random_array
from .timing import NUMPY, OURS, Case, Contenders

SHAPE = (1, 4, 16, 16)
# A call takes about a microsecond, which the clock would add to.
CALLS = 100

CASES: dict[str, Callable[..., np.ndarray]] = {
    "dropout": lambda library, x: library.dropout(x, 0.1, seed=7),
    "dropout, list arguments": lambda library, x: library.dropout(x, 0.1, seed=7, noise_shape=[None] * 4),
    "max_pool": lambda library, x: library.max_pool(x, 2),
    "max_pool, list arguments": lambda library, x: library.max_pool(x, [2, 2], [2, 2], [0, 0]),
}


def _new_shapes() -> list[np.ndarray]:
    """Over a thousand shapes of about 1,024 elements."""
    sizes = product(range(1, 9), range(1, 17), range(4, 65), range(4, 65))
    return [random_array(shape) for shape in sizes if 1000 <= np.prod(shape) <= 1048]


def _contenders(call: Callable[..., np.ndarray], changes_shape: bool) -> Contenders:
    arrays = _new_shapes() if changes_shape else [random_array(SHAPE)]
    if not np.array_equal(call(bo, arrays[-1]), call(reference, arrays[-1])):
        raise AssertionError("a small call differs from its reference")
    inputs = cycle(arrays)

    def repeat(function: Callable[..., np.ndarray]) -> None:
        for _, x in zip(range(CALLS), inputs, strict=False):
            function(bo, x)

    return {OURS: partial(repeat, call), NUMPY: partial(repeat, lambda _, x: x * 2)}


def _layer_contenders() -> Contenders:
    layer, x = bo.Dropout(0.1, seed=7), random_array(SHAPE)
    if not np.array_equal(
        layer.backward(layer(x)), reference.dropout(reference.dropout(x, 0.1, seed=7), 0.1, seed=7)
    ):
        raise AssertionError("a layer's step differs from its reference")

    def steps() -> None:
        for _ in range(CALLS):
            layer.backward(layer(x))

    def products() -> None:
        for _ in range(CALLS):
            x * 2

    return {OURS: steps, NUMPY: products}


def cases() -> Iterator[Case]:
    for (name, call), changes_shape in product(CASES.items(), (False, True)):
        label = f"{name}, a new shape each" if changes_shape else name
        yield Case(f"{CALLS} small calls", label, partial(_contenders, call, changes_shape))
    yield Case(f"{CALLS} small steps", "Dropout layer, forward and backward", _layer_contenders)
