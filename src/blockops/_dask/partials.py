"""Pooling in which each chunk reduces its own share of the windows, and the shares are then merged.

It serves adaptive windows and those larger than a chunk, which no task then has to hold.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import Task

from .._api.block_reduce import block_reduce
from .._api.extrema import max_pool, min_pool
from .._core.arrays import Array, compute_dtype, is_float
from .._core.windows import Axis
from .._kernels import MAX, MEAN, Geometry
from .._operations.pooling import EXTREMA, Pooling
from . import planes
from .boxes import Box, Chunks, Grid, common, shape_of, size_of, within
from .chunking import is_aligned
from .graph import Graph
from .tasks import run_task
from .windows import Windows, along, pooled_spans, winner_positions

_SHARES_PER_MERGE = 4
_NO_TAP = -1


class Sums(NamedTuple):
    windows: Box
    values: Array  # with a last axis of planes


class Maxima(NamedTuple):
    windows: Box
    values: Array
    taps: Array


def _tiles(axis: Axis) -> bool:
    return axis.adaptive or axis == Axis(axis.outputs * axis.kernel, axis.outputs, axis.kernel, axis.kernel)


def suits(geometry: Geometry, input_chunks: Chunks, output_chunks: Chunks) -> bool:
    if is_aligned(geometry, input_chunks, output_chunks):
        return False
    longest = map(max, input_chunks[geometry.first_axis :])
    return all(map(_tiles, geometry.axes)) and any(
        chunk < (axis.size if axis.adaptive else axis.kernel)
        for axis, chunk in zip(geometry.axes, longest, strict=False)
    )


def _clipped_windows(geometry: Windows, dim: int, inputs: Box) -> tuple[Array, Array]:
    """The starts and stops, within a chunk, of the windows over it."""
    bounds = geometry.window_spans(dim, geometry.windows_over(inputs)[dim])
    starts, stops = np.clip(bounds - inputs[dim].start, 0, len(inputs[dim]))
    return starts, stops


def _evened(array: Array, dim: int, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Lays segments end to end, each filled to the longest by its last value. Also marks that filling."""
    wanted = starts[:, None] + np.arange((stops - starts).max())
    taken = np.minimum(wanted, stops[:, None] - 1)
    is_even = np.array_equal(taken.ravel(), np.arange(array.shape[dim]))
    return array if is_even else array.take(taken.ravel(), dim), wanted != taken


def _segment_sums(array: Array, dim: int, starts: Array, stops: Array) -> Array:
    segments, is_filling = _evened(array, dim, starts, stops)
    if is_filling.any():
        segments[(slice(None),) * dim + (is_filling.ravel(),)] = 0
    sizes = [is_filling.shape[1] if axis == dim else 1 for axis in range(array.ndim)]
    return block_reduce(segments, sizes, "sum")


def sums(
    geometry: Windows,
    inputs: Box,
    x: Array,
    skips_nan: bool = False,
    result_dtype: np.dtype[Any] | None = None,
) -> Sums:
    def add(plane: Array) -> Array:
        for dim in geometry.pooled:
            plane = _segment_sums(plane, dim, *_clipped_windows(geometry, dim, inputs))
        return plane

    return Sums(geometry.windows_over(inputs), planes.summed(x, add, skips_nan, result_dtype))


def maxima(geometry: Windows, inputs: Box, x: Array, reduction: int = MAX, skips_nan: bool = False) -> Maxima:
    pool = max_pool if reduction == MAX else min_pool
    windows = geometry.windows_over(inputs)
    taps, tap_stride = np.broadcast_to(np.int64(0), x.shape), 1
    # From the last axis to the first, so that of equal values the first in C order wins.
    for dim, axis, span in reversed(pooled_spans(geometry, inputs)):
        starts, stops = _clipped_windows(geometry, dim, inputs)
        segments, is_filling = _evened(x, dim, starts, stops)
        width = is_filling.shape[1]
        x, argmax = pool(segments, width, axes=dim, return_argmax=True, skip_nan=skips_nan)
        winners = argmax.flat_indices() % width + along(dim, x.ndim, starts)
        offsets = along(dim, x.ndim, span.start - geometry.window_spans(dim, windows[dim])[0])
        taps = np.take_along_axis(taps, winners, dim) + (winners + offsets) * tap_stride
        tap_stride *= axis.kernel
    return Maxima(windows, x, taps)


def merge_sums(windows: Box, dtype: np.dtype[Any], *shares: Sums) -> Sums:
    like = shares[0].values if shares else np.empty(2, compute_dtype(dtype) if is_float(dtype) else np.int64)
    total = np.zeros((*shape_of(windows), like.shape[-1]), like.dtype)
    for share in shares:
        part = common(windows, share.windows)
        total[within(part, windows)] += share.values[within(part, share.windows)]
    return Sums(windows, total)


