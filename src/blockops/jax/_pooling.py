"""The public functions that pool windows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from .._api.arguments import (
    Ints,
    OutputSize,
    Padding,
    as_comparables,
    as_floats,
    fixed_divisor,
    flag,
    float_result,
    temporal_geometry,
)
from .._kernels import MAX, MEAN, MIN, Geometry, adaptive_geometry, window_geometry
from ._operands import read_array, zeros_like
from ._reductions import Pool, pool
from ._symbolic import fixed
from ._windows import Windows


def _extremum(geometry: Geometry, reduction: int, x: Array, return_argmax: Any, skip_nan: Any) -> Any:
    skips_nan, with_argmax = flag("skip_nan", skip_nan), flag("return_argmax", return_argmax)
    return pool(Pool(Windows.of(geometry, x.shape), x.dtype, reduction, x.dtype, skips_nan, with_argmax), x)


def _mean(geometry: Geometry, x: Array, skip_nan: Any, dtype: Any, **divisor: Any) -> Array:
    if isinstance(dtype, Array):  # NumPy would take its dtype
        raise TypeError(f"dtype must be a float type, got an array of shape {dtype.shape}")
    skips_nan, wanted = flag("skip_nan", skip_nan), float_result(dtype, MEAN, x.dtype)
    if wanted is None:
        as_floats("x", zeros_like(x))
    result_dtype = x.dtype if wanted is None else jax.dtypes.canonicalize_dtype(wanted)
    return pool(
        Pool(Windows.of(geometry, x.shape), x.dtype, MEAN, jnp.dtype(result_dtype), skips_nan, **divisor), x
    )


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
    skip_nan: bool = False,
) -> Any:
    """`blockops.max_pool` of a JAX array. Its gradient keeps only the compact argmax.

    >>> max_pool(jnp.array([[[1.0, 5.0, 2.0, 3.0]]]), 2)
    Array([[[5., 3.]]], dtype=float32)
    """
    x = read_array("x", x, as_comparables)
    geometry = window_geometry(
        fixed(x.shape), axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return _extremum(geometry, MAX, x, return_argmax, skip_nan)


def min_pool(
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
    skip_nan: bool = False,
) -> Any:
    """`blockops.min_pool` of a JAX array."""
    x = read_array("x", x, as_comparables)
    geometry = window_geometry(
        fixed(x.shape), axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return _extremum(geometry, MIN, x, return_argmax, skip_nan)


def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """`blockops.adaptive_max_pool` of a JAX array."""
    x = read_array("x", x, as_comparables)
    geometry = adaptive_geometry(fixed(x.shape), axes, channels_last, output_size)
    return _extremum(geometry, MAX, x, return_argmax, skip_nan)


def global_max_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    return_argmax: bool = False,
    skip_nan: bool = False,
) -> Any:
    """The maximum over the pooled axes, which are kept with size 1."""
    return adaptive_max_pool(
        x, 1, axes=axes, channels_last=channels_last, return_argmax=return_argmax, skip_nan=skip_nan
    )


def temporal_max_pool(
    x: ArrayLike,
    kernel_size: int,
    stride: int | None = None,
    *,
    relax: bool = False,
    return_argmax: bool = False,
) -> Any:
    """Max pooling over the time axis of `(T, F)` or `(B, T, F)`."""
    x = read_array("x", x, as_comparables)
    return _extremum(
        temporal_geometry(fixed(x.shape), kernel_size, stride, relax), MAX, x, return_argmax, False
    )


def avg_pool(
    x: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> Array:
    """`blockops.avg_pool` of a JAX array. Integers need a float type as `dtype`."""
    x = read_array("x", x, as_comparables)
    geometry = window_geometry(
        fixed(x.shape), axes, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    counts_padding, divisor = flag("count_include_pad", count_include_pad), fixed_divisor(divisor_override)
    return _mean(geometry, x, skip_nan, dtype, counts_padding=counts_padding, divisor=divisor)


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> Array:
    """`blockops.adaptive_avg_pool` of a JAX array."""
    x = read_array("x", x, as_comparables)
    return _mean(adaptive_geometry(fixed(x.shape), axes, channels_last, output_size), x, skip_nan, dtype)


def global_avg_pool(
    x: ArrayLike,
    *,
    axes: Ints | None = None,
    channels_last: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
) -> Array:
    """The mean over the pooled axes, which are kept with size 1."""
    return adaptive_avg_pool(x, 1, axes=axes, channels_last=channels_last, skip_nan=skip_nan, dtype=dtype)
