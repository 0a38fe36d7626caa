"""Each element's index in the mask stream, as docs/masks.md gives it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import (
    Array,
    Ints,
    Seed,
    Shape,
    Shard,
    brief,
    entries,
    read_flag,
    read_int,
    read_number,
    read_shape,
    read_shard,
    to_numpy,
)
from ._stream import draws

NoiseShape = Sequence[int | None] | np.ndarray | None


def _noise(noise_shape: NoiseShape, whole: Shape) -> list[int]:
    """The noise shape, with a size for each axis of the whole array."""
    if noise_shape is None:
        return list(whole)
    given, noise = entries(noise_shape), [1] * len(whole)
    if len(given) > len(whole):
        raise ValueError(f"noise_shape {brief(noise_shape)} has more axes than {whole}")
    for axis in range(-len(given), 0):
        noise[axis] = whole[axis] if given[axis] is None else read_int("noise_shape", given[axis], 0)
        if noise[axis] not in (1, whole[axis]):
            raise ValueError(f"noise_shape {brief(noise_shape)} does not broadcast to {whole}")
    return noise


def _rows(sample_ids: ArrayLike, shape: Shape, whole: Shape, noise: list[int]) -> Array:
    if not shape or to_numpy(sample_ids).shape != shape[:1]:
        raise ValueError(f"sample_ids needs one id for each row of shape {shape}")
    if noise[0] < whole[0]:
        raise ValueError("with sample_ids, noise_shape may not share axis 0")
    ids = to_numpy(sample_ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"sample_ids must hold integers, got {ids.dtype}")
    if ids.size and (ids.min() < 0 or (int(ids.max()) + 1) * math.prod(noise[1:]) > 2**63):
        raise ValueError("sample_ids leads outside the stream")
    return ids.astype(np.int64)


def stream_indices(
    shape: Shape,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
) -> Array:
    """They broadcast to `shape`."""
    whole, origin = read_shard(shard, shape)
    noise = _noise(noise_shape, whole)
    coordinates = [
        np.zeros(1, np.int64) if extent == 1 else start + np.arange(size, dtype=np.int64)
        for size, start, extent in zip(shape, origin, noise, strict=True)
    ]
    if sample_ids is not None:
        coordinates[0] = _rows(sample_ids, shape, whole, noise)
    indices = np.zeros((), np.int64)
    for axis, places in enumerate(coordinates):
        # A step of 2**63 does not fit, but is only ever taken zero times.
        indices = np.add.outer(indices, places * (math.prod(noise[axis + 1 :]) % 2**63))
    return indices


def dropout_mask(
    shape: Ints,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    packed: bool = False,
) -> Array:
    shape, threshold = read_shape("shape", shape), round(read_number("p", p, 0, 1) * 2**32)
    if math.prod(shape) > 2**56:
        raise ValueError(f"shape {shape} is too large")
    indices = stream_indices(shape, noise_shape, shard, sample_ids)
    mask = np.broadcast_to(draws(indices, seed).astype(np.int64) >= threshold, shape)
    return np.packbits(mask.ravel(), bitorder="little") if read_flag("packed", packed) else mask.copy()
