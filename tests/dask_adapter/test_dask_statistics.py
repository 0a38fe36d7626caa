"""Every statistic of blocks and moving windows is that of one process, for any chunks."""

import dask.array as da
import numpy as np
import pytest
from dask_support import random_chunks
from support import FLOATS, INTEGERS, MOVING, STATISTICS, assert_statistic, pick, with_gaps

import blockops as bo
import blockops.dask as bd


@pytest.mark.parametrize("seed", range(120))
def test_any_chunks(seed):
    rng = np.random.default_rng([23, seed])
    shape = rng.integers(seed % 10 > 0, 14, rng.integers(1, 4)).tolist()
    name, reduction = (
        ("block_reduce", pick(rng, *STATISTICS)) if seed % 2 else ("moving_reduce", pick(rng, *MOVING))
    )
    x, options = with_gaps(rng, shape, pick(rng, *FLOATS[:3], *INTEGERS), reduction)
    options |= {"edge": pick(rng, "partial", "trim")} if seed % 2 else {"center": rng.random() < 0.5}
    sizes = [pick(rng, 1, 2, 3, 4, 9, 20) for _ in shape]
    lazy = getattr(bd, name)(
        da.from_array(x, random_chunks(rng, shape), asarray=False), sizes, reduction, **options
    )
    expected = getattr(bo, name)(x, sizes, reduction, **options)
    assert (lazy.shape, lazy.dtype, type(lazy._meta)) == (expected.shape, expected.dtype, type(expected))
    if expected.size:
        assert_statistic(reduction, lazy.compute(scheduler="sync"), expected, x)


def test_moving_windows_keep_the_chunks():
    x = da.ones((30, 8), chunks=(4, 5))
    assert bd.moving_reduce(x, (11, 3), center=True).chunks == x.chunks


@pytest.mark.parametrize("function", [bd.block_reduce, bd.moving_reduce])
def test_errors_come_as_the_graph_is_built(function):
    x = da.ones(9, dtype="u1", chunks=4)
    with pytest.raises(ValueError, match="nodata is 300"):
        function(x, 2, nodata=300)
    with pytest.raises(TypeError, match="min_count=2"):
        function(x, 2, min_count=2)
