"""The gradient of a mean that skips NaN, made from the passes of the plain mean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.dropout import apply_mask
from .._core.arguments import Shape
from .._core.arrays import Array, as_floats, compute_dtype, native


def mean_backward(
    mean: Callable[..., Array],
    spread: Callable[..., Array],
    grad: Any,
    *,
    is_number: Array,
    input_shape: Shape,
    out: Any,
    **window: Any,
) -> Array:
    grad = as_floats("grad", grad)
    weighted = grad.astype(compute_dtype(grad.dtype))
    # A window of only NaNs gets no finite weight, and gives it only to inputs that are masked below.
    with np.errstate(all="ignore"):
        if window.get("divisor_override") is None:
            weighted /= 1 - mean(~is_number, dtype=np.float64, **window)
        dx = spread(weighted, input_shape, **window).astype(native(grad.dtype), copy=False)
    return apply_mask(dx, is_number, out=dx if out is None else out)
