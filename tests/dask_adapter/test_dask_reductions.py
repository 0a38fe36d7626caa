"""Blocks, the minimum, integers and skip_nan, for any chunking."""

import ml_dtypes
import numpy as np
import pytest
from support import BFLOAT16, FLOATS, INTEGERS, assert_close, assert_same, pick, sample

import blockops as bo

da = pytest.importorskip("dask.array")

from dask_support import computed  # noqa: E402

import blockops.dask as bd  # noqa: E402


def random_case(seed, ranks):
    """An array, its lazy twin in uneven chunks of which some are empty, and the options of a sum."""
    rng = np.random.default_rng([15, seed])
    rank = pick(rng, *ranks)
    shape = rng.integers(0 if seed % 20 == 0 else 1, [1, 60, 20, 9, 7][rank], rank).tolist()
    x = sample(shape, pick(rng, *FLOATS, *INTEGERS), rng, seed % 4 == 0)
    if x.dtype in FLOATS and seed % 2:
        x[rng.random(shape) < pick(rng, 0.2, 0.9)] = np.nan
    cuts = [sorted(rng.integers(0, size + 1, rng.integers(0, [0, 9, 5, 3, 3][rank]))) for size in shape]
    chunks = tuple(tuple(np.diff([0, *own, size]).tolist()) for own, size in zip(cuts, shape, strict=True))
    options = {"skip_nan": seed % 3 > 0, "dtype": pick(rng, *FLOATS[:2], *[None] * 4 * (x.dtype != bool))}
    return rng, x, da.from_array(x, chunks=chunks), options


@pytest.mark.parametrize("seed", range(120))
def test_block_reduce(seed):
    rng, x, lazy, options = random_case(seed, (0, 1, 1, 2, 2, 2, 3, 3, 4))
    sizes = [pick(rng, 1, 2, 3, 7, 100) for _ in x.shape]
    for reduction in ("mean", "sum"):
        expected = bo.block_reduce(x, sizes, reduction, **options)
        assert_close(computed(bd.block_reduce(lazy, sizes, reduction, **options)), expected, 10)
    for reduction in ("max", "min"):
        expected = bo.block_reduce(x, sizes, reduction, skip_nan=options["skip_nan"])
        assert_same(computed(bd.block_reduce(lazy, sizes, reduction, skip_nan=options["skip_nan"])), expected)


@pytest.mark.parametrize("seed", [seed for seed in range(80) if seed % 20])
def test_windows(seed):
    rng, x, lazy, options = random_case(seed, (1, 2))
    axes = {"axes": range(x.ndim)}
    window = pick(rng, (3, 2, 1), (4, 1, "same"), (x.shape,), (5, 5, 0, 1, True))
    for name, arguments in [("avg_pool", window), ("adaptive_avg_pool", [3]), ("global_avg_pool", [])]:
        y = computed(getattr(bd, name)(lazy, *arguments, **axes, **options))
        assert_close(y, getattr(bo, name)(x, *arguments, **axes, **options), 4)
    extremum = {"skip_nan": options["skip_nan"], "return_argmax": True, **axes}
    for name, arguments in [("min_pool", window), ("max_pool", window), ("adaptive_max_pool", [3])]:
        y, argmax = getattr(bd, name)(lazy, *arguments, **extremum)
        expected = getattr(bo, name)(x, *arguments, **extremum)
        assert_same((computed(y), argmax.compute()), expected)
        grad = np.ones(y.shape)
        assert_same(computed(bd.max_pool_backward(grad, argmax)), bo.max_pool_backward(grad, expected[1]))


@pytest.mark.parametrize("seed", [seed for seed in range(40) if seed % 20])
def test_lp_pool(seed):
    rng, x, lazy, _ = random_case(seed, (1, 2))
    x = sample(x.shape, pick(rng, *FLOATS), rng)
    lazy, axes = da.from_array(x, lazy.chunks), range(x.ndim)
    window = pick(rng, 0.5, 2, 3), *pick(rng, (3, 2, 1), (2, 1, "same", 1), (x.shape,), (2, 3, 0, 1, True))
    y = bo.lp_pool(x, *window, axes=axes)
    assert_close(computed(bd.lp_pool(lazy, *window, axes=axes)), y)
    grad = sample(y.shape, y.dtype)
    dx = bd.lp_pool_backward(da.from_array(grad, 4), lazy, *window, axes=axes)
    assert dx.chunks == lazy.chunks
    assert_close(computed(dx), bo.lp_pool_backward(grad, x, *window, axes=axes))


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8"), BFLOAT16], ids=str)
@pytest.mark.parametrize("chunks", [1, 3, 7])
@pytest.mark.parametrize("skip_nan", [False, True])
def test_a_mean_of_finite_values_is_finite(dtype, chunks, skip_nan):
    big, x = ml_dtypes.finfo(dtype).max, np.ones((5, 24), dtype)
    x[0], x[1], x[2, :12], x[2, 12:], x[3, 5] = big, -big, big, 0, np.inf
    lazy, expected = da.from_array(x, (2, chunks)), np.array([big, -big, big / 2, np.inf, 1], dtype)[:, None]
    assert_close(computed(bd.block_reduce(lazy, (1, 24), skip_nan=skip_nan)), expected)
    assert_close(computed(bd.global_avg_pool(lazy, axes=1, skip_nan=skip_nan)), expected)
    assert np.isinf(computed(bd.block_reduce(lazy[:3], (1, 24), "sum")).astype(float)).all()


def test_each_setting_gives_other_keys():
    x = da.ones((8, 8), chunks=3, dtype=np.float32)
    results = [
        *(bd.block_reduce(x, 2, reduction) for reduction in ("mean", "sum", "max", "min")),
        *(
            pool(x, 2, axes=(0, 1), skip_nan=skips)
            for pool in (bd.max_pool, bd.min_pool, bd.avg_pool)
            for skips in (0, 1)
        ),
        bd.block_reduce(x, 2, skip_nan=True),
        bd.block_reduce(x, 2, dtype=float),
        bd.block_reduce(x, (2, 1)),
        bd.avg_pool(x, 2, axes=(0, 1), dtype=float),
    ]
    assert len({result.name for result in results}) == len(results)


def test_no_task_holds_a_block_that_is_larger_than_the_chunks(monkeypatch):
    from blockops._dask import graph

    largest = []
    assemble = graph.assemble
    monkeypatch.setattr(
        graph, "assemble", lambda *args: largest.append((part := assemble(*args)).size) or part
    )
    assert (
        bd.block_reduce(da.ones((40, 40), chunks=10, dtype="u1"), 40, "sum").compute(scheduler="sync") == 1600
    )
    assert max(largest) == 100


def test_errors_come_when_the_graph_is_built():
    with pytest.raises(TypeError, match="mean of bool"):
        bd.block_reduce(da.ones(4, dtype=bool), 2)
    with pytest.raises(ValueError, match="one entry for each axis"):
        bd.block_reduce(da.ones(4), (2, 2))
    with pytest.raises(TypeError, match="divisor_override"):
        bd.avg_pool(da.ones(4, dtype=int), 2, axes=0, divisor_override=3)
