"""Random geometry agrees with the reference, with the same bits on every CPU and thread count."""

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    assert_close,
    assert_same,
    channels_last_view,
    everywhere,
    in_order,
    pick,
    sample,
    traced,
)

import blockops as bo
from blockops import reference


def random_input(rng, dtype, awkward):
    rank = rng.integers(1, 4)
    longest = pick(rng, *[(10, 40, 300, 2500), (6, 20, 60), (5, 12)][rank - 1])
    sizes = rng.integers(1, longest + 1, rank).tolist()
    x = sample(
        (pick(rng, 1, 2, 3), pick(rng, 1, 1, 2, 3, 4, 5, 8, 9, 16, 19, 70), *sizes), dtype, rng, awkward
    )
    return pick(rng, np.asarray, channels_last_view)(x)


def draw_window(rng, sizes):
    """Some of these are longer than the input, or hold only padding."""
    longest = pick(rng, 3, 3, 5, max(sizes))
    kernel = [int(rng.integers(1, min(longest, size + 1) + 1)) for size in sizes]
    stride = pick(rng, None, 1, 2, rng.integers(1, 5, len(kernel)))
    pairs = [rng.integers(0, size + pick(rng, 0, 0, 0, 2), 2) for size in kernel]
    padding = pick(rng, 0, pick(rng, "same", "same_lower"), pairs)
    return (
        kernel,
        stride,
        padding,
        pick(rng, 1, 1, 1, rng.integers(1, 4, len(kernel))),
        pick(rng, False, True),
    )


def random_window(rng, x, pool):
    """A window that the reference accepts. `pool` must refuse each one that it refuses on the way."""
    while True:
        kernel, stride, *_ = window = draw_window(rng, x.shape[2:])
        if x.size * np.prod(np.divide(kernel, kernel if stride is None else stride)) > 10**6:
            continue
        try:
            reference.max_pool(x[:0], *window)
        except ValueError:
            with pytest.raises(ValueError):
                pool(x, *window)
        else:
            return window


def check_max(name, x, *window, **options):
    expected = getattr(reference, name)(x, *window, return_argmax=True, **options)
    y, argmax = everywhere(getattr(bo, name), x, *window, return_argmax=True, **options)
    assert_same((y, argmax), expected)
    assert_same(everywhere(getattr(bo, name), x, *window, **options), y)
    assert_same(everywhere(bo.max_unpool, y, argmax), reference.max_unpool(*expected))
    assert_same(bo.max_unpool_backward(x, argmax), reference.max_unpool_backward(x, expected[1]))
    if x.dtype in FLOATS:
        # Quarters add up exactly, so a gradient that goes astray cannot hide in the rounding.
        grad = (np.random.default_rng(0).integers(-4, 5, y.shape) / 4).astype(x.dtype)
        assert_same(
            everywhere(bo.max_pool_backward, grad, argmax), reference.max_pool_backward(grad, expected[1])
        )


def check_average(name, x, *window, **options):
    y = everywhere(getattr(bo, name), x, *window, **options)
    assert_close(y, getattr(reference, name)(x, *window, **options))
    arguments = y, x.shape, *window
    dx = everywhere(getattr(bo, name + "_backward"), *arguments, **options)
    slack = 20 if options.get("divisor_override") else 1
    assert_close(dx, getattr(reference, name + "_backward")(*arguments, **options), slack)


@pytest.mark.parametrize("seed", range(160))
def test_max(seed):
    rng = np.random.default_rng([1, seed])
    x = random_input(rng, pick(rng, *FLOATS, *FLOATS, *FLOATS, *INTEGERS), seed % 2)
    check_max("max_pool", x, *random_window(rng, x, bo.max_pool))


@pytest.mark.parametrize("seed", range(60))
def test_min(seed):
    rng = np.random.default_rng([5, seed])
    x = random_input(rng, pick(rng, *FLOATS, *FLOATS, *INTEGERS), seed % 2)
    check_max("min_pool", x, *random_window(rng, x, bo.min_pool))


def with_gaps(rng, x):
    x[rng.random(x.shape) < pick(rng, 0.1, 0.5, 0.97)] = np.nan
    return x


