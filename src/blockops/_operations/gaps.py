"""What counts as an invalid element, and what stands for a missing result."""

import math
from typing import Any

import numpy as np

from .._core.arguments import frozen, real, show
from .._core.arrays import Array, is_float, native


def read_nodata(nodata: Any) -> int | float | None:
    """An integer stays one, as a float cannot hold every label."""
    number = frozen(nodata)
    return number if number is None or isinstance(number, int) else real("nodata", number)


def held_as(nodata: float, dtype: np.dtype[Any]) -> int | float | None:
    """The value that an array of `dtype` stores for it, or None. Floats round, but must not overflow."""
    if is_float(dtype):
        if isinstance(nodata, int) and nodata.bit_length() > 1000:
            return None
        with np.errstate(over="ignore"):
            rounded = float(dtype.type(float(nodata)))
        return rounded if math.isfinite(rounded) == math.isfinite(nodata) else None
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(nodata) if least <= nodata <= most and nodata == int(nodata) else None


def kernel_nodata(
    nodata: float, dtype: np.dtype[Any], result_dtype: np.dtype[Any]
) -> tuple[int, float, float]:
    """Its forms in a bo_gaps: as an integer, as a float of the input, and as a float of the result."""
    own, missing = held_as(nodata, dtype), held_as(nodata, result_dtype)
    if own is None:
        raise ValueError(f"nodata is {show(nodata)}, which {dtype} cannot hold")
    whole = own if isinstance(own, int) else missing if isinstance(missing, int) else 0
    return whole % 2**64, float(own), math.nan if missing is None else float(missing)


def masked_like(x: Any, values: Array, mask: Any, out: Any) -> Any:
    """The masked result of a masked input. It keeps a fill value that was chosen for its dtype."""
    if out is not None:
        out.mask = mask
        return out
    default = np.ma.default_fill_value(x)
    # Asking an array for its fill value sets one, so a view is asked.
    chosen = getattr(x.view(), "fill_value", default)
    is_kept = values.dtype == native(x.dtype) and not np.array_equal(chosen, default)
    return np.ma.MaskedArray(values, mask, fill_value=chosen if is_kept else None)
