"""Relates positions of a pooling's input to its windows. A position may be an int or an array of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array
from .._pooling.geometry import Axis, Geometry
from .boxes import Box


def extent(axis: Axis) -> int:
    return (axis.kernel - 1) * axis.dilation + 1


def window_start(axis: Axis, window: Any) -> Any:
    """Padding included, so it may lie outside the input, and so may `window_stop`."""
    return window * axis.size // axis.outputs if axis.adaptive else window * axis.stride - axis.before


def window_stop(axis: Axis, window: Any) -> Any:
    if axis.adaptive:
        return -(-(window + 1) * axis.size // axis.outputs)
    return window_start(axis, window) + extent(axis)


def cover_start(axis: Axis, position: Any) -> Any:
    """The first window that spans `position`, were there windows without end on both sides."""
    if axis.adaptive:
        return position * axis.outputs // axis.size
    return (position + axis.before - extent(axis)) // axis.stride + 1


def cover_stop(axis: Axis, position: Any) -> Any:
    if axis.adaptive:
        return -(-(position + 1) * axis.outputs // axis.size)
    return (position + axis.before) // axis.stride + 1


def overhangs(axis: Axis) -> bool:
    """Whether `ceil_mode` added a window. The core takes such a window only after another one."""
    return window_stop(axis, axis.outputs - 1) > axis.size + axis.after


def windows_over(axis: Axis, inputs: range) -> range:
    if not inputs:
        return range(0)
    start = max(0, cover_start(axis, inputs.start))
    stop = min(axis.outputs, cover_stop(axis, inputs[-1]))
    return (
        range(min(start, axis.outputs - 2) if overhangs(axis) else start, stop) if start < stop else range(0)
    )


def inputs_under(axis: Axis, windows: range) -> range:
    if len(windows) == axis.outputs:
        return range(axis.size)
    return range(max(0, window_start(axis, windows.start)), min(axis.size, window_stop(axis, windows[-1])))


def pooled_spans(geometry: Geometry, box: Box) -> list[tuple[int, Axis, range]]:
    return list(zip(geometry.pooled, geometry.axes, box[geometry.first_axis :], strict=False))


def map_box(convert: Callable[[Axis, range], range], geometry: Geometry, box: Box) -> Box:
    """Takes a box to the other side of the pooling, by `windows_over` or `inputs_under`."""
    converted = (convert(axis, span) for _, axis, span in pooled_spans(geometry, box))
    return (*box[: geometry.first_axis], *converted, *box[geometry.pooled.stop :])


def positions(span: range) -> Array:
    return np.arange(span.start, span.stop)


def along(dim: int, ndim: int, values: Array) -> Array:
    """Shapes a vector to broadcast along axis `dim`."""
    return values.reshape(-1, *(1,) * (ndim - dim - 1))


def winner_positions(geometry: Geometry, windows: Box, taps: Array) -> list[Array]:
    """Where on each pooled axis of the whole input the maxima of `windows` lie."""
    found, rest = [], taps.astype(np.int64)
    for dim, axis, span in reversed(pooled_spans(geometry, windows)):
        rest, tap = np.divmod(rest, axis.kernel)
        found.append(along(dim, taps.ndim, window_start(axis, positions(span))) + tap * axis.dilation)
    return found[::-1]
