"""Pooling in which a task reads whole windows: its chunk, and a halo from the neighbouring ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from .. import _kernels
from .._core.arrays import Array
from .._kernels import LP, MAX, MEAN, Geometry, ranking_of
from .boxes import Box, Chunks, Grid, assemble
from .chunking import is_aligned
from .graph import Graph, assembler_of
from .windows import Windows


def maximum(
    geometry: Geometry,
    windows: Box,
    x: Array,
    return_argmax: bool,
    reduction: int = MAX,
    skips_nan: bool = False,
) -> Any:
    if not return_argmax:
        return _kernels.pool(geometry.part(windows), reduction, x, None, skips_nan=skips_nan)
    # Taps count from a window's own start, so they mean the same in a chunk and in the whole array.
    y, _, winners = _kernels.pool(geometry.part(windows), reduction, x, None, True, skips_nan=skips_nan)
    return y, winners


def average(
    geometry: Geometry,
    windows: Box,
    x: Array,
    counts_padding: bool,
    divisor: float | None,
    skips_nan: bool = False,
    dtype: np.dtype[Any] | None = None,
) -> Array:
    part = geometry.part(windows)
    return _kernels.pool(part, MEAN, x, None, False, counts_padding, divisor or 0, 0, skips_nan, dtype)


def norm(geometry: Geometry, windows: Box, x: Array, power: float) -> Array:
    return _kernels.pool(geometry.part(windows), LP, x, None, power=power)


def blocks(geometry: Windows, windows: Box, x: Array, reduce: Callable[[Array], Array]) -> Array:
    """The inputs under some blocks start where the first does, so they need no geometry of their own."""
    return reduce(x)


def _cropped(geometry: Geometry, windows: Box, inputs: Box, gradient: Array) -> Array:
    return assemble(inputs, gradient.dtype, [geometry.inputs_under(windows)], gradient)


def maximum_gradient(geometry: Geometry, windows: Box, inputs: Box, grad: Array, winners: Array) -> Array:
    gradient = _kernels.pool_backward(geometry.part(windows), MAX, grad, winners, ranking_of(grad), None)
    return _cropped(geometry, windows, inputs, gradient)


def average_gradient(
    geometry: Geometry, windows: Box, inputs: Box, grad: Array, counts_padding: bool, divisor: float | None
) -> Array:
    part, ranking = geometry.part(windows), ranking_of(grad)
    gradient = _kernels.pool_backward(part, MEAN, grad, None, ranking, None, counts_padding, divisor or 0)
    return _cropped(geometry, windows, inputs, gradient)


def norm_gradient(
    geometry: Geometry, windows: Box, inputs: Box, grad: Array, x: Array, power: float
) -> Array:
    gradient = _kernels.pool_backward(geometry.part(windows), LP, grad, x, ranking_of(x), None, power=power)
    return _cropped(geometry, windows, inputs, gradient)


def _pool_own_chunk(
    pool: Callable[..., Any],
    geometry: Windows,
    options: Any,
    windows: Box,
    held: Box,
    chunk: Array,
    join: Callable[..., Array] = assemble,
) -> Any:
    inputs = join(geometry.inputs_under(windows), chunk.dtype, [held], chunk)
    return pool(geometry, windows, inputs, *options)


def add_forward(
    graph: Graph, geometry: Windows, chunks: Chunks, x: da.Array, pool: Callable[..., Any], *options: Any
) -> None:
    """Gives each chunk of the output the inputs under its windows."""
    if is_aligned(geometry, x.chunks, chunks):
        graph.add_all_chunks(partial(_pool_own_chunk, pool, geometry, options, join=assembler_of(x)))
        return
    for index, windows in Grid(chunks):
        inputs = graph.read(x, geometry.inputs_under(windows))
        graph.add_chunk(index, pool, geometry, windows, inputs, *options)
