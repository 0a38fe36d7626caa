"""Every method of pooling that accepts a call gives its result, and every fixed loop is put to work."""

import contextlib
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
    pick,
    sample,
    traced,
)

import blockops as bo
from blockops import _kernels, reference


@contextlib.contextmanager
def forced(method, isa, threads=1):
    _kernels.force_method(method)
    try:
        with backend(isa, threads):
            yield
    finally:
        _kernels.force_method(None)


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


FORWARD = {"direct", "long_window", "separable", "tally"}
SPREADING = {"direct", "separable", "channels"}
FLAT = FORWARD | {"flat"}
SCANNING = FLAT | {"channels", "rows"}
STREAMING = {"halves", "tiled"}
ROUTING = STREAMING | {"direct", "scatter", "channels", "flat"}
MAXIMUM = {"value": SCANNING | STREAMING | {"columns"}, "argmax": SCANNING | STREAMING, "gradient": ROUTING}
MINIMUM = {"value": SCANNING | {"columns"}, "argmax": SCANNING, "gradient": ROUTING}
SKIPPING = {"value": SCANNING, "argmax": FLAT, "gradient": ROUTING}
SUM = {
    "value": FLAT | STREAMING | {"channels", "columns"},
    "gradient": SPREADING | STREAMING | {"flat"},
    "weighted": SPREADING,
}
# The passes of each reduction, its dtypes, and the methods that each pass has.
REDUCTIONS = {
    "max": (extremum("max_pool"), FLOATS + INTEGERS[1::2], MAXIMUM),
    "min": (extremum("min_pool"), FLOATS + INTEGERS[::2], MINIMUM),
    "mean": (mean, FLOATS, SUM),
    "nanmax": (extremum("max_pool", skip_nan=True), FLOATS[:3], SKIPPING),
    "nanmin": (extremum("min_pool", skip_nan=True), FLOATS[:1], SKIPPING),
    "nanmean": (forward_mean(skip_nan=True), FLOATS, {"value": FLAT | {"channels"}}),
    "integer mean": (forward_mean(), INTEGERS[1:], {"value": FORWARD}),
    "unrounded mean": (forward_mean(dtype=np.float32), INTEGERS[::3], {"value": FORWARD}),
    "lp": (
        norm,
        FLOATS,
        {"value": {"direct", "long_window", "channels"}, "gradient": {"direct", "channels"}},
    ),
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
    taken = {}
    for (shape, *window), layout in itertools.product(WINDOWS, [np.asarray, channels_last_view]):
        x = layout(sample(shape, dtype, awkward=name != "lp"))
        for label, call, expected in paired_passes(name, x, window):
            for method, isa in itertools.product(_kernels.METHODS, bo.available_isas()):
                with forced(method, isa):
                    result = call()
                # One that refuses leaves the call to another, which has a turn of its own.
                if _kernels.take_trace()["method"] == method:
                    check(name, result, expected)
                    taken.setdefault((label, isa), set()).add(method)
    for (label, _), methods in taken.items():
        has_lines = label == "value" and dtype.kind in "biu" and dtype.itemsize <= 2
        lacking = STREAMING | {"channels", "rows", "flat", "columns"} if dtype not in FLOATS else set()
        if name.startswith("nan") and dtype.itemsize == 2 and label != "gradient":
            lacking = {"rows", "flat"}  # it is staged as float32
        assert methods == (REDUCTIONS[name][2][label] - lacking) | ({"lines"} if has_lines else set())


def small_windows():
    """Sizes of window, strides and channels that between them call for each way to fetch taps."""
    kernels = [(1, 1), (2, 2), (3, 3), (1, 3), (1, 4), (2, 2, 2), (4, 2), (4, 3), (2, 4), (2, 5), (2, 7)]
    for kernel, stride in itertools.product(kernels, [1, 2, None]):
        for channels, width in [(1, 2), (1, 4), (1, 50), (16, 9)]:
            sizes = [*(size + 2 for size in kernel[:-1]), max(width, kernel[-1])]
            yield (2, channels, *sizes), (kernel, stride)
            yield (2, channels, *sizes), (kernel, stride, [size // 2 for size in kernel])


def small_planes():
    for kernel, stride, width in itertools.product([1, 2, 3], [1, 2], [6, 20]):
        yield (12, 1, 5, width), (kernel, stride, kernel // 2)


def blocks_of_channels():
    """Windows that are taken whole, in two stages and by scans, with each width of block."""
    windows = [(2,), (4,), (3, 1, 1), (4, 1, 1), (8, 1, 4), (8, 2, 3)]
    for window, channels in itertools.product(windows, [16, 32, 64, 272, 288]):
        yield (1, channels, 8, 9), window


def loops_of(method, name, dtype, problems, merges_passes=True):
    """The loops that the method has for each pass and instruction set, and those of them that ran."""
    listed, run = Counter(), Counter()
    for shape, window in problems:
        x = channels_last_view(sample(shape, dtype))
        for (label, call, expected), isa in itertools.product(
            paired_passes(name, x, window), bo.available_isas()
        ):
            with forced(method, isa):
                _kernels.take_trace()
                check(name, call(), expected)
                trace = _kernels.take_trace()
            if trace["method"] == method:
                kernel = "value" if merges_passes and (name, label) == ("mean", "gradient") else label, isa
                listed[kernel] |= trace["loops_listed"]
                run[kernel] |= trace["loops_run"]
    return listed, run


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_every_fixed_loop_runs(name, dtype):
    listed, run = loops_of("direct", name, dtype, [*small_windows(), *small_planes()])
    assert run == listed
    assert any(listed.values()) or (name in ("min", "lp") and dtype != np.float32)


@pytest.mark.parametrize(("name", "dtype"), [case for case in CASES if case[1] in FLOATS], ids=str)
def test_every_loop_across_channels_runs(name, dtype):
    listed, run = loops_of("channels", name, dtype, blocks_of_channels())
    assert run == listed and any(listed.values())


@pytest.mark.parametrize("name", ["max", "mean"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_halving_loop_runs(name, dtype):
    """Each of the short widths fills a vector of windows on some target."""
    problems = [
        ((3, 1, *sizes, width), (kernel, 2, padding))
        for kernel, padding in [(2, 0), (3, 0), (3, 1)]
        for sizes in [(), (7,), (8,), (4, 5)]
        for width in (8, 16, 32, 75)
    ]
    listed, run = loops_of("halves", name, dtype, problems, merges_passes=False)
    assert run == listed and len(listed) >= 2 and all(listed.values())


def method_problem(rng, method):
    """A random problem of the kind that the method is for."""
    rank = 1 if method == "tiled" else pick(rng, 1, 2, 2, 3)
    sizes = [int(rng.integers(3, 12)) for _ in range(rank - 1)] + [
        int(rng.integers(4, pick(rng, 20, 70, 600)))
    ]
    kernel = [int(min(size, rng.integers(1, 6))) for size in sizes]
    stride, channels = [int(rng.integers(1, 4)) for _ in sizes], pick(rng, 3, 9, 17, 70)
    if method == "halves":
        kernel[-1], stride[-1], channels = pick(rng, 2, 3), 2, 1
        if rng.random() < 0.6:
            kernel, stride = kernel[-1:] * rank, [2] * rank
    padding = [(int(rng.integers(size)) // 2, int(rng.integers(size))) for size in kernel]
    if method == "tiled":
        stride = kernel = [int(min(sizes[0], pick(rng, 2, 3, 4, rng.integers(5, 70))))]
        channels, padding = pick(rng, 1, 1, 2, 3, 5, 8, 9, 16, 21, 64), 0
    return (pick(rng, 1, 2, 5), channels, *sizes), (kernel, stride, padding)


@pytest.mark.parametrize("method", ["halves", "tiled", "columns", "scatter", "channels"])
@pytest.mark.parametrize("seed", range(24))
def test_methods_that_compete_give_the_same_bits(method, seed):
    """The choice among them goes by the batch and the CPU. Seven threads cut rows into pieces."""
    rng = np.random.default_rng([seed, len(method)])
    shape, window = method_problem(rng, method)
    x = channels_last_view(sample(shape, pick(rng, FLOATS[0], *FLOATS), seed, awkward=seed % 3 == 0))
    y, argmax = bo.max_pool(x, *window, return_argmax=True)
    grad = channels_last_view(sample(y.shape, x.dtype, seed))
    grad[..., ::3] = x[0, ..., :4] = -0.0
    options = {"count_include_pad": seed % 2 == 0}
    sums = [
        lambda: bo.avg_pool(x, *window, **options),
        lambda: bo.avg_pool_backward(grad, x.shape, *window, **options),
        lambda: bo.max_pool_backward(grad, argmax),
    ]
    with forced("direct", bo.isa()):
        expected = [call() for call in sums]
    extrema = reference.max_pool(x, *window, return_argmax=True)
    for isa, threads in itertools.product(bo.available_isas(), (1, 7)):
        with forced(method, isa, threads):
            assert_same(bo.max_pool(x, *window, return_argmax=True), extrema)
            assert_same(bo.max_pool(x, *window), extrema[0])
            for call, bits in zip(sums, expected, strict=True):
                result = call()
                if _kernels.take_trace()["method"] == method:
                    assert_same_bits(result, bits)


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
                with forced("tiled", isa):
                    check(name, call(), expected)


@pytest.mark.parametrize("seed", range(48))
def test_norms_across_channels_have_the_same_bits(seed):
    """Some values need scaling, which the shortcut must notice. A view is staged."""
    rng = np.random.default_rng(seed)
    shape, (kernel, stride, _) = method_problem(rng, "channels")
    layout = pick(rng, np.asarray, channels_last_view)
    x = layout(sample((shape[0], shape[1] + 14, *shape[2:]), pick(rng, *FLOATS), seed, awkward=False))
    x[0, 1], x[..., ::5] = x[0, 1] * pick(rng, 1, 1, 1e-25, 1e25 if x.dtype != np.float16 else 1), 0
    x = pick(rng, x, x, x[..., ::-1])
    window = pick(rng, 2, 2, 2, 1, 3.5, 20), kernel, stride
    options = {"ceil_mode": seed % 2 == 0}
    grad = layout(sample(bo.lp_pool(x, *window, **options).shape, x.dtype, seed, awkward=False))
    for name, arrays in [("lp_pool", [x]), ("lp_pool_backward", [grad, x])]:
        with forced("direct", bo.isa()):
            expected = getattr(bo, name)(*arrays, *window, **options)
        assert_close(expected, getattr(reference, name)(*arrays, *window, **options), 16)
        for isa, threads in itertools.product(bo.available_isas(), (1, 7)):
            with forced("channels", isa, threads):
                assert_same_bits(getattr(bo, name)(*arrays, *window, **options), expected)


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


@pytest.mark.parametrize("method", ["direct", "channels"])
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
        assert traced(getattr(bo, pool), x, *window)["method"] == "rows"
        expected = getattr(reference, pool)(x, *window, return_argmax=True)
        assert_same(everywhere(getattr(bo, pool), x, *window, return_argmax=True), expected)
        assert_same(everywhere(getattr(bo, pool), x, *window), expected[0])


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
    with forced("channels", bo.isa()):
        assert np.signbit(bo.avg_pool_backward(grad, (64, 1, 3, 7), 2, divisor_override=-2)[..., -1]).all()


def test_a_lone_window_leaves_the_rest_of_a_long_row_unread():
    x = np.zeros((1, 16, 10**5), np.float32)
    assert traced(bo.max_pool, x, 8, 10**5, return_argmax=True)["temporary_bytes"] < 1 << 20


@pytest.mark.parametrize("isa", bo.available_isas())
def test_the_choice_can_be_seen(isa):
    with backend(isa, 1):
        check_choices()


def check_choices():
    x = sample((2, 3, 64, 64))
    assert traced(bo.max_pool, x, 2)["method"] == "halves"
    assert traced(bo.lp_pool, channels_last_view(x), 2, 2)["method"] == "direct"
    assert traced(bo.avg_pool, channels_last_view(sample((1, 9, 60, 60))), 7, 1)["method"] == "columns"
    assert traced(bo.max_pool, x, 15, 1)["method"] == "rows"
    assert traced(bo.avg_pool, x, 15, 1)["method"] == "separable"
    assert traced(bo.max_pool, sample((1, 64, 13, 13)), 5, 1, 2)["method"] == "channels"
    assert traced(bo.global_avg_pool_backward, x[..., :1, :1], x.shape)["method"] == "tiled"
    assert traced(bo.global_avg_pool, x)["method"] == "long_window"
    assert traced(bo.temporal_max_pool, sample((64, 1024, 20)), 4)["method"] == "tiled"
    far = np.zeros((8, 8, 1 << 17), np.float32)
    assert traced(bo.max_pool, far, 20, return_argmax=True)["method"] != "channels"
    assert traced(bo.avg_pool, far.reshape(-1, 256, 128), 4, channels_last=True)["method"] != "channels"
    assert traced(bo.block_reduce, sample((50, 600), "u1"), 2)["method"] == "lines"
    assert traced(bo.global_max_pool, sample((1, 1, 10**5))[..., ::-1])["method"] == "tally"
    assert traced(bo.max_pool_backward, *bo.max_pool(x, 15, 1, return_argmax=True))["method"] == "scatter"
