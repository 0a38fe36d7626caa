"""Puts pooled values back where their maxima were."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Ints, Shape, as_shape, show
from .._core.arrays import Array, as_array, as_comparables, as_indices
from .._core.lazy import check_out, unread
from .._operations.argmax import Argmax


def _as_argmax(argmax: Any) -> Argmax | Array:
    return argmax if isinstance(argmax, Argmax) else as_array("argmax", argmax)


def _pooled_axes(argmax: Any, shape: Shape, axes: Any, channels_last: Any) -> range:
    if type(argmax) is Argmax:
        _kernels.check_axes(axes, channels_last)
        return argmax._geometry.pooled
    if isinstance(argmax, Argmax):
        raise TypeError(f"argmax must come from pooling the windows of a dense array, got {argmax}")
    return _kernels.pooled_axes(shape, axes, channels_last)


def _flat_indices(argmax: Any, pooled: range, unpooled_shape: Shape) -> Array:
    sizes = unpooled_shape[pooled.start : pooled.stop]
    others = [shape[: pooled.start] + shape[pooled.stop :] for shape in (argmax.shape, unpooled_shape)]
    if len(argmax.shape) != len(unpooled_shape) or others[0] != others[1]:
        raise ValueError(f"argmax of shape {argmax.shape} does not match the unpooled shape {unpooled_shape}")
    if not isinstance(argmax, Argmax):
        return as_indices("argmax", argmax, math.prod(sizes))
    indices, own_sizes = argmax.flat_indices(), argmax.input_shape[pooled.start : pooled.stop]
    if sizes == own_sizes or indices.size == 0:
        return indices
    # NumPy 2.4 unravels a long array wrongly if its last axis has size 1.
    coordinates = np.unravel_index(indices.ravel(), own_sizes)
    try:
        return np.reshape(np.ravel_multi_index(coordinates, sizes), indices.shape)
    except ValueError:
        raise ValueError(f"argmax points out of range of output_shape {unpooled_shape}") from None


def max_unpool(
    y: ArrayLike,
    argmax: Argmax | ArrayLike,
    *,
    output_shape: Ints | None = None,
    axes: Ints | None = None,
    channels_last: bool = False,
) -> Array:
    """Puts each value of `y` where its maximum was, and zeros elsewhere.

    `argmax` is an Argmax, or flat indices with an `output_shape`: the whole shape, or the sizes of
    the pooled axes. `axes` and `channels_last` say which axes flat indices count over. Given an
    Argmax and another `output_shape`, each value keeps its coordinates. If several values go
    to one place, the last stays.

    >>> max_unpool([[[5, 3]]], [[[1, 3]]], output_shape=4)
    array([[[0, 5, 0, 3]]])
    """
    values, argmax = unread("y", y, as_comparables), _as_argmax(argmax)
    pooled = _pooled_axes(argmax, values.shape, axes, channels_last)
    if output_shape is not None:
        shape = as_shape("output_shape", output_shape)
    elif isinstance(argmax, Argmax):
        shape = argmax.input_shape
    else:
        raise ValueError(f"output_shape is needed unless argmax is an Argmax, got argmax {show(argmax)}")
    if argmax.shape != values.shape:
        raise ValueError(f"y must have shape {argmax.shape}, that of argmax, got {values.shape}")
    if len(shape) == len(pooled):
        shape = values.shape[: pooled.start] + shape + values.shape[pooled.stop :]
    if len(shape) != len(values.shape) or math.prod(filter(None, shape)) > _kernels.MAX_ELEMENTS:
        raise ValueError(
            f"output_shape {shape} does not suit y of shape {values.shape}, or exceeds 2**56 elements"
        )
    indices = _flat_indices(argmax, pooled, shape)
    return _kernels.unpool(as_comparables("y", values), indices, pooled, shape)


def max_unpool_backward(
    grad: ArrayLike,
    argmax: Argmax | ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `max_unpool`: the value of `grad` at each maximum's place, or 0 if overwritten."""
    values, argmax = unread("grad", grad, as_comparables), _as_argmax(argmax)
    pooled = _pooled_axes(argmax, values.shape, axes, channels_last)
    indices = _flat_indices(argmax, pooled, values.shape)
    check_out(out, indices.shape)
    return _kernels.unpool(as_comparables("grad", values), indices, pooled, None, out)
