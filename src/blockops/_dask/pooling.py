"""The pooling functions. The core works out the whole array's windows, and so raises its own errors."""

from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._api import averages as core
from .._api.arguments import (
    Ints,
    OutputSize,
    Padding,
    as_comparables,
    as_floats,
    as_shape,
    fixed_divisor,
    flag,
    float_result,
    show,
    temporal_geometry,
)
from .._kernels import MAX, MEAN, MIN, Geometry, adaptive_geometry, pooled_axes, window_geometry
from . import halos, partials
from .argmax import LazyArgmax
from .backward import input_gradient
from .chunking import input_chunks, output_chunks
from .graph import Graph
from .inputs import as_lazy


def _extremum(x: da.Array, geometry: Geometry, reduction: int, return_argmax: Any, skip_nan: Any) -> Any:
    return_argmax, skips_nan = flag("return_argmax", return_argmax), flag("skip_nan", skip_nan)
    graph = Graph("max_pool" if reduction == MAX else "min_pool", [x], geometry, return_argmax, skips_nan)
    chunks = output_chunks(geometry, x.chunks)
    if partials.suits(geometry, x.chunks, chunks):
        partials.add_forward(
            graph, geometry, chunks, x, partials.extremum_steps(reduction, skips_nan), return_argmax
        )
    else:
        halos.add_forward(graph, geometry, chunks, x, halos.maximum, return_argmax, reduction, skips_nan)
    if not return_argmax:
        return graph.array(chunks, x.dtype)
    y, taps = graph.arrays(chunks, x.dtype, geometry.argmax_dtype)
    return y, LazyArgmax(geometry, x.chunks, taps)


def _divisor(count_include_pad: Any, divisor_override: Any) -> tuple[bool, float | None]:
    return flag("count_include_pad", count_include_pad), fixed_divisor(divisor_override) or None


def _average(
    x: da.Array, geometry: Geometry, skip_nan: Any, dtype: Any, counts_padding: bool, divisor: float | None
) -> da.Array:
    skips_nan, wanted = flag("skip_nan", skip_nan), float_result(dtype, MEAN, x.dtype)
    result_dtype = core.avg_pool(
        np.zeros(1, x.dtype), 1, axes=0, divisor_override=divisor, dtype=wanted
    ).dtype
    graph = Graph("avg_pool", [x], geometry, counts_padding, divisor, skips_nan, result_dtype)
    chunks = output_chunks(geometry, x.chunks)
    if partials.suits(geometry, x.chunks, chunks):
        steps = partials.sum_steps(skips_nan, result_dtype)
        partials.add_forward(graph, geometry, chunks, x, steps, x.dtype, divisor, MEAN, result_dtype)
    else:
        halos.add_forward(
            graph, geometry, chunks, x, halos.average, counts_padding, divisor, skips_nan, wanted
        )
    return graph.array(chunks, result_dtype)


def _average_gradient(
    grad: da.Array, geometry: Geometry, wanted_chunks: Any, counts_padding: bool, divisor: float | None
) -> da.Array:
    geometry.check_gradient(grad.shape)
    # This refuses a divisor that does not suit the dtype.
    core.avg_pool(np.zeros(1, grad.dtype), 1, axes=0, divisor_override=divisor)
    chunks = input_chunks(geometry, grad, wanted_chunks)
    label = "avg_pool_backward"
    if partials.suits(geometry, chunks, grad.chunks):
        return input_gradient(label, geometry, chunks, partials.average_gradient, [grad], divisor)
    return input_gradient(label, geometry, chunks, halos.average_gradient, [grad], counts_padding, divisor)


