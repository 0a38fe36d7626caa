"""Pooling of padded or ragged sequences, and its gradient."""

from typing import Any, Literal, overload

from numpy.typing import ArrayLike, DTypeLike

from .._core.arguments import Ints, as_shape, flag
from .._core.arrays import Array, as_comparables
from .._core.lazy import unread
from .._operations.operation import Placeholder
from .._operations.pooling import WITH_ARGMAX, as_dtype
from .._operations.sequences import (
    Reduction,
    SequenceArgmax,
    SequencePooling,
    read_sequences,
    sequence_reduction,
)

Steps = ArrayLike | None


# fmt: off
@overload
def sequence_pool(x: Placeholder, reduction: Reduction = ..., *, lengths: Steps = ..., mask: Steps = ...,
    offsets: Steps = ..., skip_nan: bool = ..., dtype: DTypeLike | None = ...,
    return_argmax: bool = ...) -> Any: ...
@overload
def sequence_pool(x: ArrayLike, reduction: Reduction = ..., *, lengths: Steps = ..., mask: Steps = ...,
    offsets: Steps = ..., skip_nan: bool = ..., dtype: DTypeLike | None = ...,
    return_argmax: Literal[False] = ...) -> Array: ...
@overload
def sequence_pool(x: ArrayLike, reduction: Reduction = ..., *, lengths: Steps = ..., mask: Steps = ...,
    offsets: Steps = ..., skip_nan: bool = ..., dtype: DTypeLike | None = ...,
    return_argmax: Literal[True]) -> tuple[Array, SequenceArgmax]: ...
@overload
def sequence_pool(x: ArrayLike, reduction: Reduction = ..., *, lengths: Steps = ..., mask: Steps = ...,
    offsets: Steps = ..., skip_nan: bool = ..., dtype: DTypeLike | None = ...,
    return_argmax: bool) -> Array | tuple[Array, SequenceArgmax]: ...
# fmt: on
def sequence_pool(
    x: ArrayLike | Placeholder,
    reduction: Reduction = "mean",
    *,
    lengths: Steps = None,
    mask: Steps = None,
    offsets: Steps = None,
    return_argmax: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> Array | tuple[Array, SequenceArgmax]:
    """Reduces each sequence over its own steps, to shape `(batch, features)`. An empty one gives 0.

    Parameters
    ----------
    x : array of floats, integers or bool
        `(batch, time, features)`, or with `offsets`, `(total, features)`.
    reduction : "mean", "sum", "max", "min", "first" or "last"
    lengths : array of shape (batch,)
        Each sequence is its first so many steps.
    mask : array of shape (batch, time)
        In place of `lengths`: true or 1 at the steps that belong, which may have gaps.
    offsets : array of shape (batch + 1,)
        In place of both: sequence `i` is `x[offsets[i] : offsets[i + 1]]`. They run from 0 to `total`.
    return_argmax : bool
        For all but "mean" and "sum": return `(y, SequenceArgmax)`, for `max_pool_backward`.
    skip_nan : bool
        Leave NaNs out. "first" and "last" then give each feature's first or last number.
    dtype : a float type, optional
        That of a mean or sum, which is then not rounded to an integer.

    Examples
    --------
    >>> sequence_pool([[[9.0], [-2.0], [-4.0]]], mask=[[0, 1, 1]])
    array([[-3.]])
    """
    code, with_argmax = sequence_reduction(reduction), flag("return_argmax", return_argmax)
    if with_argmax and code not in WITH_ARGMAX:
        raise ValueError(
            f"return_argmax is for 'max', 'min', 'first' and 'last', got reduction {reduction!r}"
        )
    skips_nan, wanted = flag("skip_nan", skip_nan), as_dtype(dtype)
    array = unread("x", x, as_comparables)
    sequences = read_sequences(array.shape, lengths, mask, offsets)
    return SequencePooling(sequences, code, skips_nan, with_argmax, wanted).apply(array)


def sequence_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    reduction: Reduction = "mean",
    *,
    lengths: Steps = None,
    mask: Steps = None,
    offsets: Steps = None,
    out: Array | None = None,
) -> Array:
    """The gradient of a mean or sum by `sequence_pool`. It is 0 at steps outside the sequences.

    >>> sequence_pool_backward([[6.0]], (1, 3, 1), lengths=[2]).ravel()
    array([3., 3., 0.])
    """
    code = sequence_reduction(reduction)
    if code in WITH_ARGMAX:
        raise ValueError(
            f"the gradient of reduction {reduction!r} is max_pool_backward(grad, argmax), "
            "with the argmax that sequence_pool gives for return_argmax=True"
        )
    sequences = read_sequences(as_shape("input_shape", input_shape), lengths, mask, offsets)
    return SequencePooling(sequences, code).adjoint().apply(grad, out, "grad")
