"""Right values at the ends of the range, in long sums, and where values are overwritten."""

import ml_dtypes
import numpy as np
import pytest
from support import BFLOAT16, FLOATS, assert_close, assert_same, channels_last_view, everywhere, sample

import blockops as bo
from blockops import reference

BOTH = pytest.mark.parametrize("library", [bo, reference], ids=["blockops", "reference"])


def vector(values, dtype=np.float32):
    return np.array([[values]], dtype)


def assert_near(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual.astype(float), np.broadcast_to(expected, actual.shape), tolerance)


@BOTH
def test_an_overwritten_value_has_no_gradient(library):
    x = vector([1, 5, 1])
    _, argmax = library.max_pool(x, 2, 1, return_argmax=True)
    for places in (argmax, argmax.flat_indices()):
        grad = library.max_unpool_backward(np.ones_like(x), places)
        assert grad.tolist() == [[[0, 1]]]
    assert library.max_pool_backward(grad, argmax).tolist() == [[[0, 1, 0]]]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view, np.asfortranarray])
def test_unpooling_and_its_gradient_are_adjoint(dtype, layout):
    y, argmax = bo.max_pool(layout(sample((3, 5, 7, 9))), 3, 1, return_argmax=True)
    rng = np.random.default_rng(0)
    y, grad = (layout(rng.integers(1, 100, shape).astype(dtype)) for shape in (y.shape, argmax.input_shape))
    dy = everywhere(bo.max_unpool_backward, grad, argmax)
    assert (bo.max_unpool(y, argmax) * grad.astype(int)).sum() == (y * dy.astype(int)).sum()
    assert_same(dy, reference.max_unpool_backward(grad, argmax.flat_indices()))


