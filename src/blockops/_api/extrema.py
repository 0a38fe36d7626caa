"""Max and min pooling, and their gradient."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from .._core.arguments import Ints, flag, show
from .._core.arrays import Array, as_comparables
from .._core.lazy import unread
from .._core.windows import OutputSize, Padding
from .._kernels import MAX, MIN, Geometry, adaptive_geometry, pool, window_geometry
from .._operations.argmax import Argmax
from .._operations.front_ends import with_overloads_of
from .._operations.operation import Placeholder
from .._operations.pooling import Pooling, temporal_geometry
from .._operations.sequences import SequenceArgmax, SequencePooling
from .._sparse.blocks import SparseBlocks
from .._sparse.pooling import SparseArgmax, pool_blocks, pool_blocks_backward

# Each function's first overload is the signature that the adapters take from it.
_Input = ArrayLike | Placeholder


def _extremum(
    geometry: Geometry, reduction: int, x: Any, return_argmax: Any, skip_nan: Any, out: Any
) -> Array | tuple[Array, Argmax]:
    if type(x) is np.ndarray and return_argmax is False and skip_nan is False:
        return pool(geometry, reduction, x, out)  # a description would add a fifth to a small call
    skips_nan = skip_nan is not False and flag("skip_nan", skip_nan)
    return Pooling(geometry, reduction, skips_nan, flag("return_argmax", return_argmax)).apply(x, out)


# fmt: off
@overload
def max_pool(x: Placeholder, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., *, return_argmax: bool = ..., axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ...) -> Any: ...
@overload
def max_pool(x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., *, return_argmax: Literal[False] = ...,
    axes: Ints | None = ..., channels_last: bool = ..., skip_nan: bool = ...,
    out: Array | None = ...) -> Array: ...
@overload
def max_pool(x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., *, return_argmax: Literal[True], axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ..., out: Array | None = ...) -> tuple[Array, Argmax]: ...
@overload
def max_pool(x: ArrayLike, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., *, return_argmax: bool, axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ...,
    out: Array | None = ...) -> Array | tuple[Array, Argmax]: ...
# fmt: on
def max_pool(
    x: _Input,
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
    out: Array | None = None,
) -> Array | tuple[Array, Argmax]:
    """The maximum of each window, over one to three axes. A NaN wins its window, and a tie goes to the first.

    Parameters
    ----------
    x : array of floats, integers or bool
        By default `(N, C, ...)`, pooled over all axes after the first two.
    kernel_size, stride, dilation : int, or an int for each axis
        `stride=None` is the kernel size.
    padding : int, sequence or str
        One int, an int or `(before, after)` pair for each axis, "valid", "same" or "same_lower".
        Padding never wins a window.
    ceil_mode : bool
        Keep a last window that overhangs the end.
    axes : int or tuple of int, optional
        The adjacent axes to pool, of an array of any rank.
    channels_last : bool
        Take `x` as `(N, ..., C)`.
    return_argmax : bool
        Return `(y, Argmax)`, for `max_pool_backward` and `max_unpool`.
    skip_nan : bool
        Leave NaNs out. A window of only NaNs gives NaN.
    out : array, optional
        Receives the result.

    Examples
    --------
    >>> max_pool([[[1, 5, 2, 3]]], 2)
    array([[[5, 3]]])
    """
    array = unread("x", x, as_comparables)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return _extremum(geometry, MAX, array, return_argmax, skip_nan, out)


@with_overloads_of(max_pool)
def min_pool(
    x: _Input,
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
    out: Array | None = None,
) -> Array | tuple[Array, Argmax]:
    """The minimum of each window. A NaN wins its window, and a tie goes to the first.

    The arguments are those of `max_pool`, and the gradient is `max_pool_backward`.

    >>> min_pool([[[1, 5, 3, 2]]], 2)
    array([[[1, 2]]])
    """
    array = unread("x", x, as_comparables)
    geometry = window_geometry(
        array.shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return _extremum(geometry, MIN, array, return_argmax, skip_nan, out)


# fmt: off
@overload
def adaptive_max_pool(x: Placeholder, output_size: OutputSize, *, return_argmax: bool = ...,
    axes: Ints | None = ..., channels_last: bool = ..., skip_nan: bool = ...) -> Any: ...
@overload
def adaptive_max_pool(x: ArrayLike, output_size: OutputSize, *, return_argmax: Literal[False] = ...,
    axes: Ints | None = ..., channels_last: bool = ..., skip_nan: bool = ...,
    out: Array | None = ...) -> Array: ...
@overload
def adaptive_max_pool(x: ArrayLike, output_size: OutputSize, *, return_argmax: Literal[True],
    axes: Ints | None = ..., channels_last: bool = ..., skip_nan: bool = ...,
    out: Array | None = ...) -> tuple[Array, Argmax]: ...
@overload
def adaptive_max_pool(x: ArrayLike, output_size: OutputSize, *, return_argmax: bool, axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ...,
    out: Array | None = ...) -> Array | tuple[Array, Argmax]: ...
# fmt: on
def adaptive_max_pool(
    x: _Input,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Argmax]:
    """Max pooling to a given size. An entry of None in `output_size` keeps that axis as it is.

    Of `n` windows over `size` inputs, window `i` runs from `floor(i * size / n)` to
    `ceil((i + 1) * size / n)`.

    >>> adaptive_max_pool([[[1, 2, 3, 4, 5]]], 3)
    array([[[2, 4, 5]]])
    """
    array = unread("x", x, as_comparables)
    geometry = adaptive_geometry(array.shape, axes, channels_last, output_size)
    return _extremum(geometry, MAX, array, return_argmax, skip_nan, out)


# fmt: off
@overload
def global_max_pool(x: Placeholder, *, return_argmax: bool = ..., axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ...) -> Any: ...
@overload
def global_max_pool(x: ArrayLike, *, return_argmax: Literal[False] = ..., axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ..., out: Array | None = ...) -> Array: ...
@overload
def global_max_pool(x: ArrayLike, *, return_argmax: Literal[True], axes: Ints | None = ...,
    channels_last: bool = ..., skip_nan: bool = ..., out: Array | None = ...) -> tuple[Array, Argmax]: ...
@overload
def global_max_pool(x: ArrayLike, *, return_argmax: bool, axes: Ints | None = ..., channels_last: bool = ...,
    skip_nan: bool = ..., out: Array | None = ...) -> Array | tuple[Array, Argmax]: ...
# fmt: on
def global_max_pool(
    x: _Input,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Argmax]:
    """The maximum over the pooled axes, which are kept with size 1."""
    array = unread("x", x, as_comparables)
    geometry = adaptive_geometry(array.shape, axes, channels_last, 1)
    return _extremum(geometry, MAX, array, return_argmax, skip_nan, out)


# fmt: off
@overload
def temporal_max_pool(x: Placeholder, kernel_size: int, stride: int | None = ..., *,
    return_argmax: bool = ..., relax: bool = ...) -> Any: ...
@overload
def temporal_max_pool(x: SparseBlocks, kernel_size: int, stride: int | None = ..., *,
    return_argmax: Literal[False] = ..., relax: bool = ...) -> SparseBlocks: ...
@overload
def temporal_max_pool(x: SparseBlocks, kernel_size: int, stride: int | None = ..., *,
    return_argmax: Literal[True], relax: bool = ...) -> tuple[SparseBlocks, SparseArgmax]: ...
@overload
def temporal_max_pool(x: SparseBlocks, kernel_size: int, stride: int | None = ..., *, return_argmax: bool,
    relax: bool = ...) -> SparseBlocks | tuple[SparseBlocks, SparseArgmax]: ...
@overload
def temporal_max_pool(x: ArrayLike, kernel_size: int, stride: int | None = ..., *,
    return_argmax: Literal[False] = ..., relax: bool = ...) -> Array: ...
@overload
def temporal_max_pool(x: ArrayLike, kernel_size: int, stride: int | None = ..., *,
    return_argmax: Literal[True], relax: bool = ...) -> tuple[Array, Argmax]: ...
@overload
def temporal_max_pool(x: ArrayLike, kernel_size: int, stride: int | None = ..., *, return_argmax: bool,
    relax: bool = ...) -> Array | tuple[Array, Argmax]: ...
# fmt: on
def temporal_max_pool(
    x: _Input | SparseBlocks,
    kernel_size: int,
    stride: int | None = None,
    *,
    relax: bool = False,
    return_argmax: bool = False,
) -> Any:
    """Max pooling over the time axis of `(T, F)`, `(B, T, F)` or each block of a SparseBlocks.

    A sequence shorter than the window is a ValueError, unless `relax` lets the window shrink to fit.

    >>> temporal_max_pool([[1.0, 9.0], [4.0, 2.0]], 3, relax=True)
    array([[4., 9.]])
    """
    if isinstance(x, SparseBlocks):
        return pool_blocks(x, kernel_size, stride, relax, return_argmax)
    array = unread("x", x, as_comparables)
    geometry = temporal_geometry(array.shape, kernel_size, stride, relax)
    return _extremum(geometry, MAX, array, return_argmax, False, None)


# fmt: off
@overload
def max_pool_backward(grad: SparseBlocks, argmax: Argmax, *,
    out: SparseBlocks | None = ...) -> SparseBlocks: ...
@overload
def max_pool_backward(grad: ArrayLike, argmax: Argmax, *, out: Array | None = ...) -> Array: ...
# fmt: on
def max_pool_backward(grad: ArrayLike | SparseBlocks, argmax: Argmax, *, out: Any = None) -> Any:
    """The gradient of any max or min pooling. Overlapping windows add up.

    >>> y, argmax = max_pool([[[1.0, 5.0, 1.0]]], 2, 1, return_argmax=True)
    >>> max_pool_backward([[[1.0, 1.0]]], argmax)
    array([[[0., 2., 0.]]])
    """
    if isinstance(grad, SparseBlocks):
        if isinstance(argmax, SparseArgmax):
            return pool_blocks_backward(grad, argmax, out)
    elif type(argmax) is Argmax:
        return Pooling(argmax._geometry, MAX).adjoint(argmax).apply(grad, out, "grad")
    elif isinstance(argmax, SequenceArgmax):
        return SequencePooling(argmax._geometry, MAX).adjoint(argmax).apply(grad, out, "grad")
    raise TypeError(
        f"argmax must be the Argmax that goes with a {type(grad).__name__} grad, got {show(argmax)}"
    )
