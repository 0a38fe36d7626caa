"""Chooses the chunks of a pooling's results."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import dask
import dask.array as da
from dask.utils import parse_bytes

from .._arguments import Shape
from .._pooling.geometry import Axis, Geometry
from .boxes import Chunks
from .inputs import as_chunks
from .windows import overhangs, window_start


def _cut(size: int, cuts: Iterable[int]) -> Shape:
    edges = sorted({0, size, *(cut for cut in cuts if 0 < cut < size)})
    return tuple(stop - start for start, stop in itertools.pairwise(edges))


def _output_sizes(axis: Axis, input_sizes: Shape) -> Shape:
    inputs, windows = (axis.size, axis.outputs) if axis.adaptive else (axis.stride, 1)
    cuts = {-(-edge * windows // inputs) for edge in itertools.accumulate(input_sizes)}
    return _cut(axis.outputs, cuts - {axis.outputs - 1} if overhangs(axis) else cuts)


def _input_sizes(axis: Axis, output_sizes: Shape) -> Shape:
    edges = itertools.accumulate(output_sizes)
    return _cut(axis.size, (window_start(axis, edge) + axis.before for edge in edges if edge < axis.outputs))


def output_chunks(geometry: Geometry, chunks: Chunks) -> Chunks:
    """The input's chunks divided by the stride, without empty ones on the pooled axes."""
    pooled = map(_output_sizes, geometry.axes, chunks[geometry.first_axis :])
    return (*chunks[: geometry.first_axis], *pooled, *chunks[geometry.pooled.stop :])


def input_chunks(geometry: Geometry, grad: da.Array, wanted: Any) -> Chunks:
    """The `wanted` chunks, or else those of `grad` times the stride unless Dask finds them too large."""
    if wanted is not None:
        return as_chunks(wanted, geometry.input_shape, grad.dtype)
    leading, trailing = grad.chunks[: geometry.first_axis], grad.chunks[geometry.pooled.stop :]
    chunks = (*leading, *map(_input_sizes, geometry.axes, grad.chunks[geometry.first_axis :]), *trailing)
    if math.prod(map(max, chunks)) * grad.itemsize <= parse_bytes(dask.config.get("array.chunk-size")):
        return chunks
    return as_chunks((*leading, *["auto"] * len(geometry.axes), *trailing), geometry.input_shape, grad.dtype)
