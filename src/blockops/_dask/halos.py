"""Pooling in which a task reads whole windows: its chunk, and a halo from the neighbouring ones."""

from collections.abc import Callable
from typing import Any

import dask.array as da

from .. import _kernels
from .._arrays import Array, axis_ranking
from .._pooling.average import pool_average
from .._pooling.geometry import Axis, Geometry
from .._pooling.maximum import max_pool_backward, pool_maximum
from .._pooling.plan import Plan
from .argmax import argmax_of, taps_of
from .boxes import Box, Chunks, Grid, assemble, shape_of
from .graph import Graph
from .windows import extent, inputs_under, map_box, pooled_spans, window_start, window_stop


def _local_axis(axis: Axis, windows: range) -> Axis:
    """Pads the inputs under `windows` only where they meet an end of the whole axis."""
    if len(windows) == axis.outputs:
        return axis
    inputs = inputs_under(axis, windows)
    return axis._replace(
        size=len(inputs),
        outputs=len(windows),
        stride=axis.stride if len(windows) > 1 else extent(axis),
        before=inputs.start - window_start(axis, windows.start),
        after=min(window_stop(axis, windows[-1]), axis.size + axis.after) - inputs.stop,
    )


def _local_plan(geometry: Geometry, windows: Box, array: Array) -> Plan:
    axes = tuple(_local_axis(axis, span) for _, axis, span in pooled_spans(geometry, windows))
    shape = shape_of(map_box(inputs_under, geometry, windows))
    return Plan(Geometry(shape, geometry.first_axis, axes), axis_ranking(array))


def maximum(geometry: Geometry, windows: Box, x: Array, return_argmax: bool) -> Any:
    result = pool_maximum(_local_plan(geometry, windows, x), x, return_argmax, None)
    return (result[0], taps_of(result[1])) if return_argmax else result


def average(geometry: Geometry, windows: Box, x: Array, *divisor: Any) -> Array:
    return pool_average(_local_plan(geometry, windows, x), _kernels.AVERAGE, x, None, *divisor)


def _cropped(geometry: Geometry, windows: Box, inputs: Box, gradient: Array) -> Array:
    return assemble(inputs, gradient.dtype, [map_box(inputs_under, geometry, windows)], gradient)


def maximum_gradient(geometry: Geometry, windows: Box, inputs: Box, grad: Array, taps: Array) -> Array:
    argmax = argmax_of(_local_plan(geometry, windows, grad), taps)
    return _cropped(geometry, windows, inputs, max_pool_backward(grad, argmax))


def average_gradient(geometry: Geometry, windows: Box, inputs: Box, grad: Array, *divisor: Any) -> Array:
    gradient = pool_average(_local_plan(geometry, windows, grad), _kernels.AVERAGE_GRAD, grad, None, *divisor)
    return _cropped(geometry, windows, inputs, gradient)


def add_forward(
    graph: Graph, geometry: Geometry, chunks: Chunks, x: da.Array, pool: Callable[..., Any], *options: Any
) -> None:
    """Gives each chunk of the output the inputs under its windows."""
    for index, windows in Grid(chunks):
        inputs = graph.read(x, map_box(inputs_under, geometry, windows))
        graph.add_chunk(index, pool, geometry, windows, inputs, *options)
