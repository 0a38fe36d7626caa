"""Splits values into planes that can be summed in any grouping, and makes results of those sums.

Floats are one plane, with a second that is shrunk in case the first overflows. With `skip_nan` a third counts
the numbers. Integers are digits of 16 bits, whose sums stay exact in int64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import Array, compute_dtype, is_float
from .._operations.pooling import SHRINK, finite_means

_DIGIT_BITS = 16


def _split(x: Array, skips_nan: bool, result_dtype: np.dtype[Any] | None) -> list[Array]:
    if is_float(x.dtype):
        x = x.astype(np.float64 if result_dtype == np.float64 else compute_dtype(x.dtype), copy=False)
        return [np.where(x == x, x, 0), x == x] if skips_nan else [x]
    if x.itemsize * 8 <= _DIGIT_BITS:
        return [x]
    *lower, top = range(0, x.itemsize * 8, _DIGIT_BITS)
    return [*((x >> shift).astype(np.uint16) for shift in lower), (x >> top).astype(np.int32)]


def summed(
    x: Array, add: Callable[[Array], Array], skips_nan: bool, result_dtype: np.dtype[Any] | None
) -> Array:
    """What `add` makes of each plane, along a last axis."""
    planes = _split(x, skips_nan, result_dtype)
    sums = [add(plane) for plane in planes]
    if is_float(x.dtype):
        sums.insert(1, sums[0] * SHRINK if np.isfinite(sums[0]).all() else add(planes[0] * SHRINK))
    # Counts need more digits than a float32 has.
    dtype = np.int64 if sums[0].dtype.kind in "iu" else np.float64 if skips_nan else sums[0].dtype
    return np.stack([plane.astype(dtype, copy=False) for plane in sums], axis=-1)


def _divide_digits(digits: Array, counts: Any) -> tuple[Array, Array]:
    """Long division. The quotient is taken modulo 2**64."""
    quotient = rest = np.zeros(digits.shape[:-1], np.int64)
    for place in reversed(range(digits.shape[-1])):
        digit, rest = np.divmod((rest << _DIGIT_BITS) + digits[..., place], counts)
        quotient = (quotient << _DIGIT_BITS) + digit
    return quotient, rest


def joined(
    sums: Array,
    counts: Any,
    divisor: float | None,
    is_mean: bool,
    dtype: np.dtype[Any],
    result_dtype: np.dtype[Any],
) -> Array:
    """The means or sums of windows that hold `counts` values of `dtype`."""
    if not is_float(dtype):
        quotient, rest = _divide_digits(sums, counts)
        if not is_float(result_dtype):
            rounded = quotient + (2 * rest + (quotient & 1) > counts)
            return (rounded if is_mean else quotient * counts + rest).astype(result_dtype)
        total = quotient.astype(np.uint64 if dtype.kind == "u" else np.int64).astype(float) * counts + rest
        return (total / (divisor or counts) if is_mean else total).astype(result_dtype, copy=False)
    if not is_mean:
        return sums[..., 0].astype(result_dtype, copy=False)
    counts = sums[..., 2] if sums.shape[-1] == 3 else counts
    divisors = np.asarray(divisor or counts, sums.dtype)
    largest = np.inf if divisor else np.finfo(compute_dtype(dtype)).max
    means = finite_means(np, sums[..., 0] / divisors, sums[..., 1] / divisors, largest)
    return np.where(counts == 0, np.nan, means).astype(result_dtype, copy=False)
