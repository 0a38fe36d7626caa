"""Chooses the chunks of a pooling's results."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from .._core.arguments import Shape
from .._core.arrays import Array
from .._core.windows import Axis
from .._kernels import Geometry
from .boxes import Chunks
from .inputs import as_chunks
from .windows import Windows


def _edges(sizes: Shape) -> Array:
    """Where each chunk starts, and where the last one stops."""
    return np.array((0, *sizes), np.int64).cumsum()


def _cut(size: int, cuts: Array) -> Shape:
    """`cuts` rise from 0."""
    sizes = np.diff(np.minimum(cuts, size), append=size)
    return tuple(sizes[sizes > 0].tolist())


def _output_sizes(axis: Axis, input_sizes: Shape) -> Shape:
    inputs, windows = (axis.size, axis.outputs) if axis.adaptive else (axis.stride, 1)
    return _cut(axis.outputs, -(-_edges(input_sizes) * windows // inputs))


def _input_sizes(axis: Axis, output_sizes: Shape) -> Shape:
    inputs, windows = (axis.size, axis.outputs) if axis.adaptive else (axis.stride, 1)
    edges = _edges(output_sizes)
    return _cut(axis.size, edges[edges < axis.outputs] * inputs // windows)


def _is_aligned_along(axis: Axis, input_sizes: Shape, output_sizes: Shape) -> bool:
    if len(input_sizes) != len(output_sizes) or 0 in output_sizes:
        return False
    inputs, windows = _edges(input_sizes)[1:-1], _edges(output_sizes)[1:-1]
    if axis.adaptive:
        return np.array_equal(inputs * axis.outputs, windows * axis.size)
    starts = windows * axis.stride - axis.before
    stops_before = starts - axis.stride + (axis.kernel - 1) * axis.dilation + 1
    return bool(((stops_before <= inputs) & (inputs <= starts)).all())


def is_aligned(geometry: Windows, inputs: Chunks, outputs: Chunks) -> bool:
    """Whether the windows of each chunk of the output lie within the input's chunk of the same index."""
    axes = dict(zip(geometry.pooled, geometry.axes, strict=True))
    return all(
        _is_aligned_along(axes[dim], *sizes) if dim in axes else sizes[0] == sizes[1]
        for dim, sizes in enumerate(zip(inputs, outputs, strict=True))
    )


def output_chunks(geometry: Windows, chunks: Chunks) -> Chunks:
    """The input's chunks divided by the stride, without empty ones on the pooled axes."""
    axes = dict(zip(geometry.pooled, geometry.axes, strict=True))
    return tuple(
        _output_sizes(axes[dim], sizes) if dim in axes else sizes for dim, sizes in enumerate(chunks)
    )


def input_chunks(geometry: Geometry, grad: da.Array, wanted: Any) -> Chunks:
    """The `wanted` chunks, or else those of `grad` times the stride unless Dask finds them too large."""
    if wanted is not None:
        return as_chunks(wanted, geometry.input_shape, grad.dtype)
    leading, trailing = grad.chunks[: geometry.first_axis], grad.chunks[geometry.pooled.stop :]
    chunks = *leading, *map(_input_sizes, geometry.axes, grad.chunks[geometry.first_axis :]), *trailing
    if math.prod(map(max, chunks)) * grad.dtype.itemsize <= parse_bytes(dask.config.get("array.chunk-size")):
        return chunks
    return as_chunks((*leading, *["auto"] * len(geometry.axes), *trailing), geometry.input_shape, grad.dtype)


def joined_chunks(chunks: Chunks, axes: Shape) -> Chunks:
    """One chunk along each of `axes`. Axis 0 is cut finer, so that a chunk stays about as large."""
    pieces = math.prod(len(chunks[axis]) for axis in axes)
    if pieces == 1:
        return chunks
    count, step = sum(chunks[0]), max(1, max(chunks[0]) // pieces)
    finer = _cut(count, np.arange(0, count, step)) or (0,), *chunks[1:]
    return tuple((sum(sizes),) if axis in axes else sizes for axis, sizes in enumerate(finer))
