"""Max pooling and its gradient."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _kernels
from .._arguments import Ints, flag, show
from .._arrays import Array, as_comparables, as_floats, axis_ranking, result_buffer, to_buffer
from .._sparse.blocks import SparseBlocks
from .._sparse.pooling import SparseArgmax, pool_blocks, pool_blocks_backward
from .argmax import Argmax
from .geometry import OutputSize, Padding, adaptive_geometry, temporal_geometry, window_geometry
from .plan import Plan, plan_for, tap_dtype


def pool_maximum(plan: Plan, x: Array, return_argmax: Any, out: Any) -> Any:
    taps_dtype = (
        tap_dtype(plan.window_taps)
        if return_argmax is not False and flag("return_argmax", return_argmax)
        else None
    )
    source = to_buffer(x, plan.layout)
    buffer = result_buffer(out, plan.output_shape, x.dtype, plan.layout, (source,), False)
    if taps_dtype is None:
        plan.run(_kernels.MAX, source, buffer)
        return plan.deliver(buffer, plan.output_shape, out)
    taps = _kernels.empty(buffer.shape, taps_dtype)
    plan.run(_kernels.ARGMAX, source, buffer, taps)
    return plan.deliver(buffer, plan.output_shape, out), Argmax(plan, taps)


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
    out: Array | None = None,
) -> Any:
    """The maximum of each window over one to three axes: the first one, or the first NaN.

    Parameters
    ----------
    x : array of floats, integers or bool
        By default `(N, C, ...)`, pooled over all axes after the first two.
    kernel_size, stride, dilation : int, or one int an axis
        `stride=None` is the kernel size.
    padding : int, one int or (before, after) an axis, "valid", "same" or "same_lower"
        Padding never wins a window.
    ceil_mode : bool
        Keep a last window that overhangs the end.
    axes : int or tuple of int, optional
        The adjacent axes to pool, of an array of any rank.
    channels_last : bool
        Take `x` as `(N, ..., C)`.
    return_argmax : bool
        Return `(y, Argmax)`, for `max_pool_backward` and `max_unpool`.
    out : array, optional
        Receives the result.

    Examples
    --------
    >>> max_pool([[[1, 5, 2, 3]]], 2)
    array([[[5, 3]]])
    """
    x = as_comparables("x", x)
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
    return pool_maximum(plan, x, return_argmax, out)


def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    out: Array | None = None,
) -> Any:
    """Max pooling to a given size. An entry of None keeps that axis as it is.

    Of `n` windows over `size` inputs, window `i` runs from `floor(i * size / n)` to
    `ceil((i + 1) * size / n)`.

    >>> adaptive_max_pool([[[1, 2, 3, 4, 5]]], 3)
    array([[[2, 4, 5]]])
    """
    x = as_comparables("x", x)
    plan = plan_for(adaptive_geometry, x.shape, axis_ranking(x), axes, channels_last, output_size)
    return pool_maximum(plan, x, return_argmax, out)


def global_max_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    out: Array | None = None,
) -> Any:
    """The maximum over the pooled axes, which are kept with size 1."""
    return adaptive_max_pool(
        x, 1, axes=axes, channels_last=channels_last, return_argmax=return_argmax, out=out
    )


def temporal_max_pool(
    x: ArrayLike | SparseBlocks,
    kernel_size: int,
    stride: int | None = None,
    *,
    relax: bool = False,
    return_argmax: bool = False,
) -> Any:
    """Max pooling over the time axis of `(T, F)`, `(B, T, F)` or each block of a SparseBlocks.

    With `relax`, the window shrinks to a sequence that is shorter than it.

    >>> temporal_max_pool([[1.0, 9.0], [4.0, 2.0]], 3, relax=True)
    array([[4., 9.]])
    """
    if isinstance(x, SparseBlocks):
        return pool_blocks(x, kernel_size, stride, relax, return_argmax)
    x = as_comparables("x", x)
    plan = plan_for(temporal_geometry, x.shape, axis_ranking(x), kernel_size, stride, relax)
    return pool_maximum(plan, x, return_argmax, None)


def max_pool_backward(grad: ArrayLike | SparseBlocks, argmax: Argmax, *, out: Any = None) -> Any:
    """The gradient of any max pooling. Overlapping windows add up.

    >>> y, argmax = max_pool([[[1.0, 5.0, 1.0]]], 2, 1, return_argmax=True)
    >>> max_pool_backward([[[1.0, 1.0]]], argmax)
    array([[[0., 2., 0.]]])
    """
    if type(argmax) is not Argmax or isinstance(grad, SparseBlocks):
        if isinstance(argmax, SparseArgmax) and isinstance(grad, SparseBlocks):
            return pool_blocks_backward(grad, argmax, out)
        raise TypeError(
            f"argmax must be the Argmax that goes with a {type(grad).__name__} grad, got {show(argmax)}"
        )
    grad, plan = as_floats("grad", grad), argmax._plan
    if grad.shape != plan.output_shape:
        raise ValueError(f"grad has shape {grad.shape}, but its Argmax has shape {plan.output_shape}")
    source = to_buffer(grad, plan.layout)
    buffer = result_buffer(out, plan.input_shape, grad.dtype, plan.layout, (source,), False)
    plan.run(_kernels.MAX_GRAD, source, buffer, argmax._taps)
    return plan.deliver(buffer, plan.input_shape, out)
