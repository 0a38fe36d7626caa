"""Blocks along any axes."""

import math
from functools import partial
from typing import Any

import dask.array as da

from .._api import block_reduce as core
from .._core.arrays import as_comparables
from .._operations.front_ends import NumPyFunction, offer
from .._operations.operation import describe
from . import halos, partials
from .chunking import output_chunks
from .graph import Graph
from .inputs import as_lazy
from .windows import BlockGeometry


def _reduce(function: NumPyFunction, x: Any, **arguments: Any) -> da.Array:
    x = as_lazy("x", x, as_comparables)
    blocks = describe(function, x.shape, **arguments)
    sizes, dtype = blocks.geometry, blocks.result_dtype(x.dtype)
    geometry = BlockGeometry.of(x.shape, sizes, blocks.joined_axes(x.shape))
    graph, chunks = Graph("block_reduce", [x], blocks), output_chunks(geometry, x.chunks)
    # A task holds whole blocks, unless that would take several chunks' worth.
    if math.prod(math.ceil(size / max(1, *own)) for size, own in zip(sizes, x.chunks, strict=True)) <= 2:
        reduce = partial(function, **arguments | {"block_size": sizes})
        halos.add_forward(graph, geometry, chunks, x, halos.blocks, reduce)
    else:
        partials.add_forward(graph, geometry, chunks, x, blocks)
    return graph.array(chunks, dtype)


block_reduce = offer(
    core.block_reduce,
    _reduce,
    """`blockops.block_reduce`. Blocks need not line up with the chunks, and may be larger than memory.

    >>> block_reduce(da.from_array([1, 2, 3, 4, 8], chunks=2), 3).compute()
    array([2, 6])
    """,
)
