"""Reads the arguments that say what is made of a window."""

from typing import Any, Literal

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, frozen, integer, show
from .._core.arrays import is_float, native

Reduction = Literal["mean", "sum", "max", "min"]

_CODES = {"mean": _kernels.MEAN, "sum": _kernels.SUM, "max": _kernels.MAX, "min": _kernels.MIN}
EXTREMA = _kernels.MAX, _kernels.MIN


def reduction_code(reduction: Any) -> int:
    if not isinstance(reduction, str) or reduction not in _CODES:
        raise ValueError(f"reduction must be 'mean', 'sum', 'max' or 'min', got {show(reduction)}")
    return _CODES[reduction]


def as_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        return native(np.dtype(dtype))
    except (TypeError, ValueError):
        raise TypeError(f"dtype must be a float type, got {show(dtype)}") from None


def float_result(dtype: Any, reduction: int, input_dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """The float type that `dtype=` asks for, or None if it changes nothing."""
    if dtype is None:
        return None
    wanted = as_dtype(dtype)
    if wanted == _kernels.pooled_dtype(reduction, native(input_dtype)):
        return None
    if reduction in EXTREMA:
        raise ValueError(f"dtype is for a mean or a sum, got {wanted} for an extremum of {input_dtype}")
    if not is_float(wanted):
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, got {wanted}")
    return wanted


def block_sizes(block_size: Any, shape: Shape) -> Shape:
    """One for each axis, and no longer than it."""
    sizes = frozen(block_size)
    if not isinstance(sizes, tuple):
        sizes = (integer("block_size", sizes, 1),) * len(shape)
    if len(sizes) != len(shape):
        raise ValueError(
            f"block_size must have one entry for each axis of shape {shape}, got {show(block_size)}"
        )
    return tuple(
        [min(integer("block_size", size, 1), length or 1) for size, length in zip(sizes, shape, strict=True)]
    )
