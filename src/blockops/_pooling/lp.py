"""Lp pooling and its gradient."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _kernels
from .._arguments import Ints, finite
from .._arrays import Array, as_floats, axis_ranking, compute_dtype, result_buffer, to_buffer
from .average import check_gradient
from .geometry import Padding, window_geometry
from .plan import plan_for


def lp_power(p: Any) -> float:
    power = finite("p", p)
    if not 1e-6 <= power <= 1e6:
        raise ValueError(f"p must be between 1e-6 and 1e6, got {power}")
    return power


def lp_pool(
    x: ArrayLike,
    p: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """`sum(abs(x) ** p) ** (1 / p)` of each window, without overflow where the result fits.

    The window and axis arguments are those of `max_pool`.

    >>> lp_pool([[[-3e200, 4e200]]], 2, 2)
    array([[[5.e+200]]])
    """
    x, power = as_floats("x", x), lp_power(p)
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
    source = to_buffer(x, plan.layout)
    buffer = result_buffer(out, plan.output_shape, x.dtype, plan.layout, (source,), False)
    plan.run(_kernels.LP, source, buffer, power=power)
    return plan.deliver(buffer, plan.output_shape, out)


def lp_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    p: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `lp_pool(x, p, ...)`. It is 0 where `x` is 0."""
    grad, x, power = as_floats("grad", grad), as_floats("x", x), lp_power(p)
    if grad.dtype != x.dtype:
        raise TypeError(f"grad must have x's dtype {x.dtype}, got {grad.dtype}")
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
    check_gradient(plan, grad)
    source, inputs = to_buffer(grad, plan.layout), to_buffer(x, plan.layout)
    buffer = result_buffer(out, x.shape, x.dtype, plan.layout, (source, inputs), False)
    # Rounded to 16 bits, the norms would spoil their (p - 1)th power.
    norms = _kernels.empty(source.shape, compute_dtype(x.dtype))
    plan.run(_kernels.LP, inputs, None, power=power, norms=norms)
    plan.run(_kernels.LP_GRAD, source, buffer, power=power, input=inputs, norms=norms)
    return plan.deliver(buffer, x.shape, out)
