"""The rules of docs/pooling.md, by listing every tap of every window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import Array, Ints, Shape, brief, entries, read_flag, read_int

OutputSize = int | Sequence[int | None] | np.ndarray | None

MOST_ELEMENTS = 2**56


@dataclass(frozen=True)
class Taps:
    """Tables of shape (windows, taps) for one axis."""

    places: Array
    is_input: Array
    is_padded: Array  # in the input or its padding, and so not overhanging


@dataclass(frozen=True)
class Geometry:
    input_shape: Shape
    pooled: range
    taps: list[Taps]

    @property
    def output_shape(self) -> Shape:
        shape = list(self.input_shape)
        shape[self.pooled.start : self.pooled.stop] = [len(taps.places) for taps in self.taps]
        return tuple(shape)


def pooled_axes(shape: Shape, axes: Ints | None = None, channels_last: bool = False) -> range:
    every = list(range(len(shape)))
    if read_flag("channels_last", channels_last):
        if axes is not None:
            raise ValueError("give either axes or channels_last")
        chosen = every[1:-1]
    elif axes is None:
        chosen = every[2:]
    else:
        chosen = [every[read_int("axes", axis, -len(shape), len(shape) - 1)] for axis in entries(axes)]
    if len(chosen) not in (1, 2, 3) or (np.diff(chosen) != 1).any():
        raise ValueError(f"pooling needs 1 to 3 adjacent axes, but of shape {shape} it has {chosen}")
    return range(chosen[0], chosen[-1] + 1)


def _one_an_axis(name: str, value: Any, rank: int) -> list[Any]:
    given = entries(value)
    if len(given) == 1:
        return given * rank
    if len(given) != rank:
        raise ValueError(f"{name} {brief(value)} does not suit {rank} pooled axes")
    return given


def read_lengths(name: str, value: Any, rank: int) -> list[int]:
    return [read_int(name, length, 1) for length in _one_an_axis(name, value, rank)]


def _padding(padding: Any, size: int, span: int, stride: int) -> tuple[int, int]:
    """The cells before and after one axis."""
    if not isinstance(padding, str):
        before, after = (read_int("padding", side, 0) for side in _one_an_axis("padding", padding, 2))
        return before, after
    if padding == "valid":
        return 0, 0
    # Just enough for a window to start at each stride of the input.
    last_start = max(range(0, size, stride)[-1:], default=0)
    half, odd = divmod(max(last_start + span - size, 0), 2)
    if padding == "same":
        return half, half + odd
    if padding == "same_lower":
        return half + odd, half
    raise ValueError(f"padding {brief(padding)} is unknown")


def _starts(size: int, span: int, stride: int, before: int, after: int, ceil_mode: bool) -> range:
    """Where each window begins. The input's first element is at 0."""
    end = size + after
    if span > before + end and ceil_mode and span <= MOST_ELEMENTS:
        return range(-before, 1 - before)
    if span > before + end:
        raise ValueError(f"a window of {span} is longer than the padded input, {before + end}")
    fitting = range(-before, end - span + 1, stride)
    if not ceil_mode:
        return fitting
    leaves_cells = fitting[-1] + span < end
    last = fitting[-1] + stride if leaves_cells else fitting[-1]
    # In this mode no window starts in the trailing padding.
    return range(-before, min(last + 1, size), stride)


def sliding(
    shape: Shape,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Any = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
) -> Geometry:
    pooled, ceil_mode = pooled_axes(shape, axes, channels_last), read_flag("ceil_mode", ceil_mode)
    rank = len(pooled)
    kernels = read_lengths("kernel_size", kernel_size, rank)
    strides = read_lengths("stride", kernel_size if stride is None else stride, rank)
    dilations = read_lengths("dilation", dilation, rank)
    if rank == 1 and len(entries(padding)) == 2:
        padding = [padding]
    paddings = _one_an_axis("padding", padding, rank)
    if not isinstance(padding, str) and any(isinstance(entry, str) for entry in paddings):
        raise TypeError(f"a named padding is for all axes at once, got {brief(padding)}")

    padded_shape, windows = list(shape), []
    for axis, kernel, step, gap, sides in zip(pooled, kernels, strides, dilations, paddings, strict=True):
        offsets = range(0, kernel * gap, gap)
        size, span = shape[axis], offsets[-1] + 1
        before, after = _padding(sides, size, span, step)
        padded_shape[axis] = max(before + size + after, span)
        windows.append((_starts(size, span, step, before, after, ceil_mode), offsets, size + after))
    _check_size(padded_shape)

    tables = []
    for axis, (starts, offsets, end) in zip(pooled, windows, strict=True):
        places = np.add.outer(_listed(starts), _listed(offsets))
        is_input = (places >= 0) & (places < shape[axis])
        if not (starts and is_input.any(axis=1).all()):
            raise ValueError(f"a window on axis {axis} holds only padding")
        tables.append(Taps(places, is_input, places < end))
    return Geometry(shape, pooled, tables)


def adaptive(
    shape: Shape, output_size: OutputSize, *, axes: Ints | None = None, channels_last: bool = False
) -> Geometry:
    pooled, largest = pooled_axes(shape, axes, channels_last), list(shape)
    counts = []
    for axis, count in zip(pooled, _one_an_axis("output_size", output_size, len(pooled)), strict=True):
        if shape[axis] == 0:
            raise ValueError(f"axis {axis} is empty")
        counts.append(shape[axis] if count is None else read_int("output_size", count, 1))
        largest[axis] = max(shape[axis], counts[-1])
    _check_size(largest)

    tables = []
    for axis, count in zip(pooled, counts, strict=True):
        floors, rests = np.divmod(np.arange(count + 1) * shape[axis], count)
        starts, ends = floors[:-1], (floors + (rests > 0))[1:]
        places = np.add.outer(starts, np.arange((ends - starts).max()))
        is_input = places < ends[:, None]
        tables.append(Taps(places, is_input, is_input))
    return Geometry(shape, pooled, tables)


def temporal(shape: Shape, kernel_size: int, stride: int | None, relax: bool) -> Geometry:
    if len(shape) not in (2, 3):
        raise ValueError(f"x must have shape (T, F) or (B, T, F), got {shape}")
    (kernel,) = read_lengths("kernel_size", kernel_size, 1)
    shrunk = min(kernel, shape[-2]) if read_flag("relax", relax) else kernel
    return sliding(shape, shrunk, kernel if stride is None else stride, axes=-2)


def _listed(places: range) -> Array:
    return places.start + places.step * np.arange(len(places), dtype=np.int64)


def _check_size(shape: list[int]) -> None:
    if math.prod(size or 1 for size in shape) > MOST_ELEMENTS:
        raise ValueError(f"an array of shape {tuple(shape)} is too large")
