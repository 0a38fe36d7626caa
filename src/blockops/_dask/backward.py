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
    spread: Callable[..., Array], geometry: Geometry, options: Any, inputs: Box, windows: Box, *chunks: Array
) -> Array:
    read = [assemble(windows, chunk.dtype, [windows], chunk) for chunk in chunks]
    return spread(geometry, windows, inputs, *read, *options)


def input_gradient(
    label: str,
    geometry: Geometry,
    chunks: Chunks,
    spread: Callable[..., Array],
    sources: list[da.Array],
    *options: Any,
) -> da.Array:
    """`spread` makes a chunk from the windows over it in each of `sources`, of which `grad` is first."""
    graph, dtype = Graph(label, sources, geometry, chunks, options), sources[0].dtype
    if all(is_aligned(geometry, chunks, source.chunks) for source in sources):
        graph.add_all_chunks(partial(_spread_own_chunk, spread, geometry, options))
        return graph.array(chunks, dtype)
    for index, inputs in Grid(chunks):
        windows = geometry.windows_over(inputs)
        if size_of(windows):
            read = [graph.read(source, windows) for source in sources]
            graph.add_chunk(index, spread, geometry, windows, inputs, *read, *options)
        else:
            graph.add_chunk(index, assemble, inputs, dtype, [])
    return graph.array(chunks, dtype)
