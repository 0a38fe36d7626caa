"""Poolings of awkward shapes, each beside an easy neighbour and PyTorch, on one thread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch.nn.functional as F

import blockops as bo

from .arrays import as_tensor, check_close, random_array
from .timing import OURS, PYTORCH, Call, Case, Contenders

NEIGHBOUR = "neighbour"
Shape = tuple[int, ...]


def _max_pool(shape: Shape, *window: int, return_argmax: bool = False) -> Call:
    return partial(bo.max_pool, random_array(shape), *window, return_argmax=return_argmax)


def _pytorch_max(
    shape: Shape, kernel: int, stride: int, padding: int = 0, dilation: int = 1, **options: Any
) -> Call:
    """PyTorch takes minutes over a wide square, and refuses its padding if it is dilated. So it gets the
    padded image, and one axis after the other."""
    x, indices = as_tensor(random_array(shape)), options.get("return_argmax", False)
    if len(shape) == 3:
        return partial(F.max_pool1d, x, kernel, stride, padding, dilation, return_indices=indices)
    if kernel <= 3:
        return partial(F.max_pool2d, x, kernel, stride, padding, dilation, return_indices=indices)
    padded = F.pad(x, (padding,) * 4, value=float("-inf"))
    across = partial(F.max_pool2d, padded, (1, kernel), (1, stride), 0, dilation)
    return lambda: F.max_pool2d(across(), (kernel, 1), (stride, 1), 0, dilation, return_indices=indices)


def _extremum(problem: tuple[Any, ...], neighbour: tuple[Any, ...], return_argmax: bool) -> Contenders:
    ours, theirs = (call(*problem, return_argmax=return_argmax) for call in (_max_pool, _pytorch_max))
    check_close(PYTORCH, *(call()[0] if return_argmax else call() for call in (theirs, ours)))
    return {OURS: ours, NEIGHBOUR: _max_pool(*neighbour, return_argmax=return_argmax), PYTORCH: theirs}


def _one_column_mean() -> Contenders:
    x, wider = random_array((1, 1, 2**17, 1)), random_array((1, 1, 2**15, 4))
    ours, theirs = partial(bo.avg_pool, x, 3, 1, 1), partial(F.avg_pool2d, as_tensor(x), 3, 1, 1)
    check_close(PYTORCH, theirs(), ours())
    return {OURS: ours, NEIGHBOUR: partial(bo.avg_pool, wider, 3, 1, 1), PYTORCH: theirs}


def _moving_mean() -> Contenders:
    """PyTorch has no uneven padding, so it leaves out the first 99 results."""
    x = random_array((1, 1, 2 * 10**6))
    mean = partial(bo.avg_pool, x, 100, 1, (99, 0))
    ours, theirs = partial(mean, count_include_pad=False), partial(F.avg_pool1d, as_tensor(x), 100, 1)
    check_close(PYTORCH, theirs(), ours()[..., 99:])
    return {OURS: ours, NEIGHBOUR: mean, PYTORCH: theirs}


def cases() -> Iterator[Case]:
    """A neighbour has as many elements."""
    signal, image = (8, 8, 16384), (1, 1, 512, 512)
    extrema = {f"tiles of {size}": ((signal, size, size), (signal, 4, 4)) for size in (8, 12, 16, 20, 24)}
    extrema["31 taps 16 apart"] = (image, 31, 1, 240, 16), (image, 31, 1, 135, 9)
    extrema["255 taps"] = (image, 255, 1, 127), (image, 3, 1, 1)
    extrema["one column"] = ((1, 1, 2**17, 1), 3, 1, 1), ((1, 1, 2**15, 4), 3, 1, 1)
    for name, (problem, neighbour) in extrema.items():
        for return_argmax, kind in ((False, "max"), (True, "max with argmax")):
            yield Case(
                "pooling cliffs", f"{kind}, {name}", partial(_extremum, problem, neighbour, return_argmax), 1
            )
    yield Case("pooling cliffs", "average, one column", _one_column_mean, 1)
    yield Case("pooling cliffs", "average, padding not counted", _moving_mean, 1)
