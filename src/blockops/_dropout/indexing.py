"""Works out where in the mask stream each element of an array lies."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._arguments import Shape, as_tuple, integer, show
from .._arrays import Array, Layout, as_indices, in_memory_order
from .._keys import STREAM_LENGTH, Shard

NoiseShape = Sequence[int | None] | np.ndarray | None
View = tuple[Shape, Shape]


class Indexing(NamedTuple):
    """The box of distinct bits under an array."""

    index_map: _kernels.IndexMap
    row_size: int  # stream indices that one sample takes
    view: View | None  # how the array's memory sees the bits, unless it follows them one to one


def c_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _coalesce(axes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merges neighbouring (size, stride) pairs that step as one."""
    merged: list[tuple[int, int]] = []
    for size, stride in axes:
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return merged


def view_of(shape: Shape, bit_strides: Shape, layout: Layout | None) -> View:
    """The (shape, strides) with which an array, in its memory order, steps through a bit string."""
    axes = _coalesce(zip(in_memory_order(shape, layout), in_memory_order(bit_strides, layout), strict=True))
    sizes, strides = zip(*[(1, 0)] * (2 - len(axes)), *axes, strict=True)
    return sizes, strides


def as_noise_shape(noise_shape: Any) -> tuple[int | None, ...] | None:
    if noise_shape is None:
        return None
    if type(noise_shape) is tuple and all(size is None or type(size) is int for size in noise_shape):
        return noise_shape
    name = f"each entry of noise_shape {show(noise_shape)}"
    return tuple(None if size is None else integer(name, size) for size in as_tuple(noise_shape))


def whole_noise_shape(noise_shape: tuple[int | None, ...] | None, whole: Shape) -> Shape:
    if noise_shape is None:
        return whole
    padded = (1,) * (len(whole) - len(noise_shape)) + noise_shape
    if len(padded) > len(whole) or any(
        size not in (None, 1, full) for size, full in zip(padded, whole, strict=True)
    ):
        raise ValueError(f"noise_shape {noise_shape} does not broadcast to the whole array's shape {whole}")
    return tuple(full if size is None else size for size, full in zip(padded, whole, strict=True))


def check_shard(shard: Any, shape: Shape) -> Shard:
    if shard is None:
        return Shard(shape, (0,) * len(shape))
    if not isinstance(shard, Shard):
        raise TypeError(f"shard must be a Shard, got {show(shard)}")
    if len(shape) != len(shard.shape):
        raise ValueError(f"shard {shard} has {len(shard.shape)} axes, but the array has shape {shape}")
    if any(start + size > full for start, size, full in zip(shard.origin, shape, shard.shape, strict=True)):
        raise ValueError(
            f"shard of shape {shape} at {shard.origin} lies outside its array of shape {shard.shape}"
        )
    return shard


@lru_cache(256)
def _indexing(
    shape: Shape,
    layout: Layout | None,
    noise_shape: tuple[int | None, ...] | None,
    shard: Shard | None,
    has_ids: bool,
) -> Indexing:
    shard = check_shard(shard, shape)
    noise = whole_noise_shape(noise_shape, shard.shape)
    if has_ids and not shape:
        raise ValueError("sample_ids needs an array with at least one axis, got shape ()")
    if has_ids and noise[0] != shard.shape[0] > 0:
        raise ValueError(
            f"sample_ids gives each row its own mask, but noise_shape {noise_shape} shares one among them"
        )
    box = tuple(1 if full == 1 else size for size, full in zip(shape, noise, strict=True))
    if 0 in shape:
        return Indexing(_kernels.IndexMap.box(0, shape[:1], (0,) * len(shape[:1]), 0), 1, None)

    strides = c_strides(noise)
    counted = slice(int(has_ids), None)
    places = zip(shard.origin[counted], strides[counted], noise[counted], strict=True)
    origin = sum(start * stride for start, stride, full in places if full > 1)
    axes = _coalesce(zip(box[counted], strides[counted], strict=True))
    run = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
    if has_ids:
        axes.insert(0, (box[0], strides[0] % STREAM_LENGTH))
    index_map = _kernels.IndexMap.box(origin, tuple(a[0] for a in axes), tuple(a[1] for a in axes), run)

    bit_strides = tuple(0 if size == 1 else stride for size, stride in zip(box, c_strides(box), strict=True))
    view = view_of(shape, bit_strides, layout)
    follows = index_map.size == 1 == view[0][1] or view == ((1, index_map.size), (0, 1))
    return Indexing(index_map, math.prod(noise[1:]), None if follows else view)


def locate(
    shape: Shape, layout: Layout | None, noise_shape: Any, shard: Any, sample_ids: Any
) -> tuple[Indexing, Array | None]:
    """Checks the arguments that place a mask. Returns their indexing and the sample ids."""
    if shard is not None and type(shard) is not Shard:
        check_shard(shard, shape)
    indexing = _indexing(shape, layout, as_noise_shape(noise_shape), shard, sample_ids is not None)
    if sample_ids is None:
        return indexing, None
    ids = as_indices("sample_ids", sample_ids, STREAM_LENGTH // indexing.row_size)
    if ids.shape != shape[:1]:
        raise ValueError(f"sample_ids must have one id for each of {shape[0]} rows, got shape {ids.shape}")
    return indexing, ids if _kernels.is_plain(ids) else ids.copy()
