"""Flax's arguments in blockops' terms. Linen and NNX share them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from flax.linen import pooling as stock
from jax import Array

from .. import _pooling
from .._attention import dot_product_attention
from .._dropout import dropout
from .._operands import is_unknown

Padding = str | Sequence[Sequence[int]]


def drop(layer: Any, inputs: Any, deterministic: bool, next_key: Callable[[], Array]) -> Array:
    """As in Flax, a rate of 0 or 1 takes no key."""
    rate = None if is_unknown(layer.rate) else layer.rate
    if deterministic or rate == 0:
        return inputs
    if rate == 1:
        return jnp.zeros_like(inputs)
    noise_shape: list[int | None] = [None] * inputs.ndim
    for dim in layer.broadcast_dims:
        noise_shape[dim] = 1
    return dropout(inputs, layer.rate, seed=next_key(), noise_shape=noise_shape)


def attend(
    inputs: Sequence[Array],
    bias: Any,
    mask: Any,
    broadcast_dropout: bool,
    dropout_rng: Array | None,
    dropout_rate: float,
    deterministic: bool,
    is_causal: bool = False,
) -> Array:
    """`inputs` are the query, key and value, in one dtype. Flax's masks hold numbers, where 0 hides a key."""
    query, key, value = inputs
    rate = 0.0 if deterministic else dropout_rate
    if dropout_rng is None and rate > 0:
        raise ValueError(f"attention with a dropout_rate of {rate} needs dropout_rng, or deterministic=True")
    return dot_product_attention(
        query,
        key,
        value,
        None if bias is None else jnp.asarray(bias, jnp.result_type(bias, query)),
        None if mask is None else jnp.asarray(mask, bool),
        is_causal=is_causal,
        dropout_rate=rate,
        seed=dropout_rng,
        broadcast_dropout=broadcast_dropout,
    )


def _pool(
    name: str, inputs: Any, window: Sequence[int], strides: Any, padding: Padding, **options: Any
) -> Array:
    """What blockops refuses goes to Flax, which also takes more axes, and windows that hold no input."""
    inputs, rank = jnp.asarray(inputs), len(window)
    sides = padding.lower() if isinstance(padding, str) else [tuple(pair) for pair in padding]
    has_each_axis = len(strides or window) == rank and (isinstance(sides, str) or len(sides) == rank)
    if has_each_axis and jnp.issubdtype(inputs.dtype, jnp.floating):
        # Flax counts the taps in JAX's default float type, and so promotes the mean to that.
        is_promoted = not options.get("count_include_pad", True)
        result = {"dtype": jnp.promote_types(inputs.dtype, jnp.result_type(float))} if is_promoted else {}
        with contextlib.suppress(TypeError, ValueError):
            ours = getattr(_pooling, name)
            return ours(inputs, window, strides or 1, sides, axes=range(-1 - rank, -1), **options, **result)
    return getattr(stock, name)(inputs, window, strides, padding, **options)


def max_pool(
    inputs: Any, window_shape: Sequence[int], strides: Sequence[int] | None = None, padding: Padding = "VALID"
) -> Array:
    """Flax's `max_pool` of `(batch..., window axes..., features)`. `strides=None` is 1."""
    return _pool("max_pool", inputs, window_shape, strides, padding)


def min_pool(
    inputs: Any, window_shape: Sequence[int], strides: Sequence[int] | None = None, padding: Padding = "VALID"
) -> Array:
    """Flax's `min_pool`."""
    return _pool("min_pool", inputs, window_shape, strides, padding)


def avg_pool(
    inputs: Any,
    window_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
) -> Array:
    """Flax's `avg_pool`."""
    return _pool("avg_pool", inputs, window_shape, strides, padding, count_include_pad=count_include_pad)
