"""Chooses the chunks of a pooling's results."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import dask
import dask.array as da
from dask.utils import parse_bytes

from .._api.arguments import Axis, Shape
from .._kernels import Geometry
from .boxes import Chunks
from .inputs import as_chunks
from .windows import Windows


def _cut(size: int, cuts: Iterable[int]) -> Shape:
    edges = sorted({0, size, *(cut for cut in cuts if 0 < cut < size)})
    return tuple(stop - start for start, stop in itertools.pairwise(edges))


def _output_sizes(axis: Axis, input_sizes: Shape) -> Shape:
    inputs, windows = (axis.size, axis.outputs) if axis.adaptive else (axis.stride, 1)
    cuts = {-(-edge * windows // inputs) for edge in itertools.accumulate(input_sizes)}
    return _cut(axis.outputs, cuts)


def _input_sizes(geometry: Geometry, dim: int, output_sizes: Shape) -> Shape:
    axis = geometry.axes[dim - geometry.first_axis]
    edges = (edge for edge in itertools.accumulate(output_sizes) if edge < axis.outputs)
    starts = (int(geometry.window_spans(dim, range(edge, edge + 1))[0, 0]) for edge in edges)
    return _cut(axis.size, (start + axis.before for start in starts))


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
    chunks = (
        *leading,
        *(_input_sizes(geometry, dim, grad.chunks[dim]) for dim in geometry.pooled),
        *trailing,
    )
    if math.prod(map(max, chunks)) * grad.dtype.itemsize <= parse_bytes(dask.config.get("array.chunk-size")):
        return chunks
    return as_chunks((*leading, *["auto"] * len(geometry.axes), *trailing), geometry.input_shape, grad.dtype)
