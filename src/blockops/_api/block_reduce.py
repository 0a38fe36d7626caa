"""Statistics of images, volumes and grids, in blocks and in moving windows."""

from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from .._core.arrays import Array, as_maskable
from .._core.lazy import unread
from .._operations.statistics import (
    BLOCK_CODES,
    MOVING_CODES,
    BlockReduction,
    MovingReduction,
    Sizes,
    blocks_of,
    read_options,
    windows_of,
)


def block_reduce(
    x: ArrayLike,
    block_size: Sizes,
    reduction: BlockReduction = "mean",
    *,
    edge: Literal["partial", "trim", "exact"] = "partial",
    skip_nan: bool = False,
    nodata: float | None = None,
    min_count: int | None = None,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Reduces each block of an array of any rank.

    Parameters
    ----------
    x : array of floats, integers or bool
        A masked array gives a masked array.
    block_size : int, an int for each axis, or dict
        `{axis: size}` leaves the other axes alone, as a size of 1 does.
    reduction : str, or NumPy's function of the same meaning
        "mean", "sum", "max", "min", "var", "std", "count", "median" or "mode". A mean or median of
        integers is rounded half to even. The mode is the smallest of the most frequent values.
    edge : "partial", "trim" or "exact"
        Whether a partial block at an edge reduces what is there, is dropped, or is an error.
    skip_nan : bool
        Leave NaNs out. Otherwise a NaN makes any result but the count NaN.
    nodata : number, optional
        Leave out the elements that equal it.
    min_count : int, optional
        With fewer valid elements than this, a result is masked, or else `nodata`, or else NaN. The default
        is 1, but a sum of only NaNs is 0, and a count is never missing.
    ddof : number
        A variance divides by the count less this.
    dtype : a float type, optional
        That of the result, which is then not rounded to an integer. An extremum, mode or count takes none.
    out : array, optional
        Receives the result. It must be a masked array if `x` is one.

    Examples
    --------
    >>> block_reduce([1, 2, 3, 4, 8], 3)
    array([2, 6])
    >>> block_reduce([7, 7, 2, 9, 0, 0, 0, 6], 4, "mode", nodata=0)
    array([7, 6])
    >>> block_reduce(np.zeros((480, 641, 3), np.uint8), (2, 2, 1)).shape
    (240, 321, 3)
    """
    options = read_options(BLOCK_CODES, reduction, skip_nan, nodata, min_count, ddof, dtype)
    array = unread("x", x, as_maskable)
    return blocks_of(options, array.shape, block_size, edge).apply(array, out)


def moving_reduce(
    x: ArrayLike,
    window: Sizes,
    reduction: MovingReduction = "mean",
    *,
    center: bool = False,
    skip_nan: bool = False,
    nodata: float | None = None,
    min_count: int | None = None,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Reduces a window for each element, at a cost that does not grow with the window.

    Parameters
    ----------
    x : array of floats, integers or bool
        A masked array gives a masked array. What lies outside the array is left out.
    window : int, an int for each axis, or dict
        `{axis: size}` leaves the other axes alone, as a size of 1 does.
    reduction : str, or NumPy's function of the same meaning
        "mean", "sum", "max", "min", "var", "std" or "count". A mean of integers is rounded half to even.
    center : bool
        The window of element `i` then starts at `i - size // 2`. Otherwise it ends at `i`.
    skip_nan : bool
        Leave NaNs out. Otherwise a NaN makes any result but the count NaN.
    nodata : number, optional
        Leave out the elements that equal it.
    min_count : int, optional
        With fewer valid elements than this, a result is masked, or else `nodata`, or else NaN. The default
        is 1, but a sum of only NaNs is 0, and a count is never missing.
    ddof : number
        A variance divides by the count less this.
    dtype : a float type, optional
        That of the result, which is then not rounded to an integer. An extremum, mode or count takes none.
    out : array, optional
        Receives the result. It must be a masked array if `x` is one.

    Examples
    --------
    >>> moving_reduce([1.0, 2, 4, 8], 2, "sum")
    array([ 1.,  3.,  6., 12.])
    >>> moving_reduce([1.0, 2, 4, 8], 3, "max", center=True, min_count=3)
    array([nan,  4.,  8., nan])
    """
    options = read_options(MOVING_CODES, reduction, skip_nan, nodata, min_count, ddof, dtype)
    array = unread("x", x, as_maskable)
    return windows_of(options, array.shape, window, center).apply(array, out)
