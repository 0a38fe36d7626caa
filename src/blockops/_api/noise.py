"""The public functions of Gaussian dropout, Gaussian noise and DropBlock."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Ints
from .._core.arrays import Array, as_floats
from .._core.keys import NoiseShape, Seed, Shard
from .._core.lazy import unread
from .._dense.inputs import read_for_mask
from .._dense.noise import deviation, gaussian_rate
from .._kernels import Mask


def gaussian_dropout(
    x: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """`x * (1 + sqrt(p / (1 - p)) * z)`, where `z` is standard normal.

    The factor has the mean and variance of dropout's at the same `p`, which must be below 1. The other
    arguments are those of `dropout`.

    >>> gaussian_dropout(np.ones(4), 0.2, seed=42).round(3)
    array([0.68 , 1.001, 0.451, 0.72 ])
    """
    mask = Mask(gaussian_rate(p), seed, noise_shape, shard, sample_ids)
    return _kernels.gaussian_dropout(mask, read_for_mask("x", x, mask, out), out)


def gaussian_dropout_backward(
    grad: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `gaussian_dropout` with the same arguments. It draws the noise again."""
    mask = Mask(gaussian_rate(p), seed, noise_shape, shard, sample_ids)
    return _kernels.gaussian_dropout(mask, read_for_mask("grad", grad, mask, out), out)


def gaussian_noise(
    x: ArrayLike,
    stddev: float,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """`x + stddev * z`, where `z` is standard normal. The gradient passes through unchanged.

    The other arguments are those of `dropout`.

    >>> gaussian_noise(np.zeros(4), 1.0, seed=42).round(3)
    array([-0.639,  0.002, -1.098, -0.559])
    """
    mask = Mask(0.0, seed, noise_shape, shard, sample_ids)
    return _kernels.gaussian_noise(mask, deviation(stddev), read_for_mask("x", x, mask, out), out)


def _drop_block(
    name: str, x: Any, mask: Mask, block_size: Any, axes: Any, channels_last: Any, out: Any
) -> Array:
    x = unread(name, x, as_floats)
    if type(x) is not np.ndarray:
        _kernels.check_drop_block(mask, block_size, axes, channels_last, x.shape)
        x = read_for_mask(name, x, mask, out)
    return _kernels.drop_block(mask, block_size, axes, channels_last, x, out)


def drop_block(
    x: ArrayLike,
    p: float,
    block_size: Ints,
    *,
    seed: Seed,
    sample_ids: ArrayLike | None = None,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """DropBlock (Ghiasi, Lin and Le, 2018): sets whole blocks of each plane to zero, and scales the rest.

    Parameters
    ----------
    x : array of float16, bfloat16, float32 or float64
    p : float
        The share of elements that the blocks would cover if none overlapped.
    block_size : int, or one for each pooled axis
        A block larger than an axis shrinks to it.
    seed, sample_ids, out
        As for `dropout`.
    axes, channels_last
        The axes that blocks span, as for `max_pool`.

    Notes
    -----
    Each sample, an index of axis 0, is scaled by its elements over its kept elements. If blocks span
    axis 0, the array is one sample.

    Examples
    --------
    >>> drop_block(np.ones((1, 1, 8)), 0.4, 3, seed=42)
    array([[[1.6, 1.6, 1.6, 1.6, 1.6, 0. , 0. , 0. ]]])
    """
    mask = Mask(p, seed, None, None, sample_ids)
    return _drop_block("x", x, mask, block_size, axes, channels_last, out)


def drop_block_backward(
    grad: ArrayLike,
    p: float,
    block_size: Ints,
    *,
    seed: Seed,
    sample_ids: ArrayLike | None = None,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `drop_block` with the same arguments. It draws the blocks again."""
    mask = Mask(p, seed, None, None, sample_ids)
    return _drop_block("grad", grad, mask, block_size, axes, channels_last, out)
