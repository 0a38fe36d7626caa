"""Kernels ignore the floating-point mode of the threads that run them, and leave it as it was."""

import ctypes
import platform

import numpy as np
import pytest
from isolation import linux_only
from support import assert_same, everywhere, sample

import blockops as bo

TOWARD_ZERO = 0xC00 if platform.machine() == "x86_64" else 0xC00000


def sum_of_rows(x):
    grad = bo.SparseBlocks.from_blocks(99, [(range(len(x)), x)], grad_sums=[x[0]])
    return bo.dropout_backward(grad, 0.25, seed=1)[0].grad_sum


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        lambda x: bo.dropout(x, 0.25, seed=1),
        lambda x: bo.gaussian_noise(x, 0.25, seed=1),
        lambda x: bo.avg_pool(x[None], 3),
        lambda x: bo.avg_pool(x[None, :, ::-1], 3),
        lambda x: bo.sequence_pool(x.reshape(1, -1, 70), lengths=[x.size // 70]),
        sum_of_rows,
        lambda x: np.stack([bo.dropout(x.astype("d"), p, seed=1) for p in (0.1, 0.3)]),
        lambda x: np.stack([bo.dropout(x, p, seed=1) for p in (0.1, 0.3, 0.4)]),
        lambda x: bo.alpha_dropout(x.astype("d"), 0.1, seed=1),
        lambda x: bo.dropout_add(x.astype("d"), x.astype("d"), 0.1, seed=1),
        lambda x: bo.gaussian_dropout(x.astype("d"), 0.1, seed=1),
        lambda x: bo.gaussian_noise(x, 0.1, seed=1),
        lambda x: bo.drop_block(x[None], 0.1, 3, seed=1),
        lambda x: bo.lp_pool(x[None].astype("d"), 10, 3),
    ],
)
def test_the_callers_rounding_changes_no_result(call):
    x, libm = sample((20, 7000)), ctypes.CDLL("libm.so.6")
    expected, three = call(x), np.float32(3)
    nearest = np.float32(1) / three
    libm.fesetround(TOWARD_ZERO)
    try:
        actual = everywhere(call, x)
        assert np.float32(1) / three < nearest
    finally:
        libm.fesetround(0)
    assert_same(actual, expected)
