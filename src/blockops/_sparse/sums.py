"""Keeps a gradient's `grad_sum` true: the stored rows' share is taken out, and put back changed."""

from .. import _kernels
from .._arrays import Array, compute_dtype
from .blocks import SparseBlocks
from .structure import Structure


def sum_of_absent_rows(grad: SparseBlocks, grad_sums: Array) -> Array:
    """In the compute type."""
    sums = grad_sums.astype(compute_dtype(grad.dtype))
    _kernels.add_block_rows(grad._structure.native, sums, grad._values, -1)
    return sums


def add_stored_rows(sums: Array, structure: Structure, values: Array) -> Array:
    """Consumes `sums`, and returns the total in the dtype of `values`."""
    _kernels.add_block_rows(structure.native, sums, values, 1)
    return sums.astype(values.dtype, copy=False)
