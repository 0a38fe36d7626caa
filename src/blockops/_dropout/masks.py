"""Supplies an elementwise kernel with its mask: drawn from the stream, or given by the user."""

import math
from typing import Any

import numpy as np

from .. import _kernels
from .._arguments import Shape
from .._arrays import Array, Layout, as_array, from_buffer, layout_of, to_buffer
from .._keys import key_words
from .indexing import View, c_strides, locate, view_of

UINT8 = np.dtype(np.uint8)


def threshold(p: float) -> int:
    return round(p * 4294967296.0)


def _bit_string(size: int) -> tuple[Array, Array]:
    """Whole words with one to spare, as the kernels read them, and the bytes that hold `size` bits."""
    words = np.empty(size // 64 + 2, np.uint64)
    words[-2:] = 0
    return words, words.view(UINT8)[: (size + 7) // 8]


def run_drawn(
    job: _kernels.Elementwise,
    shape: Shape,
    layout: Layout | None,
    p: float,
    seed: Any,
    noise_shape: Any,
    shard: Any,
    sample_ids: Any,
) -> None:
    key = key_words(seed)
    if layout is None and noise_shape is None and shard is None and sample_ids is None:
        job.draw(key, threshold(p))
        return
    (index_map, _, view), ids = locate(shape, layout, noise_shape, shard, sample_ids)
    if view is None:
        job.draw(key, threshold(p), index_map, ids)
        return
    words, packed = _bit_string(index_map.size)
    _kernels.draw_bits(packed, index_map.size, key, threshold(p), index_map, ids)
    job.apply(words, *view)


def given_bits(mask: Any, shape: Shape, layout: Layout | None) -> tuple[Array, View]:
    """A user's mask as a bit string, and how an array of `shape` and `layout` sees it."""
    mask = as_array("mask", mask)
    size = math.prod(shape)
    if mask.dtype == UINT8 and mask.shape == ((size + 7) // 8,):
        words, packed = _bit_string(size)
        packed[...] = mask
        return words, view_of(shape, c_strides(shape), layout)
    if mask.dtype != np.bool_:
        raise TypeError(
            f"mask must hold bool, or be packed as {(size + 7) // 8} uint8 values, "
            f"got {mask.dtype} of shape {mask.shape}"
        )
    try:
        mask = np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"mask of shape {mask.shape} does not broadcast to x's shape {shape}") from None
    distinct = mask[(*(slice(None) if stride else slice(1) for stride in mask.strides), ...)]
    own_layout = layout_of(distinct)
    bools = to_buffer(distinct, own_layout)
    words, packed = _bit_string(bools.size)
    _kernels.pack_bits(packed, bools)
    return words, view_of(shape, np.broadcast_to(from_buffer(bools, own_layout), shape).strides, layout)
