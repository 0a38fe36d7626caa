"""What is made of each window's values, which lie along the last axis. Sums of integers are exact."""

from typing import Any

import numpy as np

from ._arguments import FLOAT_TYPES, Array, brief, read_flag


def read_reduction(reduction: Any, *others: str) -> str:
    names = ("mean", "sum", "max", "min", *others)
    if not isinstance(reduction, str) or reduction not in names:
        raise ValueError(f"reduction must be one of {names}, got {brief(reduction)}")
    return reduction


def winners(values: Array, least: bool, skip_nan: Any = False) -> Array:
    ranked = values.astype(np.float32) if values.dtype.name == "bfloat16" else values
    if not read_flag("skip_nan", skip_nan):
        return ranked.argmin(axis=-1) if least else ranked.argmax(axis=-1)
    # No tap equals the best of a window of NaNs, so its first is taken.
    return (ranked == (np.fmin if least else np.fmax).reduce(ranked, axis=-1, keepdims=True)).argmax(axis=-1)


def result_type(own: np.dtype[Any], dtype: Any) -> np.dtype[Any]:
    wanted = own if dtype is None else np.dtype(dtype)
    if wanted.kind == "b" or (wanted != own and wanted.name not in FLOAT_TYPES):
        raise TypeError(f"dtype must be a float type, got {brief(dtype)}")
    return wanted


def _totals(values: Array, is_input: Any, skip_nan: Any) -> tuple[Array, Array]:
    """The sums, and how many NaNs were left out of each."""
    is_float = values.dtype.name in FLOAT_TYPES
    exact = values.astype(np.float64 if is_float else object if values.itemsize == 8 else np.int64)
    is_skipped = is_input & (exact != exact) & read_flag("skip_nan", skip_nan)
    totals = np.where(is_input & ~is_skipped, exact, 0).sum(axis=-1, initial=0)
    return np.asarray(totals, exact.dtype), is_skipped.sum(axis=-1)


@np.errstate(all="ignore")
def sums(values: Array, is_input: Any, skip_nan: Any = False, dtype: Any = None) -> Array:
    own = (
        values.dtype
        if values.dtype.name in FLOAT_TYPES
        else np.dtype("u8" if values.dtype.kind == "u" else "i8")
    )
    totals, wanted = _totals(values, is_input, skip_nan)[0], result_type(own, dtype)
    if wanted.name in FLOAT_TYPES:
        return totals.astype(np.float64).astype(wanted)
    return np.asarray(totals.astype(object) % 2**64, np.uint64).astype(wanted)


@np.errstate(all="ignore")
def means(
    values: Array,
    is_input: Any,
    counts: Any,
    divisor: float | None = None,
    skip_nan: Any = False,
    dtype: Any = None,
) -> Array:
    """`counts` has each window's taps that count, NaNs included."""
    (totals, skipped), wanted = _totals(values, is_input, skip_nan), result_type(values.dtype, dtype)
    if wanted.name in FLOAT_TYPES:
        quotients = totals.astype(np.float64) / (counts - skipped if divisor is None else divisor)
        inputs = np.broadcast_to(is_input, values.shape).sum(axis=-1)
        return np.where(skipped == inputs, np.nan, quotients).astype(wanted)
    if divisor is not None:
        raise TypeError("divisor_override needs a float dtype")
    counts = np.asarray(counts).astype(totals.dtype)
    nearest = (2 * totals + counts) // (2 * counts)
    is_odd_tie = ((2 * totals + counts) % (2 * counts) == 0) & (nearest % 2 == 1)
    return np.asarray(nearest - np.asarray(is_odd_tie).astype(totals.dtype), totals.dtype).astype(wanted)
