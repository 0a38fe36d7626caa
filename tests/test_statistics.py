"""The mode, the median, the variance and the count, with gaps, in blocks and in moving windows."""

import itertools
import statistics
from fractions import Fraction

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    MOVING,
    STATISTICS,
    assert_close,
    assert_same,
    assert_statistic,
    backend,
    everywhere,
    forced,
    pick,
    random_view,
    sample,
    traced,
    with_gaps,
)

import blockops as bo
from blockops import _kernels, reference

nan, inf = np.nan, np.inf


@pytest.mark.parametrize("library", [bo, reference])
def test_known_values(library):
    def check(expected, dtype, function, values, *arguments, own=None, **options):
        assert_same(
            function(np.array(values, own or dtype), *arguments, **options), np.array(expected, dtype)
        )

    blocks, moving = library.block_reduce, library.moving_reduce
    check([7, 3, 4], "u4", blocks, [7, 7, 2, 9, 5, 3, 5, 3, 4], 4, "mode")
    check([2**63 + 1], "u8", blocks, [2**63 + 1, 2**63 + 1, 2**63, 0], 4, "mode")
    check([6, 0], "i2", blocks, [0, 0, 0, 6, 0, 0, 0, 0], 4, "mode", nodata=0)
    check([0, nan], "f4", blocks, [-0.0, 0, -1, -2, 1, 1, 1, nan], 4, "mode")
    check([3], "f8", blocks, [1, 9, 2, 4], 4, "median")
    check([2], "u1", blocks, [1, 9, 2, 3], 4, "median")
    assert_same(blocks(np.uint8([1, 9, 2, 3]), 4, "median", dtype="f4"), np.float32([2.5]))
    check([0.5], "f8", blocks, [True, False], 2, "median", own=bool)
    check([2], "f4", blocks, [1, nan, 5, 2], 4, "median", skip_nan=True)
    check([3e38, 1e-45], "f4", blocks, [3e38, 3e38, 1e-45, 1e-45], 2, "median")
    check([0.5], "f4", blocks, [10000.5, 10001.5], 2, "std")
    check([0.25], "f8", blocks, [2**63, 2**63 + 1], 2, "var", own="u8")
    check([2, nan], "f4", blocks, [1, 3, 5], 2, "var", ddof=1)
    raster = [-9999, 4, 7, -9999, -9999, -9999, -9999, -9999]
    check([6, -9999], "i2", blocks, raster, 4, nodata=-9999.0)
    check([11, -9999], "i8", blocks, raster, 4, "sum", nodata=-9999, own="i2")
    check([2, 0], "i8", blocks, raster, 4, "count", nodata=-9999, own="i2")
    check([2, 1], "i8", blocks, [1, nan, nan], 2, "count", own="f4")
    check([nan, 3.5], "f8", blocks, [1, nan, 3, 4], 2, skip_nan=True, min_count=2)
    check([1, nan], "f8", blocks, [1, nan, nan], 2, "sum", nodata=nan)
    check([3e38, 0.1], "f4", blocks, [3e38, 0.1, 3e38, 0.1], 3, nodata=0.1)
    check([2], "f8", blocks, [1, 2, 3, 4, 8], 3, edge="trim")
    check([], "f8", blocks, [1, 2], 3, edge="trim")
    check([[2], [4]], "f8", blocks, [[1, 2], [4, nan]], {-1: 2}, np.nanmax, edge="exact")
    check([1, 3, 6, 12], "f8", moving, [1, 2, 4, 8], 2, "sum")
    check([1, 3, 6, 12], "f8", moving, [1, 2, 4, 8], 2, "sum", center=True)
    check([2, 4, 8, 8], "f8", moving, [1, 2, 4, 8], 3, np.max, center=True)
    check([1, 3, 7, 15], "f8", moving, [1, 2, 4, 8], 2**70, "sum")


