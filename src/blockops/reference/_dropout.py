"""The dropout family."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, entries, read_array, read_flag, read_number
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
            raise ValueError(f"coefficients must be (a, b, dropped), got {given!r}")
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
def apply_mask(x: ArrayLike, mask: ArrayLike, scale: float = 1.0) -> Array:
    (x, dtype), mask = widened(x), np.asarray(mask)
    if mask.dtype == np.uint8:
        mask = np.unpackbits(mask, count=x.size, bitorder="little").reshape(x.shape)
    return np.where(mask, x * x.dtype.type(scale), x.dtype.type(0)).astype(dtype)


def dropout(x: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    kept = 1 - read_number("p", p, 0, 1)
    factor = 1 / kept if read_flag("scale", scale) and kept > 0 else 1.0
    return apply_mask(x, dropout_mask(np.shape(x), p, **where), factor)


def dropout_backward(grad: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    return dropout(grad, p, scale=scale, **where)


@np.errstate(all="ignore")
def alpha_dropout(
    x: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    x, dtype = widened(x)
    a, b, dropped = map(x.dtype.type, _coefficients(p, coefficients))
    return np.asarray(a * np.where(dropout_mask(x.shape, p, **where), x, dropped) + b).astype(dtype)


def alpha_dropout_backward(
    grad: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    a = _coefficients(p, coefficients)[0]
    return apply_mask(grad, dropout_mask(np.shape(grad), p, **where), a)


@np.errstate(all="ignore")
def dropout_add(
    x: ArrayLike, residual: ArrayLike, p: float = 0.5, *, bias: ArrayLike | None = None, **where: Any
) -> Array:
    x, dtype = widened(x)
    if bias is not None:
        x += np.asarray(bias, dtype).astype(x.dtype)
    return np.asarray(np.asarray(residual, dtype).astype(x.dtype) + dropout(x, p, **where)).astype(dtype)
