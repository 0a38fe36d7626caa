"""Calls from many Python threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import assert_same, backend, sample

import blockops as bo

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


def test_layers_made_at_once_get_streams_of_their_own():
    with ThreadPoolExecutor(CALLERS) as pool:
        keys = list(pool.map(lambda _: bo.Dropout().key, range(500)))
    assert len(set(keys)) == len(keys)
