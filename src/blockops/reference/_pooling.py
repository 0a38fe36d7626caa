"""Pooling. Sums are taken in float64 and rounded once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import (
    Array,
    Ints,
    Shape,
    entries,
    read_array,
    read_factor,
    read_flag,
    read_gradient,
    read_int,
    read_number,
    read_ordered,
    read_shape,
    to_numpy,
)
from ._geometry import Geometry, OutputSize, adaptive, pooled_axes, sliding, temporal
from ._values import means, winners
from ._windows import Windows, flatten, scatter_add, unflatten


@dataclass(frozen=True)
class Argmax:
    """The reference's record of a max or min pooling. It does not mix with `blockops.Argmax`."""

    _indices: Array
    _pooled: range  # empty for sequences
    input_shape: Shape

    def flat_indices(self) -> Array:
        return self._indices


def _route_to_steps(grad: Array, steps: Array, shape: Shape) -> Array:
    dx = np.zeros(shape, grad.dtype)
    for (sequence, feature), step in np.ndenumerate(steps):
        if step >= 0:
            (dx[sequence] if len(shape) == 3 else dx)[step, feature] = grad[sequence, feature]
    return dx


def _extreme(
    x: ArrayLike, geometry: Geometry, return_argmax: bool, *, least: bool = False, skip_nan: bool = False
) -> Any:
    x, windows = read_ordered("x", x), Windows(geometry)
    values = windows.gather(x)
    taps = winners(values, least, skip_nan)
    y = windows.to_output(np.take_along_axis(values, taps[..., None], axis=-1)[..., 0])
    indices = windows.to_output(windows.places[np.arange(len(windows.places)), taps])
    return (y, Argmax(indices, geometry.pooled, x.shape)) if read_flag("return_argmax", return_argmax) else y


def max_pool(
    x: ArrayLike, *window: Any, return_argmax: bool = False, skip_nan: bool = False, **options: Any
) -> Any:
    return _extreme(x, sliding(to_numpy(x).shape, *window, **options), return_argmax, skip_nan=skip_nan)


def min_pool(
    x: ArrayLike, *window: Any, return_argmax: bool = False, skip_nan: bool = False, **options: Any
) -> Any:
    """Its gradient is `max_pool_backward`."""
    return _extreme(
        x, sliding(to_numpy(x).shape, *window, **options), return_argmax, least=True, skip_nan=skip_nan
    )


def adaptive_max_pool(
    x: ArrayLike, output_size: OutputSize, *, return_argmax: bool = False, skip_nan: bool = False, **axes: Any
) -> Any:
    return _extreme(x, adaptive(to_numpy(x).shape, output_size, **axes), return_argmax, skip_nan=skip_nan)


def global_max_pool(x: ArrayLike, **options: Any) -> Any:
    return adaptive_max_pool(x, 1, **options)


def temporal_max_pool(
    x: ArrayLike,
    kernel_size: int,
    stride: int | None = None,
    *,
    relax: bool = False,
    return_argmax: bool = False,
) -> Any:
    return _extreme(x, temporal(to_numpy(x).shape, kernel_size, stride, relax), return_argmax)


@np.errstate(all="ignore")
def max_pool_backward(grad: ArrayLike, argmax: Argmax) -> Array:
    if not isinstance(argmax, Argmax):
        raise TypeError(f"argmax must be the reference's Argmax, got {type(argmax).__name__}")
    grad, pooled = read_gradient(grad, argmax._indices.shape), argmax._pooled
    if not pooled:
        return _route_to_steps(grad, argmax._indices, argmax.input_shape)
    terms, places = flatten(grad.astype(np.float64), pooled), flatten(argmax._indices, pooled)
    return scatter_add(terms, places, argmax.input_shape, pooled).astype(grad.dtype)


def _places(argmax: Any, shape: Shape, axes: Ints | None, channels_last: bool) -> tuple[Array, range]:
    """Flat indices into an unpooled array of `shape`, and its pooled axes."""
    if not isinstance(argmax, Argmax):
        places, pooled = to_numpy(argmax), pooled_axes(shape, axes, channels_last)
        if places.ndim != len(shape) or places.dtype.kind not in "iu":
            raise ValueError(f"argmax of {places.dtype} and shape {places.shape} does not suit shape {shape}")
        return places, pooled
    read_flag("channels_last", channels_last)
    for axis in entries(() if axes is None else axes):
        read_int("axes", axis, -len(shape))
    sizes = slice(argmax._pooled.start, argmax._pooled.stop)
    coordinates = np.unravel_index(argmax._indices.ravel(), argmax.input_shape[sizes])
    return np.reshape(np.ravel_multi_index(coordinates, shape[sizes]), argmax._indices.shape), argmax._pooled


def max_unpool(
    y: ArrayLike,
    argmax: Any,
    *,
    output_shape: Ints | None = None,
    axes: Ints | None = None,
    channels_last: bool = False,
) -> Array:
    """`output_shape` is the whole shape."""
    y = read_ordered("y", y)
    is_implied = output_shape is None and isinstance(argmax, Argmax)
    shape = argmax.input_shape if is_implied else read_shape("output_shape", output_shape)
    places, pooled = _places(argmax, shape, axes, channels_last)
    flat = flatten(np.zeros(shape, y.dtype), pooled).copy()
    np.put_along_axis(flat, flatten(places, pooled), flatten(y, pooled), axis=-1)
    return unflatten(flat, shape)


