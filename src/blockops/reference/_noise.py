"""Gaussian dropout, Gaussian noise and DropBlock."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, Ints, Seed, Shape, read_number
from ._dropout import widened
from ._geometry import pooled_axes, read_lengths
from ._masks import dropout_mask, stream_indices
from ._stream import normals


def _noise(x: Array, stddev: float, seed: Seed, **where: Any) -> Array:
    return x.dtype.type(stddev) * normals(stream_indices(x.shape, **where), seed).astype(x.dtype)


@np.errstate(all="ignore")
def gaussian_dropout(x: ArrayLike, p: float = 0.5, **where: Any) -> Array:
    (x, dtype), p = widened(x), read_number("p", p, 0, math.nextafter(1, 0))
    return np.asarray(x * (x.dtype.type(1) + _noise(x, math.sqrt(p / (1 - p)), **where))).astype(dtype)


def gaussian_dropout_backward(grad: ArrayLike, p: float = 0.5, **where: Any) -> Array:
    return gaussian_dropout(grad, p, **where)


@np.errstate(all="ignore")
def gaussian_noise(x: ArrayLike, stddev: float, **where: Any) -> Array:
    x, dtype = widened(x)
    stddev = read_number("stddev", stddev, 0, float(np.finfo(x.dtype).max))
    return np.asarray(x + _noise(x, stddev, **where)).astype(dtype)


def _outside_blocks(shape: Shape, p: float, blocks: dict[int, int], **where: Any) -> Array:
    """`blocks` has the size on each pooled axis."""
    places = [size - blocks.get(axis, 1) + 1 for axis, size in enumerate(shape)]
    plane, covered = (math.prod(sizes[axis] for axis in blocks) for sizes in (shape, places))
    rate = p * plane / (math.prod(blocks.values()) * covered) if plane else 0
    no_start, kept = dropout_mask(places, min(rate, 1), **where), np.ones(shape, bool)
    for corner in itertools.product(*(range(blocks.get(axis, 1)) for axis in range(len(shape)))):
        kept[tuple(slice(at, at + size) for at, size in zip(corner, places, strict=True))] &= no_start
    return kept


@np.errstate(all="ignore")
def drop_block(
    x: ArrayLike, p: float, block_size: Ints, *, seed: Seed, sample_ids: ArrayLike | None = None, **axes: Any
) -> Array:
    x, dtype = widened(x)
    pooled = pooled_axes(x.shape, **axes)
    if sample_ids is not None and 0 in pooled:
        raise ValueError("sample_ids needs axis 0 for samples, but blocks span it")
    lengths = read_lengths("block_size", block_size, len(pooled))
    blocks = {axis: min(length, max(x.shape[axis], 1)) for axis, length in zip(pooled, lengths, strict=True)}
    kept = _outside_blocks(x.shape, read_number("p", p, 0, 1), blocks, seed=seed, sample_ids=sample_ids)
    sample = tuple(range(0 if 0 in pooled else 1, x.ndim))
    scales = math.prod(x.shape[axis] for axis in sample) / kept.sum(sample, keepdims=True)
    return np.where(kept, x * scales.astype(x.dtype), x.dtype.type(0)).astype(dtype)


def drop_block_backward(grad: ArrayLike, p: float, block_size: Ints, **options: Any) -> Array:
    return drop_block(grad, p, block_size, **options)
