"""The public functions of Gaussian dropout, Gaussian noise and DropBlock."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Ints
from .._core.arrays import FLOATS, Array
from .._core.keys import NoiseShape, Seed, Shard
from .._kernels import Mask
from .._operations.random import DropBlock, GaussianDropout, GaussianNoise, deviation, gaussian_rate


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

    The factor has the mean and variance of dropout's at the same `p`, which must be below 1. The square
    root is rounded to float32 unless `x` is float64. The other arguments are those of `dropout`.

    >>> gaussian_dropout(np.ones(4), 0.2, seed=42).round(3)
    array([0.68 , 1.001, 0.451, 0.72 ])
    """
    return GaussianDropout(Mask(gaussian_rate(p), seed, noise_shape, shard, sample_ids)).apply(x, out)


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
    return GaussianDropout(mask).apply(grad, out, "grad")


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

    `stddev` is rounded to float32 unless `x` is float64, and must be finite in that type. The other
    arguments are those of `dropout`.

    >>> gaussian_noise(np.zeros(4), 1.0, seed=42).round(3)
    array([-0.639,  0.002, -1.098, -0.559])
    """
    mask, stddev = Mask(0.0, seed, noise_shape, shard, sample_ids), deviation(stddev)
    if type(x) is np.ndarray and x.dtype in FLOATS:
        return _kernels.gaussian_noise(mask, stddev, x, out)
    return GaussianNoise(mask, stddev).apply(x, out)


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
        The input.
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
    Each sample, an index of axis 0, is multiplied by `elements / kept elements`. If blocks span
    axis 0, the array is one sample.

    Examples
    --------
    >>> drop_block(np.ones((1, 1, 8)), 0.4, 3, seed=42)
    array([[[1.6, 1.6, 1.6, 1.6, 1.6, 0. , 0. , 0. ]]])
    """
    return DropBlock(Mask(p, seed, None, None, sample_ids), block_size, axes, channels_last).apply(x, out)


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
    return DropBlock(mask, block_size, axes, channels_last).apply(grad, out, "grad")
