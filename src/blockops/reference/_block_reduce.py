"""Blocks along any axes, as a reshape of the array filled out to whole blocks."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, Ints, brief, entries, read_int, read_ordered
from ._values import means, read_reduction, sums, winners


def _blocks(x: Array, sizes: list[int], **filling: Any) -> Array:
    """Shape (*blocks, taps)."""
    counts = [-(-length // size) for length, size in zip(x.shape, sizes, strict=True)]
    if x.size and x.ndim:
        x = np.pad(x, [(0, -length % size) for length, size in zip(x.shape, sizes, strict=True)], **filling)
    split = x.reshape([number for pair in zip(counts, sizes, strict=True) for number in pair])
    return split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2)).reshape(
        *counts, math.prod(sizes)
    )


def block_reduce(
    x: ArrayLike, block_size: Ints, reduction: str = "mean", *, skip_nan: bool = False, dtype: Any = None
) -> Array:
    x, reduction = read_ordered("x", x), read_reduction(reduction)
    given = [read_int("block_size", size, 1, 2**200) for size in entries(block_size)]
    if np.ndim(block_size) == 0:
        given *= x.ndim
    if len(given) != x.ndim:
        raise ValueError(f"block_size {brief(block_size)} does not suit shape {x.shape}")
    sizes = [min(size, max(length, 1)) for size, length in zip(given, x.shape, strict=True)]
    # Repeating the edge changes no extremum.
    values, is_input = _blocks(x, sizes, mode="edge"), _blocks(np.ones(x.shape, bool), sizes)
    if reduction == "mean":
        return means(values, is_input, is_input.sum(axis=-1), None, skip_nan, dtype)
    if reduction == "sum":
        return sums(values, is_input, skip_nan, dtype)
    if dtype is not None and np.dtype(dtype) != x.dtype:
        raise ValueError("dtype is for a mean or a sum")
    taps = np.asarray(winners(values, reduction == "min", skip_nan))
    return np.take_along_axis(values, taps[..., None], axis=-1)[..., 0]
