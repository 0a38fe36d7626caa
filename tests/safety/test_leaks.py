"""A million calls, failing ones too, keep no memory and no references."""

import contextlib
import ctypes
import gc
import itertools
import sys

import numpy as np
import pytest
from isolation import linux_only
from support import channels_last_view, sample

import blockops as bo
from blockops import _kernels

pytestmark = [pytest.mark.slow, linux_only]

# Large enough for the package's own allocator.
X = sample((2, 4, 20, 20))
LAST = channels_last_view(X)
Y, ARGMAX = bo.max_pool(X, 2, return_argmax=True)
MASK = X > 0
BLOCKS = bo.SparseBlocks.from_blocks(4, [([0, 2], X[:, 0])], grad_sums=[X[0, 0]])
SEEDS = itertools.count()


def failing(function, *args, **kwargs):
    with pytest.raises((ValueError, TypeError, MemoryError)):
        function(*args, **kwargs)

    def call():
        with contextlib.suppress(ValueError, TypeError, MemoryError):
            function(*args, **kwargs)

    return call


def round_trip(layer):
    return lambda: layer.backward(layer(X))


CALLS = {
    "dropout": lambda: bo.dropout(X, seed=next(SEEDS)),
    "placed dropout": lambda: bo.dropout(LAST, seed=1, sample_ids=[next(SEEDS), 0]),
    "dropout_add": lambda: bo.dropout_add(X, X, seed=1, bias=0.5),
    "dropout_mask": lambda: bo.dropout_mask(X.shape, seed=1, packed=True),
    "apply_mask": lambda: bo.apply_mask(X, MASK),
    "max_pool": lambda: bo.max_pool(LAST, 3, return_argmax=True),
    "max_pool_backward": lambda: bo.max_pool_backward(Y, ARGMAX),
    "max_unpool": lambda: bo.max_unpool(Y, ARGMAX),
    "avg_pool": lambda: bo.avg_pool(X, 9, 1),
    "lp_pool_backward": lambda: bo.lp_pool_backward(Y, X, 2, 2),
    "sparse dropout": lambda: bo.dropout(BLOCKS, seed=1),
    "sparse pooling": lambda: bo.temporal_max_pool(BLOCKS, 2, return_argmax=True),
    "dropout layer": round_trip(bo.Dropout(seed=1)),
    "pooling layer": round_trip(bo.MaxPool(2)),
    "bad probability": failing(bo.dropout, X, 2, seed=1),
    "bad out": failing(bo.max_pool, LAST, 2, out=X),
    "bad window": failing(bo.avg_pool, X, 99),
    "no memory": failing(bo.dropout_mask, 2**55, seed=1),
    "bad native buffer": failing(_kernels.dropout, _kernels.Mask(0.5, 1), _kernels.factor_rule(1), X, Y),
    "bad native table": failing(_kernels.Blocks, [1], [-1], [1]),
}
REPEATS = 10**6 // len(CALLS)


class MallocInfo(ctypes.Structure):
    _fields_ = (("first", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("unused", ctypes.c_size_t * 2),
                ("in_use", ctypes.c_size_t), ("last", ctypes.c_size_t * 2))  # fmt: skip


def holdings():
    """Bytes from malloc, Python's small blocks, and references to what the calls are given."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    heap = mallinfo()
    references = sum(map(sys.getrefcount, (X, LAST, Y, ARGMAX, MASK, BLOCKS, X.dtype, np.dtype(np.uint8))))
    return np.array([heap.in_use + heap.mapped, sys.getallocatedblocks(), references])


def leaks(call):
    for _ in range(1000):
        call()
    before = holdings()
    for _ in range(REPEATS):
        call()
    # The smallest leak is 32 bytes, one block or one reference a call. A lost reference counts too.
    size, blocks, references = (holdings() - before) / REPEATS
    return size > 4 or blocks > 0.1 or abs(references) > 0.1


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_nothing_leaks(call):
    assert not leaks(call)


def test_the_smallest_leaks_would_be_seen():
    malloc = ctypes.CDLL(None).malloc
    assert leaks(lambda: malloc(1))
    assert leaks(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(X)))
