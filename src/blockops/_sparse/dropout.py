"""Dropout on sparse blocks: the dense array's mask, on the stored rows."""

from typing import Any

from .. import _kernels
from .._arguments import show
from .._arrays import as_floats
from .._dropout.indexing import check_shard, locate
from .._dropout.masks import threshold
from .._keys import key_words
from .blocks import RowPerBlock, SparseBlocks
from .results import deliver_blocks, values_buffer
from .sums import add_stored_rows, sum_of_absent_rows


def _index_map(x: SparseBlocks, shard: Any, sample_ids: Any) -> _kernels.IndexMap:
    structure = x._structure
    if shard is None and sample_ids is None and x.batch_size * structure.width <= 2**63:
        return structure.dense_index_map
    _, ids = locate(x.shape, None, None, shard, sample_ids)
    shard, rows = check_shard(shard, x.shape), structure.rows.numbers
    return structure.index_map(
        (rows + shard.origin[0] if ids is None else ids[rows]) * shard.shape[1] + shard.origin[1]
    )


def drop_blocks(
    x: SparseBlocks,
    p: float,
    seed: Any,
    noise_shape: Any,
    shard: Any,
    sample_ids: Any,
    factor: float,
    out: Any,
) -> SparseBlocks:
    if noise_shape is not None:
        raise ValueError(f"noise_shape does not apply to sparse blocks, got {show(noise_shape)}")
    values, structure = as_floats("the blocks' values", x._values), x._structure
    key, index_map = key_words(seed), _index_map(x, shard, sample_ids)
    dropped = values_buffer(out, structure, x.dtype)
    defaults = x._defaults and x._defaults._replace(packed=x._defaults.packed.copy())
    grad_sums = x._grad_sums
    absent = grad_sums and sum_of_absent_rows(x, grad_sums.packed)
    _kernels.Elementwise(dropped, values, factor).draw(key, threshold(p), index_map)
    if grad_sums is not None and absent is not None:
        grad_sums = RowPerBlock(add_stored_rows(absent, structure, dropped), grad_sums.is_given)
    return deliver_blocks(out, structure, dropped, defaults, grad_sums)


def scale_blocks(x: SparseBlocks, factor: float, out: Any) -> SparseBlocks:
    """Multiplies every row, absent ones too, as a layer without scaling does in evaluation."""

    def scaled(row: RowPerBlock | None) -> RowPerBlock | None:
        if row is None:
            return None
        packed = _kernels.empty(row.packed.shape, row.packed.dtype)
        _kernels.Elementwise(packed, row.packed, factor).draw((0, 0, 0), 0)
        return row._replace(packed=packed)

    source, values = as_floats("the blocks' values", x._values), values_buffer(out, x._structure, x.dtype)
    defaults, grad_sums = scaled(x._defaults), scaled(x._grad_sums)
    _kernels.Elementwise(values, source, factor).draw((0, 0, 0), 0)
    return deliver_blocks(out, x._structure, values, defaults, grad_sums)
