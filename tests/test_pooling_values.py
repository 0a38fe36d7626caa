"""Inputs that other libraries have got wrong, in every dtype, layout and rank."""

import numpy as np
import pytest
from support import BFLOAT16, FLOATS, INTEGERS, assert_close, assert_same, channels_last_view, everywhere

import blockops as bo
from blockops import reference

INF, NAN = np.inf, np.nan


class Line:
    """Lays a vector along one pooled axis of an array of some rank, dtype, layout and depth."""

    def __init__(self, rank, axis, channels, is_channels_last, dtype):
        self.rank, self.axis, self.channels, self.dtype = rank, axis, channels, dtype
        self.layout = channels_last_view if is_channels_last else np.ascontiguousarray

    def array(self, values, dtype=None):
        line = np.array(values, dtype or self.dtype).reshape(self.along(-1, 1))
        return self.layout(np.broadcast_to(line, (1, self.channels, *line.shape)))

    def along(self, value, other):
        return [value if axis == self.axis else other for axis in range(self.rank)]

    def window(self, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
        padding = padding if isinstance(padding, str) else self.along(padding, 0)
        return (
            self.along(kernel, 1),
            self.along(stride or kernel, 1),
            padding,
            self.along(dilation, 1),
            ceil_mode,
        )


@pytest.fixture(params=[bo, reference], ids=["native", "reference"])
def module(request):
    return request.param


@pytest.fixture
def lines(isa):
    return [
        Line(rank, axis, channels, is_channels_last, dtype)
        for rank, axis in [(1, 0), (2, 0), (2, 1), (3, 0), (3, 2)]
        for channels, is_channels_last in [(1, False), (19, False), (3, True), (19, True)]
        for dtype in FLOATS
    ]


@pytest.mark.parametrize(
    ("x", "window", "maxima", "indices"),
    [
        ([1, 2, 3, 4, 5], (2, 2, 1, 1, True), [1, 3, 5], [0, 2, 4]),
        ([1, 2, 3, 4, 5], (3, 1, 2, 2), [3, 4, 5, 4, 5], [2, 3, 4, 3, 4]),
        ([1, 2, -INF, -INF], (2,), [2, -INF], [1, 2]),
        ([-INF, -INF], (2, 1, 1), [-INF] * 3, [0, 0, 1]),
        ([NAN, 1, 1, NAN, NAN, NAN], (2,), [NAN] * 3, [0, 3, 4]),
    ],
)
def test_maxima(module, lines, x, window, maxima, indices):
    for line in lines:
        y, argmax = module.max_pool(line.array(x), *line.window(*window), return_argmax=True)
        assert_same(y, line.array(maxima))
        assert_same(module.max_pool(line.array(x), *line.window(*window)), y)
        assert_same(argmax.flat_indices(), line.array(indices, np.int64))


@pytest.mark.parametrize(
    ("x", "window", "counts_padding", "means"),
    [
        ([1, 2, 3, 4, 5], (2, 2, 1, 1, True), False, [1, 2.5, 4.5]),
        ([3, 6, 9, 12], (3, 2, 1, 1, True), True, [3, 9, 6]),
        ([3, 6, 9, 12], (3, 2, 1, 1, True), False, [4.5, 9, 12]),
        ([3, 6, 9, 12], (2, 1, "same"), False, [4.5, 7.5, 10.5, 12]),
        ([3, 6, 9, 12], (2, 1, "same_lower"), False, [3, 4.5, 7.5, 10.5]),
        ([1, INF, 3, 5, NAN, 7, 9], (2, 1), True, [INF, INF, 4, NAN, NAN, 8]),
    ],
)
def test_means(module, lines, x, window, counts_padding, means):
    for line in lines:
        y = module.avg_pool(line.array(x), *line.window(*window), count_include_pad=counts_padding)
        assert_same(y, line.array(means))


@pytest.mark.parametrize(
    ("x", "window", "expected"), [([5, 5, 1], (3,), [1, 0, 0]), ([1, 5, 1], (2, 1), [0, 2, 0])]
)
def test_the_first_tie_wins_and_overlaps_add(module, lines, x, window, expected):
    for line in lines:
        y, argmax = module.max_pool(line.array(x), *line.window(*window), return_argmax=True)
        assert_same(module.max_pool_backward(np.ones_like(y), argmax), line.array(expected))


def test_a_window_of_only_padding_names_its_axis(lines):
    for line in lines:
        with pytest.raises(ValueError, match=f"axis {2 + line.axis}.*only padding"):
            bo.max_pool(line.array([7]), *line.window(2, 1, 1, 2))


def test_uneven_adaptive_windows(module, lines):
    for line in lines:
        x, size = line.array([1, 2, 3, 4, 5]), line.along(3, None)
        assert_same(module.adaptive_avg_pool(x, size), line.array([1.5, 3, 4.5]))
        assert_same(module.adaptive_max_pool(x, size), line.array([2, 4, 5]))


def test_lp_takes_magnitudes_and_does_not_overflow(module, lines):
    for line in lines:
        assert_close(module.lp_pool(line.array([-4, 3]), 3, *line.window(2)), line.array([91 ** (1 / 3)]))
        unit = {"float16": 1e4, "float64": 1e200}.get(line.dtype.name, 1e20)
        assert_close(
            module.lp_pool(line.array([3 * unit, 4 * unit]), 2, *line.window(2)), line.array([5 * unit])
        )


@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=str)
def test_integers_are_exact_and_padding_never_wins(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[[low, high - 1, high, low + 1, low]]], dtype)
    assert everywhere(bo.max_pool, x, 2, 2, 1).tolist() == [[[low, high, low + 1]]]
    assert bo.max_pool(np.array([[[-5, -3, -128]]], np.int8), 2, padding=1).tolist() == [[[-5, -3]]]


