"""The public functions that pool windows."""

from typing import Any

import jax
from jax import Array

from .._api import averages, extrema, lp
from .._core.arrays import as_comparables, as_floats
from .._kernels import MEAN
from .._operations.front_ends import NumPyFunction, offer, offer_extremum
from .._operations.operation import describe
from ._operands import read_array, zeros_like
from ._reductions import Pool, pool
from ._symbolic import fixed
from ._windows import Windows


def _pool(function: NumPyFunction, x: Any, **arguments: Any) -> Any:
    x, dtype = (
        read_array("x", x, as_floats if function is lp.lp_pool else as_comparables),
        arguments.get("dtype"),
    )
    if isinstance(dtype, Array):  # NumPy would take its dtype
        raise TypeError(f"dtype must be a float type, got an array of shape {dtype.shape}")
    pooling = describe(function, fixed(x.shape), **arguments)
    if pooling.reduction == MEAN and (pooling.dtype is None or pooling.dtype == x.dtype):
        as_floats("x", zeros_like(x))
    result_dtype = jax.dtypes.canonicalize_dtype(pooling.result_dtype(x.dtype))
    return pool(Pool.of(pooling, Windows.of(pooling.geometry, x.shape), x.dtype, result_dtype), x)


def _pool_to_array(function: NumPyFunction, **arguments: Any) -> Array:
    return _pool(function, **arguments)


max_pool = offer_extremum(
    extrema.max_pool,
    _pool,
    """`blockops.max_pool` of a JAX array. Its gradient keeps only the compact argmax.

    >>> max_pool(jax.numpy.array([[[1.0, 5.0, 2.0, 3.0]]]), 2)
    Array([[[5., 3.]]], dtype=float32)
    """,
)
min_pool = offer_extremum(extrema.min_pool, _pool, "`blockops.min_pool` of a JAX array.")
adaptive_max_pool = offer_extremum(
    extrema.adaptive_max_pool, _pool, "`blockops.adaptive_max_pool` of a JAX array."
)
global_max_pool = offer_extremum(
    extrema.global_max_pool, _pool, "The maximum over the pooled axes, which are kept with size 1."
)
temporal_max_pool = offer_extremum(
    extrema.temporal_max_pool, _pool, "Max pooling over the time axis of `(T, F)` or `(B, T, F)`."
)
avg_pool = offer(
    averages.avg_pool,
    _pool_to_array,
    "`blockops.avg_pool` of a JAX array. Integers need a float type as `dtype`.",
)
adaptive_avg_pool = offer(
    averages.adaptive_avg_pool, _pool_to_array, "`blockops.adaptive_avg_pool` of a JAX array."
)
global_avg_pool = offer(
    averages.global_avg_pool, _pool_to_array, "The mean over the pooled axes, which are kept with size 1."
)
lp_pool = offer(
    lp.lp_pool, _pool_to_array, "`blockops.lp_pool` of a JAX array. Its gradient keeps the input."
)
