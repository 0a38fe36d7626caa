"""Every method of pooling that accepts a call gives its result, and every loop of the march is run."""

import itertools
from collections import Counter

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    assert_close,
    assert_same,
    assert_same_bits,
    backend,
    channels_last_view,
    everywhere,
    forced,
    pick,
    sample,
    traced,
)

import blockops as bo
from blockops import _kernels, reference


def extremum(name, **options):
    def passes(library, x, window):
        pool = getattr(library, name)
        yield "value", lambda: pool(x, *window, **options)
        yield "argmax", lambda: pool(x, *window, return_argmax=True, **options)
        if x.dtype in FLOATS:
            y, argmax = pool(x, *window, return_argmax=True, **options)
            # Quarters add up exactly in any order.
            grad = (sample(y.shape, "i1") % 8 / 4).astype(x.dtype)
            yield "gradient", lambda: library.max_pool_backward(grad, argmax)

    return passes


def mean(library, x, window):
    yield "value", lambda: library.avg_pool(x, *window, count_include_pad=False)
    grad = sample_like(reference.avg_pool(x, *window), x)
    yield "gradient", lambda: library.avg_pool_backward(grad, x.shape, *window, divisor_override=9)
    if len(window) > 2 and np.any(window[2]):
        yield "weighted", lambda: library.avg_pool_backward(grad, x.shape, *window, count_include_pad=False)


def forward_mean(**options):
    def passes(library, x, window):
        yield "value", lambda: library.avg_pool(x, *window, count_include_pad=x.shape[1] % 2, **options)

    return passes


def norm(library, x, window):
    yield "value", lambda: library.lp_pool(x, 2, *window)
    grad = sample_like(reference.lp_pool(x, 2, *window), x)
    yield "gradient", lambda: library.lp_pool_backward(grad, x, 2, *window)


def sample_like(y, x):
    values = sample(y.shape, x.dtype)
    return values if x.flags.c_contiguous else channels_last_view(values)


FORWARD = {"fold", "march", "separable", "reduce"}
SPREADING = {"fold", "march", "separable"}
EXTREMUM = {"value": FORWARD, "argmax": FORWARD, "gradient": {"broadcast", "fold", "march", "scatter"}}
SUM = {"value": FORWARD, "gradient": SPREADING | {"broadcast"}, "weighted": SPREADING}
# The passes of each reduction, its dtypes, and the methods that each pass has.
REDUCTIONS = {
    "max": (extremum("max_pool"), FLOATS + INTEGERS[1::2], EXTREMUM),
    "min": (extremum("min_pool"), FLOATS + INTEGERS[::2], EXTREMUM),
    "mean": (mean, FLOATS, SUM),
    "nanmax": (extremum("max_pool", skip_nan=True), FLOATS[:3], EXTREMUM | {"argmax": FORWARD - {"march"}}),
    "nanmin": (extremum("min_pool", skip_nan=True), FLOATS[:1], EXTREMUM | {"argmax": FORWARD - {"march"}}),
    "nanmean": (forward_mean(skip_nan=True), FLOATS, {"value": FORWARD}),
    "integer mean": (forward_mean(), INTEGERS[1:], {"value": FORWARD}),
    "unrounded mean": (forward_mean(dtype=np.float32), INTEGERS[::3], {"value": FORWARD}),
    "lp": (norm, FLOATS, {"value": FORWARD, "gradient": {"broadcast", "fold", "march"}}),
}
CASES = [(name, dtype) for name, (_, dtypes, _) in REDUCTIONS.items() for dtype in dtypes]


def check(name, actual, expected):
    if name in ("mean", "nanmean", "unrounded mean", "lp"):
        assert_close(actual, expected, 4)
    else:
        assert_same(actual, expected)


def paired_passes(name, x, window):
    passes = REDUCTIONS[name][0]
    for (label, call), (_, twin) in zip(passes(bo, x, window), passes(reference, x, window), strict=True):
        yield label, call, twin()


