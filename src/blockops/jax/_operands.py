"""Reads users' arguments into operands. The NumPy functions' own readers check whatever is known."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from .._core.arrays import native
from .._core.keys import Key, key_words
from ._symbolic import fixed

Seed = Array | int | np.integer | Key
_LONGEST_RAW_KEY = 4


def is_unknown(value: Any) -> bool:
    """Whether a value is traced, or partly on other hosts. The handler then checks it."""
    return isinstance(value, Tracer) or (isinstance(value, Array) and not value.is_fully_addressable)


def _holds_keys(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def zeros_like(array: Any) -> Any:
    """For NumPy's readers, and without memory. None stays None."""
    return None if array is None else np.broadcast_to(np.zeros((), array.dtype), fixed(array.shape))


def stand_in(value: Any) -> Any:
    """A value that NumPy can check: itself, or zeros of its type."""
    return zeros_like(value) if is_unknown(value) else value


def read_array(name: str, value: Any, reader: Callable[[str, Any], np.ndarray]) -> Array:
    if hasattr(value, "__jax_array__"):  # such as a parameter of Flax's
        value = jnp.asarray(value)
    if isinstance(value, Array):
        if _holds_keys(value):
            raise TypeError(f"{name} must hold numbers, got {value.dtype}")
        reader(name, np.empty(0, value.dtype))
        return value
    array = reader(name, value)
    held = jax.dtypes.canonicalize_dtype(native(array.dtype))
    if held.kind in "iu" and held.itemsize < array.itemsize and (array.astype(held) != array).any():
        raise ValueError(f"{name} has values outside {held}; turn on jax_enable_x64")
    return jnp.asarray(array.astype(native(array.dtype), copy=False))


def zeros_and_ones(array: Array) -> Array:
    """NumPy may store True as any byte but 0, and many of XLA's operations go by the byte."""
    return jnp.asarray(array).astype(jnp.uint8) > 0 if array.dtype == bool else array


def added(terms: Sequence[Array]) -> Array:
    """Unlike `sum`, without a pass that adds 0."""
    return functools.reduce(operator.add, terms)


def compute_type(dtype: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def as_words(integers: Any) -> Any:
    """Each int64 as its low and its high uint32, on a new last axis: JAX may have no 64-bit types."""
    if not isinstance(integers, Array):
        return np.array(integers, "<i8")[..., None].view("<u4")
    if integers.dtype.itemsize == 8:
        high = (integers >> 32).astype(jnp.uint32)
    else:
        high = jnp.where(integers < 0, np.uint32(2**32 - 1), np.uint32(0))
    return jnp.stack([integers.astype(jnp.uint32), high], -1)


def from_words(words: Array) -> Array:
    """Needs 64-bit types."""
    return words[..., 1].astype(jnp.uint64) << 32 | words[..., 0]


def are_below(words: Array, limit: Any) -> Array:
    """Whether each integer is at least 0 and less than `limit`, which may be symbolic if below 2**31."""
    low, high = words[..., 0], words[..., 1]
    if not isinstance(limit, int):
        return (high == 0) & (low < jnp.asarray(limit).astype(jnp.uint32))
    high_limit, low_limit = map(np.uint32, divmod(limit, 2**32))
    return (high < high_limit) | ((high == high_limit) & (low < low_limit))


def read_rate(value: Any) -> Any:
    """A vector whose sum is the number. Three float32 hold a double, so Python's floats lose nothing."""
    if is_unknown(value):
        return value.astype(compute_type(value.dtype))[None]
    number = float(value)
    if jax.dtypes.canonicalize_dtype(np.float64) == np.float64:
        return np.array([number])
    terms = np.empty(3, np.float32)
    for i in range(3):
        terms[i] = number
        number -= float(terms[i])
    return terms


def words_of_jax_key(key: Array) -> Array:
    return jnp.pad(jax.random.bits(key, (2,), jnp.uint32), (0, 2))


def read_key(seed: Any) -> Any:
    """Four uint32: the seed's low and high word, the stream and the step. Or JAX's own two."""
    if isinstance(seed, Key) and isinstance(seed.seed, Array):
        return jnp.concatenate([seed.seed, jnp.stack([seed.stream, seed.step])])
    if isinstance(seed, Array | np.ndarray) and (
        _holds_keys(seed) or (seed.dtype == np.uint32 and seed.ndim)
    ):
        if seed.ndim > (0 if _holds_keys(seed) else 1) or seed.size > _LONGEST_RAW_KEY:
            raise ValueError(f"seed must be one key, got {seed.dtype} of shape {seed.shape}; vmap takes many")
        key = jax.random.wrap_key_data(jnp.asarray(seed)) if seed.dtype == np.uint32 else jnp.asarray(seed)
        is_default = jax.random.key_impl(key) == "threefry2x32" and jax.threefry_partitionable.value
        return jax.random.key_data(key) if is_default else words_of_jax_key(key)
    if isinstance(seed, Array):
        key_words(zeros_like(seed)[()])
        return jnp.pad(as_words(seed), (0, 2))
    whole, stream, step = key_words(seed)
    return np.array([whole % 2**32, whole >> 32, stream, step], np.uint32)


def _flatten_key(key: Any) -> tuple[tuple[Any, ...], None]:
    if type(key.seed) is not int:
        return (key.seed, key.stream, key.step), None
    words = read_key(key)
    return (words[:2], words[2], words[3]), None


def _unflatten_key(_: None, leaves: Any) -> Key:
    """Under a transformation the fields are tracers, or whatever else JAX puts in a tree."""
    words, stream, step = leaves
    are_known = all(
        isinstance(leaf, Array | np.ndarray | np.integer) and not is_unknown(leaf) for leaf in leaves
    )
    if are_known and words.shape == (2,):
        low, high = np.asarray(words).tolist()
        return Key(high << 32 | low, int(stream), int(step))
    key = object.__new__(Key)
    vars(key).update(seed=words, stream=stream, step=step)
    return key


# A Key can then be an argument of a jitted function, and a new step compiles nothing.
jax.tree_util.register_pytree_node(Key, _flatten_key, _unflatten_key)
