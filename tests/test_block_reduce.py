"""Blocks along any axes, exact means of integers, and leaving out NaNs."""

from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_close, assert_same, everywhere, pick, random_view, sample

import blockops as bo
from blockops import reference

nan, inf = np.nan, np.inf
REDUCTIONS = "mean", "sum", "max", "min"


def vector(values, dtype=np.float32):
    return np.array(values, dtype).reshape(1, 1, -1)


@pytest.mark.parametrize("library", [bo, reference])
def test_known_values(library):
    assert_same(library.min_pool(vector([0, 200, 9, 7], "u1"), 2), vector([0, 7], "u1"))
    assert_same(library.avg_pool(vector([250, 254, 1, 2, 2, 3], "u1"), 2), vector([252, 2, 2], "u1"))
    assert_same(library.avg_pool(vector([-128, -127], "i1"), 2), vector([-128], "i1"))
    assert_same(library.avg_pool(vector([2**62 + 1, 2**62 + 3], "i8"), 2), vector([2**62 + 2], "i8"))
    assert_same(library.avg_pool(vector([1, 2], "u1"), 2, dtype="f4"), vector([1.5]))
    assert_same(library.global_avg_pool(vector([1, 0, 0, 0], bool), dtype=float), vector([0.25], float))

    gaps = vector([2, nan, 4, 8, nan, nan, inf, nan, -inf, nan])
    assert_same(library.avg_pool(gaps, 2, skip_nan=True), vector([2, 6, nan, inf, -inf]))
    assert_same(library.max_pool(gaps, 2, skip_nan=True), vector([2, 8, nan, inf, -inf]))
    assert_same(library.min_pool(gaps, 2, skip_nan=True), vector([2, 4, nan, inf, -inf]))
    assert_same(library.block_reduce(gaps, 2, "sum", skip_nan=True), vector([2, 12, 0, inf, -inf]))
    # Padding counts, but is no number.
    assert_same(library.avg_pool(vector([6, nan, nan, nan]), 3, 3, 1, skip_nan=True), vector([3, nan]))

    edge = np.array([1.0, 2, 3, 4, 8])
    assert_same(library.block_reduce(edge, 3), np.array([2.0, 6]))
    assert_same(library.block_reduce(edge, 3, "sum"), np.array([6.0, 12]))
    apart = library.block_reduce(np.arange(16.0).reshape(2, 2, 2, 2), (2, 1, 1, 2))
    assert_same(apart.ravel(), np.array([4.5, 6.5, 8.5, 10.5]))
    assert library.max_pool(np.ones((2, 7)), 3, ceil_mode=True, axes=(0, 1)).shape == (1, 3)
    assert_same(library.block_reduce(np.float32(3), 2), np.array(3, np.float32))
    assert_same(library.block_reduce(np.ones((0, 5), "u1"), 2, "sum"), np.ones((0, 3), np.uint64))
    assert_same(library.block_reduce(edge, 2**70, "min"), np.array([1.0]))


@pytest.mark.parametrize("seed", range(200))
def test_random_blocks(seed):
    rng = np.random.default_rng([13, seed])
    rank = int(rng.integers(1, 7))
    shape = rng.integers(1, [3000, 300, 40, 14, 8, 6][rank - 1], rank).tolist()
    sizes = [pick(rng, 1, 2, 2, 3, 4, 16, size) for size in shape]
    x = sample(shape, pick(rng, *FLOATS, *INTEGERS), rng, seed % 3 == 0)
    view = random_view(rng, x) if seed % 2 else x
    for reduction in REDUCTIONS:
        is_sum = reduction in ("mean", "sum")
        dtype = pick(rng, *FLOATS[:2], *[None] * 3 * (x.dtype != bool)) if is_sum else None
        options = {"skip_nan": seed % 6 == 0, "dtype": dtype}
        y, expected = (
            everywhere(bo.block_reduce, view, sizes, reduction, **options),
            reference.block_reduce(x, sizes, reduction, **options),
        )
        if is_sum:
            assert_close(y, expected, 10)
        else:
            assert_same(y, expected)