@pytest.mark.parametrize("seed", range(80))
def test_skipping_nan(seed):
    rng = np.random.default_rng([6, seed])
    x = with_gaps(rng, random_input(rng, pick(rng, *FLOATS), seed % 2))
    window, size = random_window(rng, x, bo.max_pool), pick(rng, 1, 3)
    check_max(pick(rng, "max_pool", "min_pool"), x, *window, skip_nan=True)
    check_max("adaptive_max_pool", x, size, skip_nan=True)
    options = {"count_include_pad": seed % 3 > 0, "divisor_override": pick(rng, None, None, 7)}
    for name, arguments, more in [("avg_pool", window, options), ("adaptive_avg_pool", [size], {})]:
        y = everywhere(getattr(bo, name), x, *arguments, skip_nan=True, **more)
        assert_close(y, getattr(reference, name)(x, *arguments, skip_nan=True, **more), 4)


@pytest.mark.parametrize("seed", range(120))
def test_means_of_integers_and_other_result_types(seed):
    rng = np.random.default_rng([7, seed])
    x = random_input(rng, pick(rng, *INTEGERS[1:], *INTEGERS[1:5], *FLOATS), False)
    window, size = random_window(rng, x, bo.avg_pool), pick(rng, 1, 3)
    for name, arguments, more in [
        ("avg_pool", window, {"count_include_pad": seed % 2}),
        ("adaptive_avg_pool", [size], {}),
    ]:
        for dtype in (None, pick(rng, *FLOATS)):
            y = everywhere(getattr(bo, name), x, *arguments, dtype=dtype, **more)
            assert_close(y, getattr(reference, name)(x, *arguments, dtype=dtype, **more))


@pytest.mark.parametrize("seed", range(120))
def test_average(seed):
    rng = np.random.default_rng([2, seed])
    x = random_input(rng, pick(rng, *FLOATS), seed % 4 == 0)
    options = {"count_include_pad": seed % 2, "divisor_override": pick(rng, None, None, 8, 7)}
    check_average("avg_pool", x, *random_window(rng, x, bo.avg_pool), **options)


@pytest.mark.parametrize("seed", range(100))
def test_small_cubic_windows_over_many_images(seed):
    """These take the loops for fixed sizes, and the batches of images."""
    rng = np.random.default_rng([9, seed])
    rank, kernel = int(rng.integers(1, 4)), pick(rng, 2, 2, 3, 3, 4, 5, 7)
    sizes = [pick(rng, 7, 8, 16, 17, 32, 48) if axis < 2 else 7 for axis in range(rank)][::-1]
    shape = (pick(rng, 1, 3), pick(rng, 1, 3, 16, 20, 37) if rank < 3 else pick(rng, 2, 16), *sizes)
    x = pick(rng, np.asarray, channels_last_view)(sample(shape, pick(rng, *FLOATS), rng, seed % 3 == 0))
    stride = pick(rng, kernel, kernel, 2, 1 if kernel < 5 or rank == 1 else 3)
    window = kernel, stride, pick(rng, 0, kernel // 2)
    check_max("max_pool", x, *window)
    check_average("avg_pool", x, *window, count_include_pad=seed % 2)
    size = pick(rng, 1, 2)
    check_max("adaptive_max_pool", x, size)
    check_average("adaptive_avg_pool", x, size)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view])
def test_euclidean_windows_that_need_scaling_lie_among_others(dtype, layout):
    rng = np.random.default_rng(0)
    x = np.maximum(sample((2, 17, 8, 50), dtype), 0)
    x[:, :, :, 20:30] *= np.finfo(dtype).tiny ** 0.8
    x[rng.random(x.shape) < 0.01] = np.finfo(dtype).max ** 0.8
    x = layout(x)
    y = everywhere(bo.lp_pool, x, 2, 2)
    np.testing.assert_allclose(y, reference.lp_pool(x, 2, 2), 1e-6)
    grad = np.ones_like(y)
    assert_close(everywhere(bo.lp_pool_backward, grad, x, 2, 2), reference.lp_pool_backward(grad, x, 2, 2))


@pytest.mark.parametrize("seed", range(50))
def test_adaptive(seed):
    rng = np.random.default_rng([3, seed])
    x = random_input(rng, pick(rng, *FLOATS), seed % 2)
    size = [int(rng.integers(1, pick(rng, 2, 4, size + 3))) for size in x.shape[2:]]
    check_max("adaptive_max_pool", x, size)
    check_average("adaptive_avg_pool", x, size)


@pytest.mark.parametrize("seed", range(40))
def test_lp(seed):
    rng = np.random.default_rng([4, seed])
    x = random_input(rng, pick(rng, *FLOATS), seed % 4 == 0)
    arguments = (
        pick(rng, 1, 2, 3, 2.5, 40),
        *random_window(rng, x, lambda x, *window: bo.lp_pool(x, 2, *window)),
    )
    y = everywhere(bo.lp_pool, x, *arguments)
    assert_close(y, reference.lp_pool(x, *arguments))
    if seed % 4:
        grad = sample(y.shape, y.dtype)
        dx = everywhere(bo.lp_pool_backward, grad, x, *arguments)
        assert_close(dx, reference.lp_pool_backward(grad, x, *arguments), 20)


