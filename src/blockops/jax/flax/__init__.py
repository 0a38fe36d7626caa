"""Flax's dropout, pooling and attention on blockops' kernels, with the names and arguments of `flax.linen`.

`blockops.jax.flax.nnx` has those of `flax.nnx`.

Pooling sums 16-bit floats in float32. The gradient of a window that holds a NaN, or only minus infinity,
follows blockops' rule. Flax's own code still pools integers, more than three axes, and windows that hold no
input. `Dropout` refuses complex numbers and 8-bit floats.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from flax import linen
from flax.linen.dtypes import promote_dtype
from jax import Array

from ._functions import attend, avg_pool, drop, max_pool, min_pool

__all__ = ["Dropout", "avg_pool", "dot_product_attention", "max_pool", "min_pool"]


class Dropout(linen.Dropout):
    """`flax.linen.Dropout`, with the mask that `blockops.jax.dropout` draws from the same key."""

    def __call__(self, inputs: Any, deterministic: bool | None = None, rng: Array | None = None) -> Array:
        deterministic = linen.merge_param("deterministic", self.deterministic, deterministic)
        return drop(
            self, inputs, deterministic, lambda: self.make_rng(self.rng_collection) if rng is None else rng
        )


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    broadcast_dropout: bool = True,
    dropout_rng: Array | None = None,
    dropout_rate: float = 0.0,
    deterministic: bool = False,
    dtype: Any = None,
    precision: Any = None,
    module: linen.Module | None = None,
    force_fp32_for_softmax: bool = False,
    einsum_dot_general: Callable[..., Array] | None = None,
    qk_attn_weights_einsum: Callable[..., Array] | None = None,
    attn_weights_value_einsum: Callable[..., Array] | None = None,
) -> Array:
    """`flax.linen.dot_product_attention` a tile at a time, for the `attention_fn` of Flax's modules.

    Dropout draws blockops' mask from Flax's key. As in Flax, `broadcast_dropout` shares that mask among all
    samples and heads. The products have full precision whatever `precision` says.

    With `sow_weights=True`, Flax computes all the weights too. A call that brings its own `einsum` or
    `dot_general` goes wholly to Flax.
    """
    arrays = query, key, value, bias, mask
    dropout = broadcast_dropout, dropout_rng, dropout_rate, deterministic
    products = einsum_dot_general, qk_attn_weights_einsum, attn_weights_value_einsum
    options: Any = dtype, precision, module, force_fp32_for_softmax, *products
    if any(product is not None for product in products):
        return linen.dot_product_attention(*arrays, *dropout, *options)
    if module is not None:  # Flax sows the weights, which we never hold
        linen.dot_product_attention(*arrays, False, None, 0.0, True, *options)
    inputs = promote_dtype(query, key, value, dtype=dtype)
    if force_fp32_for_softmax:  # Flax's result then has that type too
        inputs = [x.astype(jnp.promote_types(x.dtype, jnp.float32)) for x in inputs]
    return attend(inputs, bias, mask, *dropout)
