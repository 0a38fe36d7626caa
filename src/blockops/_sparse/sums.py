"""Keeps a gradient's `grad_sum` true: the stored rows' share is taken out, and put back changed."""

import numpy as np

from .. import _kernels
from .._core.arrays import Array
from .blocks import SparseBlocks
from .structure import Structure


def sum_of_absent_rows(grad: SparseBlocks, grad_sums: Array) -> Array:
    """In float64."""
    structure = grad._structure
    absent = _kernels.empty(grad_sums.shape, np.dtype(np.float64))
    structure.native.sum_rows(grad._values, grad_sums, absent, True)
    if grad._defaults is not None and not np.isfinite(grad_sums).all():
        # A stored infinity or NaN hides the absent rows' share, so only their default tells of it.
        counts = np.repeat(grad.batch_size - structure.rows.counts, structure.widths)
        hidden = ~np.isfinite(grad_sums) & (absent == 0) & (counts > 0)
        absent[hidden] = grad._defaults.packed[hidden].astype(np.float64) * counts[hidden]
    return absent


def add_stored_rows(absent: Array, structure: Structure, values: Array) -> Array:
    """The total, in the dtype of `values`."""
    totals = _kernels.empty(absent.shape, values.dtype)
    structure.native.sum_rows(values, totals, absent, False)
    return totals
