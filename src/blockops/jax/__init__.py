"""Dropout, pooling and attention of JAX arrays on blockops' kernels, under jit, grad, vmap and sharding.

Dropout and pooling have the NumPy functions' arguments, without `out`. `blockops.jax.flax` has Flax's names.
"""

import sys

if sys.version_info < (3, 11):
    raise ImportError("blockops.jax needs Python 3.11 or later, as JAX 0.10.2 does")

from . import _serialization  # noqa: F401
from ._attention import dot_product_attention
from ._dropout import alpha_dropout, dropout, dropout_add, dropout_mask
from ._noise import drop_block, gaussian_dropout, gaussian_noise
from ._pooling import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    global_avg_pool,
    global_max_pool,
    lp_pool,
    max_pool,
    min_pool,
    temporal_max_pool,
)
from ._reductions import Argmax
from ._sequences import sequence_pool

__all__ = [
    "Argmax",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "alpha_dropout",
    "avg_pool",
    "dot_product_attention",
    "drop_block",
    "dropout",
    "dropout_add",
    "dropout_mask",
    "gaussian_dropout",
    "gaussian_noise",
    "global_avg_pool",
    "global_max_pool",
    "lp_pool",
    "max_pool",
    "min_pool",
    "sequence_pool",
    "temporal_max_pool",
]
