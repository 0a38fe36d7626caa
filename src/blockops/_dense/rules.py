"""The rules of the dropout family, from users' arguments."""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, as_tuple, finite, flag, show
from .._core.arrays import Array, as_array, as_floats
from .._core.lazy import unread

Coefficients = tuple[float, float, float]


def keeping(p: float, scale: Any) -> _kernels.Rule:
    return _kernels.scaling_rule(p if scale is True or flag("scale", scale) else 0)


def alpha(p: float, coefficients: Any) -> _kernels.Rule:
    """From `(a, b, dropped)`, or else the rule that keeps mean 0 and variance 1."""
    if coefficients is None:
        return _kernels.alpha_rule(p)
    numbers = as_tuple(coefficients)
    if len(numbers) != 3:
        raise ValueError(f"coefficients must be (a, b, dropped), got {show(coefficients)}")
    return _kernels.affine_rule(*(finite("each of coefficients", number) for number in numbers))


def _broadcast(name: str, array: Array, shape: Shape) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} of shape {array.shape} does not broadcast to x's shape {shape}") from None


def check_addends(shape: Shape, residual: Any, bias: Any) -> None:
    """Checks their shapes, without reading a lazy one."""
    for name, value in [("residual", residual), ("bias", bias)]:
        _broadcast(name, np.broadcast_to(0, unread(name, value, as_array).shape), shape)


def _addend(name: str, value: Any, x: Array) -> Array:
    """Python numbers and lists have no dtype of their own to clash."""
    is_untyped = type(value) in (int, float, list, tuple) and as_array(name, value).dtype.kind in "iuf"
    array = np.asarray(value).astype(x.dtype) if is_untyped else as_floats(name, value)
    return array if array.shape == x.shape else _broadcast(name, array, x.shape)


def adding(p: float, x: Array, residual: Any, bias: Any) -> _kernels.Rule:
    residual = _addend("residual", residual, x)
    return _kernels.adding_rule(p, residual, None if bias is None else _addend("bias", bias, x))


def scale_array(x: Array, factor: float, out: Any) -> Array:
    """`x * factor`, rounded as a kept element of dropout is."""
    return _kernels.dropout(_kernels.Mask(0.0, 0), _kernels.factor_rule(factor), x, out)
