"""Helpers for the windows of a box."""

import numpy as np

from .._api.arguments import Array, Axis
from .._kernels import Geometry
from .boxes import Box


def pooled_spans(geometry: Geometry, box: Box) -> list[tuple[int, Axis, range]]:
    return list(zip(geometry.pooled, geometry.axes, box[geometry.first_axis :], strict=False))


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
