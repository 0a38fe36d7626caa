"""Blocks along any axes."""

import math
from functools import partial

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._api import block_reduce as core
from .._api.arguments import EXTREMA, Ints, Reduction, as_comparables, block_sizes, flag, reduction_code
from . import halos, partials
from .chunking import output_chunks
from .graph import Graph
from .inputs import as_lazy
from .windows import BlockGeometry


def block_reduce(
    x: ArrayLike,
    block_size: Ints,
    reduction: Reduction = "mean",
    *,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> da.Array:
    """`blockops.block_reduce`. Blocks need not line up with the chunks, and may be larger than memory.

    >>> block_reduce(da.from_array([1, 2, 3, 4, 8], chunks=2), 3).compute()
    array([2, 6])
    """
    lazy, code, skips_nan = (
        as_lazy("x", x, as_comparables),
        reduction_code(reduction),
        flag("skip_nan", skip_nan),
    )
    sizes = block_sizes(block_size, lazy.shape)
    reduce = partial(
        core.block_reduce, block_size=sizes, reduction=reduction, skip_nan=skips_nan, dtype=dtype
    )
    result_dtype = reduce(np.zeros((1,) * lazy.ndim, lazy.dtype)).dtype
    geometry = BlockGeometry.of(lazy.shape, sizes)
    graph, chunks = (
        Graph("block_reduce", [lazy], sizes, code, skips_nan, result_dtype),
        output_chunks(geometry, lazy.chunks),
    )
    # A task holds whole blocks, unless that would take several chunks' worth.
    if math.prod(math.ceil(size / max(1, *own)) for size, own in zip(sizes, lazy.chunks, strict=True)) <= 2:
        halos.add_forward(graph, geometry, chunks, lazy, halos.blocks, reduce)
    elif code in EXTREMA:
        partials.add_forward(graph, geometry, chunks, lazy, partials.extremum_steps(code, skips_nan), False)
    else:
        steps = partials.sum_steps(skips_nan, result_dtype)
        partials.add_forward(graph, geometry, chunks, lazy, steps, lazy.dtype, None, code, result_dtype)
    return graph.array(chunks, result_dtype)
