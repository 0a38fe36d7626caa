"""Reads the arguments of attention, which are those of `jax.nn`, into the one bias that the kernel takes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from .._api.dropout import dropout
from .._core.arguments import Shape, finite, flag, real, show
from .._core.arrays import as_array, as_floats
from ._attention_operations import Attention
from ._draws import read_draws
from ._operands import Seed, compute_type, is_unknown, read_array, stand_in, zeros_and_ones
from ._primitive import primitive, run
from ._symbolic import is_symbolic


def _weights_shape(query: Array, key: Array, value: Array) -> Shape:
    if not query.dtype == key.dtype == value.dtype:
        raise TypeError(
            f"query, key and value must have one dtype, got {query.dtype}, {key.dtype} and {value.dtype}"
        )
    rule = None
    if (
        not query.ndim == key.ndim == value.ndim >= 3
        or not query.shape[:-3] == key.shape[:-3] == value.shape[:-3]
    ):
        rule = "they must be (batch..., tokens, heads, width), with the same batch"
    elif key.shape[-1] != query.shape[-1]:
        rule = "key must have the width of query"
    elif key.shape[-3] != value.shape[-3]:
        rule = "key and value must have the same number of tokens"
    elif any(
        x.shape[-2] != query.shape[-2] and (x.shape[-2] == 0 or query.shape[-2] % x.shape[-2])
        for x in (key, value)
    ):
        rule = "the heads of key and value must divide those of query"
    if rule:
        raise ValueError(
            f"query, key and value have shapes {query.shape}, {key.shape} and {value.shape}, but {rule}"
        )
    return *query.shape[:-3], query.shape[-2], query.shape[-3], key.shape[-3]


def _as_mask(name: str, value: Any) -> np.ndarray:
    array = as_array(name, value)
    if array.dtype != bool:
        raise TypeError(f"{name} must hold bools, got {array.dtype}; numbers to add belong in bias")
    return array


def _read_like_weights(name: str, value: Any, reader: Any, weights: Shape) -> Array | None:
    """It gets every axis of the weights. The shape comes first, as a wrong array may be too large to copy."""
    if value is None:
        return None
    shape = (
        value.shape
        if isinstance(value, Array) or hasattr(value, "__jax_array__")
        else reader(name, value).shape
    )
    if len(shape) > len(weights) or any(
        size not in (1, whole) for size, whole in zip(shape[::-1], weights[::-1], strict=False)
    ):
        raise ValueError(
            f"{name} of shape {shape} does not broadcast to (batch..., heads, queries, keys) = {weights}"
        )
    return jnp.expand_dims(read_array(name, value, reader), range(len(weights) - len(shape)))


def _may_drop(rate: Any, seed: Seed | None) -> bool:
    number = real("dropout_rate", stand_in(rate))
    if not 0 <= number <= 1:
        raise ValueError(f"dropout_rate must be between 0 and 1, got {number}")
    may_drop = number > 0 or is_unknown(rate)
    if may_drop and seed is None:
        raise TypeError("a dropout_rate that may be above 0 needs a seed")
    return may_drop


def _shard_of_weights(shard: Any, ndim: int) -> PartitionSpec | None:
    if shard is None:
        return None
    if not isinstance(shard, PartitionSpec):
        raise TypeError(f"shard must be the PartitionSpec of query, got {show(shard)}")
    *batch, tokens, heads, width = list(shard) + [None] * (ndim - len(shard))
    if len(shard) > ndim or tokens or width:
        raise ValueError(
            f"shard may cut only the batch and the heads of (batch..., tokens, heads, width), got {shard}"
        )
    return PartitionSpec(*batch, heads)


def _merged(query: Array, bias: Array | None, mask: Array) -> tuple[Array, Array]:
    """The query and the bias that stand for a mask.

    In JAX and Flax, a query that sees no key weighs all keys equally, whatever it and the bias hold. A query
    of zeros that sees every key does that, and has the same gradients.
    """
    sees_none = ~mask.any(-1, keepdims=True)
    query = jnp.where(sees_none.swapaxes(-2, -3), 0, query)
    if bias is None:
        return query, mask | sees_none
    return query, jnp.where(mask, bias, jnp.where(sees_none, 0, -jnp.inf).astype(bias.dtype))


def _is_ours(applied: Any, *_: Any, **__: Any) -> bool:
    return applied is primitive


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    dropout_rate: ArrayLike = 0.0,
    seed: Seed | None = None,
    broadcast_dropout: bool = False,
    shard: PartitionSpec | None = None,
    sample_ids: Any = None,
) -> Array:
    """`dropout(softmax(scale * query @ key.T + bias)) @ value` for each head, without holding the weights.

    Parameters
    ----------
    query, key, value : array_like
        Floats of one type, as `(batch..., tokens, heads, width)`. Keys and values may have fewer heads than
        the query, and values may have another width. The 16-bit types are computed in float32.
    bias : array_like, optional
        Floats to add to the scores. They broadcast to the weights, `(batch..., heads, queries, keys)`, and
        have a gradient. A query whose bias is all minus infinity gives zeros.
    mask : array_like, optional
        Bools that broadcast to the weights, and are true where a key is seen. As in `jax.nn`, a query that
        sees no key weighs all keys equally.
    scale : float, optional
        It may be traced. The default is one over the square root of the width.
    is_causal : bool
        Whether query `i` sees only the keys up to `i`.
    dropout_rate : float
        The probability that a weight is dropped. A rate that is above 0, or traced, needs a seed.
    seed, sample_ids : optional
        They give the mask that they give to `dropout` on the weights.
    broadcast_dropout : bool
        Whether all samples and heads share one mask of `(queries, keys)`.
    shard : PartitionSpec, optional
        Inside `shard_map`, that of the query.

    Returns
    -------
    Array
        It has the query's dtype and shape, but the value's width.

    Notes
    -----
    Backward keeps the arguments, the result, and one number for each query and head. If you give more than
    one of `bias`, `mask` and `is_causal`, each pass merges them into a temporary array of their broadcast
    shape.

    Examples
    --------
    >>> query, value = jnp.zeros((2, 1, 4)), jnp.array([[[1.0]], [[5.0]]])
    >>> dot_product_attention(query, query, value, is_causal=True).ravel()
    Array([1., 3.], dtype=float32)
    """
    query, key, value = map(read_array, ("query", "key", "value"), (query, key, value), [as_floats] * 3)
    weights, wide = _weights_shape(query, key, value), compute_type(query.dtype)
    bias = _read_like_weights("bias", bias, as_floats, weights)
    mask = _read_like_weights("mask", mask, _as_mask, weights)
    is_causal, is_shared = flag("is_causal", is_causal), flag("broadcast_dropout", broadcast_dropout)
    may_drop = _may_drop(dropout_rate, seed)
    if sample_ids is not None and (is_shared or query.ndim == 3):
        raise ValueError(
            "sample_ids gives each sample its own mask, so it needs a batch axis and no broadcast_dropout"
        )
    where = {
        "noise_shape": (None, None) if is_shared else None,
        "shard": _shard_of_weights(shard, query.ndim),
    }
    like = jax.ShapeDtypeStruct(weights, wide)
    _, draws, choosers = read_draws(
        dropout, like, dropout_rate, 0 if seed is None else seed, sample_ids, **where
    )

    if scale is None:
        width = query.shape[-1]
        scale = jnp.asarray(width, wide) ** -0.5 if is_symbolic([width]) else max(width, 1) ** -0.5
    factor = finite("scale", stand_in(scale))
    if is_unknown(scale):
        query, factor = (query * jnp.asarray(scale, wide)).astype(query.dtype), 1.0
    if bias is not None and bias.dtype != query.dtype:
        bias = bias.astype(wide)

    def attend(query: Array, key: Array, value: Array, bias: Array | None, is_causal: bool = False) -> Array:
        biases = [] if bias is None else [bias]
        shapes = tuple(x.shape for x in (query, key, value, *biases))
        operation = Attention(draws, wide, shapes, factor, is_causal, may_drop)
        return run(operation, query, key, value, *choosers, *biases)[0].astype(query.dtype)

    if mask is None and (bias is None or not is_causal):
        return attend(query, key, value, bias, is_causal)

    def attend_masked(
        query: Array, key: Array, value: Array, bias: Array | None, mask: Array | None
    ) -> Array:
        seen = jnp.ones((1,) * len(weights), bool) if mask is None else zeros_and_ones(mask)
        if is_causal:
            seen &= jnp.expand_dims(jnp.tri(weights[-2], weights[-1], dtype=bool), range(len(weights) - 2))
        query, bias = _merged(query, bias, seen)
        return attend(query, key, value, bias)

    # The merged bias may be as large as the weights, so backward makes it again from the caller's arrays.
    return jax.checkpoint(attend_masked, policy=_is_ours)(query, key, value, bias, mask)
