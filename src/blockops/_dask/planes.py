"""Splits values into planes that can be summed in any grouping, and makes results of those sums.

Floats are one plane, and with `skip_nan` a second counts the numbers. Integers are digits of 16 bits,
whose sums stay exact in int64.
"""

from typing import Any

import numpy as np

from .._core.arrays import Array, compute_dtype, is_float

_DIGIT_BITS = 16


def split(x: Array, skips_nan: bool, result_dtype: np.dtype[Any] | None) -> list[Array]:
    if is_float(x.dtype):
        x = x.astype(np.float64 if result_dtype == np.float64 else compute_dtype(x.dtype), copy=False)
        return [np.where(x == x, x, 0), x == x] if skips_nan else [x]
    if x.itemsize * 8 <= _DIGIT_BITS:
        return [x]
    *lower, top = range(0, x.itemsize * 8, _DIGIT_BITS)
    return [*((x >> shift).astype(np.uint16) for shift in lower), (x >> top).astype(np.int32)]


def stacked(sums: list[Array]) -> Array:
    """The sums of the planes along a last axis. Counts need more digits than a float32 has."""
    dtype = np.int64 if sums[0].dtype.kind in "iu" else sums[0].dtype if len(sums) == 1 else np.float64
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
    if is_float(dtype):
        total, skips_nan = sums[..., 0], sums.shape[-1] == 2
        counts = sums[..., 1] if skips_nan else counts
    else:
        quotient, rest = _divide_digits(sums, counts)
        if not is_float(result_dtype):
            rounded = quotient + (2 * rest + (quotient & 1) > counts)
            return (rounded if is_mean else quotient * counts + rest).astype(result_dtype)
        total, skips_nan = (
            quotient.astype(np.uint64 if dtype.kind == "u" else np.int64).astype(float) * counts + rest,
            False,
        )
    result = total / np.asarray(divisor if divisor else counts, total.dtype) if is_mean else total
    return (np.where(counts == 0, np.nan, result) if skips_nan and is_mean else result).astype(
        result_dtype, copy=False
    )