@pytest.mark.parametrize(
    "window", [(2, 2), (3, 2, 1), (3, 1, 1), (4, 4), (3, 3), (2, 1), (2, 3), (5, 1, 2)], ids=str
)
@pytest.mark.parametrize("channels", [1, 3, 5, 16])
def test_common_windows_at_widths_around_each_vector(window, channels):
    for width in (4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 34, 65):
        x = sample((2, 5, width, channels), seed=width, awkward=width % 2)
        check_max("max_pool", x, *window, channels_last=True)
        check_average("avg_pool", x, *window, channels_last=True, count_include_pad=width % 3 > 0)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((1, 2, 3000), (601, 1, 300)),
        ((1, 1, 9000), (15, 1, 7, 2)),
        ((2, 19, 20, 20), (13, 1, 6)),
        ((1, 3, 90, 150), (9, 2, 4)),
        ((1, 2, 10, 11, 12), (5, 1, 2)),
        ((1, 1, 700, 9), (3, 2, 1)),
        ((2, 1, 70_001), (3, 2, 1)),
        ((1, 1, 300, 2, 3), ((3, 1, 2), (2, 1, 1), (1, 0, 0))),
        ((3, 37, 7, 7), (7,)),
        ((1, 9000, 3, 3), (3,)),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view])
def test_wide_windows_and_long_axes(shape, window, layout):
    check_max("max_pool", layout(sample(shape, awkward=True)), *window)
    check_max("max_pool", layout(sample(shape)), *window)
    check_average("avg_pool", layout(sample(shape)), *window, count_include_pad=False)


@pytest.mark.parametrize(("shape", "axes"), [((9,), 0), ((6, 7, 3), (0, 1)), ((2, 3, 5, 6, 2, 2), (-4, -3))])
def test_named_axes(shape, axes):
    check_max("max_pool", sample(shape), 2, axes=axes)
    check_max("global_max_pool", sample(shape), axes=axes)
    check_average("global_avg_pool", sample(shape), axes=axes)


@pytest.mark.parametrize("features", [1, 5, 20, 128])
def test_temporal(features):
    check_max("temporal_max_pool", sample((3, 50, features), awkward=True), 4)
    check_max("temporal_max_pool", sample((2, features)), 3, 2, relax=True)


@pytest.mark.parametrize(
    "order", [(0, 2, 3, 1), (3, 2, 1, 0), (1, 0, 2, 3), (2, 0, 3, 1), (2, 3, 0, 1)], ids=str
)
def test_results_keep_the_memory_order(order):
    x = sample((2, 3, 6, 8))
    y, argmax = bo.max_pool(in_order(x, order), 2, return_argmax=True)
    assert_same((y, argmax), bo.max_pool(x, 2, return_argmax=True))
    gradients = bo.max_pool_backward(y, argmax), bo.avg_pool_backward(y, x.shape, 2)
    for result in (y, bo.avg_pool(in_order(x, order), 2), *gradients, bo.max_unpool(y, argmax)):
        assert result.transpose(order).flags.c_contiguous


@pytest.mark.parametrize("window", [(2,), (13, 1, 6)])
@pytest.mark.parametrize("layout", [np.asarray, channels_last_view])
def test_extra_memory_is_a_buffer_a_thread(window, layout):
    x = layout(np.ones((4, 32, 256, 256), np.float32))
    out = bo.max_pool(x, *window)
    bo.set_num_threads(2)
    assert 0 < traced(bo.max_pool, x, *window, out=out)["temporary_bytes"] < 2 << 20
    assert 0 < traced(bo.avg_pool_backward, out, x.shape, *window, out=x)["temporary_bytes"] < 2 << 20


def test_pooling_may_write_over_its_input():
    x = sample((2, 3, 40, 40))
    expected = bo.max_pool(x, 3, 1, 1)
    assert_same(bo.max_pool(x, 3, 1, 1, out=x), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels", [17, 33, 65, 513, 1025, 1100])
@pytest.mark.parametrize(("sizes", "outputs"), [((18,), 1), ((7, 23), 1), ((9, 37), 2)])
def test_long_averages_of_many_channels(dtype, channels, sizes, outputs):
    x = channels_last_view(sample((2, channels, *sizes), dtype))
    y = everywhere(lambda: bo.adaptive_avg_pool(x, outputs))
    assert_close(y, reference.adaptive_avg_pool(x, outputs))
