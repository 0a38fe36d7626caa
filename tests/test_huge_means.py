"""A mean of finite values is finite, though their sum is not."""

import ml_dtypes
import numpy as np
import pytest
from support import BFLOAT16, assert_close, assert_same_bits, channels_last_view, everywhere, sample

import blockops as bo

WIDE_FLOATS = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8"), BFLOAT16], ids=str)


@pytest.mark.parametrize(("value", "size"), [(np.finfo("f4").min, 2), (9.96921e36, 6)])
def test_a_block_of_fill_values(value, size):
    x = np.full((size, size), value, np.float32)
    assert bo.block_reduce(x, size)[0, 0] == x[0, 0]


@WIDE_FLOATS
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view, lambda x: x[..., ::-1]])
@pytest.mark.parametrize("window", [(2,), (3, 1, 1), (9, 1, 4), ((20, 30),)], ids=str)
@pytest.mark.parametrize("skip_nan", [False, True])
def test_windows_of_the_largest_value_leave_the_others_their_bits(dtype, layout, window, skip_nan):
    x, options = layout(sample((2, 9, 20, 30), dtype)), {"count_include_pad": False, "skip_nan": skip_nan}
    x[1, 0, 0, :2] = np.inf, np.nan
    before, x[0] = bo.avg_pool(x, *window, **options), ml_dtypes.finfo(dtype).max
    y = everywhere(bo.avg_pool, x, *window, **options)
    assert_close(y[0], np.full_like(y[0], x[0, 0, 0, 0]))
    assert_same_bits(y[1], before[1])


@WIDE_FLOATS
def test_huge_values_cancel(dtype):
    big = ml_dtypes.finfo(dtype).max
    x = np.array([[big, -big], [big, -big], [6, 6]], dtype)
    assert bo.block_reduce(x[:2], 2).tolist() == bo.block_reduce(x[:2].T.copy(), 2).tolist() == [[0]]
    assert np.isinf(bo.block_reduce(x[:2], (2, 1), "sum").astype(float)).all()


@WIDE_FLOATS
@pytest.mark.parametrize(("steps", "features"), [(5, 1), (40, 300), (70_000, 2)])
def test_sequences(dtype, steps, features):
    x, mask = sample((3, steps, features), dtype), np.arange(3 * steps).reshape(3, -1) % 4 > 0
    mask[2] = False
    before, x[0] = bo.sequence_pool(x, mask=mask), ml_dtypes.finfo(dtype).min
    y = everywhere(bo.sequence_pool, x, mask=mask)
    assert_close(y[0], x[0, 0], 4)
    assert_same_bits(y[1:], before[1:])
