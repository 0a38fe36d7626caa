"""Blocks and moving windows agree with the libraries that users have today."""

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import blockops as bo

NAMES = "mean", "sum", "max", "min", "var", "std"
WINDOWS = 1, 2, 7, 64


def with_nans(shape):
    x = sample(shape, "f8")
    x[sample(shape, bool)] = np.nan
    return x


@pytest.mark.parametrize("name", NAMES)
def test_bottleneck(name):
    function, x = getattr(pytest.importorskip("bottleneck"), f"move_{name}"), with_nans((70, 300))
    for window in WINDOWS:
        for axis, least in [(0, 1), (1, window), (1, window // 2 + 1)]:
            y = bo.moving_reduce(x, {axis: window}, name, skip_nan=True, min_count=least)
            # Its running sums drift, and a root magnifies that near 0.
            assert_close(y, function(x, window, least, axis), 1e6)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("name", [*NAMES, "count"])
def test_pandas(name, center):
    x = with_nans(500)
    series, ddof = pytest.importorskip("pandas").Series(x), int(name in ("var", "std"))
    for window in WINDOWS:
        least = 0 if name == "count" else min(2, window)
        y = bo.moving_reduce(x, window, name, center=center, skip_nan=True, min_count=least, ddof=ddof)
        assert_close(y.astype(float), getattr(series.rolling(window, least, center), name)().to_numpy(), 1e4)


@pytest.mark.parametrize("window", [3, 4, (2, 9, 1, 5)])
def test_scipy(window):
    ndimage, x = pytest.importorskip("scipy.ndimage"), sample((6, 20, 7, 30), "f8")
    for name, function in [("max", ndimage.maximum_filter), ("min", ndimage.minimum_filter)]:
        assert_same(bo.moving_reduce(x, window, name, center=True), function(x, window, mode="nearest"))
    sums, counts = (ndimage.uniform_filter(each, window, mode="constant") for each in (x, np.ones_like(x)))
    assert_close(bo.moving_reduce(x, window, center=True), sums / counts)


@pytest.mark.parametrize("function", [np.sum, np.mean, np.max, np.median, np.nanmedian, np.nanstd])
def test_scikit_image(function):
    x = with_nans((24, 30, 3)) + 1
    expected = pytest.importorskip("skimage.measure").block_reduce(x, (4, 5, 1), function)
    assert_close(bo.block_reduce(x, (4, 5, 1), function), expected)
