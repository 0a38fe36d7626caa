"""Lp pooling and its gradient."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.arguments import Ints
from .._core.arrays import Array, as_floats
from .._core.lazy import check_out, unread
from .._core.windows import Padding, lp_power
from .._kernels import LP, window_geometry
from .._operations.pooling import Pooling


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

    `p` runs from 1e-6 to 1e6. The window and axis arguments are those of `max_pool`.

    >>> lp_pool([[[-3e200, 4e200]]], 2, 2)
    array([[[5.e+200]]])
    """
    power, array = lp_power(p), unread("x", x, as_floats)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return Pooling(geometry, LP, power=power).apply(array, out)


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
    """The gradient of `lp_pool(x, p, ...)`. It is 0 where `x` is 0.

    A window's contribution is infinite only if its `grad` is, or if the contribution itself does not fit.
    """
    power, grad, array = lp_power(p), unread("grad", grad, as_floats), unread("x", x, as_floats)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    gradient = Pooling(geometry, LP, power=power).adjoint(array)
    if type(array) is not np.ndarray:
        check_out(out, gradient.result_shape(np.shape(grad)))
    return gradient.apply(grad, out, "grad")
