"""The adapter has the core's refusals, and its care for long sums."""

import sys

import dask.array as da
import numpy as np
import pytest
from support import OnlyDLPack, assert_same, sample
from wrong_arguments import assert_all_are_refused

import blockops as bo
import blockops.dask as bd
from blockops import reference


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


@pytest.mark.parametrize("chunks", [1, 2, 3, 4])
def test_masked_chunks_under_a_plain_meta(chunks):
    def hidden(missing):
        values = da.from_array(np.array([1.0, -9999, 3, 5]), chunks)
        return values.map_blocks(np.ma.masked_equal, missing, meta=np.empty(0))

    for call in [
        lambda x: bd.block_reduce(x, 4),
        lambda x: bd.max_pool(x, 3, 1, axes=0),
        lambda x: bd.adaptive_avg_pool(x, 3, axes=0),
        lambda x: bd.avg_pool_backward(x, 8, 2, axes=0),
        lambda x: bd.dropout(x, seed=0),
        lambda x: bd.dropout_add(np.ones(4), x, seed=0),
        lambda x: bo.avg_pool(x, 4, axes=0),
        lambda x: reference.avg_pool(x, 4, axes=0),
    ]:
        with pytest.raises(TypeError, match="masked"):
            np.asarray(call(hidden(-9999)))
    assert bd.block_reduce(hidden(0), 4).compute().tolist() == [-2497.5]
    assert [library.block_reduce(hidden(-9999), 4).tolist() for library in (bo, reference)] == [[3], [3]]


@pytest.mark.parametrize("chunks", [1, 3, 4, 8])
def test_true_stored_as_any_byte(chunks):
    x = da.from_array(np.uint8([1, 255, 7, 0, 255, 255, 1, 128]).view(bool), chunks)
    assert bd.block_reduce(x, 4, "sum").compute().tolist() == [3, 4]
    assert bd.global_avg_pool(x, axes=0, dtype=float).compute().tolist() == [0.875]
    for pool, first in [(bd.max_pool, [0, 4]), (bd.min_pool, [3, 4])]:
        assert pool(x, 4, axes=0, return_argmax=True)[1].flat_indices().compute().tolist() == first


@pytest.mark.parametrize("chunks", [1, 2, 3])
@pytest.mark.parametrize("reduction", ["mean", "sum", "max"])
def test_chunks_of_a_wider_dtype_than_declared_are_not_truncated(chunks, reduction):
    """netCDF4 declares a packed variable's integers, and gives floats."""
    values = np.array([0.5, 1.5, 2.5, 4, 0.25, 0.75])
    x = da.from_array(values, chunks).map_blocks(np.asarray, meta=np.empty(0, "i2"))
    expected = getattr(values.reshape(3, 2), reduction)(1).tolist()
    try:
        assert bd.block_reduce(x, 2, reduction).compute().tolist() == expected
    except TypeError as error:
        assert "declares int16, but a chunk holds float64" in str(error)
    assert (
        bd.block_reduce(x.map_blocks(np.asarray, dtype="float64"), 2, reduction).compute().tolist()
        == expected
    )
