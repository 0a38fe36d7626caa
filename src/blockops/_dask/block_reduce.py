"""Blocks and moving windows along any axes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from .._api import block_reduce as core
from .._core.arrays import Array, as_maskable
from .._kernels import MAX, MEAN, MIN, SUM
from .._operations.front_ends import NumPyFunction, offer
from .._operations.operation import describe
from .._operations.pooling import Pooling
from .._operations.statistics import Blocks, Statistic
from . import halos, partials
from .boxes import unmasked
from .chunking import output_chunks
from .graph import Graph, meta_of
from .inputs import as_lazy, is_masked
from .tasks import run_task
from .windows import BlockGeometry


def _checked_dtype(statistic: Statistic, x: da.Array) -> np.dtype[Any]:
    dtype = statistic.result_dtype(x.dtype)
    if not is_masked(x):
        statistic.check_missing(x.shape, x.dtype)
    return dtype


def _reduce_chunk(statistic: Statistic, keeps_mask: bool, chunk: Any) -> Array:
    values = np.ma.asanyarray(chunk) if keeps_mask else unmasked(chunk)
    return statistic.run(values, None, checks_missing=False)  # the whole array has been checked


def _merges_chunks(blocks: Blocks, x: da.Array) -> bool:
    """A task holds whole blocks, unless they span several chunks and their parts can be merged."""
    has_gaps = is_masked(x) or blocks.nodata is not None or blocks.min_count is not None
    spanned = math.prod(
        math.ceil(size / max(1, *own)) for size, own in zip(blocks.sizes, x.chunks, strict=True)
    )
    return spanned > 2 and blocks.reduction in (MAX, MIN, MEAN, SUM) and not has_gaps


def _reduce_blocks(function: NumPyFunction, x: Any, **arguments: Any) -> da.Array:
    x = as_lazy("x", x, as_maskable)
    blocks = describe(function, x.shape, **arguments)
    if blocks.kept:
        x = x[blocks.kept]
        blocks = replace(
            blocks,
            kept=None,
            sizes=tuple(min(size, length or 1) for size, length in zip(blocks.sizes, x.shape, strict=True)),
        )
    dtype = _checked_dtype(blocks, x)
    geometry = BlockGeometry.of(x.shape, blocks.sizes, blocks.joined_axes(x.shape))
    graph, chunks = Graph("block_reduce", [x], blocks), output_chunks(geometry, x.chunks)
    if _merges_chunks(blocks, x):
        partials.add_forward(
            graph,
            geometry,
            chunks,
            x,
            Pooling(geometry, blocks.reduction, blocks.skips_nan, dtype=blocks.dtype),
        )
    else:
        halos.add_forward(
            graph, geometry, chunks, x, halos.blocks, partial(_reduce_chunk, blocks, is_masked(x))
        )
    return graph.array(chunks, dtype)


def _reduce_windows(function: NumPyFunction, x: Any, **arguments: Any) -> da.Array:
    x = as_lazy("x", x, as_maskable)
    windows = describe(function, x.shape, **arguments)
    meta = meta_of(x.ndim, _checked_dtype(windows, x))
    reduced = da.map_overlap(
        partial(run_task, _reduce_chunk, windows, is_masked(x)),
        x,
        depth=dict(enumerate(zip(windows.sizes, windows.after, strict=True))),
        boundary="none",
        dtype=meta.dtype,
        meta=np.ma.MaskedArray(meta) if is_masked(x) else meta,
        token="moving_reduce",
    )
    return reduced.rechunk(x.chunks) if x.size else reduced


block_reduce = offer(
    core.block_reduce,
    _reduce_blocks,
    """`blockops.block_reduce`. Blocks need not line up with the chunks.

    >>> block_reduce(da.from_array([1, 2, 3, 4, 8], chunks=2), 3).compute()
    array([2, 6])
    """,
)
moving_reduce = offer(
    core.moving_reduce,
    _reduce_windows,
    """`blockops.moving_reduce`. The result has the input's chunks.

    >>> moving_reduce(da.from_array([1, 2, 4, 8], chunks=2), 3, "sum").compute()
    array([ 1,  3,  7, 14])
    """,
)
