"""Blocks and moving windows along any axes, by listing the elements of each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, brief, entries, read_flag, read_int, read_ordered
from ._statistics import statistics
from ._values import read_reduction


def _read_sizes(name: str, value: Any, ndim: int) -> list[int]:
    if isinstance(value, Mapping):
        given = {range(ndim)[read_int(name, axis, -ndim, ndim - 1)]: size for axis, size in value.items()}
        if len(given) < len(value):
            raise ValueError(f"{name} has an axis twice")
        value = [given.get(axis, 1) for axis in range(ndim)]
    sizes = [read_int(name, size, 1, 2**200) for size in entries(value)]
    if np.ndim(value) == 0:
        sizes *= ndim
    if len(sizes) != ndim:
        raise ValueError(f"{name} {brief(value)} does not suit {ndim} axes")
    return sizes


def _read_input(x: Any) -> tuple[Array, Array | None]:
    """The values, and their mask."""
    if hasattr(x, "__array__") and not isinstance(x, np.ndarray):
        held = np.asanyarray(x.compute() if hasattr(x, "__dask_graph__") else x)
        x = held if np.ma.is_masked(held) else np.asarray(held)
    if isinstance(x, np.ma.MaskedArray):
        return read_ordered("x", x.data), np.ma.getmaskarray(x)
    return read_ordered("x", x), None


def _reduce(
    x: Array, mask: Array | None, places: list[Array], reduction: Any, *names: str, **options: Any
) -> Array:
    """`places` has, for each axis, the positions in each of its windows. Some may lie outside the array."""
    if callable(reduction) and getattr(reduction, "__module__", "").startswith("numpy"):
        name = {"amax": "max", "amin": "min"}.get(reduction.__name__, reduction.__name__)
        reduction = name.removeprefix("nan")
        options["skip_nan"] = read_flag("skip_nan", options.get("skip_nan", False)) or name != reduction
    reduction = read_reduction(reduction, "var", "std", "count", *names)
    values, is_valid = x, np.ones(x.shape, bool) if mask is None else ~mask
    # Each axis in turn becomes its windows, and its taps join those on a last axis.
    values, is_valid = values[..., None], is_valid[..., None]
    for axis, own in enumerate(places):
        inside = np.clip(own, 0, max(0, x.shape[axis] - 1))
        values, is_valid = (np.moveaxis(each.take(inside, axis), axis + 1, -1) for each in (values, is_valid))
        is_valid = is_valid & (own == inside).reshape(len(own), *[1] * (x.ndim - axis), own.shape[1])
        shape = (*values.shape[:-2], math.prod(values.shape[-2:]))
        values, is_valid = values.reshape(shape), is_valid.reshape(shape)
    return statistics(values, is_valid, mask is not None, reduction, **options)


def block_reduce(
    x: ArrayLike, block_size: Any, reduction: Any = "mean", *, edge: str = "partial", **options: Any
) -> Array:
    x, mask = _read_input(x)
    if not isinstance(edge, str) or edge not in ("partial", "trim", "exact"):
        raise ValueError(f"edge cannot be {brief(edge)}")
    places = []
    for length, size in zip(x.shape, _read_sizes("block_size", block_size, x.ndim), strict=True):
        if edge == "exact" and length % size:
            raise ValueError(f"with this edge, block_size {size} must divide {length}")
        count, size = length // size + (edge == "partial" and length % size > 0), min(size, max(length, 1))
        places.append(np.arange(count * size).reshape(count, size))
    return _reduce(x, mask, places, reduction, "median", "mode", **options)


def moving_reduce(
    x: ArrayLike, window: Any, reduction: Any = "mean", *, center: bool = False, **options: Any
) -> Array:
    (x, mask), center, places = _read_input(x), read_flag("center", center), []
    for length, size in zip(x.shape, _read_sizes("window", window, x.ndim), strict=True):
        size = min(size, 2 * length + 1)
        places.append(np.arange(length)[:, None] + np.arange(size) - (size // 2 if center else size - 1))
    return _reduce(x, mask, places, reduction, **options)
