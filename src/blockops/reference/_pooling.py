"""Pooling. Sums are taken in float64 and rounded once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Ints, Shape, as_shape
from .._arrays import Array, as_comparables, as_floats
from .._pooling.geometry import (
    Geometry,
    OutputSize,
    Padding,
    adaptive_geometry,
    pooled_axes,
    temporal_geometry,
    window_geometry,
)
from ._windows import Windows, flatten, scatter_add, unflatten


@dataclass(frozen=True)
class Argmax:
    """The reference's record of a max pooling. It does not mix with `blockops.Argmax`."""

    _indices: Array
    _pooled: range
    input_shape: Shape

    def flat_indices(self) -> Array:
        return self._indices


def _regular(
    shape: Shape,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
) -> Geometry:
    return window_geometry(shape, axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode)


def _adaptive(
    shape: Shape, size: OutputSize, *, axes: Ints | None = None, channels_last: bool = False
) -> Geometry:
    return adaptive_geometry(shape, axes, channels_last, size)


def _maximum(x: ArrayLike, geometry: Geometry, return_argmax: bool) -> Any:
    x, windows = as_comparables("x", x), Windows(geometry)
    values = windows.gather(x)
    taps = (values.astype(np.float32) if x.dtype.name == "bfloat16" else values).argmax(axis=-1)
    y = windows.to_output(np.take_along_axis(values, taps[..., None], axis=-1)[..., 0])
    indices = windows.to_output(windows.places[np.arange(len(windows.places)), taps])
    return (y, Argmax(indices, geometry.pooled, x.shape)) if return_argmax else y


def max_pool(x: ArrayLike, *window: Any, return_argmax: bool = False, **options: Any) -> Any:
    return _maximum(x, _regular(np.shape(x), *window, **options), return_argmax)


def adaptive_max_pool(
    x: ArrayLike, output_size: OutputSize, *, return_argmax: bool = False, **axes: Any
) -> Any:
    return _maximum(x, _adaptive(np.shape(x), output_size, **axes), return_argmax)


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
    return _maximum(x, temporal_geometry(np.shape(x), kernel_size, stride, relax), return_argmax)


@np.errstate(all="ignore")
def max_pool_backward(grad: ArrayLike, argmax: Argmax) -> Array:
    grad, pooled = as_floats("grad", grad), argmax._pooled
    terms, places = flatten(grad.astype(np.float64), pooled), flatten(argmax._indices, pooled)
    return scatter_add(terms, places, argmax.input_shape, pooled).astype(grad.dtype)


def _places(argmax: Any, shape: Shape, axes: Ints | None, channels_last: bool) -> tuple[Array, range]:
    """Flat indices into an unpooled array of `shape`, and its pooled axes."""
    if not isinstance(argmax, Argmax):
        return np.asarray(argmax), pooled_axes(shape, axes, channels_last)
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
    y = as_comparables("y", y)
    shape = argmax.input_shape if output_shape is None else as_shape("output_shape", output_shape)
    places, pooled = _places(argmax, shape, axes, channels_last)
    flat = flatten(np.zeros(shape, y.dtype), pooled).copy()
    np.put_along_axis(flat, flatten(places, pooled), flatten(y, pooled), axis=-1)
    return unflatten(flat, shape)


def max_unpool_backward(
    grad: ArrayLike, argmax: Any, *, axes: Ints | None = None, channels_last: bool = False
) -> Array:
    grad = as_comparables("grad", grad)
    places, pooled = _places(argmax, grad.shape, axes, channels_last)
    return unflatten(
        np.take_along_axis(flatten(grad, pooled), flatten(places, pooled), axis=-1), places.shape
    )


def _divisors(windows: Windows, count_include_pad: bool, divisor_override: float | None) -> Any:
    return divisor_override or (windows.is_padded if count_include_pad else windows.is_input).sum(axis=1)


def _inputs(windows: Windows, x: Array) -> Array:
    return np.where(windows.is_input, windows.gather(x.astype(np.float64)), 0)


@np.errstate(all="ignore")
def _average(
    x: ArrayLike, geometry: Geometry, counts_padding: bool = True, divisor: float | None = None
) -> Array:
    x, windows = as_floats("x", x), Windows(geometry)
    means = _inputs(windows, x).sum(axis=-1) / _divisors(windows, counts_padding, divisor)
    return windows.to_output(means).astype(x.dtype)


@np.errstate(all="ignore")
def _spread(
    grad: ArrayLike, geometry: Geometry, counts_padding: bool = True, divisor: float | None = None
) -> Array:
    grad, windows = as_floats("grad", grad), Windows(geometry)
    shares = flatten(grad.astype(np.float64), geometry.pooled) / _divisors(windows, counts_padding, divisor)
    return windows.add_to_input(shares[..., None]).astype(grad.dtype)


def avg_pool(
    x: ArrayLike,
    *window: Any,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    **options: Any,
) -> Array:
    return _average(x, _regular(np.shape(x), *window, **options), count_include_pad, divisor_override)


def avg_pool_backward(
    grad: ArrayLike,
    input_shape: Ints,
    *window: Any,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    **options: Any,
) -> Array:
    geometry = _regular(as_shape("input_shape", input_shape), *window, **options)
    return _spread(grad, geometry, count_include_pad, divisor_override)


def adaptive_avg_pool(x: ArrayLike, output_size: OutputSize, **axes: Any) -> Array:
    return _average(x, _adaptive(np.shape(x), output_size, **axes))


def adaptive_avg_pool_backward(
    grad: ArrayLike, input_shape: Ints, output_size: OutputSize = None, **axes: Any
) -> Array:
    shape = as_shape("input_shape", input_shape)
    if output_size is None:
        output_size = [np.shape(grad)[axis] for axis in _adaptive(shape, 1, **axes).pooled]
    return _spread(grad, _adaptive(shape, output_size, **axes))


def global_avg_pool(x: ArrayLike, **axes: Any) -> Array:
    return adaptive_avg_pool(x, 1, **axes)


def global_avg_pool_backward(grad: ArrayLike, input_shape: Ints, **axes: Any) -> Array:
    return adaptive_avg_pool_backward(grad, input_shape, 1, **axes)


def _norms(values: Array, p: float) -> Array:
    largest = np.abs(values).max(axis=-1, keepdims=True)
    norms = largest * ((np.abs(values) / largest) ** p).sum(axis=-1, keepdims=True) ** (1 / p)
    return np.where(np.isfinite(largest) & (largest > 0), norms, largest)


@np.errstate(all="ignore")
def lp_pool(x: ArrayLike, p: float, *window: Any, **options: Any) -> Array:
    x = as_floats("x", x)
    windows = Windows(_regular(x.shape, *window, **options))
    return windows.to_output(_norms(_inputs(windows, x), p)[..., 0]).astype(x.dtype)


@np.errstate(all="ignore")
def lp_pool_backward(grad: ArrayLike, x: ArrayLike, p: float, *window: Any, **options: Any) -> Array:
    grad, x = as_floats("grad", grad), as_floats("x", x)
    windows = Windows(_regular(x.shape, *window, **options))
    values = _inputs(windows, x)
    slopes = np.sign(values) * (np.abs(values) / _norms(values, p)) ** (p - 1)
    terms = flatten(grad.astype(np.float64), windows.geometry.pooled)[..., None] * slopes
    return windows.add_to_input(np.where(values == 0, 0, terms)).astype(x.dtype)
