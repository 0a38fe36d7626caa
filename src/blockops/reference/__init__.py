"""The same operations in plain NumPy: the specification that runs, and the benchmark's baseline.

Functions take the arguments of their twins in `blockops`, but for `out`. They share no code
with them except `Key` and `Shard`, so a fault in one shows against the other.
"""

from ._block_reduce import block_reduce, moving_reduce
from ._dropout import (
    alpha_dropout,
    alpha_dropout_backward,
    apply_mask,
    dropout,
    dropout_add,
    dropout_backward,
)
from ._masks import dropout_mask
from ._noise import (
    drop_block,
    drop_block_backward,
    gaussian_dropout,
    gaussian_dropout_backward,
    gaussian_noise,
)
from ._pooling import (
    Argmax,
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    avg_pool,
    avg_pool_backward,
    global_avg_pool,
    global_avg_pool_backward,
    global_max_pool,
    lp_pool,
    lp_pool_backward,
    max_pool,
    max_pool_backward,
    max_unpool,
    max_unpool_backward,
    min_pool,
    temporal_max_pool,
)
from ._sequences import sequence_pool, sequence_pool_backward
from ._stream import draws, normal_quantile, normals, philox

__all__ = [
    "Argmax",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "alpha_dropout",
    "alpha_dropout_backward",
    "apply_mask",
    "avg_pool",
    "avg_pool_backward",
    "block_reduce",
    "draws",
    "drop_block",
    "drop_block_backward",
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
    "lp_pool",
    "lp_pool_backward",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "max_unpool_backward",
    "min_pool",
    "moving_reduce",
    "normal_quantile",
    "normals",
    "philox",
    "sequence_pool",
    "sequence_pool_backward",
    "temporal_max_pool",
]

for _name in __all__:
    globals()[_name].__doc__ = globals()[_name].__doc__ or f"`blockops.{_name}` in plain NumPy."
