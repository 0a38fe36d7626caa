"""Keeps a gradient's `grad_sum` true: the stored rows' share is taken out, and put back changed."""

from .._core.arrays import Array, compute_dtype
from .blocks import SparseBlocks
from .structure import Structure


def sum_of_absent_rows(grad: SparseBlocks, grad_sums: Array) -> Array:
    """In the compute type."""
    sums = grad_sums.astype(compute_dtype(grad.dtype))
    grad._structure.native.add_rows(grad._values, -1, sums)
    return sums


def add_stored_rows(sums: Array, structure: Structure, values: Array) -> Array:
    """Consumes `sums`, and returns the total in the dtype of `values`."""
    structure.native.add_rows(values, 1, sums)
    return sums.astype(values.dtype, copy=False)
