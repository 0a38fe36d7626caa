"""The dropout family."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, brief, entries, read_array, read_factor, read_flag, read_number, to_numpy
from ._masks import dropout_mask

Coefficients = tuple[float, float, float]

# SELU's constants (Klambauer et al., 2017).
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def widened(x: ArrayLike) -> tuple[Array, np.dtype[Any]]:
    x = read_array("x", x)
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32), x.dtype


def _coefficients(p: float, given: Coefficients | None) -> list[float]:
    """`a`, `b` and `dropped`. By default they give an input of mean 0 and variance 1 the same again."""
    p = read_number("p", p, 0, 1)
    if given is not None:
        if len(entries(given)) != 3:
            raise ValueError(f"coefficients must be (a, b, dropped), got {brief(given)}")
        return [read_number("coefficients", number) for number in entries(given)]
    if p == 1:
        return [0.0, 0.0, 0.0]
    # After dropping, the mean is p * dropped. Results are promised to the bit, so the order of
    # these steps is part of the rule.
    dropped = -SELU_SCALE * SELU_ALPHA
    variance = (1 - p) * (1 + p * dropped**2)
    a = variance**-0.5
    # Adding +0 would turn a -0 into +0, and p = 0 copies.
    return [a, -(a * p * dropped) if p > 0 else -0.0, dropped]


@np.errstate(all="ignore")
def apply_mask(x: ArrayLike, mask: ArrayLike, scale: float = 1.0, *, packed: bool | None = None) -> Array:
    (x, dtype), mask = widened(x), to_numpy(mask)
    if mask.dtype == np.uint8 if packed is None else read_flag("packed", packed):
        if mask.shape != (math.ceil(x.size / 8),):
            raise ValueError(f"a packed mask of shape {mask.shape} does not suit {x.size} elements")
        could_broadcast = x.size > 1 and len(mask) in (1, x.shape[-1])
        if packed is None and could_broadcast and mask.any() and np.isin(mask, (0, 1)).all():
            raise ValueError("mask could be bits, or zeros and ones; give packed=True or packed=False")
        mask = np.unpackbits(mask, count=x.size, bitorder="little").reshape(x.shape)
    if mask.dtype.kind not in "biuf":
        raise TypeError(f"mask cannot hold {mask.dtype}")
    mask, scale = np.broadcast_to(mask, x.shape), read_factor("scale", scale, dtype)
    return np.where(mask, x * x.dtype.type(scale), x.dtype.type(0)).astype(dtype)


def dropout(x: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    kept = 1 - read_number("p", p, 0, 1)
    factor = 1 / kept if read_flag("scale", scale) and kept > 0 else 1.0
    return apply_mask(x, dropout_mask(to_numpy(x).shape, p, **where), factor)


def dropout_backward(grad: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    return dropout(grad, p, scale=scale, **where)


@np.errstate(all="ignore")
def alpha_dropout(
    x: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    x, dtype = widened(x)
    a, b, dropped = (
        x.dtype.type(read_factor("coefficients", each, dtype)) for each in _coefficients(p, coefficients)
    )
    return np.asarray(a * np.where(dropout_mask(x.shape, p, **where), x, dropped) + b).astype(dtype)


def alpha_dropout_backward(
    grad: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    a = _coefficients(p, coefficients)[0]
    return apply_mask(grad, dropout_mask(to_numpy(grad).shape, p, **where), a)


def _addend(name: str, value: ArrayLike, x: Array, dtype: np.dtype[Any]) -> Array:
    return np.broadcast_to(read_array(name, value, "iu"), x.shape).astype(dtype).astype(x.dtype)


@np.errstate(all="ignore")
def dropout_add(
    x: ArrayLike, residual: ArrayLike, p: float = 0.5, *, bias: ArrayLike | None = None, **where: Any
) -> Array:
    x, dtype = widened(x)
    if bias is not None:
        x += _addend("bias", bias, x, dtype)
    return np.asarray(_addend("residual", residual, x, dtype) + dropout(x, p, **where)).astype(dtype)
