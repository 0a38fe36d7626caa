"""Fast dropout and pooling for CPUs, with the same bits on any thread count, CPU or layout."""

from ._dropout.functions import (
    alpha_dropout,
    alpha_dropout_backward,
    apply_mask,
    dropout,
    dropout_add,
    dropout_backward,
    dropout_mask,
)
from ._keys import Key, Shard
from ._pooling.argmax import Argmax
from ._pooling.average import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    avg_pool,
    avg_pool_backward,
    global_avg_pool,
    global_avg_pool_backward,
)
from ._pooling.lp import lp_pool, lp_pool_backward
from ._pooling.maximum import (
    adaptive_max_pool,
    global_max_pool,
    max_pool,
    max_pool_backward,
    temporal_max_pool,
)
from ._pooling.unpool import max_unpool, max_unpool_backward
from ._runtime import available_isas, isa, show_config
from ._sparse.blocks import SparseBlocks
from ._sparse.pooling import SparseArgmax
from ._threads import get_num_threads, set_num_threads
