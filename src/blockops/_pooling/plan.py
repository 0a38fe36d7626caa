"""Fits a geometry to a memory order, as the (outer, pooled axes, inner) that the kernels take."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .. import _kernels
from .._arguments import Shape, frozen
from .._arrays import Array, Layout, deliver, empty, layout_from, layout_of_ranking
from .geometry import Axis, Geometry

# Rows this short leave vectors part empty, unless the windows are long enough to fill them.
SHORT_ROW, LONG_WINDOW = 256, 16


def pooling_order(ranking: Shape | None, pooled: range, ndim: int) -> tuple[Shape, Shape]:
    """The other axes, in memory order: those outside the pooled ones, and those inside."""
    if ranking is None:
        return tuple(range(pooled.start)), tuple(range(pooled.stop, ndim))
    split = next((place for place, axis in enumerate(ranking) if axis in pooled), len(ranking))
    unranked = tuple(axis for axis in range(ndim) if axis not in ranking and axis not in pooled)
    return unranked + ranking[:split], tuple(axis for axis in ranking[split:] if axis not in pooled)


def _simplified(outer: int, inner: int, axes: tuple[Axis, ...]) -> _kernels.Pooling:
    """Fewer and longer axes make longer loops. Each argmax keeps its number."""

    def is_global(axis: Axis) -> bool:
        return axis == Axis(axis.size, 1, axis.size, axis.size)

    def is_unpooled(axis: Axis) -> bool:
        return axis == Axis(axis.size, axis.size, 1)

    def is_tiled(axis: Axis) -> bool:
        return axis == Axis(axis.outputs * axis.kernel, axis.outputs, axis.kernel, axis.kernel)

    kept = list(axes)
    while len(kept) > 1 and is_unpooled(kept[-1]):
        inner *= kept.pop().size
    while len(kept) > 1 and is_unpooled(kept[0]):
        outer *= kept.pop(0).size
    while len(kept) > 1 and is_global(kept[-1]) and is_global(kept[-2]):
        size = kept.pop().size * kept.pop().size
        kept.append(Axis(size, 1, size, size))
    last = kept[-1]
    if (
        len(kept) == 1
        and outer
        and last.size * inner < SHORT_ROW
        and is_tiled(last)
        and last.kernel < LONG_WINDOW
    ):
        outer, kept = 1, [last._replace(size=outer * last.size, outputs=outer * last.outputs)]
    return _kernels.Pooling(outer, inner, kept)


class Plan:
    """Everything about a pooling call that does not depend on the values or their dtype."""

    def __init__(self, geometry: Geometry, ranking: Shape | None) -> None:
        shape, pooled = geometry.input_shape, geometry.pooled
        outside, inside = pooling_order(ranking, pooled, len(shape))
        order = (*outside, *pooled, *inside)
        self.geometry, self.ranking = geometry, ranking
        self.input_shape, self.output_shape = shape, geometry.output_shape
        self.layout = layout_from(order)
        self.outer, self.inner = (math.prod(shape[axis] for axis in axes) for axes in (outside, inside))
        self.native = _simplified(self.outer, self.inner, geometry.axes)
        self.run = self.native.run
        # Pooled axes that are apart or out of order in memory cost a copy each way.
        self.foreign_layout: Layout | None = None
        if ranking is not None and ranking != tuple(axis for axis in order if axis in ranking):
            self.foreign_layout = layout_of_ranking(ranking, len(shape))
        self.window_taps = geometry.window_taps

    def deliver(self, buffer: Array, shape: Shape, out: Array | None) -> Array:
        if out is None and self.foreign_layout is not None:
            out = empty(shape, buffer.dtype, self.foreign_layout)
        return deliver(buffer, self.layout, out)


@lru_cache(256)
def tap_dtype(taps: int) -> np.dtype[Any]:
    if taps > _kernels.MAX_ARGMAX_TAPS:
        raise ValueError(
            f"a window of {taps} taps is too large for an argmax: the limit is {_kernels.MAX_ARGMAX_TAPS}"
        )
    return np.min_scalar_type(taps - 1)


@lru_cache(512, typed=True)
def _cached_plan(
    describe: Callable[..., Geometry], shape: Shape, ranking: Shape | None, *arguments: Any
) -> Plan:
    return Plan(describe(shape, *arguments), ranking)


def plan_for(describe: Callable[..., Geometry], shape: Shape, ranking: Shape | None, *arguments: Any) -> Plan:
    """The plan of `describe(shape, *arguments)` for an input whose axes have this ranking."""
    try:
        return _cached_plan(describe, shape, ranking, *arguments)
    except TypeError:
        arguments = frozen(arguments)
    try:
        hash(arguments)
    except TypeError:
        return Plan(describe(shape, *arguments), ranking)
    return _cached_plan(describe, shape, ranking, *arguments)
