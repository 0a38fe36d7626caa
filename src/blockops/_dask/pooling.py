"""The pooling functions: the choice between halos and partial results, forward and backward."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._api import averages, extrema, lp
from .._core.arguments import Ints, show
from .._core.arrays import as_comparables, as_floats
from .._core.windows import OutputSize, Padding
from .._kernels import LP, MAX, MEAN
from .._operations.front_ends import NumPyFunction, offer, offer_extremum
from .._operations.operation import describe
from .._operations.pooling import Pooling
from . import halos, partials
from .argmax import LazyArgmax
from .backward import input_gradient
from .chunking import input_chunks, output_chunks
from .graph import Graph
from .inputs import as_lazy


def _whole_windows(pooling: Pooling, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The name of the graph, the function that pools whole windows, and that one's options."""
    reduction, skips_nan = pooling.reduction, pooling.skips_nan
    if reduction == LP:
        return "lp_pool", halos.norm, pooling.power
    if reduction == MEAN:
        wanted = None if pooling.result_dtype(dtype) == dtype else pooling.result_dtype(dtype)
        return "avg_pool", halos.average, pooling.counts_padding, pooling.divisor, skips_nan, wanted
    label = "max_pool" if reduction == MAX else "min_pool"
    return label, halos.maximum, pooling.with_argmax, reduction, skips_nan


def _pool(function: NumPyFunction, x: Any, **arguments: Any) -> Any:
    x = as_lazy("x", x, as_floats if function is lp.lp_pool else as_comparables)
    pooling = describe(function, x.shape, **arguments)
    geometry, dtype = pooling.geometry, pooling.result_dtype(x.dtype)
    label, *task = _whole_windows(pooling, x.dtype)
    graph, chunks = Graph(label, [x], pooling), output_chunks(geometry, x.chunks)
    if pooling.reduction != LP and partials.suits(geometry, x.chunks, chunks):
        partials.add_forward(graph, geometry, chunks, x, pooling)
    else:
        halos.add_forward(graph, geometry, chunks, x, *task)
    if not pooling.with_argmax:
        return graph.array(chunks, dtype)
    y, taps = graph.arrays(chunks, dtype, geometry.argmax_dtype)
    return y, LazyArgmax(geometry, x.chunks, taps)


def _pool_to_array(function: NumPyFunction, **arguments: Any) -> da.Array:
    return _pool(function, **arguments)


def _average_gradient(
    function: NumPyFunction, grad: Any, wanted: Any, *arguments: Any, **options: Any
) -> da.Array:
    grad = as_lazy("grad", grad, as_floats)
    mean = describe(function, grad.shape, *arguments, **options).pooling
    mean.result_dtype(grad.dtype)
    chunks = input_chunks(mean.geometry, grad, wanted)
    gradient = partial(input_gradient, "avg_pool_backward", mean.geometry, chunks)
    if partials.suits(mean.geometry, chunks, grad.chunks):
        return gradient(partials.average_gradient, [grad], mean.divisor)
    return gradient(halos.average_gradient, [grad], mean.counts_padding, mean.divisor)


def _norm_gradient(function: NumPyFunction, grad: Any, x: Any, **arguments: Any) -> da.Array:
    grad, x = as_lazy("grad", grad, as_floats), as_lazy("x", x, as_floats)
    pooling = describe(function, grad.shape, x, **arguments).pooling
    function(np.zeros(1, grad.dtype), np.zeros(1, x.dtype), 1, 1, axes=0)  # it refuses dtypes that differ
    spread = halos.norm_gradient
    return input_gradient("lp_pool_backward", pooling.geometry, x.chunks, spread, [grad], pooling.power, x=x)


max_pool = offer_extremum(
    extrema.max_pool,
    _pool,
    """`blockops.max_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> max_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([5, 3])
    """,
)
min_pool = offer_extremum(
    extrema.min_pool,
    _pool,
    """`blockops.min_pool`. With `return_argmax`, it returns `(y, LazyArgmax)`.

    >>> min_pool(da.from_array([1, 5, 2, 3], chunks=3), 2, axes=0).compute()
    array([1, 2])
    """,
)
adaptive_max_pool = offer_extremum(
    extrema.adaptive_max_pool, _pool, "`blockops.adaptive_max_pool`. A window may be larger than memory."
)
global_max_pool = offer_extremum(
    extrema.global_max_pool, _pool, "The maximum over the pooled axes, which are kept with size 1."
)
temporal_max_pool = offer_extremum(
    extrema.temporal_max_pool, _pool, "`blockops.temporal_max_pool` of `(T, F)` or `(B, T, F)`."
)
avg_pool = offer(
    averages.avg_pool, _pool_to_array, "`blockops.avg_pool`, equal to it to the rounding of a sum of floats."
)
adaptive_avg_pool = offer(
    averages.adaptive_avg_pool,
    _pool_to_array,
    "`blockops.adaptive_avg_pool`. A window may be larger than memory.",
)
global_avg_pool = offer(
    averages.global_avg_pool, _pool_to_array, "The mean over the pooled axes, which are kept with size 1."
)
lp_pool = offer(lp.lp_pool, _pool_to_array, "`blockops.lp_pool`. Each window must fit in a worker's memory.")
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
    where = {"axes": axes, "channels_last": channels_last}
    return _average_gradient(
        averages.avg_pool_backward, grad, chunks, input_shape, *window, **where, **options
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
