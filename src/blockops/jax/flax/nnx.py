"""Flax's dropout, pooling and attention on blockops' kernels, with the names and arguments of `flax.nnx`."""

from collections.abc import Callable
from typing import Any

from flax import nnx
from flax.nnx.nn import dtypes
from jax import Array

from ._functions import attend, avg_pool, drop, max_pool, min_pool

__all__ = ["Dropout", "avg_pool", "dot_product_attention", "max_pool", "min_pool"]


class Dropout(nnx.Dropout):
    """`flax.nnx.Dropout`, with the mask that `blockops.jax.dropout` draws from the same key."""

    def __call__(self, inputs: Any, *, deterministic: bool | None = None, rngs: Any = None) -> Array:
        deterministic = self.deterministic if deterministic is None else deterministic
        if deterministic is None:
            raise ValueError("Dropout needs `deterministic`, when it is made or when it is called")
        return drop(self, inputs, deterministic, lambda: self._next_key(self.rngs if rngs is None else rngs))

    def _next_key(self, rngs: Any) -> Array:
        if rngs is None:
            raise ValueError("Dropout needs `rngs` to train, when it is made or when it is called")
        if isinstance(rngs, nnx.Rngs):
            return rngs[self.rng_collection]()
        return rngs() if isinstance(rngs, nnx.RngStream) else rngs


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
    module: nnx.Module | None = None,
    promote_dtype: Callable[..., Any] = dtypes.promote_dtype,
    is_causal: bool = False,
) -> Array:
    """`flax.nnx.dot_product_attention` a tile at a time, for the `attention_fn` of `nnx.MultiHeadAttention`.

    The products always have full precision.

    Dropout draws blockops' mask from Flax's key. With `sow_weights=True`, Flax computes all the weights too.
    """
    if module is not None:  # Flax sows the weights, which we never hold
        options = dtype, precision, module, promote_dtype, is_causal
        nnx.dot_product_attention(query, key, value, bias, mask, False, None, 0.0, True, *options)
    dropout = broadcast_dropout, dropout_rng, dropout_rate, deterministic
    return attend(promote_dtype((query, key, value), dtype=dtype), bias, mask, *dropout, is_causal)
