"""The public dropout functions."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._arguments import Ints, Shape, as_shape, finite, flag, probability
from .._arrays import (
    Array,
    Layout,
    as_floats,
    deliver,
    in_memory_order,
    layout_of,
    result_buffer,
    to_buffer,
)
from .._keys import Seed, Shard, key_words
from .._sparse.blocks import SparseBlocks
from .._sparse.dropout import drop_blocks, scale_blocks
from .coefficients import Coefficients, alpha_coefficients, keep_scale
from .indexing import NoiseShape, locate
from .masks import UINT8, given_bits, run_drawn, threshold

_Where = tuple[Any, Any, Any, Any]  # seed, noise_shape, shard, sample_ids


def _drop(name: str, x: Any, p: float, where: _Where, out: Any, factor: float, affine: Any = None) -> Array:
    x = as_floats(name, x)
    shape = x.shape
    layout, source = None, x
    if not _kernels.is_plain(x):
        layout = layout_of(x)
        source = to_buffer(x, layout)
    buffer = result_buffer(out, shape, x.dtype, layout, (source,), True)
    run_drawn(_kernels.Elementwise(buffer, source, factor, affine), shape, layout, p, *where)
    return deliver(buffer, layout, out)


def scaled(name: str, x: Any, factor: float, out: Any) -> Any:
    """`x * factor`, rounded as a kept element of `dropout` is."""
    if type(x) is SparseBlocks:
        return scale_blocks(x, factor, out)
    return _drop(name, x, 0, (0, None, None, None), out, factor)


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
    p : float
        The probability of dropping an element.
    seed : int or Key
        The same seed gives the same mask on any machine, thread count and memory layout.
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

    Examples
    --------
    >>> dropout(np.ones(8, np.float32), 0.5, seed=42)
    array([2., 2., 0., 0., 0., 0., 2., 0.], dtype=float32)
    """
    p = probability(p)
    where = seed, noise_shape, shard, sample_ids
    if type(x) is SparseBlocks:
        return drop_blocks(x, p, *where, keep_scale(p, scale), out)
    return _drop("x", x, p, where, out, keep_scale(p, scale))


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
    where = seed, noise_shape, shard, sample_ids
    if type(grad) is SparseBlocks:
        return drop_blocks(grad, p, *where, keep_scale(p, scale), out)
    return _drop("grad", grad, p, where, out, keep_scale(p, scale))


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
    shape, p, packed, key = as_shape("shape", shape), probability(p), flag("packed", packed), key_words(seed)
    size = math.prod(shape)
    if math.prod(filter(None, shape)) > _kernels.MAX_ELEMENTS:
        raise ValueError(f"shape {shape} has more than 2**56 elements")
    (index_map, _, view), ids = locate(shape, None, noise_shape, shard, sample_ids)
    if packed and view is None:
        bits = _kernels.empty(((size + 7) // 8,), UINT8)
        _kernels.draw_bits(bits, size, key, threshold(p), index_map, ids)
        return bits
    mask = _kernels.empty(shape, np.dtype(np.bool_))
    run_drawn(_kernels.Elementwise(mask), shape, None, p, seed, noise_shape, shard, ids)
    if not packed:
        return mask
    bits = _kernels.empty(((size + 7) // 8,), UINT8)
    _kernels.pack_bits(bits, mask)
    return bits


def apply_mask(x: ArrayLike, mask: ArrayLike, scale: float = 1.0, *, out: Array | None = None) -> Array:
    """`where(mask, x * scale, 0)`, for a bool mask that broadcasts to `x` or a packed one.

    >>> apply_mask([1.0, 2.0, np.inf], [True, True, False], 10)
    array([10., 20.,  0.])
    """
    x, scale = as_floats("x", x), finite("scale", scale)
    layout = layout_of(x)
    words, view = given_bits(mask, x.shape, layout)
    source = to_buffer(x, layout)
    buffer = result_buffer(out, x.shape, x.dtype, layout, (source,), True)
    _kernels.Elementwise(buffer, source, scale).apply(words, *view)
    return deliver(buffer, layout, out)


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
    p = probability(p)
    a, b, dropped = alpha_coefficients(p, coefficients)
    return _drop("x", x, p, (seed, noise_shape, shard, sample_ids), out, a, (b, dropped))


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
    p = probability(p)
    return _drop(
        "grad", grad, p, (seed, noise_shape, shard, sample_ids), out, alpha_coefficients(p, coefficients)[0]
    )


def _operand(name: str, value: Any, x: Array) -> Array:
    """An addend broadcast to `x`. Python numbers and lists have no dtype of their own to clash."""
    is_untyped = type(value) in (int, float, list, tuple) and np.asarray(value).dtype.kind in "iuf"
    array = np.asarray(value).astype(x.dtype) if is_untyped else as_floats(name, value)
    if array.dtype != x.dtype:
        raise TypeError(f"{name} must have x's dtype {x.dtype}, got {array.dtype}")
    try:
        return array if array.shape == x.shape else np.broadcast_to(array, x.shape)
    except ValueError:
        raise ValueError(f"{name} of shape {array.shape} does not broadcast to x's shape {x.shape}") from None


def _bias_pattern(bias: Array, shape: Shape, layout: Layout | None) -> Array:
    """One period of the bias in memory order, continued so that no vector wraps round."""
    strides, sizes = in_memory_order(bias.strides, layout), in_memory_order(shape, layout)
    repeats = next((axis for axis, stride in enumerate(strides) if stride and sizes[axis] > 1), len(shape))
    period = (bias if layout is None else bias.transpose(layout.order))[(0,) * repeats + (...,)].ravel()
    overhang = _kernels.BIAS_OVERHANG
    if period.size < overhang:
        period = np.tile(period, overhang)
    return np.concatenate([period, period[:overhang]])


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
    x, p = as_floats("x", x), probability(p)
    layout = layout_of(x)
    residual = _operand("residual", residual, x)
    bias = None if bias is None else _operand("bias", bias, x)
    pattern = _bias_pattern(bias, x.shape, layout) if bias is not None and x.size else None
    sources = to_buffer(x, layout), to_buffer(residual, layout)
    buffer = result_buffer(out, x.shape, x.dtype, layout, sources, True)
    job = _kernels.Elementwise(buffer, sources[0], keep_scale(p, True), None, sources[1], pattern)
    run_drawn(job, x.shape, layout, p, seed, noise_shape, shard, sample_ids)
    return deliver(buffer, layout, out)
