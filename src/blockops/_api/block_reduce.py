"""Pooling of images and volumes, along any of their axes."""

from numpy.typing import ArrayLike, DTypeLike

from .._core.arguments import Ints, flag
from .._core.arrays import Array, as_comparables
from .._core.lazy import unread
from .._operations.pooling import BlockReduction, Reduction, as_dtype, block_sizes, reduction_code


def block_reduce(
    x: ArrayLike,
    block_size: Ints,
    reduction: Reduction = "mean",
    *,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Reduces each block of an array of any rank. A block at an edge reduces what is there.

    Parameters
    ----------
    x : array of floats, integers or bool
    block_size : int, or one int an axis
        An axis of `n` gives `ceil(n / size)`. A size of 1 leaves its axis as it is.
    reduction : "mean", "sum", "max" or "min"
        A mean of integers is exact, and rounded half to even. A sum of integers has 64 bits.
    skip_nan : bool
        Leave NaNs out of the value and the count.
    dtype : a float type, optional
        That of a mean or sum, which is then not rounded to an integer.
    out : array, optional
        Receives the result.

    Examples
    --------
    >>> block_reduce([1, 2, 3, 4, 8], 3)
    array([2, 6])
    >>> block_reduce(np.zeros((480, 641, 3), np.uint8), (2, 2, 1)).shape
    (240, 321, 3)
    """
    code, skips_nan, wanted = reduction_code(reduction), flag("skip_nan", skip_nan), as_dtype(dtype)
    array = unread("x", x, as_comparables)
    sizes = block_sizes(block_size, array.shape)
    return BlockReduction(sizes, code, skips_nan, False, wanted).apply(array, out)