@pytest.mark.parametrize("dtype", INTEGERS[1:5], ids=str)
@pytest.mark.parametrize("channels", [1, 3, 20])
def test_images_of_narrow_integers(dtype, channels):
    for length in (400, 511, 662, 9000):
        x = sample((19, length // channels + 1, channels), dtype, length)
        for sizes in [(2, 2, 1), (3, 3, 1), (16, 16, 1), (1, 2, 1)]:
            for reduction in ("mean", "sum", "min"):
                assert_same(
                    everywhere(bo.block_reduce, x, sizes, reduction),
                    reference.block_reduce(x, sizes, reduction),
                )
    x = sample((40, 30 + 200 // channels, channels), dtype)
    for window in [
        (3, 1, 1),
        ((17, 5), (2, 1), (8, 2)),
        ((8, 2), 1, (7, 0), 1),
        ((2, 23), (1, 3), (0, 11), (3, 2), True),
    ]:
        assert_same(
            everywhere(bo.max_pool, x, *window, axes=(0, 1)), reference.max_pool(x, *window, axes=(0, 1))
        )
        options = {"axes": (0, 1), "count_include_pad": channels == 3}
        assert_same(everywhere(bo.avg_pool, x, *window, **options), reference.avg_pool(x, *window, **options))


@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=str)
@pytest.mark.parametrize(
    "size", [2, 6, 64, 66, 256, 258, 2**14, 2**14 + 2, 2**15 + 2, 2**18, 2**18 + 2, 2**20 + 2]
)
def test_means_next_to_a_tie_at_the_ends_of_the_range(isa, dtype, size):
    """The sizes lie on each side of every limit of a way to sum or to divide."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    cases = [
        (base, ones)
        for base in (low, low + 1, high - 2, high - 1)
        for ones in (size // 2 - 1, size // 2, size // 2 + 1)
    ]
    x = np.array([base for base, _ in cases], dtype)[:, None].repeat(size, axis=1)
    for row, (_, ones) in zip(x, cases, strict=True):
        row[:ones] += 1
    means = np.array([round(base + Fraction(ones, size)) for base, ones in cases], dtype)
    for layout in (x, np.ascontiguousarray(x.T).T, x.reshape(len(x), 2, -1).transpose(0, 2, 1)):
        sizes = (1, *layout.shape[1:])
        assert_same(bo.block_reduce(layout, sizes).ravel(), means)
        assert_same(bo.block_reduce(layout, sizes, "sum").ravel(), x.sum(axis=1))


def test_out_may_overlap_the_input():
    x = sample((9, 9, 9, 9))
    expected = bo.block_reduce(x, 2)
    assert_same(bo.block_reduce(x, 2, out=x[4:, 4:, :5, :5]), expected)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: bo.block_reduce(x, (2,)), ValueError, "one entry for each axis"),
        (lambda x: bo.block_reduce(x, (2, 0)), ValueError, "block_size must be at least 1"),
        (lambda x: bo.block_reduce(x, 1.5), TypeError, "block_size"),
        (lambda x: bo.block_reduce(x, 2, np.prod), ValueError, "reduction must be"),
        (lambda x: bo.block_reduce(x, 2, dtype=np.int32), TypeError, "dtype must be"),
        (lambda x: bo.block_reduce(x, 2, dtype="x"), TypeError, "dtype must be"),
        (lambda x: bo.block_reduce(x, 2, "max", dtype=float), ValueError, "dtype is for a mean"),
        (lambda x: bo.block_reduce(x, 2, skip_nan="yes"), TypeError, "skip_nan"),
        (lambda x: bo.block_reduce(x > 0, 2), TypeError, "mean of bool needs .* dtype"),
        (lambda x: bo.block_reduce(x, 2, out=np.empty((2, 2), "u1")), ValueError, r"shape \(2, 3\)"),
        (lambda x: bo.block_reduce(x, 2, out=np.empty((2, 3))), TypeError, "out must have dtype uint8"),
        (lambda x: bo.block_reduce(x, 2, dtype="f4", out=np.empty((2, 3))), TypeError, "dtype float32"),
        (lambda x: bo.avg_pool(x, 2, axes=1, divisor_override=1), TypeError, "divisor_override"),
        (lambda x: bo.block_reduce(np.broadcast_to(1.0, 2**32), 2**32, skip_nan=True), ValueError, "limit"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call(np.ones((4, 5), np.uint8))