# The shape, then kernel size, stride, padding, dilation and ceil mode.
WINDOWS = [
    ((2, 3, 9, 37), 2),
    ((1, 19, 7, 20), 3, 2, 1, 1, True),
    ((17, 1, 70), 20, 7, 3),
    ((3, 1, 200), 9),
    ((2, 3, 101), 3),
    ((2, 3, 90), 3, 2, 1),
    ((2, 2, 5, 8, 9), 3, 2),
    ((1, 16, 1, 7, 6), 5, 1, 2),
    ((1, 17, 19, 18), 17, 1, 2),
    ((2, 5, 6, 7), 3, 1, 1),
    ((1, 17, 11, 10), 9, 1, 4),
    ((1, 1, 21, 141), (9, 2), (1, 2), (4, 0), 1, True),
    ((1, 2, 12, 40), (5, 11), 1, (2, 5)),
    ((1, 5, 4, 6, 21), (2, 3, 3), (1, 2, 1), (1, 1, 2), (1, 1, 2)),
]


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_all_methods_agree(name, dtype):
    taken, labels = {}, set()
    for (shape, *window), layout in itertools.product(WINDOWS, [np.asarray, channels_last_view]):
        x = layout(sample(shape, dtype, awkward=name != "lp"))
        for label, call, expected in paired_passes(name, x, window):
            labels.add(label)
            for method, isa in itertools.product(_kernels.METHODS, bo.available_isas()):
                with forced(method, isa):
                    result = call()
                # One that refuses leaves the call to another, which has a turn of its own.
                if _kernels.take_trace()["method"] == method:
                    check(name, result, expected)
                    taken.setdefault((label, isa), set()).add(method)
    assert taken == {
        (label, isa): REDUCTIONS[name][2][label] for label in labels for isa in bo.available_isas()
    }


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_every_loop_of_the_march_runs(name, dtype):
    """Each of the short widths fills a vector of windows on some target."""
    listed, run = Counter(), Counter()
    windows = [(2, 2, 0), (3, 2, 1), (3, 1, 1), (2, 1, 1), (3, 3, 0), (5, 2, 1), (7, 4, 3)]
    rows = [(1, 5), (1, 16), (1, 75), (3, 20)]
    for window, sizes, (channels, width) in itertools.product(windows, [(), (7,), (4, 5)], rows):
        x = channels_last_view(sample((3, channels, *sizes, width), dtype))
        for (label, call, expected), isa in itertools.product(
            paired_passes(name, x, window), bo.available_isas()
        ):
            with forced("march", isa):
                _kernels.take_trace()
                check(name, call(), expected)
                trace = _kernels.take_trace()
            listed[label, isa] |= trace["loops_listed"]
            run[label, isa] |= trace["loops_run"]
    assert any(run.values())
    if name == "max" and dtype in FLOATS:
        assert run == listed


