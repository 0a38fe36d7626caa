"""The graph of a pooling's gradient, in which each task owns one chunk of the input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da

from .._core.arrays import Array
from .._kernels import Geometry
from .boxes import Box, Chunks, Grid, assemble, size_of
from .chunking import is_aligned
from .graph import Graph


def _spread_own_chunk(
    spread: Callable[..., Array],
    geometry: Geometry,
    has_x: bool,
    options: Any,
    inputs: Box,
    windows: Box,
    *chunks: Array,
) -> Array:
    read = [assemble(windows, chunk.dtype, [windows], chunk) for chunk in chunks[: len(chunks) - has_x]]
    if has_x:
        read.append(assemble(geometry.inputs_under(windows), chunks[-1].dtype, [inputs], chunks[-1]))
    return spread(geometry, windows, inputs, *read, *options)


def input_gradient(
    label: str,
    geometry: Geometry,
    chunks: Chunks,
    spread: Callable[..., Array],
    sources: list[da.Array],
    *options: Any,
    x: da.Array | None = None,
) -> da.Array:
    """`spread` makes a chunk from the windows over it in each of `sources`, of which `grad` is first.

    If `x` is given, in `chunks`, then `spread` also gets its values under those windows.
    """
    saved, dtype = [] if x is None else [x], sources[0].dtype
    graph = Graph(label, sources + saved, geometry, chunks, options)
    if all(is_aligned(geometry, chunks, source.chunks) for source in sources):
        graph.add_all_chunks(partial(_spread_own_chunk, spread, geometry, bool(saved), options))
        return graph.array(chunks, dtype)
    for index, inputs in Grid(chunks):
        windows = geometry.windows_over(inputs)
        if size_of(windows):
            read = [graph.read(source, windows) for source in sources]
            read += [graph.read(source, geometry.inputs_under(windows)) for source in saved]
            graph.add_chunk(index, spread, geometry, windows, inputs, *read, *options)
        else:
            graph.add_chunk(index, assemble, inputs, dtype, [])
    return graph.array(chunks, dtype)
