"""Average pooling and its gradient."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core.arguments import Ints, Shape, as_shape, flag
from .._core.arrays import Array, as_comparables, as_floats
from .._core.lazy import unread
from .._core.windows import OutputSize, Padding, fixed_divisor
from .._kernels import MEAN, Geometry, adaptive_geometry, pool, pooled_axes, window_geometry
from .._operations.pooling import Pooling, as_dtype


def _input_shape(grad: Any, input_shape: Ints) -> Shape:
    shape = as_shape("input_shape", input_shape)
    if len(grad.shape) != len(shape):
        raise ValueError(f"grad has shape {grad.shape}, but input_shape {shape} has another rank")
    return shape


def _mean(
    geometry: Geometry, skip_nan: Any, dtype: Any, count_include_pad: Any = True, divisor_override: Any = None
) -> Pooling:
    counts_padding, divisor = flag("count_include_pad", count_include_pad), fixed_divisor(divisor_override)
    return Pooling(
        geometry, MEAN, flag("skip_nan", skip_nan), False, as_dtype(dtype), counts_padding, divisor
    )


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
    out: Array | None = None,
) -> Array:
    """The mean of each window. The window and axis arguments are those of `max_pool`.

    Parameters
    ----------
    count_include_pad : bool
        Count padding in the divisor. An overhang beyond the padding, under `ceil_mode`, never counts.
    divisor_override : float, optional
        Divide every sum by this number instead.
    skip_nan : bool
        Leave NaNs out of the sum and the count. For the gradient of that mean, use the layer `AvgPool`.
    dtype : a float type, optional
        The type of the result. Without it, a mean of integers is rounded half to even.

    Examples
    --------
    >>> avg_pool([[[3.0, 6.0, 9.0, 12.0]]], 2, 1, "same", count_include_pad=False)
    array([[[ 4.5,  7.5, 10.5, 12. ]]])
    """
    array = unread("x", x, as_comparables)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    has_defaults = count_include_pad is True and skip_nan is False and dtype is divisor_override is None
    if has_defaults and type(array) is np.ndarray:
        return pool(geometry, MEAN, array, out)  # a description would add a fifth to a small call
    return _mean(geometry, skip_nan, dtype, count_include_pad, divisor_override).apply(array, out)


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
    out: Array | None = None,
) -> Array:
    """The gradient of `avg_pool` with the same arguments, for an input of `input_shape`."""
    array = unread("grad", grad, as_floats)
    shape = _input_shape(array, input_shape)
    geometry = window_geometry(shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode)
    mean = _mean(geometry, False, None, count_include_pad, divisor_override)
    return mean.adjoint().apply(array, out, "grad")


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Average pooling to a given size, over the windows of `adaptive_max_pool`.

    >>> adaptive_avg_pool([[[1.0, 2.0, 3.0, 4.0, 5.0]]], 3)
    array([[[1.5, 3. , 4.5]]])
    """
    array = unread("x", x, as_comparables)
    geometry = adaptive_geometry(array.shape, axes, channels_last, output_size)
    return _mean(geometry, skip_nan, dtype).apply(array, out)


def adaptive_avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    output_size: OutputSize = None,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `adaptive_avg_pool`. `output_size`, if left out, is read from `grad`."""
    array = unread("grad", grad, as_floats)
    shape = _input_shape(array, input_shape)
    if output_size is None:
        output_size = tuple(array.shape[axis] for axis in pooled_axes(shape, axes, channels_last))
    mean = Pooling(adaptive_geometry(shape, axes, channels_last, output_size), MEAN)
    return mean.adjoint().apply(array, out, "grad")


def global_avg_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The mean over the pooled axes, which are kept with size 1."""
    return adaptive_avg_pool(
        x, 1, axes=axes, channels_last=channels_last, skip_nan=skip_nan, dtype=dtype, out=out
    )


def global_avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `global_avg_pool`."""
    return adaptive_avg_pool_backward(grad, input_shape, 1, axes=axes, channels_last=channels_last, out=out)