def random_problem(rng):
    rank = pick(rng, 1, 2, 2, 3)
    sizes = [int(rng.integers(3, 12)) for _ in range(rank - 1)] + [
        int(rng.integers(4, pick(rng, 20, 70, 600)))
    ]
    kernel = [int(min(size, rng.integers(1, 6))) for size in sizes]
    stride, channels = [int(rng.integers(1, 4)) for _ in sizes], pick(rng, 1, 1, 1, 2, 3, 7, 9, 17, 70)
    if rng.random() < 0.7:
        kernel[-1], stride[-1] = pick(rng, (2, 2), (3, 2), (3, 1))
        if rng.random() < 0.6:
            kernel, stride = kernel[-1:] * rank, stride[-1:] * rank
    padding = [(int(rng.integers(size + 1)) // 2, int(rng.integers(size))) for size in kernel]
    return (pick(rng, 1, 2, 5, 19), channels, *sizes), (kernel, stride, padding)


def compare_march_with_fold(rng, seed):
    """Returns how many sums the march took. Seven threads cut rows into pieces."""
    shape, window = random_problem(rng)
    x = channels_last_view(sample(shape, pick(rng, FLOATS[0], *FLOATS), seed, awkward=seed % 3 == 0))
    y, argmax = bo.max_pool(x, *window, return_argmax=True)
    grad = channels_last_view(sample(y.shape, x.dtype, seed))
    grad[..., ::3] = x[0, ..., :4] = -0.0
    options = {"count_include_pad": seed % 2 == 0}
    sums = [
        lambda: bo.avg_pool(x, *window, **options),
        lambda: bo.avg_pool_backward(grad, x.shape, *window, **options),
        lambda: bo.max_pool_backward(grad, argmax),
        lambda: bo.lp_pool(x, 2, *window),
    ]
    with forced("fold", bo.isa()):
        expected = [call() for call in sums]
    extrema = reference.max_pool(x, *window, return_argmax=True)
    compared = 0
    for isa, threads in itertools.product(bo.available_isas(), (1, 7)):
        with forced("march", isa, threads):
            assert_same(bo.max_pool(x, *window, return_argmax=True), extrema)
            assert_same(bo.max_pool(x, *window), extrema[0])
            for call, bits in zip(sums, expected, strict=True):
                result = call()
                if _kernels.take_trace()["method"] == "march":
                    assert_same_bits(result, bits)
                    compared += 1
    return compared


@pytest.mark.parametrize("seed", range(100))
def test_the_march_gives_the_bits_of_the_fold(seed):
    """The choice between them goes by the batch and the CPU. Problems are drawn until the march takes one."""
    rng = np.random.default_rng(seed)
    assert any(compare_march_with_fold(rng, seed) for _ in range(20))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("taps", [2, 3, 4, 7])
def test_tiles_of_any_features(dtype, taps):
    """The features decide how taps get into lanes, and the length how a row ends."""
    for features, length in itertools.product([1, 2, 3, 4, 5, 8, 9, 17, 64], [taps, 9 * taps + 1, 40 * taps]):
        x = channels_last_view(sample((3, features, length), dtype, features, awkward=features % 2 == 1))
        for name in ("max", "mean"):
            for (_, call, expected), isa in itertools.product(
                paired_passes(name, x, (taps,)), bo.available_isas()
            ):
                with forced("march", isa):
                    check(name, call(), expected)


@pytest.mark.parametrize("seed", range(48))
def test_norms_have_the_same_bits_everywhere(seed):
    """Some values need scaling, which the shortcut must notice. A view is staged."""
    rng = np.random.default_rng(seed)
    shape, (kernel, stride, _) = random_problem(rng)
    layout = pick(rng, np.asarray, channels_last_view)
    x = layout(sample((shape[0], shape[1] + 14, *shape[2:]), pick(rng, *FLOATS), seed, awkward=False))
    x[0, 1], x[..., ::5] = x[0, 1] * pick(rng, 1, 1, 1e-25, 1e25 if x.dtype != np.float16 else 1), 0
    x = pick(rng, x, x, x[..., ::-1])
    window = pick(rng, 2, 2, 2, 1, 3.5, 20), kernel, stride
    options = {"ceil_mode": seed % 2 == 0}
    grad = layout(sample(bo.lp_pool(x, *window, **options).shape, x.dtype, seed, awkward=False))
    for name, arrays in [("lp_pool", [x]), ("lp_pool_backward", [grad, x])]:
        expected = everywhere(getattr(bo, name), *arrays, *window, **options)
        assert_close(expected, getattr(reference, name)(*arrays, *window, **options), 16)


@pytest.mark.parametrize("shape", [(40, 1, 300), (40, 1, 20, 20), (3, 1, 30, 50)], ids=str)
def test_a_shortcut_misses_no_nan(shape):
    """Each NaN is alone, so no other can give it away. Some lie next to the edge of a thread's part."""
    clean = sample(shape, awkward=False)
    windows = [(shape[-1],), (3, 1, 1), (3, 2, 1), (3, 2), (2,)]
    for place, window in itertools.product(range(0, clean.size, clean.size // 29), windows):
        x = clean.copy()
        x.flat[place] = np.nan
        window = (shape[2:],) if len(window) == 1 and window[0] > 2 else window
        expected = reference.max_pool(x, *window, return_argmax=True)
        for isa in bo.available_isas():
            with backend(isa, 7):
                assert_same(bo.max_pool(x, *window, return_argmax=True), expected)
                assert_same(bo.max_pool(x, *window), expected[0])


@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (3, 1, 1), (5, 1, 2), ((6, 300),)], ids=str)
@pytest.mark.parametrize(("pool", "loser"), [(bo.max_pool, -1), (bo.min_pool, 1)], ids=["max", "min"])
def test_a_zero_extremum_is_the_element_at_its_argmax(pool, loser, window):
    x = np.random.default_rng(0).choice(np.float32([loser, -0.0, 0]), (1, 17, 6, 300))
    for method, isa in itertools.product(_kernels.METHODS, bo.available_isas()):
        with forced(method, isa):
            y, argmax = pool(x, *window, return_argmax=True)
        winners = np.take_along_axis(x.reshape(17, -1), argmax.flat_indices().reshape(17, -1), 1)
        assert y.tobytes() == winners.tobytes()


@pytest.mark.parametrize("method", ["fold", "march"])
def test_the_slope_of_a_1_norm_is_a_sign(method):
    x = np.tile(np.float32([np.inf, -2, np.nan, 3, -np.inf, 0]), (1, 16, 1))
    with forced(method, bo.isa()):
        slopes = bo.lp_pool_backward(np.ones((1, 16, 3), np.float32), x, 1, 2)
    assert_same(slopes, np.tile(np.float32([1, -1, np.nan, 1, -1, 0]), (1, 16, 1)))


@pytest.mark.parametrize("seed", range(80))
def test_a_sum_has_the_same_bits_in_any_batch(seed):
    """Many planes are transposed into lanes, and a lone one is not."""
    rng = np.random.default_rng(seed)
    rank = pick(rng, 1, 2, 2, 2, 3)
    sizes = rng.integers(3, [150, 40, 9][rank - 1], rank)
    kernel = [int(min(size, pick(rng, 2, 3, 3, 5, rng.integers(1, 20), size))) for size in sizes]
    window = kernel, pick(rng, 1, 1, 2, None), [pick(rng, 0, size // 2) for size in kernel]
    options = {"count_include_pad": rng.random() < 0.5}
    x = sample((pick(rng, 16, 35), 1, *sizes), pick(rng, FLOATS[0], *FLOATS), seed)
    x[-1, :, :3] = -0.0
    y, argmax = bo.max_pool(x, *window, return_argmax=True)
    lone = bo.max_pool(x[-1:], *window, return_argmax=True)[1]
    assert_same(everywhere(bo.max_pool_backward, y, argmax)[-1:], bo.max_pool_backward(y[-1:], lone))
    assert_same_bits(
        everywhere(bo.avg_pool, x, *window, **options)[-1:], bo.avg_pool(x[-1:], *window, **options)
    )
    assert_same_bits(
        everywhere(bo.avg_pool_backward, y, x.shape, *window, **options)[-1:],
        bo.avg_pool_backward(y[-1:], x[-1:].shape, *window, **options),
    )


@pytest.mark.parametrize(
    "shape", [(1, 1, 300_007), (1, 1, 700, 400), (3, 2, 100_003), (1, 20, 90, 80)], ids=str
)
@pytest.mark.parametrize("view", [np.asarray, lambda x: x[..., 1:], lambda x: x[..., ::-1]])
def test_a_long_window_is_shared_by_threads(shape, view):
    x = view(channels_last_view(sample(shape, awkward=False)))
    with backend(bo.isa(), 2):
        assert traced(bo.global_avg_pool, x)["shares"] == 2
    assert_close(everywhere(bo.global_avg_pool, x), reference.global_avg_pool(x))
    x[..., [7, -5]] = 9  # ties in different parts
    for pool in ("global_max_pool", "global_avg_pool"):
        assert_close(everywhere(getattr(bo, pool), x, skip_nan=True), getattr(reference, pool)(x))
    assert_same(
        everywhere(bo.global_max_pool, x, return_argmax=True),
        reference.global_max_pool(x, return_argmax=True),
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("has_nan", [False, True])
def test_wide_extrema_of_large_planes(dtype, has_nan):
    x = np.round(8 * sample((1, 2, 75, 590))).astype(dtype)
    x[0, 1, 60, 500] = np.nan if has_nan else -np.inf
    for pool, window in [("max_pool", ((3, 100), (1, 2), (1, 30))), ("min_pool", ((30, 9), (3, 1), 4))]:
        assert traced(getattr(bo, pool), x, *window)["method"] == "separable"
        expected = getattr(reference, pool)(x, *window, return_argmax=True)
        assert_same(everywhere(getattr(bo, pool), x, *window, return_argmax=True), expected)
        assert_same(everywhere(getattr(bo, pool), x, *window), expected[0])


@pytest.mark.parametrize("seed", range(60))
def test_gradients_of_many_small_planes(seed):
    """The broadcast takes these by a pattern. Some inputs lie in no window."""
    rng = np.random.default_rng(seed)
    rank, channels = pick(rng, 1, 2, 2, 3), pick(rng, 1, 1, 2, 3)
    kernel = [pick(rng, 2, 2, 3) for _ in range(rank)]
    sizes = [size * int(rng.integers(1, 4)) + pick(rng, 0, 0, 1) for size in kernel]
    shape = (int(rng.integers(2100, 2200)) // rank**2, channels, *sizes)
    x = channels_last_view(sample(shape, pick(rng, *FLOATS), seed, awkward=False))
    for name in ("max", "mean"):
        for _, call, expected in paired_passes(name, x, (kernel,)):
            check(name, everywhere(call), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_a_very_long_moving_window(dtype):
    x, window = (sample((1, 1, 200_000), "i2") % 1000).astype(dtype), 5000
    sums = np.r_[0, x.astype(np.int64).cumsum()]
    means = (sums[window:] - sums[:-window]) / window
    result = everywhere(bo.avg_pool, x, window, 1)[0, 0]
    np.testing.assert_allclose(result, np.round(means) if dtype == "int32" else means, rtol=1e-6)
    x[0, 0, ::4999] = 1000 + np.arange(41)
    y, argmax = everywhere(bo.max_pool, x, window, 1, return_argmax=True)
    latest = (np.arange(y.size) + window - 1) // 4999
    assert_same(argmax.flat_indices()[0, 0], 4999 * latest)
    assert_same(y[0, 0], (1000 + latest).astype(dtype))
    with backend(bo.isa(), 1):
        assert traced(bo.max_pool, x, window, 1)["temporary_bytes"] < 32 * window * x.itemsize


def test_the_argmax_of_one_column():
    x = sample((2, 1, 700, 1))
    expected = reference.max_pool(x, 3, 1, 1, return_argmax=True)
    assert_same(everywhere(bo.max_pool, x, 3, 1, 1, return_argmax=True), expected)


@pytest.mark.parametrize("planes", range(2, 10))
def test_planes_of_one_position(planes):
    x, options = sample((1, planes, 1)), {"ceil_mode": True, "skip_nan": True, "return_argmax": True}
    assert_same(everywhere(bo.max_pool, x, 2, **options), reference.max_pool(x, 2, **options))


def test_inputs_in_no_window_have_one_zero_in_any_batch():
    grad = sample((64, 1, 1, 3))
    gradients = [
        everywhere(bo.avg_pool_backward, grad[:count], (count, 1, *sizes), window, divisor_override=-2)[
            0
        ].tobytes()
        for sizes, window in [((3, 7), 2), ((1, 26), (1, 8))]
        for count in (1, 64)
    ]
    assert gradients[::2] == gradients[1::2]


def test_a_lone_window_leaves_the_rest_of_a_long_row_unread():
    x = np.zeros((1, 16, 10**5), np.float32)
    assert traced(bo.max_pool, x, 8, 10**5, return_argmax=True)["temporary_bytes"] < 1 << 20


@pytest.mark.parametrize("isa", bo.available_isas())
def test_the_choice_can_be_seen(isa):
    with backend(isa, 1):
        check_choices()


def check_choices():
    x = sample((2, 3, 64, 64))
    many = channels_last_view(sample((1, 64, 12, 12)))
    assert traced(bo.max_pool, x, 2)["method"] == "march"
    assert traced(bo.avg_pool, many, 3, 1, 1)["method"] == "march"
    assert traced(bo.block_reduce, sample((50, 600), "u1"), 2)["method"] == "march"
    assert traced(bo.max_pool, many, 2)["method"] == "fold"
    assert traced(bo.avg_pool, x, 15, 1)["method"] == "separable"
    assert traced(bo.global_avg_pool, x)["method"] == "reduce"
    assert traced(bo.global_max_pool, sample((1, 1, 10**5))[..., ::-1])["method"] == "reduce"
    assert traced(bo.max_pool_backward, *bo.max_pool(x, 15, 1, return_argmax=True))["method"] == "scatter"
