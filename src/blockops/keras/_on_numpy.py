"""The layers' kernels on Keras's NumPy back end, which has no gradients."""

from typing import Any

import numpy as np

from .. import _kernels
from .._api import averages, dropout, extrema, noise
from .._core.arrays import Array, compute_dtype, is_float
from .._core.keys import Key


def takes(x: Any) -> bool:
    """The kernel of attention takes nothing empty."""
    return isinstance(x, np.ndarray) and is_float(x.dtype) and x.size > 0


def key_of(layer: Any) -> Key:
    seed, count = layer.seed_generator.state.value.tolist()
    return Key(seed, step=count)


def perturb(name: str, x: Array, rate: float, key: Key, noise_shape: Any) -> Array:
    return getattr(noise if "gaussian" in name else dropout, name)(x, rate, seed=key, noise_shape=noise_shape)


def pool(name: str, x: Array, channels_last: bool, *arguments: Any, **options: Any) -> Array:
    function = getattr(extrema if "max" in name else averages, name)
    return function(x, *arguments, channels_last=channels_last, **options)


def attend(
    query: Array, key: Array, value: Array, mask: Any, is_causal: bool, rate: float, seed: Any
) -> Array:
    out = np.empty((*query.shape[:-1], value.shape[-1]), compute_dtype(query.dtype))
    log_sums = np.empty((*query.shape[:-1], 1), out.dtype)
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    draws = _kernels.Mask(rate, 0 if seed is None else seed)
    call = _kernels.Attention(query, key, value, mask, draws, query.shape[-1] ** -0.5, is_causal)
    call.forward(out.swapaxes(1, 2), log_sums.swapaxes(1, 2))
    return out.astype(query.dtype, copy=False)
