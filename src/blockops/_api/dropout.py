"""The public dropout functions."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Ints, Shape, as_shape, finite, flag, probability
from .._core.arrays import FLOATS, Array, as_bools, as_comparables, as_floats
from .._core.keys import NoiseShape, Seed, Shard
from .._core.lazy import check_out, unread
from .._kernels import Mask
from .._operations.random import Coefficients, Dropout, DropoutAdd, alpha_rule, keeping_rule
from .._sparse.blocks import SparseBlocks
from .._sparse.dropout import drop_blocks


@overload
def dropout(
    x: ArrayLike,
    p: float = ...,
    *,
    seed: Seed,
    noise_shape: NoiseShape = ...,
    shard: Shard | None = ...,
    sample_ids: ArrayLike | None = ...,
    scale: bool = ...,
    out: Array | None = ...,
) -> Array: ...
@overload
def dropout(
    x: SparseBlocks,
    p: float = ...,
    *,
    seed: Seed,
    shard: Shard | None = ...,
    sample_ids: ArrayLike | None = ...,
    scale: bool = ...,
    out: SparseBlocks | None = ...,
) -> SparseBlocks: ...
def dropout(
    x: Any,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    scale: bool = True,
    out: Any = None,
) -> Any:
    """Sets each element to zero with probability `p`, and scales the rest by `1 / (1 - p)`.

    Parameters
    ----------
    x : array of float16, bfloat16, float32 or float64, or SparseBlocks
        The input.
    p : float
        The probability of dropping an element. 0 copies `x`, and 1 gives zeros.
    seed : int, Key or numpy.random.SeedSequence
        The same seed gives the same mask on any machine, thread count and memory layout.
        An int or a SeedSequence means `Key(seed)`.
    noise_shape : tuple of int or None, optional
        The shape of the mask, which is broadcast to `x`. None stands for that axis's size.
    shard : Shard, optional
        Where `x` lies in a larger array, whose mask it then shares.
    sample_ids : array of int, optional
        An id for each row of axis 0. A row's mask then depends on its id, not on its place.
    scale : bool
        Whether to scale the kept elements.
    out : array, optional
        Receives the result. It may be `x`.

    Notes
    -----
    A dropped element becomes +0, even if it is NaN or infinite. The factor `1 / (1 - p)` is computed in
    double, and rounded to float32 unless `x` is float64.

    Examples
    --------
    >>> dropout(np.ones(8, np.float32), 0.5, seed=42)
    array([2., 2., 0., 0., 0., 0., 2., 0.], dtype=float32)
    """
    p = probability(p)
    mask, rule = Mask(p, seed, noise_shape, shard, sample_ids), keeping_rule(p, scale)
    if type(x) is np.ndarray and x.dtype in FLOATS:
        return _kernels.dropout(mask, rule, x, out)  # a description would add a fifth to a small call
    if type(x) is SparseBlocks:
        return drop_blocks(x, mask, noise_shape, shard, rule, out)
    return Dropout(mask, rule).apply(x, out)


@overload
def dropout_backward(
    grad: ArrayLike,
    p: float = ...,
    *,
    seed: Seed,
    noise_shape: NoiseShape = ...,
    shard: Shard | None = ...,
    sample_ids: ArrayLike | None = ...,
    scale: bool = ...,
    out: Array | None = ...,
) -> Array: ...
@overload
def dropout_backward(
    grad: SparseBlocks,
    p: float = ...,
    *,
    seed: Seed,
    shard: Shard | None = ...,
    sample_ids: ArrayLike | None = ...,
    scale: bool = ...,
    out: SparseBlocks | None = ...,
) -> SparseBlocks: ...
def dropout_backward(
    grad: Any,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    scale: bool = True,
    out: Any = None,
) -> Any:
    """The gradient of `dropout` with the same arguments. It draws the mask again."""
    p = probability(p)
    mask, rule = Mask(p, seed, noise_shape, shard, sample_ids), keeping_rule(p, scale)
    if type(grad) is np.ndarray and grad.dtype in FLOATS:
        return _kernels.dropout(mask, rule, grad, out)
    if type(grad) is SparseBlocks:
        return drop_blocks(grad, mask, noise_shape, shard, rule, out)
    return Dropout(mask, rule).apply(grad, out, "grad")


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
    """The mask that `dropout` applies to an array of `shape`. True means kept.

    With `packed`, returns `numpy.packbits(mask.ravel(), bitorder="little")` instead.

    >>> dropout_mask(8, 0.5, seed=42).astype(int)
    array([1, 1, 0, 0, 0, 0, 1, 0])
    """
    return Mask(p, seed, noise_shape, shard, sample_ids).draw(
        as_shape("shape", shape), flag("packed", packed)
    )


def _reads_two_ways(mask: Array, shape: Shape) -> bool:
    """Whether a mask of the packed size also broadcasts to `shape` as zeros and ones, with another result."""
    return math.prod(shape) > 1 and mask.size in (1, shape[-1]) and mask.max() == 1


def apply_mask(
    x: ArrayLike, mask: ArrayLike, scale: float = 1.0, *, packed: bool | None = None, out: Array | None = None
) -> Array:
    """Applies a mask that you bring: `where(mask, x * scale, 0)`.

    A bool mask broadcasts to `x`. A uint8 mask is read as packed bits, in the form that `dropout_mask` gives.
    With `packed=False`, a mask of any type is read as zeros and ones. A uint8 mask that could be read both
    ways is a ValueError, so always give `packed` with one.

    >>> apply_mask([1.0, 2.0, np.inf], [True, True, False], 10)
    array([10., 20.,  0.])
    """
    rule = _kernels.factor_rule(finite("scale", scale))
    packed, array = None if packed is None else flag("packed", packed), unread("x", x, as_floats)
    shape = array.shape
    check_out(out, shape)
    mask, packed_size = as_comparables("mask", mask), (math.prod(shape) + 7) // 8
    if packed is not False and mask.dtype == np.uint8 and mask.shape == (packed_size,):
        if packed is None and _reads_two_ways(mask, shape):
            raise ValueError(
                f"mask could be packed bits, or zeros and ones that broadcast to x's shape {shape}; "
                "say which is meant with packed=True or packed=False"
            )
        return _kernels.apply_packed(mask, rule, as_floats("x", array), out)
    if packed or (packed is None and mask.dtype != np.bool_):
        either = "" if packed else "hold bool, or zeros and ones with packed=False, or "
        raise TypeError(
            f"mask must {either}be packed as {packed_size} uint8 values, "
            f"got {mask.dtype} of shape {mask.shape}"
        )
    try:
        bools = np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"mask of shape {mask.shape} does not broadcast to x's shape {shape}") from None
    if mask.dtype != np.bool_:
        bools = np.broadcast_to(as_bools("mask", mask), shape)
    return _kernels.apply_bools(bools, rule, as_floats("x", array), out)


def alpha_dropout(
    x: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    coefficients: Coefficients | None = None,
    out: Array | None = None,
) -> Array:
    """`a * where(kept, x, dropped) + b`, with `coefficients=(a, b, dropped)`.

    The default coefficients keep the mean 0 and variance 1 of a SELU network. The other
    arguments are those of `dropout`.

    >>> alpha_dropout(np.ones(4), 0.5, seed=42, coefficients=(2, 1, -1))
    array([ 3.,  3., -1., -1.])
    """
    return Dropout(Mask(p, seed, noise_shape, shard, sample_ids), alpha_rule(p, coefficients)).apply(x, out)


def alpha_dropout_backward(
    grad: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    coefficients: Coefficients | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `alpha_dropout` with the same arguments: `a * grad` where kept, else 0."""
    forward = Dropout(Mask(p, seed, noise_shape, shard, sample_ids), alpha_rule(p, coefficients))
    return forward.adjoint().apply(grad, out, "grad")


def dropout_add(
    x: ArrayLike,
    residual: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """`residual + dropout(x + bias)` in one pass. `residual` and `bias` broadcast to `x`.

    `out` may be `x` or `residual`. The gradient of `x` is `dropout_backward(grad, ...)`.

    >>> dropout_add(np.ones(4), np.full(4, 10.0), 0.5, seed=42, bias=0.5)
    array([13., 13., 10., 10.])
    """
    addends = {"residual": residual} if bias is None else {"residual": residual, "bias": bias}
    return DropoutAdd(Mask(p, seed, noise_shape, shard, sample_ids), probability(p), addends).apply(x, out)
