"""Ctrl-C ends a long call, and the process goes on as before."""

import signal
from functools import partial

import numpy as np
import pytest
from isolation import linux_only, run_python

import blockops as bo

# Left alone, each would take a minute or more. Broadcasting gives much input from little memory.
LONG_CALLS = """
    import signal, time, numpy as np, blockops as bo

    def ones(*shape):
        return np.broadcast_to(np.float32(1), shape)

    line = np.full((1, 1, 2**20), 1.5, np.float32)
    long_line = np.ones((1, 1, 2**25), np.float32)
    calls = {
        "wide windows": lambda: bo.avg_pool(long_line, 2**16, 3, dilation=2),
        "staged wide windows": lambda: bo.avg_pool(long_line[..., ::-1], 2**16, 3, dilation=2),
        "their gradient": lambda: bo.lp_pool_backward(line[..., 2**16 - 1 :], line, 2.5, 2**16, 1),
        "many windows": lambda: bo.max_pool(ones(2**20, 1, 2**10, 2**10), 2**9),
        "one window": lambda: bo.global_avg_pool(ones(1, 1, 2**20, 2**20)),
        "blocks": lambda: bo.block_reduce(ones(2**20, 2**20), 2**12),
        "one sequence": lambda: bo.sequence_pool(ones(1, 2**30, 2**10), lengths=[2**30]),
        "many sequences": lambda: bo.sequence_pool(ones(2**20, 2**20, 1), lengths=np.full(2**20, 2**20)),
    }
"""


@linux_only
def test_ctrl_c_ends_a_long_call_and_leaves_the_process_sound():
    run_python(
        LONG_CALLS,
        """
        bo._kernels.set_backing_off(False)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        x = np.arange(2.0**18).reshape(1, 1, -1)
        for turn, (name, call) in enumerate(calls.items()):
            bo.set_num_threads(2 - turn % 2)
            # By CPU time, so that a busy machine neither sends it early nor makes the end look late.
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, 0.03)
            try:
                call()
            except KeyboardInterrupt:
                assert time.process_time() - start < 20, name
            else:
                raise AssertionError(name)
            assert np.array_equal(bo.max_pool(x, 2), x[..., 1::2]), name
        """,
    )


@linux_only
@pytest.mark.parametrize("threads", [1, 2])
def test_a_handler_that_returns_may_call_blockops_and_changes_nothing(threads):
    bo.set_num_threads(threads)
    x, ramp = (
        np.random.default_rng(0).random((1, 24, 2**16), np.float32),
        np.arange(2.0**18).reshape(1, 1, -1),
    )
    y, seen_midway = np.ones(1), []

    def handler(*_):
        if y.any() and not y.all():
            seen_midway.append(np.array_equal(bo.max_pool(ramp, 2), ramp[..., 1::2]))

    before = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        # Handlers run ten times a second, so the window grows until a call lasts long enough on this CPU.
        for taps in 2 ** np.arange(2, 15):
            pool = partial(bo.lp_pool, x, 2.5, taps, 3, dilation=2)
            y = np.zeros((1, 24, (2**16 - 2 * taps + 1) // 3 + 1), np.float32)
            pool(out=y)
            if seen_midway:
                break
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert seen_midway and all(seen_midway)
    assert np.array_equal(y, pool())
