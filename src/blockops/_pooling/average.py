"""Average pooling and its gradient."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._arguments import Ints, Shape, as_shape, finite, flag
from .._arrays import Array, as_floats, axis_ranking, result_buffer, to_buffer
from .geometry import OutputSize, Padding, adaptive_geometry, pooled_axes, window_geometry
from .plan import Plan, plan_for


def pool_average(
    plan: Plan, op: int, array: Array, out: Any, count_include_pad: Any = True, divisor_override: Any = None
) -> Array:
    """Runs AVERAGE on an input, or AVERAGE_GRAD on an output's gradient."""
    shape = plan.output_shape
    if op == _kernels.AVERAGE_GRAD:
        check_gradient(plan, array)
        shape = plan.input_shape
    divisor = fixed_divisor(divisor_override)
    counts_padding = count_include_pad is True or flag("count_include_pad", count_include_pad)
    source = to_buffer(array, plan.layout)
    buffer = result_buffer(out, shape, array.dtype, plan.layout, (source,), False)
    plan.run(op, source, buffer, None, counts_padding, divisor)
    return plan.deliver(buffer, shape, out)


def fixed_divisor(divisor_override: Any) -> float:
    """0 leaves each window its own count."""
    if divisor_override is None:
        return 0.0
    divisor = finite("divisor_override", divisor_override)
    if not divisor:
        raise ValueError(f"divisor_override must not be zero, got {divisor_override!r}")
    return divisor


def check_gradient(plan: Plan, grad: Array) -> None:
    if grad.shape != plan.output_shape:
        raise ValueError(
            f"grad has shape {grad.shape}, but pooling {plan.input_shape} gives {plan.output_shape}"
        )


def _result_ranking(grad: Array, input_shape: Shape, out: Any) -> Shape | None:
    """A gradient takes the memory order of `out`, or else that of `grad`."""
    if grad.ndim != len(input_shape):
        raise ValueError(f"grad has shape {grad.shape}, but input_shape {input_shape} has another rank")
    return axis_ranking(out if isinstance(out, np.ndarray) and out.shape == input_shape else grad)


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
    out: Array | None = None,
) -> Array:
    """The mean of each window. The window and axis arguments are those of `max_pool`.

    `count_include_pad` counts padding in the divisor; what overhangs the padding under `ceil_mode`
    never counts. `divisor_override` divides every sum by that number instead.

    >>> avg_pool([[[3.0, 6.0, 9.0, 12.0]]], 2, 1, "same", count_include_pad=False)
    array([[[ 4.5,  7.5, 10.5, 12. ]]])
    """
    x = as_floats("x", x)
    plan = plan_for(
        window_geometry,
        x.shape,
        axis_ranking(x),
        axes,
        channels_last,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
    )
    return pool_average(plan, _kernels.AVERAGE, x, out, count_include_pad, divisor_override)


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
    grad, shape = as_floats("grad", grad), as_shape("input_shape", input_shape)
    ranking = _result_ranking(grad, shape, out)
    plan = plan_for(
        window_geometry,
        shape,
        ranking,
        axes,
        channels_last,
        kernel_size,
        stride,
        padding,
        dilation,
        ceil_mode,
    )
    return pool_average(plan, _kernels.AVERAGE_GRAD, grad, out, count_include_pad, divisor_override)


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """Average pooling to a given size, over the windows of `adaptive_max_pool`.

    >>> adaptive_avg_pool([[[1.0, 2.0, 3.0, 4.0, 5.0]]], 3)
    array([[[1.5, 3. , 4.5]]])
    """
    x = as_floats("x", x)
    plan = plan_for(adaptive_geometry, x.shape, axis_ranking(x), axes, channels_last, output_size)
    return pool_average(plan, _kernels.AVERAGE, x, out)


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
    grad, shape = as_floats("grad", grad), as_shape("input_shape", input_shape)
    ranking = _result_ranking(grad, shape, out)
    if output_size is None:
        output_size = tuple(grad.shape[axis] for axis in pooled_axes(shape, axes, channels_last))
    plan = plan_for(adaptive_geometry, shape, ranking, axes, channels_last, output_size)
    return pool_average(plan, _kernels.AVERAGE_GRAD, grad, out)


def global_avg_pool(
    x: ArrayLike, *, axes: Ints | None = None, channels_last: bool = False, out: Array | None = None
) -> Array:
    """The mean over the pooled axes, which are kept with size 1."""
    return adaptive_avg_pool(x, 1, axes=axes, channels_last=channels_last, out=out)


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