def merge_maxima(
    windows: Box, dtype: np.dtype[Any], *shares: Maxima, reduction: int = MAX, skips_nan: bool = False
) -> Maxima:
    best = Maxima(windows, np.zeros(shape_of(windows), dtype), np.full(shape_of(windows), _NO_TAP))
    for share in shares:
        part = common(windows, share.windows)
        here, there = within(part, windows), within(part, share.windows)
        old, old_taps, new, new_taps = (
            best.values[here],
            best.taps[here],
            share.values[there],
            share.taps[there],
        )
        old_nan, new_nan = old != old, new != new
        is_better = (new > old if reduction == MAX else new < old) | (
            (new_nan != old_nan) & (new_nan != skips_nan)
        )
        is_earlier_tie = ((new == old) | (new_nan & old_nan)) & (new_taps < old_taps)
        wins = (new_taps != _NO_TAP) & ((old_taps == _NO_TAP) | is_better | is_earlier_tie)
        np.copyto(old, new, where=wins)
        np.copyto(old_taps, new_taps, where=wins)
    return best


def _counts(geometry: Windows, windows: Box) -> Any:
    """How many inputs each window holds."""
    return math.prod(
        along(dim, len(windows), np.diff(geometry.window_spans(dim, span).clip(max=axis.size), axis=0))
        for dim, axis, span in pooled_spans(geometry, windows)
    )


def average(
    total: Sums,
    geometry: Windows,
    dtype: np.dtype[Any],
    divisor_override: float | None,
    reduction: int = MEAN,
    result_dtype: np.dtype[Any] | None = None,
) -> Array:
    counts, wanted = _counts(geometry, total.windows), dtype if result_dtype is None else result_dtype
    return planes.joined(total.values, counts, divisor_override, reduction == MEAN, dtype, wanted)


def maximum(best: Maxima, geometry: Geometry, return_argmax: bool) -> Any:
    return (best.values, best.taps.astype(geometry.argmax_dtype)) if return_argmax else best.values


def average_gradient(
    geometry: Geometry, windows: Box, inputs: Box, grad: Array, divisor_override: float | None
) -> Array:
    dtype = compute_dtype(grad.dtype)
    gradient = grad.astype(dtype, copy=False) / np.asarray(
        divisor_override or _counts(geometry, windows), dtype
    )
    for dim in reversed(geometry.pooled):
        starts, stops = geometry.cover_spans(dim, inputs[dim]) - windows[dim].start
        gradient = _segment_sums(gradient, dim, starts, stops)
    return gradient.astype(grad.dtype, copy=False)


def maximum_gradient(geometry: Geometry, windows: Box, inputs: Box, grad: Array, taps: Array) -> Array:
    targets: list[Array] = list(np.indices(grad.shape, sparse=True))
    is_inside = np.ones(grad.shape, bool)
    for dim, winners in zip(geometry.pooled, winner_positions(geometry, windows, taps), strict=True):
        targets[dim] = winners - inputs[dim].start
        is_inside &= (inputs[dim].start <= winners) & (winners < inputs[dim].stop)
    gradient = np.zeros(shape_of(inputs), np.float64)
    inside = tuple(target[is_inside] for target in np.broadcast_arrays(*targets))
    np.add.at(gradient, inside, grad[is_inside].astype(gradient.dtype))
    return gradient.astype(grad.dtype, copy=False)


def _steps(pooling: Pooling, dtype: np.dtype[Any]) -> tuple[Callable[..., Any], ...]:
    """What reduces a chunk, what merges shares, and what finishes a chunk of the output."""
    reduction, skips_nan, result_dtype = pooling.reduction, pooling.skips_nan, pooling.result_dtype(dtype)
    if reduction in EXTREMA:
        return (
            partial(maxima, reduction=reduction, skips_nan=skips_nan),
            partial(merge_maxima, reduction=reduction, skips_nan=skips_nan),
            partial(maximum, return_argmax=pooling.with_argmax),
        )
    finish = partial(
        average, dtype=dtype, divisor_override=pooling.divisor, reduction=reduction, result_dtype=result_dtype
    )
    return partial(sums, skips_nan=skips_nan, result_dtype=result_dtype), merge_sums, finish


def add_forward(graph: Graph, geometry: Windows, chunks: Chunks, x: da.Array, pooling: Pooling) -> None:
    reduce, merge, finish = _steps(pooling, x.dtype)
    grid = Grid(x.chunks)
    share_of = {
        index: graph.add_step("share", reduce, geometry, inputs, graph.read(x, inputs))
        for index, inputs in grid
        if size_of(inputs)
    }
    for index, windows in Grid(chunks):
        shares = [share_of[i] for i in grid.overlapping(geometry.inputs_under(windows))]
        while len(shares) > _SHARES_PER_MERGE:
            shares = [
                graph.add_step("merge", merge, windows, x.dtype, *shares[first : first + _SHARES_PER_MERGE])
                for first in range(0, len(shares), _SHARES_PER_MERGE)
            ]
        graph.add_chunk(index, finish, Task(None, run_task, merge, windows, x.dtype, *shares), geometry)
