"""The adapter has the core's refusals, and its care for long sums."""

import sys

import dask.array as da
import numpy as np
import pytest
from support import OnlyDLPack, assert_same, sample
from wrong_arguments import assert_all_are_refused

import blockops as bo
import blockops.dask as bd


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets a Linux limit")
def test_wrong_arguments():
    assert_all_are_refused("blockops.dask", 0, least_calls=20)


def test_many_windows_share_one_maximum():
    y, argmax = bd.adaptive_max_pool(
        da.from_array(np.float32([[[0, 1, 0]]]), chunks=1), 2**16, return_argmax=True
    )
    dx = bd.max_pool_backward(da.full_like(y, 0.1), argmax).compute()
    np.testing.assert_allclose(dx.ravel(), 0.1 * np.array([21845, 21846, 21845]), 1e-6)


def test_a_factor_outside_float32_is_refused_before_computing():
    x = da.zeros((1, 1, 4), dtype=np.float32, chunks=1)
    with pytest.raises(ValueError, match="divisor_override"):
        bd.avg_pool(x, 4, divisor_override=1e-50)
    with pytest.raises(ValueError, match="divisor_override"):
        bd.avg_pool_backward(x, (1, 1, 16), 4, divisor_override=1e-50, chunks=1)
    with pytest.raises(ValueError, match="coefficients"):
        bd.alpha_dropout(x, seed=0, coefficients=(1e39, 0, 0))


def test_an_object_with_only_dlpack_is_an_array():
    x = sample((2, 3, 4))
    wrapped = OnlyDLPack(x)
    wrapped.dtype = "of its own kind"
    actual = bd.dropout_add(wrapped, wrapped, seed=0, sample_ids=OnlyDLPack([5, 1])).compute()
    assert_same(actual, bo.dropout_add(x, x, seed=0, sample_ids=[5, 1]))
