"""Statistics of the valid ones among values that lie along the last axis."""

import math
from typing import Any

import numpy as np

from ._arguments import FLOAT_TYPES, Array, brief, read_flag, read_int
from ._values import means, result_type, sums


def _holds(dtype: np.dtype[Any], number: Any) -> bool:
    if dtype.name in FLOAT_TYPES:
        return math.isinf(number) == math.isinf(np.array(float(number)).astype(dtype))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= number <= high and number == round(number)


def _sorted(values: Array, is_valid: Array) -> Array:
    """The valid values in rising order, and then the others."""
    keys = values.astype(np.float64) if values.dtype.name in FLOAT_TYPES else values
    return np.take_along_axis(values, np.lexsort((keys, ~is_valid), axis=-1), axis=-1)


def _at(values: Array, places: Any) -> Array:
    return np.take_along_axis(values, np.asarray(places)[..., None], axis=-1)[..., 0]


def _modes(ordered: Array, counts: Array) -> Array:
    places = np.arange(ordered.shape[-1])
    is_new = np.concatenate(
        [np.ones((*ordered.shape[:-1], 1), bool), ordered[..., 1:] != ordered[..., :-1]], -1
    )
    repeats = places - np.maximum.accumulate(np.where(is_new, places, 0), axis=-1)
    return _at(ordered, np.where(places < counts[..., None], repeats, -1).argmax(axis=-1))


def _variances(values: Array, is_valid: Array, counts: Array, ddof: float) -> Array:
    """In two passes, after taking away one of the values exactly."""
    exact = values.astype(np.float64 if values.dtype.name in FLOAT_TYPES else object)
    offsets = np.where(is_valid, exact - _at(exact, is_valid.argmax(axis=-1))[..., None], 0).astype(
        np.float64
    )
    deviations = np.where(is_valid, offsets - (offsets.sum(axis=-1) / counts)[..., None], 0)
    return (deviations**2).sum(axis=-1) / (counts - ddof)


def _values(values: Array, is_valid: Array, reduction: str, ddof: float, dtype: Any) -> Array:
    counts, is_float = np.asarray(is_valid.sum(axis=-1)), values.dtype.name in FLOAT_TYPES
    if reduction == "sum":
        return sums(values, is_valid, False, dtype)
    if reduction == "mean":
        return means(values, is_valid, np.maximum(counts, 1), None, False, dtype)
    if reduction in ("var", "std"):
        variances = _variances(values, is_valid, counts, ddof)
        wanted = result_type(values.dtype if is_float else np.dtype(np.float64), dtype)
        return np.asarray(np.sqrt(variances) if reduction == "std" else variances).astype(wanted)
    ordered = _sorted(values, is_valid)
    if reduction == "median":
        middle = np.stack([_at(ordered, np.maximum(counts - 1, 0) // 2), _at(ordered, counts // 2)], axis=-1)
        result = means(
            middle, True, 2, None, False, np.float64 if dtype is None and values.dtype == bool else dtype
        )
    elif reduction == "count":
        result = counts.astype(np.int64)
    elif reduction == "mode":
        result = _modes(ordered, counts)
    else:
        result = _at(ordered, np.maximum(counts - 1, 0) * (reduction == "max"))
    if reduction != "median" and dtype is not None and np.dtype(dtype) != result.dtype:
        raise ValueError(f"dtype is not for reduction {reduction}")
    if is_float and reduction != "count":
        result = np.where(
            (is_valid & (values != values)).any(axis=-1), np.array(np.nan, result.dtype), result
        )
    return np.asarray(result)


@np.errstate(all="ignore")
def statistics(
    values: Array,
    is_valid: Array,
    is_masked: bool,
    reduction: str,
    skip_nan: Any = False,
    nodata: Any = None,
    min_count: Any = None,
    ddof: float = 0,
    dtype: Any = None,
) -> Array:
    if not all(
        isinstance(each, int | float | np.generic) for each in (ddof, 0 if nodata is None else nodata)
    ):
        raise TypeError("ddof and nodata must be numbers")
    if not 0 <= ddof < math.inf or (ddof and reduction not in ("var", "std")):
        raise ValueError(f"ddof cannot be {brief(ddof)} for {reduction}")
    skip_nan = read_flag("skip_nan", skip_nan) or nodata != nodata
    sizes = is_valid.sum(axis=-1)
    if nodata is not None:
        if not _holds(values.dtype, nodata):
            raise ValueError(f"{values.dtype} cannot hold nodata {brief(nodata)}")
        is_valid = is_valid & (values != np.array(nodata).astype(values.dtype))
    if skip_nan:
        is_valid = is_valid & (values == values)
    result, counts = _values(values, is_valid, reduction, ddof, dtype), is_valid.sum(axis=-1)
    if min_count is None:
        min_count = (
            0 if reduction == "count" or (reduction == "sum" and nodata is None and not is_masked) else 1
        )
    least = max(
        read_int("min_count", min_count, 0), 0 if reduction in ("sum", "count") else math.floor(ddof) + 1
    )
    if is_masked:
        return np.ma.MaskedArray(result, counts < least)
    missing = np.nan if nodata is None else nodata
    has_invalid = nodata is not None or (skip_nan and values.dtype.name in FLOAT_TYPES)
    if not np.any((0 * sizes if has_invalid else sizes) < least):
        return result
    if not _holds(result.dtype, missing):
        raise TypeError(f"with this min_count a result may be missing, which {result.dtype} cannot show")
    return np.where(counts < least, np.array(missing).astype(result.dtype), result)
