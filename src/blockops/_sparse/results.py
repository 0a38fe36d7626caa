"""Where the result of an operation on sparse blocks goes."""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import show
from .._core.arrays import Array
from .blocks import RowPerBlock, SparseBlocks
from .structure import Structure


def values_buffer(out: Any, structure: Structure, dtype: np.dtype[Any]) -> Array:
    if out is None:
        return _kernels.empty((structure.size,), dtype)
    if not isinstance(out, SparseBlocks) or out.dtype != dtype:
        raise TypeError(f"out must be a SparseBlocks of {dtype}, got {show(out)}")
    if not out._structure.matches(structure):
        raise ValueError(f"out must have the rows and block shapes of the result, got {out}")
    return out._values


def deliver_blocks(
    out: SparseBlocks | None,
    structure: Structure,
    values: Array,
    defaults: RowPerBlock | None,
    grad_sums: RowPerBlock | None,
) -> SparseBlocks:
    if out is None:
        return SparseBlocks._assemble(structure, values, defaults, grad_sums)
    out._defaults, out._grad_sums = defaults, grad_sums
    return out