def max_pool(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """`blockops.max_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> max_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([5, 3])
    """
    lazy = as_lazy("x", x, as_comparables)
    window = kernel_size, stride, padding, dilation, ceil_mode
    return _extremum(
        lazy, window_geometry(lazy.shape, axes, channels_last, *window), MAX, return_argmax, skip_nan
    )


def min_pool(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """`blockops.min_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> min_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([1, 2])
    """
    lazy = as_lazy("x", x, as_comparables)
    window = kernel_size, stride, padding, dilation, ceil_mode
    return _extremum(
        lazy, window_geometry(lazy.shape, axes, channels_last, *window), MIN, return_argmax, skip_nan
    )


def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """`blockops.adaptive_max_pool`. A window may be larger than memory."""
    lazy = as_lazy("x", x, as_comparables)
    return _extremum(
        lazy, adaptive_geometry(lazy.shape, axes, channels_last, output_size), MAX, return_argmax, skip_nan
    )


def global_max_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """The maximum over the pooled axes, which are kept with size 1."""
    return adaptive_max_pool(
        x, 1, axes=axes, channels_last=channels_last, return_argmax=return_argmax, skip_nan=skip_nan
    )


def temporal_max_pool(
    x: ArrayLike,
    kernel_size: int,
    stride: int | None = None,
    *,
    relax: bool = False,
    return_argmax: bool = False,
) -> Any:
    """`blockops.temporal_max_pool` of `(T, F)` or `(B, T, F)`."""
    lazy = as_lazy("x", x, as_comparables)
    return _extremum(
        lazy, temporal_geometry(lazy.shape, kernel_size, stride, relax), MAX, return_argmax, False
    )


def max_pool_backward(grad: ArrayLike, argmax: LazyArgmax) -> da.Array:
    """The gradient of any max or min pooling, with the chunks of its input. `grad` may have any chunks."""
    if not isinstance(argmax, LazyArgmax):
        raise TypeError(
            f"argmax must be a LazyArgmax from blockops.dask, got {show(argmax)}; "
            "a computed one goes to blockops.max_pool_backward"
        )
    lazy, geometry, chunks = as_lazy("grad", grad, as_floats), argmax._geometry, argmax._input_chunks
    geometry.check_gradient(lazy.shape)
    is_partial = partials.suits(geometry, chunks, lazy.chunks)
    spread = partials.maximum_gradient if is_partial else halos.maximum_gradient
    return input_gradient("max_pool_backward", geometry, chunks, spread, [lazy, argmax._taps])


def avg_pool(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> da.Array:
    """`blockops.avg_pool`, equal to it to the rounding of a sum of floats."""
    lazy, window = as_lazy("x", x, as_comparables), (kernel_size, stride, padding, dilation, ceil_mode)
    geometry = window_geometry(lazy.shape, axes, channels_last, *window)
    return _average(lazy, geometry, skip_nan, dtype, *_divisor(count_include_pad, divisor_override))


def avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    chunks: Any = None,
) -> da.Array:
    """The gradient of `avg_pool`, in `chunks`: by default those of `grad` times the stride."""
    lazy, window = as_lazy("grad", grad, as_floats), (kernel_size, stride, padding, dilation, ceil_mode)
    geometry = window_geometry(as_shape("input_shape", input_shape), axes, channels_last, *window)
    return _average_gradient(lazy, geometry, chunks, *_divisor(count_include_pad, divisor_override))


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> da.Array:
    """`blockops.adaptive_avg_pool`. A window may be larger than memory."""
    lazy = as_lazy("x", x, as_comparables)
    return _average(
        lazy, adaptive_geometry(lazy.shape, axes, channels_last, output_size), skip_nan, dtype, True, None
    )


def adaptive_avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    output_size: OutputSize = None,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    chunks: Any = None,
) -> da.Array:
    """The gradient of `adaptive_avg_pool`, in `chunks`. `output_size`, if left out, is read from `grad`."""
    lazy, shape = as_lazy("grad", grad, as_floats), as_shape("input_shape", input_shape)
    if lazy.ndim != len(shape):
        raise ValueError(f"grad has shape {lazy.shape}, but input_shape {shape} has another rank")
    if output_size is None:
        output_size = [lazy.shape[axis] for axis in pooled_axes(shape, axes, channels_last)]
    geometry = adaptive_geometry(shape, axes, channels_last, output_size)
    return _average_gradient(lazy, geometry, chunks, True, None)


def global_avg_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> da.Array:
    """The mean over the pooled axes, which are kept with size 1."""
    return adaptive_avg_pool(x, 1, axes=axes, channels_last=channels_last, skip_nan=skip_nan, dtype=dtype)


def global_avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    chunks: Any = None,
) -> da.Array:
    """The gradient of `global_avg_pool`, in `chunks`."""
    return adaptive_avg_pool_backward(
        grad, input_shape, 1, axes=axes, channels_last=channels_last, chunks=chunks
    )
