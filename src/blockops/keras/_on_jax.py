"""The layers' kernels on Keras's JAX back end."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .. import jax as functions
from .._core.arrays import is_float
from .._core.keys import Key


def takes(x: Any) -> bool:
    """Elsewhere than on a CPU, Keras's own code is better tuned than our plain lowering."""
    is_dense = isinstance(x, Array) and jnp.issubdtype(x.dtype, jnp.floating)
    return is_dense and is_float(x.dtype) and jax.default_backend() == "cpu"


def key_of(layer: Any) -> Key:
    """The state may be traced, so the Key is made from its leaves: the seed's two words, stream and step."""
    seed, count = layer.seed_generator.state.value
    zero = jnp.zeros_like(seed)
    return jax.tree.unflatten(jax.tree.structure(Key(0)), [jnp.stack([seed, zero]), zero, count])


def perturb(name: str, x: Array, rate: float, key: Key, noise_shape: Any) -> Array:
    return getattr(functions, name)(x, rate, seed=key, noise_shape=noise_shape)


def pool(name: str, x: Array, channels_last: bool, *arguments: Any, **options: Any) -> Array:
    return getattr(functions, name)(x, *arguments, channels_last=channels_last, **options)


def attend(
    query: Array, key: Array, value: Array, mask: Any, is_causal: bool, rate: float, seed: Any
) -> Array:
    return functions.dot_product_attention(
        query, key, value, mask=mask, is_causal=is_causal, dropout_rate=rate, seed=seed
    )