def one_peak(shape):
    x = np.zeros(shape, np.float32)
    x[(..., *(size // 2 for size in shape[2:]))] = 1
    return x


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), BFLOAT16], ids=str)
@pytest.mark.parametrize(
    ("pool", "shape", "window"),
    [
        (bo.max_pool, (1, 1, 2**17 - 1), (2**16, 1)),
        (bo.max_pool, (1, 2, 255, 255), (128, 1)),
        (bo.adaptive_max_pool, (1, 1, 1), (2**16,)),
        (bo.adaptive_max_pool, (1, 2, 1, 1), (128,)),
    ],
)
def test_many_windows_share_one_maximum(isa, dtype, pool, shape, window):
    x = channels_last_view(one_peak(shape))
    y, argmax = pool(x, *window, return_argmax=True)
    grad = np.full_like(y, 0.1, dtype)
    assert_near(
        bo.max_pool_backward(grad, argmax), x.astype(float) * float(grad.flat[0]) * y[0, 0].size, 1e-6
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_many_windows_share_one_input_of_a_sum(isa, channels):
    def tenths(*sizes):
        return channels_last_view(np.full((1, channels, *sizes), 0.1, np.float32))

    count, x = 2**14, tenths(1)
    window = count, 1, count - 1
    assert_near(bo.avg_pool_backward(tenths(count), x.shape, *window), 0.1)
    assert_near(bo.avg_pool_backward(tenths(count), x.shape, *window, count_include_pad=False), 0.1 * count)
    assert_near(bo.adaptive_avg_pool_backward(tenths(count), x.shape), 0.1 * count)
    # Of these windows, one holds both inputs.
    assert_near(bo.adaptive_avg_pool_backward(tenths(count + 1), (1, channels, 2)), 0.05 * (count + 1))
    for p in (1, 2, 2.5):
        assert_near(bo.lp_pool_backward(tenths(count), x, p, *window), 0.1 * count)
    tall = (count, 1), 1, (count - 1, 0)
    assert_near(bo.lp_pool_backward(tenths(count, 1), tenths(1, 1), 2, *tall), 0.1 * count)


@BOTH
@pytest.mark.parametrize(
    ("values", "dtype", "p", "norm"),
    [
        ([1e-6] * 10_000, "f4", 0.1, 1e34),
        ([1e30, 1e-20], "f4", 0.05, 1e30 * (1 + 10**-2.5) ** 20),
        ([2**-149] * 2, "f4", 1 / 256, 2.0**107),
        ([1e-300] * 100, "f8", 0.005, 1e100),
        ([1e300, 1e-200], "f8", 0.005, 1e300 * (1 + 10**-2.5) ** 200),
        ([3e38, 3e38], "f4", 0.5, np.inf),
    ],
)
def test_lp_at_the_ends_of_its_range(isa, library, values, dtype, p, norm):
    assert_near(library.lp_pool(vector(values, dtype), p, len(values)), norm, 3e-5)


@BOTH
@pytest.mark.parametrize(
    ("values", "dtype", "p", "slopes"),
    [
        ([3e38, -3e38], "f4", 2, [0.5**0.5, -(0.5**0.5)]),
        ([3e38, 3e38], "f4", 1, 1),
        ([3e38, 3e38], "f4", 0.5, 2),
        ([2**-149] * 2, "f4", 2, 0.5**0.5),
        ([1e30, 1e-20], "f4", 0.5, [1, 1e25]),
        ([1e-6] * 10_000, "f4", 0.1, 1e36),
        ([5, 5], "f4", 1e6, 0.5),
        ([5, 5, 0], "f2", 1e6, [0.5, 0.5, 0]),
        ([1, 1 - 2**-20], "f4", 1e6, np.array([1, np.exp(-1e6 * 2**-20)]) / (1 + np.exp(-1e6 * 2**-20))),
        ([1.5e308, 1.5e308], "f8", 3, 2 ** (-2 / 3)),
        ([1e300, 1e-200], "f8", 0.5, [1, 1e250]),
    ],
)
def test_its_gradient_there(isa, library, values, dtype, p, slopes):
    assert_near(
        library.lp_pool_backward(vector([1], dtype), vector(values, dtype), p, len(values)), slopes, 3e-5
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("p", [2, 2.5, 40, 2000])
def test_a_window_at_the_end_of_the_range_leaves_the_others_their_bits(dtype, p):
    x, grad = sample((2, 3, 4, 20), dtype), sample((2, 3, 3, 19), dtype, 1)
    alone = bo.lp_pool_backward(grad[1:], x[1:], p, 2, 1)
    x[0, 0, :2, :2] = {"float64": 1.7e308, "float16": 6e4}.get(dtype.name, 3e38)
    dx = everywhere(bo.lp_pool_backward, grad[..., ::-1].copy()[..., ::-1], x, p, 2, 1)
    assert_same(dx[1:], alone)
    assert_close(dx, reference.lp_pool_backward(grad, x, p, 2, 1))


@BOTH
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_factor_outside_float32_is_refused(library, dtype):
    x = np.zeros((1, 1, 4), dtype)
    for name, call in [
        ("divisor_override", lambda: library.avg_pool(x, 1, divisor_override=1e-50)),
        ("divisor_override", lambda: library.avg_pool(x, 1, divisor_override=-1e39, skip_nan=True)),
        ("divisor_override", lambda: library.avg_pool(x.astype(int), 1, divisor_override=1e-50, dtype=dtype)),
        ("divisor_override", lambda: library.avg_pool_backward(x, x.shape, 1, divisor_override=1e-39)),
        ("scale", lambda: library.apply_mask(x, True, 1e39)),
        ("coefficients", lambda: library.alpha_dropout(x, 0, seed=0, coefficients=(1e39, 0, 0))),
        ("coefficients", lambda: library.alpha_dropout(x, 1, seed=0, coefficients=(0, 0, -1e39))),
        ("scale", lambda: library.alpha_dropout_backward(x, 0, seed=0, coefficients=(1e39, 0, 0))),
    ]:
        if dtype == np.float64:
            assert not call().any()
            continue
        with pytest.raises(ValueError, match=f"{name}.*outside the range of float32"):
            call()


@BOTH
@pytest.mark.parametrize(
    ("values", "dtype", "p", "grad", "expected"),
    [
        ([1e-30, -1e30, 0], "f4", 2, np.inf, [np.inf, -np.inf, 0]),
        ([1e-200, 1e200], "f8", 3, -np.inf, -np.inf),
        ([1, 2], "f2", 2000, np.inf, np.inf),
        ([2.0**-148, 2.0**126], "f4", 0.5, 2.0**-20, [2.0**117, 2.0**-20]),
        ([2.0**-148, 2.0**126], "f4", 0.5, 1, [np.inf, 1]),
        ([2.0**-148, 2.0**126], "f4", 0.5, 0, 0),
        ([2.0**-128, 3.5 * 2.0**126], "f4", 0.5, 1, [3.5**0.5 * 2.0**127, 1]),
        ([2.0**-1074, 2.0**1022], "f8", 0.5, 2.0**-48, [2.0**1000, 2.0**-48]),
        ([1, 1], "f4", 1 / 256, 2.0**-140, 2.0**115),
        ([1, 1], "f8", 1e-6, 0, 0),
        ([1, -1], "f4", 1e-6, 1e-45, [np.inf, -np.inf]),
    ],
)
def test_the_gradient_of_lp_is_infinite_only_where_it_should_be(
    isa, library, values, dtype, p, grad, expected
):
    assert_near(
        library.lp_pool_backward(vector([grad], dtype), vector(values, dtype), p, len(values)), expected, 3e-5
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("p", [0.05, 0.5, 1, 2, 3, 40])
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view])
def test_the_gradient_of_lp_over_the_whole_range(dtype, p, layout):
    rng, limits = np.random.default_rng(0), ml_dtypes.finfo(dtype)
    least, most = np.log2(float(limits.smallest_subnormal)), limits.maxexp - 1
    for shape, window in [((1, 17, 6, 7), (3, 2, 1)), ((1, 2, 4, 40), (2,)), ((1, 3, 5, 9), (3, 1))]:
        x = rng.choice([-1, 0, 1, 1], shape) * 2 ** rng.uniform(least, most, shape)
        x = layout(x.astype(dtype))
        grad = rng.choice([0, 2**-10, 1, 1, np.inf], bo.lp_pool(x, p, *window).shape).astype(dtype)
        dx = everywhere(bo.lp_pool_backward, grad, x, p, *window)
        assert not np.isnan(dx.astype(float)).any()
        assert_close(dx, reference.lp_pool_backward(grad, x, p, *window), 10)
