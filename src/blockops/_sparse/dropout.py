"""Dropout on sparse blocks: the dense array's mask, on the stored rows."""

from typing import Any

from .. import _kernels
from .._core.arguments import show
from .._core.arrays import as_floats
from .._core.keys import STREAM_LENGTH, Shard, whole_of
from .._operations.random import scale_array
from .blocks import RowPerBlock, SparseBlocks
from .results import deliver_blocks, values_buffer
from .sums import add_stored_rows, sum_of_absent_rows


def _runs(x: SparseBlocks, mask: _kernels.Mask, shard: Shard | None) -> _kernels.Runs:
    structure, ids = x._structure, mask.sample_ids
    if shard is None and ids is None and x.batch_size * structure.width <= STREAM_LENGTH:
        return structure.dense_runs
    mask.check(x.shape)
    whole, rows = whole_of(shard, x.shape), structure.rows.numbers
    return structure.runs(
        (rows + whole.origin[0] if ids is None else ids[rows]) * whole.shape[1] + whole.origin[1]
    )


def drop_blocks(
    x: SparseBlocks, mask: _kernels.Mask, noise_shape: Any, shard: Shard | None, rule: _kernels.Rule, out: Any
) -> SparseBlocks:
    if noise_shape is not None:
        raise ValueError(f"noise_shape does not apply to sparse blocks, got {show(noise_shape)}")
    values, structure = as_floats("the blocks' values", x._values), x._structure
    runs, dropped = _runs(x, mask, shard), values_buffer(out, structure, x.dtype)
    defaults = x._defaults and x._defaults._replace(packed=x._defaults.packed.copy())
    grad_sums = x._grad_sums
    absent = grad_sums and sum_of_absent_rows(x, grad_sums.packed)
    runs.dropout(mask, rule, values, dropped)
    if grad_sums is not None and absent is not None:
        grad_sums = RowPerBlock(add_stored_rows(absent, structure, dropped), grad_sums.is_given)
    return deliver_blocks(out, structure, dropped, defaults, grad_sums)


def scale_either(name: str, x: Any, factor: float, out: Any) -> Any:
    """Multiplies an array, or every row of sparse blocks, absent ones too."""
    if type(x) is not SparseBlocks:
        return scale_array(as_floats(name, x), factor, out)

    def scaled(row: RowPerBlock | None) -> RowPerBlock | None:
        return row and row._replace(packed=scale_array(row.packed, factor, None))

    source, values = as_floats("the blocks' values", x._values), values_buffer(out, x._structure, x.dtype)
    defaults, grad_sums = scaled(x._defaults), scaled(x._grad_sums)
    scale_array(source, factor, values)
    return deliver_blocks(out, x._structure, values, defaults, grad_sums)