def max_unpool_backward(
    grad: ArrayLike, argmax: Any, *, axes: Ints | None = None, channels_last: bool = False
) -> Array:
    grad = read_ordered("grad", grad)
    places, pooled = _places(argmax, grad.shape, axes, channels_last)
    flat, indices = flatten(grad, pooled), flatten(places, pooled)
    numbers, staying = np.arange(indices.shape[-1]), np.zeros(flat.shape, np.int64)
    np.put_along_axis(staying, indices, numbers, axis=-1)
    stays = np.take_along_axis(staying, indices, axis=-1) == numbers
    values = np.take_along_axis(flat, indices, axis=-1)
    return unflatten(np.where(stays, values, np.zeros_like(values)), places.shape)


def _divisors(windows: Windows, count_include_pad: bool, divisor_override: float | None, dtype: Any) -> Any:
    counted = windows.is_padded if read_flag("count_include_pad", count_include_pad) else windows.is_input
    if divisor_override is None:
        return counted.sum(axis=1)
    return read_factor("divisor_override", divisor_override, dtype, divides=True)


def _inputs(windows: Windows, x: Array) -> Array:
    return np.where(windows.is_input, windows.gather(x.astype(np.float64)), 0)


def _average(
    x: ArrayLike,
    geometry: Geometry,
    skip_nan: bool,
    dtype: Any,
    counts_padding: bool = True,
    divisor: float | None = None,
) -> Array:
    x, windows = read_ordered("x", x), Windows(geometry)
    divisors = _divisors(
        windows,
        counts_padding,
        divisor,
        x.dtype if dtype is None or x.dtype == np.float64 else np.dtype(dtype),
    )
    return windows.to_output(means(windows.gather(x), windows.is_input, divisors, divisor, skip_nan, dtype))


@np.errstate(all="ignore")
def _spread(
    grad: ArrayLike, geometry: Geometry, counts_padding: bool = True, divisor: float | None = None
) -> Array:
    grad, windows = read_gradient(grad, geometry.output_shape), Windows(geometry)
    shares = flatten(grad.astype(np.float64), geometry.pooled) / _divisors(
        windows, counts_padding, divisor, grad.dtype
    )
    return windows.add_to_input(shares[..., None]).astype(grad.dtype)


def avg_pool(
    x: ArrayLike,
    *window: Any,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    skip_nan: bool = False,
    dtype: Any = None,
    **options: Any,
) -> Array:
    return _average(
        x,
        sliding(to_numpy(x).shape, *window, **options),
        skip_nan,
        dtype,
        count_include_pad,
        divisor_override,
    )


def avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    *window: Any,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    **options: Any,
) -> Array:
    geometry = sliding(read_shape("input_shape", input_shape), *window, **options)
    return _spread(grad, geometry, count_include_pad, divisor_override)


def adaptive_avg_pool(
    x: ArrayLike, output_size: OutputSize, *, skip_nan: bool = False, dtype: Any = None, **axes: Any
) -> Array:
    return _average(x, adaptive(to_numpy(x).shape, output_size, **axes), skip_nan, dtype)


def adaptive_avg_pool_backward(
    grad: ArrayLike, input_shape: Ints, output_size: OutputSize = None, **axes: Any
) -> Array:
    grad, shape = read_array("grad", grad), read_shape("input_shape", input_shape)
    if output_size is None:
        output_size = [grad.shape[axis] for axis in pooled_axes(grad.shape, **axes)]
    return _spread(grad, adaptive(shape, output_size, **axes))


def global_avg_pool(x: ArrayLike, **axes: Any) -> Array:
    return adaptive_avg_pool(x, 1, **axes)


def global_avg_pool_backward(grad: ArrayLike, input_shape: Ints, **axes: Any) -> Array:
    return adaptive_avg_pool_backward(grad, input_shape, 1, **axes)


def _logs(values: Array, p: float) -> tuple[Array, Array, Array]:
    """Each window's largest magnitude, and over it the log2 of each magnitude and of the norm.

    Quotients and roots may leave the range of float64, where their logarithms do not.
    """
    largest = np.abs(values).max(axis=-1, keepdims=True)
    (fractions, exponents), (top_fraction, top_exponent) = np.frexp(np.abs(values)), np.frexp(largest)
    logs = np.log2(fractions / top_fraction) + (exponents - top_exponent)
    log_norms = np.log2(np.exp2(logs * p).sum(axis=-1, keepdims=True)) / p
    return largest, logs, np.where(np.isinf(largest), 0, log_norms)


def _norms(values: Array, p: float) -> Array:
    largest, _, log_norms = _logs(values, p)
    third = np.exp2(log_norms / 3)
    return np.where(largest > 0, largest * third * third * third, largest)


@np.errstate(all="ignore")
def lp_pool(x: ArrayLike, p: float, *window: Any, **options: Any) -> Array:
    x, p = read_array("x", x), read_number("p", p, 1e-6, 1e6)
    windows = Windows(sliding(x.shape, *window, **options))
    return windows.to_output(_norms(_inputs(windows, x), p)[..., 0]).astype(x.dtype)


@np.errstate(all="ignore")
def lp_pool_backward(grad: ArrayLike, x: ArrayLike, p: float, *window: Any, **options: Any) -> Array:
    x, p = read_array("x", x), read_number("p", p, 1e-6, 1e6)
    windows = Windows(sliding(x.shape, *window, **options))
    grad, values = read_gradient(grad, windows.geometry.output_shape), _inputs(windows, x)
    _, logs, log_norms = _logs(values, p)
    grads = flatten(grad.astype(np.float64), windows.geometry.pooled)[..., None]
    # A slope may leave the range of float64 where its product with the gradient does not.
    log_slopes = 0 if p == 1 else (logs - log_norms) * (p - 1)
    third = np.exp2(np.clip(log_slopes / 3, -1000, 1000))
    terms = np.sign(values) * grads * third * third * third
    return windows.add_to_input(np.where(values == 0, 0, terms)).astype(x.dtype)