def in_any_layout(rng, x):
    if not np.ma.isMaskedArray(x):
        return random_view(rng, x)
    return np.ma.MaskedArray(random_view(rng, x.data), pick(rng, x.mask, random_view(rng, x.mask)))


@pytest.mark.parametrize("seed", range(300))
def test_random_blocks(seed):
    rng = np.random.default_rng([21, seed])
    rank, dtype = pick(rng, 1, 2, 2, 2, 3, 3, 4, 6), pick(rng, *FLOATS, *FLOATS[:2], *INTEGERS)
    shape = rng.integers(1, [3000, 30, 14, 9, 0, 5][rank - 1], rank).tolist()
    shape[-1] *= pick(rng, 1, 12) if rank in (2, 3) else 1
    sizes = [pick(rng, 1, 2, 2, 2, 3, 4, 7, 16, 40, size) for size in shape]
    for reduction in rng.permutation(STATISTICS)[:4].tolist():
        x, options = with_gaps(rng, shape, dtype, reduction)
        options["edge"] = pick(rng, "partial", "partial", "trim")
        y = everywhere(bo.block_reduce, in_any_layout(rng, x) if seed % 2 else x, sizes, reduction, **options)
        assert_statistic(reduction, y, reference.block_reduce(x, sizes, reduction, **options), x)


@pytest.mark.parametrize("seed", range(150))
def test_random_windows(seed):
    rng = np.random.default_rng([22, seed])
    rank, dtype = pick(rng, 1, 1, 2, 2, 2, 3, 4, 5), pick(rng, *FLOATS, *FLOATS[:2], *INTEGERS)
    shape = rng.integers(1, [1500, 50, 14, 7, 5][rank - 1], rank).tolist()
    window = [pick(rng, 1, 2, 3, 3, *[(40, 200), (8, 15), (5,), (4,), (2,)][rank - 1]) for _ in shape]
    for reduction in rng.permutation(MOVING)[:3].tolist():
        x, options = with_gaps(rng, shape, dtype, reduction)
        options["center"] = rng.random() < 0.5
        y = everywhere(
            bo.moving_reduce, in_any_layout(rng, x) if seed % 2 else x, window, reduction, **options
        )
        assert_statistic(reduction, y, reference.moving_reduce(x, window, reduction, **options), x)


@pytest.mark.parametrize("dtype", FLOATS[:2] + INTEGERS[1::2], ids=str)
@pytest.mark.parametrize("reduction", ["mean", "min", "var"])
def test_every_method_leaves_out_gaps(reduction, dtype):
    rng, taken = np.random.default_rng(0), set()
    for shape, sizes in [
        ((5, 71), 2),
        ((9, 64), 4),
        ((7, 107), (3, 7)),
        ((6, 45, 3), (2, 3, 1)),
        ((3, 300), (1, 70)),
    ]:
        x = np.ma.MaskedArray(sample(shape, dtype), rng.random(shape) < 0.4)
        options = {"nodata": x.data.flat[3].item(), "min_count": 2}
        expected = reference.block_reduce(x, sizes, reduction, **options)
        for method, isa in itertools.product(_kernels.METHODS, bo.available_isas()):
            with forced(method, isa):
                assert_statistic(reduction, bo.block_reduce(x, sizes, reduction, **options), expected, x)
            taken.add(_kernels.take_trace()["method"])
    assert taken >= {"fold", "separable", "reduce"}


