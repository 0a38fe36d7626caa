"""Dropout and pooling on Dask arrays: lazy, for any chunking, and equal to the result in one process."""

from ._dask.argmax import LazyArgmax
from ._dask.block_reduce import block_reduce
from ._dask.dropout import (
    alpha_dropout,
    alpha_dropout_backward,
    dropout,
    dropout_add,
    dropout_backward,
    dropout_mask,
    gaussian_dropout,
    gaussian_dropout_backward,
    gaussian_noise,
)
from ._dask.pooling import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    avg_pool,
    avg_pool_backward,
    global_avg_pool,
    global_avg_pool_backward,
    global_max_pool,
    max_pool,
    max_pool_backward,
    min_pool,
    temporal_max_pool,
)

__all__ = [
    "LazyArgmax",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "alpha_dropout",
    "alpha_dropout_backward",
    "avg_pool",
    "avg_pool_backward",
    "block_reduce",
    "dropout",
    "dropout_add",
    "dropout_backward",
    "dropout_mask",
    "gaussian_dropout",
    "gaussian_dropout_backward",
    "gaussian_noise",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_max_pool",
    "max_pool",
    "max_pool_backward",
    "min_pool",
    "temporal_max_pool",
]
