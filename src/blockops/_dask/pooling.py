"""The pooling functions: the choice between halos and partial results, forward and backward."""

from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._api import averages, extrema, lp
from .._core.arguments import Ints, show
from .._core.arrays import as_comparables, as_floats
from .._core.windows import OutputSize, Padding
from .._kernels import MAX
from .._operations.front_ends import NumPyFunction, offer, offer_extremum
from .._operations.operation import describe
from . import halos, partials
from .argmax import LazyArgmax
from .backward import input_gradient
from .chunking import input_chunks, output_chunks
from .graph import Graph
from .inputs import as_lazy


def _extremum(function: NumPyFunction, x: Any, **arguments: Any) -> Any:
    x = as_lazy("x", x, as_comparables)
    pooling = describe(function, x.shape, **arguments)
    geometry, reduction, skips_nan = pooling.geometry, pooling.reduction, pooling.skips_nan
    graph, chunks = (
        Graph("max_pool" if reduction == MAX else "min_pool", [x], pooling),
        output_chunks(geometry, x.chunks),
    )
    if partials.suits(geometry, x.chunks, chunks):
        partials.add_forward(graph, geometry, chunks, x, pooling)
    else:
        halos.add_forward(
            graph, geometry, chunks, x, halos.maximum, pooling.with_argmax, reduction, skips_nan
        )
    if not pooling.with_argmax:
        return graph.array(chunks, x.dtype)
    y, taps = graph.arrays(chunks, x.dtype, geometry.argmax_dtype)
    return y, LazyArgmax(geometry, x.chunks, taps)


def _average(function: NumPyFunction, x: Any, **arguments: Any) -> da.Array:
    x = as_lazy("x", x, as_comparables)
    pooling = describe(function, x.shape, **arguments)
    geometry, dtype = pooling.geometry, pooling.result_dtype(x.dtype)
    graph, chunks = Graph("avg_pool", [x], pooling), output_chunks(geometry, x.chunks)
    if partials.suits(geometry, x.chunks, chunks):
        partials.add_forward(graph, geometry, chunks, x, pooling)
    else:
        options = (
            pooling.counts_padding,
            pooling.divisor,
            pooling.skips_nan,
            None if dtype == x.dtype else dtype,
        )
        halos.add_forward(graph, geometry, chunks, x, halos.average, *options)
    return graph.array(chunks, dtype)


def _average_gradient(
    function: NumPyFunction, grad: Any, wanted: Any, *arguments: Any, **options: Any
) -> da.Array:
    grad = as_lazy("grad", grad, as_floats)
    spread = describe(function, grad.shape, *arguments, **options)
    spread.result_dtype(grad.dtype)
    geometry, counts_padding, divisor = (
        spread.pooling.geometry,
        spread.pooling.counts_padding,
        spread.pooling.divisor,
    )
    label, chunks = "avg_pool_backward", input_chunks(geometry, grad, wanted)
    if partials.suits(geometry, chunks, grad.chunks):
        return input_gradient(label, geometry, chunks, partials.average_gradient, [grad], divisor)
    return input_gradient(label, geometry, chunks, halos.average_gradient, [grad], counts_padding, divisor)


def _norm(function: NumPyFunction, x: Any, **arguments: Any) -> da.Array:
    x = as_lazy("x", x, as_floats)
    pooling = describe(function, x.shape, **arguments)
    graph, chunks = Graph("lp_pool", [x], pooling), output_chunks(pooling.geometry, x.chunks)
    halos.add_forward(graph, pooling.geometry, chunks, x, halos.norm, pooling.power)
    return graph.array(chunks, x.dtype)


def _norm_gradient(function: NumPyFunction, grad: Any, x: Any, **arguments: Any) -> da.Array:
    grad, x = as_lazy("grad", grad, as_floats), as_lazy("x", x, as_floats)
    pooling = describe(function, grad.shape, x, **arguments).pooling
    function(np.zeros(1, grad.dtype), np.zeros(1, x.dtype), 1, 1, axes=0)  # it refuses dtypes that differ
    spread = halos.norm_gradient
    return input_gradient("lp_pool_backward", pooling.geometry, x.chunks, spread, [grad], pooling.power, x=x)


max_pool = offer_extremum(
    extrema.max_pool,
    _extremum,
    """`blockops.max_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> max_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([5, 3])
    """,
)
min_pool = offer_extremum(
    extrema.min_pool,
    _extremum,
    """`blockops.min_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> min_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([1, 2])
    """,
)
adaptive_max_pool = offer_extremum(
    extrema.adaptive_max_pool, _extremum, "`blockops.adaptive_max_pool`. A window may be larger than memory."
)
global_max_pool = offer_extremum(
    extrema.global_max_pool, _extremum, "The maximum over the pooled axes, which are kept with size 1."
)
temporal_max_pool = offer_extremum(
    extrema.temporal_max_pool, _extremum, "`blockops.temporal_max_pool` of `(T, F)` or `(B, T, F)`."
)
avg_pool = offer(
    averages.avg_pool, _average, "`blockops.avg_pool`, equal to it to the rounding of a sum of floats."
)
adaptive_avg_pool = offer(
    averages.adaptive_avg_pool, _average, "`blockops.adaptive_avg_pool`. A window may be larger than memory."
)
global_avg_pool = offer(
    averages.global_avg_pool, _average, "The mean over the pooled axes, which are kept with size 1."
)
lp_pool = offer(lp.lp_pool, _norm, "`blockops.lp_pool`. Each window must fit in a worker's memory.")
lp_pool_backward = offer(
    lp.lp_pool_backward, _norm_gradient, "The gradient of `lp_pool`, with the chunks of `x`."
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
    window = kernel_size, stride, padding, dilation, ceil_mode
    options = {"count_include_pad": count_include_pad, "divisor_override": divisor_override}
    return _average_gradient(
        averages.avg_pool_backward,
        grad,
        chunks,
        input_shape,
        *window,
        axes=axes,
        channels_last=channels_last,
        **options,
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
    where = {"axes": axes, "channels_last": channels_last}
    return _average_gradient(
        averages.adaptive_avg_pool_backward, grad, chunks, input_shape, output_size, **where
    )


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
