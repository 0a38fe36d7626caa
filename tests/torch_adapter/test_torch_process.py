"""What the adapter owes the process: its floating-point mode, and Ctrl-C."""

import ctypes
import platform
import signal
import sys
import time

import numpy as np
import pytest
import torch
from support import backend

import blockops as bo
import blockops.torch as bt
from blockops.torch import functional as ours

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a timer's signal, or glibc")


@pytest.mark.parametrize("threads", [1, 2])
def test_flushing_subnormals_changes_no_result(threads):
    x = np.full((4, 4, 256, 256), 1e-40, np.float32)
    tensor, doubled = torch.from_numpy(x), (x * 2).ravel()[0].view(np.int32)
    assert torch.set_flush_denormal(True)
    try:
        with backend(bo.isa(), threads), bt.enable():
            dropped = bo.dropout(x, seed=1), ours.dropout(tensor), torch.nn.functional.dropout(tensor)
            pooled = bo.avg_pool(x, 2), torch.nn.functional.avg_pool2d(tensor, 2), ours.max_pool2d(tensor, 2)
        assert (x[0, 0, 0] * 2).view(np.int32).max() == 0
    finally:
        torch.set_flush_denormal(False)
    for result in dropped:
        assert np.unique(np.asarray(result).view(np.int32)).tolist() == [0, doubled]
    for result in pooled:
        assert np.unique(np.asarray(result).view(np.int32)).tolist() == [doubled // 2]


def attend(length):
    query = torch.ones(1, 1, length, 64, requires_grad=True)
    return ours.scaled_dot_product_attention(query, query, query, dropout_p=0.1)


def attend_backward(length):
    """Without the forward pass, which would take as long."""
    query, log_sums = torch.ones(1, 1, length, 64), torch.zeros(1, 1, length, 1)
    attention = bo._kernels.Attention(*[query.numpy()] * 3, None, bo._kernels.Mask(0.1, 1), 1.0, False)
    gradients = (*(np.empty(query.shape, np.float32) for _ in range(3)), None)
    attention.backward(query.numpy(), log_sums.numpy(), query.numpy(), gradients)


def pool(length):
    with torch.inference_mode():
        ours.avg_pool2d(torch.ones(1).expand(1, 1, 4 * length, 4 * length), length)


@linux_only
@pytest.mark.parametrize("call", [attend, attend_backward, pool])
def test_ctrl_c_ends_a_call_of_minutes(call):
    call(8)
    before, start = signal.signal(signal.SIGPROF, signal.default_int_handler), time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.4)
            call(2**18)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert time.process_time() - start < 20
    assert torch.equal(ours.max_pool2d(torch.ones(4, 4, 256, 256), 2), torch.ones(4, 4, 128, 128))


@linux_only
def test_the_callers_rounding_changes_no_result():
    x, libm = torch.linspace(1, 2, 500), ctypes.CDLL("libm.so.6")
    rates = [n / 20 for n in range(1, 20)]
    expected = [ours.alpha_dropout(x.double(), p, True, seed=1) for p in rates]
    libm.fesetround(0xC00 if platform.machine() == "x86_64" else 0xC00000)  # toward zero
    try:
        actual = [ours.alpha_dropout(x.double(), p, True, seed=1) for p in rates]
    finally:
        libm.fesetround(0)
    assert torch.equal(torch.stack(actual), torch.stack(expected))
