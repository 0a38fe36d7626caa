"""The dropout family."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Ints, as_shape, probability
from .._arrays import Array, as_floats, compute_dtype
from .._dropout.coefficients import Coefficients, alpha_coefficients, keep_scale
from .._dropout.indexing import NoiseShape, as_noise_shape, check_shard, whole_noise_shape
from .._keys import Seed, Shard
from ._stream import draws


def dropout_mask(
    shape: Ints,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    packed: bool = False,
) -> Array:
    shape = as_shape("shape", shape)
    shard = check_shard(shard, shape)
    noise = whole_noise_shape(as_noise_shape(noise_shape), shard.shape)
    indices = np.zeros((), np.int64)
    for axis, (size, start) in enumerate(zip(shape, shard.origin, strict=True)):
        places = np.arange(size, dtype=np.int64) + start if noise[axis] != 1 else np.zeros(1, np.int64)
        if axis == 0 and sample_ids is not None:
            places = np.asarray(sample_ids, np.int64)
        indices = np.add.outer(indices, places * (math.prod(noise[axis + 1 :]) % 2**63))
    mask = np.broadcast_to(draws(indices, seed).astype(np.int64) >= round(probability(p) * 2**32), shape)
    return np.packbits(mask.ravel(), bitorder="little") if packed else mask.copy()


def _widened(x: ArrayLike) -> tuple[Array, np.dtype[Any]]:
    x = as_floats("x", x)
    return x.astype(compute_dtype(x.dtype)), x.dtype


@np.errstate(all="ignore")
def apply_mask(x: ArrayLike, mask: ArrayLike, scale: float = 1.0) -> Array:
    (x, dtype), mask = _widened(x), np.asarray(mask)
    if mask.dtype == np.uint8:
        mask = np.unpackbits(mask, count=x.size, bitorder="little").reshape(x.shape)
    return np.where(mask, x * x.dtype.type(scale), x.dtype.type(0)).astype(dtype)


def dropout(x: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    return apply_mask(x, dropout_mask(np.shape(x), p, **where), keep_scale(probability(p), scale))


def dropout_backward(grad: ArrayLike, p: float = 0.5, *, scale: bool = True, **where: Any) -> Array:
    return dropout(grad, p, scale=scale, **where)


@np.errstate(all="ignore")
def alpha_dropout(
    x: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    x, dtype = _widened(x)
    a, b, dropped = map(x.dtype.type, alpha_coefficients(probability(p), coefficients))
    return np.asarray(a * np.where(dropout_mask(x.shape, p, **where), x, dropped) + b).astype(dtype)


def alpha_dropout_backward(
    grad: ArrayLike, p: float = 0.5, *, coefficients: Coefficients | None = None, **where: Any
) -> Array:
    a = alpha_coefficients(probability(p), coefficients)[0]
    return apply_mask(grad, dropout_mask(np.shape(grad), p, **where), a)


@np.errstate(all="ignore")
def dropout_add(
    x: ArrayLike, residual: ArrayLike, p: float = 0.5, *, bias: ArrayLike | None = None, **where: Any
) -> Array:
    x, dtype = _widened(x)
    if bias is not None:
        x += np.asarray(bias, dtype).astype(x.dtype)
    return np.asarray(np.asarray(residual, dtype).astype(x.dtype) + dropout(x, p, **where)).astype(dtype)
