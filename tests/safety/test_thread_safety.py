"""Calls from many Python threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, backend, sample

import blockops as bo
from blockops import _kernels

CALLERS = 8


@pytest.mark.parametrize("threads", [1, 2])
def test_concurrent_calls_on_shared_inputs(threads):
    x = sample((2, 8, 48, 48))
    blocks = bo.SparseBlocks.from_blocks(9, [([3, 1], x[:, 0]), ([0], x[:1, 1])])
    _, shared_argmax = bo.max_pool(x, 3, 1, 1, return_argmax=True)

    def work(caller):
        dropped = bo.dropout(x, 0.3, seed=caller, noise_shape=(None, None, 1, None))
        return (
            bo.max_pool_backward(*bo.max_pool(dropped, 2 + caller, 1, return_argmax=True)),
            bo.max_pool_backward(dropped, shared_argmax),
            bo.avg_pool(dropped, 9, 1),
            bo.temporal_max_pool(bo.dropout(blocks, seed=caller), 3),
        )

    expected = [work(caller) for caller in range(CALLERS)]
    start = threading.Barrier(CALLERS)

    def repeat(caller):
        start.wait()
        for _ in range(10):
            assert_same(work(caller), expected[caller])

    with backend(bo.isa(), threads), ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(repeat, range(CALLERS)))


def test_threads_that_take_and_free_spare_memory_never_share_a_result():
    """Only without the GIL do these threads meet in the allocator."""
    sizes = [2**16 + extra for extra in range(12)]
    start = threading.Barrier(CALLERS)

    def churn(caller):
        start.wait()
        for step in range(3000):
            results = [_kernels.empty((sizes[(step + i) % 12],), np.dtype(np.float32)) for i in range(2)]
            results[0][0], results[1][0] = caller, -caller
            if step % 500 == 0:
                bo.limit_spare_memory(128 << 20)
            assert (results[0][0], results[1][0]) == (caller, -caller)

    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(churn, range(1, CALLERS + 1)))


def test_layers_made_at_once_get_streams_of_their_own():
    with ThreadPoolExecutor(CALLERS) as pool:
        keys = list(pool.map(lambda _: bo.Dropout().key, range(500)))
    assert len(set(keys)) == len(keys)


def test_calls_of_one_layer_that_overlap_get_masks_of_their_own():
    class Meeting(bo.AlphaDropout):
        @staticmethod
        def _drop(x, **options):
            barrier.wait(60)
            return bo.dropout_mask(x.shape, seed=options["seed"])

    barrier, layer = threading.Barrier(2), Meeting(seed=1)
    with ThreadPoolExecutor(2) as pool:
        masks = {mask.tobytes() for mask in pool.map(layer, [np.ones(64)] * 2)}
    assert masks == {bo.dropout_mask(64, seed=bo.Key(1, 0, step)).tobytes() for step in (0, 1)}


def test_backward_does_not_take_another_threads_call_for_its_own():
    layer, ones = bo.Dropout(seed=1), np.ones(64)
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(layer, ones).result()
        assert np.array_equal(layer.backward(ones), theirs)
        layer(ones)
        pool.submit(layer, ones).result()
    with pytest.raises(RuntimeError, match="another thread's"):
        layer.backward(ones)
