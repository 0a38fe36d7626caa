"""Reads the array of a call as its last step, since a lazy one may take long."""

from typing import Any

import numpy as np

from .._core.arrays import FLOATS, Array, as_floats
from .._core.lazy import Check, check_out, unread
from .._kernels import Geometry, Mask, Sequences


def read_for_mask(name: str, x: Any, mask: Mask, out: Any) -> Array:
    if type(x) is np.ndarray and x.dtype in FLOATS:
        return x
    x = unread(name, x, as_floats)
    if type(x) is not np.ndarray:
        mask.check(x.shape)
        check_out(out, x.shape)
    return as_floats(name, x)


def read_for_windows(x: Any, check: Check, geometry: Geometry, out: Any) -> Array:
    check_out(out, geometry.output_shape)
    return check("x", x)


def read_gradient(grad: Any, pooling: Geometry | Sequences, out: Any) -> Array:
    if type(grad) is np.ndarray and grad.dtype in FLOATS:
        return grad
    grad = unread("grad", grad, as_floats)
    if grad.shape != pooling.output_shape:
        raise ValueError(
            f"grad has shape {grad.shape}, but pooling {pooling.input_shape} gives {pooling.output_shape}"
        )
    check_out(out, pooling.input_shape)
    return as_floats("grad", grad)
