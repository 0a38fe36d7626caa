"""The stream of docs/masks.md in plain JAX, an element at a time, so that XLA can fuse it and shard it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from ._operands import words_of_jax_key

# Philox4x32-10, from Salmon, Moraes, Dror and Shaw (2011).
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
_ROUNDS = 10


def _words_of(wide: Array) -> tuple[Array, Array]:
    return wide.astype(jnp.uint32), (wide >> 32).astype(jnp.uint32)


def _round(key: Array, counter: Sequence[Array]) -> list[Array]:
    low_0, high_0 = _words_of(counter[0] * _MULTIPLIERS[0])
    low_2, high_2 = _words_of(counter[2] * _MULTIPLIERS[1])
    return [high_2 ^ counter[1] ^ key[0], low_2, high_0 ^ counter[3] ^ key[1], low_0]


def draws(key: Array, indices: Array, first_plane: int) -> Array:
    """The uint32 of each uint64 index, whose halves come from two planes."""
    if len(key) == 2:
        with jax.threefry_partitionable(True):
            key = words_of_jax_key(jax.random.wrap_key_data(key, impl="threefry2x32"))
    planes = np.arange(first_plane, first_plane + 2, dtype=np.uint32).reshape(2, *[1] * indices.ndim)
    low, high = _words_of(indices >> 3)
    words = jnp.broadcast_arrays(low, high | planes << 28, key[2], key[3])
    for steps in np.arange(_ROUNDS, dtype=np.uint32):
        words = _round(key[:2] + steps * _KEY_STEPS, words)
    lane = jnp.broadcast_to(indices & 7, words[0].shape).astype(jnp.uint32)
    halves = lax.select_n((lane >> 1).astype(jnp.int32), *words) >> 16 * (lane & 1) & 0xFFFF
    return halves[0] << 16 | halves[1]


def kept(key: Array, indices: Array, p: Array) -> Array:
    return draws(key, indices, 0) >= jnp.rint(p * 2.0**32).astype(jnp.uint64)


def normals(key: Array, indices: Array) -> Array:
    """Float32. The upper half mirrors the lower, where float32 resolves the tail."""
    words = draws(key, indices, 2)
    lower = ndtri((jnp.minimum(words, ~words).astype(jnp.float32) + 0.5) * 2.0**-32)
    return jnp.where(words < np.uint32(2**31), lower, -lower)
