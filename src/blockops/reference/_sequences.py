"""Sequences, one at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import (
    Array,
    Ints,
    Shape,
    read_flag,
    read_gradient,
    read_int,
    read_ordered,
    read_shape,
    to_numpy,
)
from ._pooling import Argmax
from ._values import means, read_reduction, sums, winners


def _listed(name: str, value: Any) -> list[Any]:
    array = to_numpy(value)
    if array.ndim != 1 or (array.size > 2**26 and array.strides == (0,)):
        raise ValueError(f"{name} cannot have shape {array.shape}")
    return array.tolist()


def _steps(shape: Shape, lengths: Any = None, mask: Any = None, offsets: Any = None) -> list[Array]:
    """For each sequence, its indices along the input's axis of steps."""
    if sum(given is not None for given in (lengths, mask, offsets)) != 1:
        raise TypeError("give one of lengths, mask and offsets")
    if len(shape) != (3 if offsets is None else 2):
        raise ValueError(f"the input cannot have shape {shape}")
    if offsets is not None:
        bounds = [read_int("offsets", bound, 0) for bound in _listed("offsets", offsets)]
        if bounds != sorted(bounds) or bounds[:1] != [0] or bounds[-1] != shape[0]:
            raise ValueError(f"offsets must rise from 0 to {shape[0]}")
        return [np.arange(bounds[i], bounds[i + 1]) for i in range(len(bounds) - 1)]
    if mask is None:
        steps = [
            np.arange(read_int("lengths", length, 0, shape[1])) for length in _listed("lengths", lengths)
        ]
    elif to_numpy(mask).shape != shape[:2] or not np.isin(to_numpy(mask).astype(float), (0, 1)).all():
        raise ValueError(f"mask must be zeros and ones of shape {shape[:2]}")
    else:
        steps = [np.flatnonzero(row) for row in to_numpy(mask).astype(float)]
    if len(steps) != shape[0]:
        raise ValueError(f"there must be {shape[0]} lengths")
    return steps


def sequence_pool(
    x: ArrayLike,
    reduction: str = "mean",
    *,
    return_argmax: bool = False,
    skip_nan: bool = False,
    dtype: Any = None,
    **given: Any,
) -> Any:
    x, reduction = read_ordered("x", x), read_reduction(reduction, "first", "last")
    adds, skip_nan = reduction in ("mean", "sum"), read_flag("skip_nan", skip_nan)
    if read_flag("return_argmax", return_argmax) and adds:
        raise ValueError("a mean or a sum has no argmax")
    if not adds and dtype is not None and np.dtype(dtype) != x.dtype:
        raise ValueError("dtype is for a mean or a sum")

    def total(values: Array) -> Array:
        if reduction == "sum":
            return sums(values, True, skip_nan, dtype)
        return means(values, True, values.shape[-1], None, skip_nan, dtype)

    sequences, features = _steps(x.shape, **given), np.arange(x.shape[-1])
    y = np.zeros((len(sequences), len(features)), total(np.zeros(1, x.dtype)).dtype if adds else x.dtype)
    indices = np.full(y.shape, -1)
    for i, steps in enumerate(sequences):
        steps = steps[::-1] if reduction == "last" else steps
        values = (x[i] if x.ndim == 3 else x)[steps].T
        if len(steps) == 0:
            continue
        if adds:
            y[i] = total(values)
            continue
        if reduction in ("max", "min"):
            taps = winners(values, reduction == "min", skip_nan)
        else:
            taps = ((values == values) | (not skip_nan)).argmax(axis=-1)
        y[i], indices[i] = values[features, taps], steps[taps]
    return (y, Argmax(indices, range(0), x.shape)) if return_argmax else y


def sequence_pool_backward(
    grad: ArrayLike, input_shape: Ints, reduction: str = "mean", **given: Any
) -> Array:
    shape = read_shape("input_shape", input_shape)
    if read_reduction(reduction, "first", "last") not in ("mean", "sum"):
        raise ValueError("the gradient of this reduction is max_pool_backward")
    sequences = _steps(shape, **given)
    grad = read_gradient(grad, (len(sequences), shape[-1]))
    dx = np.zeros(shape)
    for i, steps in enumerate(sequences):
        divisor = max(len(steps), 1) if reduction == "mean" else 1
        (dx[i] if len(shape) == 3 else dx)[steps] = grad[i].astype(np.float64) / divisor
    return dx.astype(grad.dtype)
