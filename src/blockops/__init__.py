"""Fast dropout and pooling for CPUs. A seed gives the same mask on any thread count, CPU or layout."""

from . import _loading as _loading
from . import _moved as _moved
from ._api.averages import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    avg_pool,
    avg_pool_backward,
    global_avg_pool,
    global_avg_pool_backward,
)
from ._api.block_reduce import block_reduce, moving_reduce
from ._api.dropout import (
    alpha_dropout,
    alpha_dropout_backward,
    apply_mask,
    dropout,
    dropout_add,
    dropout_backward,
    dropout_mask,
)
from ._api.extrema import (
    adaptive_max_pool,
    global_max_pool,
    max_pool,
    max_pool_backward,
    min_pool,
    temporal_max_pool,
)
from ._api.lp import lp_pool, lp_pool_backward
from ._api.noise import (
    drop_block,
    drop_block_backward,
    gaussian_dropout,
    gaussian_dropout_backward,
    gaussian_noise,
)
from ._api.runtime import available_isas, isa, limit_spare_memory, show_config
from ._api.sequences import sequence_pool, sequence_pool_backward
from ._api.threads import get_num_threads, set_num_threads
from ._api.unpool import max_unpool, max_unpool_backward
from ._core.keys import Key, Shard
from ._core.version import VERSION as _VERSION
from ._layers.base import Layer
from ._layers.context import is_grad_enabled, no_grad
from ._layers.dropout import AlphaDropout, Dropout, SparseBlockDropout, SpatialDropout
from ._layers.noise import DropBlock, GaussianDropout, GaussianNoise
from ._layers.pooling import (
    AdaptiveAvgPool,
    AdaptiveMaxPool,
    AvgPool,
    GlobalAvgPool,
    GlobalMaxPool,
    LpPool,
    MaxPool,
    MaxUnpool,
    MinPool,
    SparseBlockTemporalMaxPooling,
    TemporalMaxPooling,
)
from ._layers.registry import create_layer, register_layer
from ._layers.sequences import SequencePool
from ._layers.sequential import Sequential
from ._layers.streams import manual_seed
from ._operations.argmax import Argmax
from ._operations.sequences import SequenceArgmax
from ._sparse.blocks import SparseBlocks
from ._sparse.pooling import SparseArgmax

__version__ = _VERSION

__all__ = [
    "AdaptiveAvgPool",
    "AdaptiveMaxPool",
    "AlphaDropout",
    "Argmax",
    "AvgPool",
    "DropBlock",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "Key",
    "Layer",
    "LpPool",
    "MaxPool",
    "MaxUnpool",
    "MinPool",
    "SequenceArgmax",
    "SequencePool",
    "Sequential",
    "Shard",
    "SparseArgmax",
    "SparseBlockDropout",
    "SparseBlockTemporalMaxPooling",
    "SparseBlocks",
    "SpatialDropout",
    "TemporalMaxPooling",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "alpha_dropout",
    "alpha_dropout_backward",
    "apply_mask",
    "available_isas",
    "avg_pool",
    "avg_pool_backward",
    "block_reduce",
    "create_layer",
    "drop_block",
    "drop_block_backward",
    "dropout",
    "dropout_add",
    "dropout_backward",
    "dropout_mask",
    "gaussian_dropout",
    "gaussian_dropout_backward",
    "gaussian_noise",
    "get_num_threads",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_max_pool",
    "is_grad_enabled",
    "isa",
    "limit_spare_memory",
    "lp_pool",
    "lp_pool_backward",
    "manual_seed",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "max_unpool_backward",
    "min_pool",
    "moving_reduce",
    "no_grad",
    "register_layer",
    "sequence_pool",
    "sequence_pool_backward",
    "set_num_threads",
    "show_config",
    "temporal_max_pool",
]

# Pickles then name the public place, and outlive any move of the private module.
for _name in __all__:
    globals()[_name].__module__ = __name__