@pytest.mark.parametrize("dtype", ["i1", "u2", "f4", "u8"])
def test_selection_at_each_size_of_block(isa, dtype):
    """The sizes lie on each side of every limit. The greatest value has the key of an invalid element."""
    rng = np.random.default_rng(0)
    greatest = inf if dtype == "f4" else np.iinfo(dtype).max
    for taps in [*range(1, 19), 31, 32, 33, 100, 128, 129, 255, 256, 257, 5000]:
        x = rng.choice(np.append(sample(taps // 2 + 1, dtype), np.array([greatest] * 2, dtype)), (5, taps))
        mask = rng.random(x.shape) < 0.3
        modes = bo.block_reduce(np.ma.MaskedArray(x, mask), (1, taps), "mode").ravel().tolist()
        rows = [row[~gone].tolist() for row, gone in zip(x, mask, strict=True)]
        assert modes == [min(statistics.multimode(row), default=None) for row in rows]
        medians = bo.block_reduce(x, (1, taps), "median", dtype=float).ravel()
        assert_same(medians, np.median(x.astype(float), axis=1))


@pytest.mark.parametrize("values", ["sorted", "reversed", "organ pipe", "constant"])
def test_a_huge_block_in_any_order(values):
    rising = np.arange(400_001, dtype=np.int32)
    x = {
        "sorted": rising,
        "reversed": rising[::-1],
        "organ pipe": abs(rising - 200_000),
        "constant": 0 * rising,
    }[values]
    assert bo.block_reduce(x, x.size, "median").item() == np.median(x)
    assert bo.block_reduce(x, x.size, "mode").item() == np.bincount(x).argmax()


@pytest.mark.parametrize("size", [2, 16, 300, 100_000])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("f4", 2**23), ("f8", 2**52), ("i4", -(2**31)), ("u8", 2**64 - 100)]
)
def test_an_offset_costs_the_variance_no_accuracy(dtype, offset, size):
    small = np.random.default_rng(0).integers(0, 9, size)
    x = small.astype(dtype) + np.array(offset, dtype)
    exact = float(statistics.pvariance(map(Fraction, small.tolist())))
    tolerance = 1e-6 if dtype == "f4" else 1e-12
    assert bo.block_reduce(x, size, "var").item() == pytest.approx(exact, tolerance)
    assert bo.moving_reduce(x, size, "var")[-1] == pytest.approx(exact, tolerance)
    assert not bo.moving_reduce(
        np.full(size, offset + 0.1 if "f" in dtype else offset, dtype), 50, "std"
    ).any()


@pytest.mark.parametrize("spoiler", [1e300, inf, nan])
@pytest.mark.parametrize("reduction", ["mean", "sum", "max", "std"])
def test_one_value_does_not_spoil_later_windows(reduction, spoiler):
    x = sample(2000, "f8")
    clean, x[700] = bo.moving_reduce(x, 100, reduction), spoiler
    spoiled = bo.moving_reduce(x, 100, reduction)
    assert not (spoiled[700:800] == clean[700:800]).any()
    assert_same(np.delete(spoiled, np.s_[700:800]), np.delete(clean, np.s_[700:800]))


@pytest.mark.parametrize("reduction", ["mean", "max", "std", "median", "mode", "count"])
def test_gaps_take_no_temporary_of_the_whole(reduction):
    x = np.ma.MaskedArray(np.ones((2000, 4000), "i2"), True)[:, ::-1]
    with backend(bo.isa(), 1):
        assert traced(bo.block_reduce, x, 4, reduction, nodata=0)["temporary_bytes"] < x.nbytes / 8


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_masked_arrays(dtype):
    x = np.ma.MaskedArray([1, 2, 9, 9, 5], [0, 1, 1, 1, 0], dtype, fill_value=-1)
    y = bo.block_reduce(x, 2)
    assert (y.tolist(), y.filled().tolist()) == ([1, None, 5], [1, -1, 5])
    assert bo.block_reduce(x, 2, "count").tolist() == [1, 0, 1]
    assert bo.block_reduce(np.ma.MaskedArray([1, 2, 3]), 2, min_count=2).tolist() == [2, None]
    assert bo.moving_reduce(x, 2, "max", out=x) is x
    assert x.tolist() == [1, 1, None, None, 5]

    class Variable:
        """As netCDF4's."""

        shape = (5,)

        def __array__(self, dtype=None, copy=None):
            return x

    assert bo.block_reduce(Variable(), 2).tolist() == [1, None, 5]


@pytest.mark.parametrize("name", ["mean", "sum", "max", "min", "var", "std", "median"])
def test_numpys_functions_stand_for_names(name):
    x = sample((6, 8))
    x[0, 0] = nan
    for function in (getattr(np, name), getattr(np, f"nan{name}")):
        assert_close(bo.block_reduce(x, 2, function), function(x.reshape(3, 2, 4, 2), axis=(1, 3)))


class Unread:
    shape = (4, 6)

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it was read")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"size": {2: 2}}, ValueError, "each axis of (block_size|window)"),
        ({"size": {1: 2, -1: 2}}, ValueError, "twice"),
        ({"size": {"x": 2}}, TypeError, "each axis of"),
        ({"size": {0: 0}}, ValueError, "(block_size|window) must be at least 1"),
        ({"reduction": "prod"}, ValueError, "reduction must be"),
        ({"reduction": []}, ValueError, "reduction must be"),
        ({"nodata": "none"}, TypeError, "nodata"),
        ({"nodata": [1, 2]}, TypeError, "nodata"),
        ({"min_count": -1}, ValueError, "min_count"),
        ({"min_count": 1.5}, TypeError, "min_count"),
        ({"ddof": 1}, ValueError, "ddof"),
        ({"reduction": "var", "ddof": -1}, ValueError, "ddof"),
        ({"out": np.empty(3)}, ValueError, "out must have shape"),
    ],
)
@pytest.mark.parametrize("function", [bo.block_reduce, bo.moving_reduce])
def test_refusals_come_before_reading(function, arguments, error, cause):
    arguments = dict(arguments)
    with pytest.raises(error, match=cause):
        function(Unread(), arguments.pop("size", 2), **arguments)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: bo.block_reduce(Unread(), 4, edge="exact"), ValueError, r"edge='exact'.* \(4, 6\)"),
        (lambda x: bo.block_reduce(Unread(), 4, edge="pad"), ValueError, "edge must be"),
        (lambda x: bo.moving_reduce(Unread(), 4, "median"), ValueError, "reduction must be"),
        (lambda x: bo.moving_reduce(Unread(), 4, center="yes"), TypeError, "center"),
        (lambda x: bo.block_reduce(x, 2, nodata=-1), ValueError, "nodata is -1, which uint8 cannot hold"),
        (lambda x: bo.block_reduce(x, 2, nodata=0.5), ValueError, "nodata"),
        (lambda x: bo.block_reduce(x, 2, nodata=nan), ValueError, "nodata"),
        (lambda x: bo.block_reduce(x.astype("f2"), 2, nodata=1e6), ValueError, "float16 cannot hold"),
        (lambda x: bo.block_reduce(x, 2, min_count=3), TypeError, "min_count=3"),
        (lambda x: bo.moving_reduce(x, 2, "max", min_count=2), TypeError, "min_count=2"),
        (
            lambda x: bo.block_reduce(x / 2, 2, "count", nodata=0.5, min_count=1),
            TypeError,
            "int64 cannot hold",
        ),
        (lambda x: bo.block_reduce(x, 2, "mode", dtype=float), ValueError, "dtype is for"),
        (lambda x: bo.moving_reduce(np.ma.array(x), 2, out=x), TypeError, "out must be one too"),
        (lambda x: bo.block_reduce(x, 1, nodata=7, out=np.empty(x.shape)), TypeError, "out must have dtype"),
        (
            lambda x: bo.block_reduce(x.astype("i4"), 2, nodata=99999, dtype="f2", min_count=0),
            TypeError,
            "float16 cannot",
        ),
        (
            lambda x: bo.block_reduce(np.ma.array(x), 1, out=np.ma.array(x, mask=True, hard_mask=True)),
            ValueError,
            "hard",
        ),
        (lambda x: bo.moving_reduce(np.ones((2,) * 16), 2), ValueError, "window may have 4096"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call(np.ones((4, 5), np.uint8))
