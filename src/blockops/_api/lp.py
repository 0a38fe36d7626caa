"""Lp pooling and its gradient."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Ints
from .._core.arrays import Array, as_floats
from .._core.lazy import check_out, unread
from .._core.windows import Padding, lp_power
from .._dense.inputs import read_for_windows, read_gradient
from .._kernels import LP, window_geometry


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
    power, array = lp_power(p), unread("x", x, as_floats)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    if type(array) is not np.ndarray:
        array = read_for_windows(array, as_floats, geometry, out)
    return _kernels.pool(geometry, LP, array, out, power=power)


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
    power, grad, array = lp_power(p), unread("grad", grad, as_floats), unread("x", x, as_floats)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    if type(array) is not np.ndarray:
        geometry.check_gradient(np.shape(grad))
        check_out(out, geometry.input_shape)
    grad, x = read_gradient(grad, geometry, out), as_floats("x", array)
    return _kernels.pool_backward(geometry, LP, grad, x, _kernels.ranking_of(x), out, power=power)
