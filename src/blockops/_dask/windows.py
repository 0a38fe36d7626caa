"""Helpers for the windows of a box."""

from typing import NamedTuple

import numpy as np

from .._core.arguments import Shape
from .._core.arrays import Array
from .._core.windows import Axis
from .._kernels import Geometry, window_geometry
from .boxes import Box


class BlockGeometry(NamedTuple):
    """What a Geometry tells, for the blocks of `block_reduce`, which may lie along any number of axes."""

    pooled: Shape
    each: tuple[Geometry, ...]  # of one pooled axis

    @classmethod
    def of(cls, shape: Shape, sizes: Shape, pooled: Shape) -> "BlockGeometry":
        return cls(
            pooled, tuple(window_geometry(shape, dim, False, sizes[dim], None, 0, 1, True) for dim in pooled)
        )

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(geometry.axes[0] for geometry in self.each)

    def windows_over(self, box: Box) -> Box:
        for geometry in self.each:
            box = geometry.windows_over(box)
        return box

    def inputs_under(self, box: Box) -> Box:
        for geometry in self.each:
            box = geometry.inputs_under(box)
        return box

    def window_spans(self, dim: int, windows: range) -> Array:
        return self.each[self.pooled.index(dim)].window_spans(dim, windows)


Windows = Geometry | BlockGeometry


def pooled_spans(geometry: Windows, box: Box) -> list[tuple[int, Axis, range]]:
    return [(dim, axis, box[dim]) for dim, axis in zip(geometry.pooled, geometry.axes, strict=True)]


def along(dim: int, ndim: int, values: Array) -> Array:
    """Shapes a vector to broadcast along axis `dim`."""
    return values.reshape(-1, *(1,) * (ndim - dim - 1))


def winner_positions(geometry: Geometry, windows: Box, taps: Array) -> list[Array]:
    """Where on each pooled axis of the whole input the maxima of `windows` lie."""
    found, rest = [], taps.astype(np.int64)
    for dim, axis, span in reversed(pooled_spans(geometry, windows)):
        rest, tap = np.divmod(rest, axis.kernel)
        found.append(along(dim, taps.ndim, geometry.window_spans(dim, span)[0]) + tap * axis.dilation)
    return found[::-1]
