"""The adapter works on XLA's threads, and never asks blockops' own for anything."""

import ctypes

import numpy as np
from jax_support import bj, jax

import blockops as bo

Threads = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_double)


class Executor(ctypes.Structure):
    """The start of `bo_executor`. The library asks `threads` before it runs anything in parallel."""

    _fields_ = ("context", ctypes.c_void_p), ("threads", ctypes.c_void_p)


def test_the_default_executor_is_never_asked():
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    executor = Executor.from_address(pointer_of(bo._kernels.EXECUTOR, b"blockops._kernels.EXECUTOR"))
    x, counts, asked = np.ones((8, 512, 512), np.float32), np.arange(8), []

    def calls(x):
        x = bj.dropout_add(bj.alpha_dropout(bj.dropout(x, seed=1, sample_ids=counts), seed=1), x, seed=1)
        x = bj.drop_block(bj.gaussian_noise(bj.gaussian_dropout(x, seed=1), 1, seed=1), 0.1, 2, seed=1)
        x = jax.vmap(lambda x: bj.dropout(x, seed=1))(x * bj.dropout_mask(x.shape, seed=1))
        y, argmax = bj.max_pool(bj.avg_pool(x, 2, 1), 2, 1, return_argmax=True)
        return (bj.sequence_pool(y, mask=np.ones(y.shape[:2], bool)) + argmax.flat_indices()[:, 0]).sum()

    own, counter = executor.threads, Threads(lambda _, work: asked.append(work) or 1)
    executor.threads = ctypes.cast(counter, ctypes.c_void_p)
    try:
        jax.block_until_ready(jax.jit(jax.value_and_grad(calls))(x))
        assert not asked
        bo.dropout(x, seed=1)
        assert asked
    finally:
        executor.threads = own
