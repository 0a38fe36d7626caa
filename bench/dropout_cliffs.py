"""Dropout of awkward layouts and placements, each beside its plain neighbour and PyTorch, on one thread."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import blockops as bo

from .arrays import as_tensor, random_array
from .dropout import P, checked
from .timing import OURS, PYTORCH, Case, Contenders

NEIGHBOUR = "neighbour"
ELEMENTS = 2**20
BLOCK = 8  # the draws of one run of the generator

# A C-order shape, and the axes of its view.
TRANSPOSES = [
    ((512, 512, 3), (2, 1, 0)),
    ((3, 512, 512), (2, 1, 0)),
    ((4096, 64, 2, 2), (3, 2, 1, 0)),
    ((32, 32, 64, 16), (3, 2, 1, 0)),
    ((3, 100_003, 3), (2, 1, 0)),
    ((512, 512, 3), (1, 0, 2)),
    ((100_000, 3, 3), (0, 2, 1)),
    ((8, 512, 16, 16), (0, 2, 1, 3)),
]
# A shape, whether it is channels-last, and its noise shape.
SHARED_MASKS = [
    ((50_000, 4, 5), False, (None, 1, None)),
    ((32_768, 3, 3, 3), True, (None, None, 1, 1)),
    ((256, 512, 3, 3), False, (None, None, 1, 1)),
]
BIASED = [(16, 64, 32, 32), (32, 512, 7, 7), (128, 512, 4, 4), (512, 512, 2, 2)]


def _text(shape: tuple[Any, ...], joint: str = "x") -> str:
    return joint.join(map(str, shape))


def _beside_plain(x: np.ndarray, neighbour_size: int, **options: Any) -> Contenders:
    """PyTorch has no placements, so it draws an ordinary mask."""
    return {
        OURS: checked("dropout", x, **options),
        NEIGHBOUR: checked("dropout", random_array((neighbour_size,))),
        PYTORCH: partial(F.dropout, as_tensor(x), P),
    }


def _transposed(shape: tuple[int, ...], axes: tuple[int, ...]) -> Contenders:
    return _beside_plain(random_array(shape).transpose(axes), math.prod(shape))


def _short_rows(width: int, is_shard: bool) -> Contenders:
    """A row shorter than half a block wastes most of its draws, so its neighbour has that half's length."""
    rows = ELEMENTS // BLOCK
    placement: dict[str, Any] = (
        {"shard": bo.Shard((rows, 101), (0, 3))}
        if is_shard
        else {"sample_ids": np.random.default_rng(0).permutation(10 * rows)[:rows]}
    )
    return _beside_plain(random_array((rows, width)), rows * max(width, BLOCK // 2), **placement)


def _shared_mask(
    shape: tuple[int, ...], channels_last: bool, noise_shape: tuple[int | None, ...]
) -> Contenders:
    x = random_array(shape, channels_last=channels_last)
    drawn = [size if noise is None else 1 for size, noise in zip(shape, noise_shape, strict=True)]
    tensor = as_tensor(x)
    return _beside_plain(x, x.size, noise_shape=noise_shape) | {
        PYTORCH: lambda: tensor * F.dropout(torch.ones(drawn), P)
    }


def _channel_bias(shape: tuple[int, ...]) -> Contenders:
    x, residual, bias = random_array(shape), random_array(shape), random_array((*shape[:2], 1, 1))
    tensors = [as_tensor(array) for array in (x, residual, bias)]
    return {
        OURS: checked("dropout_add", x, residual, bias=bias),
        NEIGHBOUR: checked("dropout_add", x, residual, bias=random_array(shape[-1:])),
        PYTORCH: lambda: tensors[1] + F.dropout(tensors[0] + tensors[2], P),
    }


def cases() -> Iterator[Case]:
    case = partial(Case, "dropout cliffs", threads=1)
    for shape, axes in TRANSPOSES:
        yield case(f"{_text(shape)} transposed by {_text(axes, ',')}", partial(_transposed, shape, axes))
    for is_shard, width in product((False, True), range(1, BLOCK + 1)):
        name = f"{'column shard' if is_shard else 'sample ids'}, rows of {width}"
        yield case(name, partial(_short_rows, width, is_shard))
    for shape, channels_last, noise_shape in SHARED_MASKS:
        name = f"{_text(shape)}{' channels-last' * channels_last}, noise shape {_text(noise_shape, ',')}"
        yield case(name, partial(_shared_mask, shape, channels_last, noise_shape))
    for shape in BIASED:
        yield case(
            f"dropout_add {_text(shape)}, a bias for each sample's channel", partial(_channel_bias, shape)
        )