@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4)])
def test_an_empty_batch(module, shape):
    x = np.empty(shape, np.float32)
    y, argmax = module.max_pool(x, 2, return_argmax=True)
    assert y.shape == module.avg_pool(x, 2).shape == argmax.flat_indices().shape == (*shape[:2], 2, 2)
    assert module.max_pool_backward(y, argmax).shape == module.avg_pool_backward(y, shape, 2).shape == shape
    assert module.lp_pool_backward(y, x, 2, 2).shape == module.max_unpool(y, argmax).shape == shape


def test_offsets_beyond_32_bits(isa):
    x = np.zeros((1, 1, 32769, 65536), np.uint8)  # untouched pages take no memory
    x[0, 0, -1, 0] = 9
    y, argmax = bo.max_pool(x, 1, (32768, 65536), return_argmax=True)
    assert (y.ravel().tolist(), argmax.flat_indices().ravel().tolist()) == ([0, 9], [0, 2**31])


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16])
def test_16_bit_sums_do_not_stall(isa, dtype):
    assert bo.adaptive_avg_pool(np.ones((1, 1, 16, 16, 32), dtype), (1, 1, 2)).ravel().tolist() == [1, 1]


@pytest.mark.parametrize("shape", [(1, 10**7, 1), (1, 10**6, 3), (1, 500_000, 20), (1, 3000, 3001, 1)])
def test_long_float32_sums_keep_their_accuracy(isa, shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(bo.global_avg_pool(x, channels_last=True), np.float32(0.1), 1e-6)


def test_relax_shrinks_the_window():
    x = np.array([[1.0, 9.0], [4.0, 2.0]])
    y, argmax = bo.temporal_max_pool(x, 3, relax=True, return_argmax=True)
    assert y.tolist() == [[4, 9]]
    assert bo.max_pool_backward(y, argmax).tolist() == [[0, 9], [4, 0]]


@pytest.mark.parametrize(("taps", "size"), [(256, 1), (257, 2), (65536, 2), (65537, 4)])
def test_an_argmax_takes_one_byte_up_to_256_taps(isa, taps, size):
    x = np.arange(2.0 * taps).reshape(1, 1, -1)
    y, argmax = bo.max_pool(x, taps, return_argmax=True)
    assert argmax.nbytes == 2 * size
    assert np.flatnonzero(bo.max_pool_backward(y, argmax)).tolist() == [taps - 1, 2 * taps - 1]
