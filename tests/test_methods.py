"""Every method of pooling that accepts a call gives its result, and every fixed loop is put to work."""

import contextlib
import itertools
from collections import Counter

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_close, assert_same, backend, channels_last_view, sample, traced

import blockops as bo
from blockops import _kernels, reference


@contextlib.contextmanager
def forced(method, isa):
    _kernels.force_method(method)
    try:
        with backend(isa, 1):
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
SPREADING = {"direct", "separable"}
EXTREMUM = {"value": FORWARD, "argmax": FORWARD, "gradient": {"direct", "scatter"}}
# The passes of each reduction, its dtypes, and the methods that each pass has.
REDUCTIONS = {
    "max": (extremum("max_pool"), FLOATS + INTEGERS[1::2], EXTREMUM),
    "min": (extremum("min_pool"), FLOATS + INTEGERS[::2], EXTREMUM),
    "mean": (mean, FLOATS, {"value": FORWARD, "gradient": SPREADING, "weighted": SPREADING}),
    "nanmax": (extremum("max_pool", skip_nan=True), FLOATS[:3], EXTREMUM),
    "nanmin": (extremum("min_pool", skip_nan=True), FLOATS[:1], EXTREMUM),
    "nanmean": (forward_mean(skip_nan=True), FLOATS, {"value": FORWARD}),
    "integer mean": (forward_mean(), INTEGERS[1:], {"value": FORWARD}),
    "unrounded mean": (forward_mean(dtype=np.float32), INTEGERS[::3], {"value": FORWARD}),
    "lp": (norm, FLOATS, {"value": {"direct", "long_window"}, "gradient": {"direct"}}),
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
                    check(name, call(), expected)
                    taken.setdefault((label, isa), set()).add(traced(call)["method"])
    for (label, _), methods in taken.items():
        has_lines = label == "value" and dtype.kind in "biu" and dtype.itemsize <= 2
        assert methods == REDUCTIONS[name][2][label] | ({"lines"} if has_lines else set())


def small_windows():
    """Sizes of window, strides and channels that between them call for each way to fetch taps."""
    kernels = [(1, 1), (2, 2), (3, 3), (1, 3), (1, 4), (2, 2, 2), (4, 2), (4, 3), (2, 4), (2, 5), (2, 7)]
    for kernel, stride in itertools.product(kernels, [1, 2, None]):
        for channels, width in [(1, 2), (1, 4), (1, 50), (16, 9)]:
            sizes = [*(size + 2 for size in kernel[:-1]), max(width, kernel[-1])]
            yield (2, channels, *sizes), (kernel, stride)
            yield (2, channels, *sizes), (kernel, stride, [size // 2 for size in kernel])


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_every_fixed_loop_runs(name, dtype):
    listed, run = Counter(), Counter()
    for shape, window in small_windows():
        x = channels_last_view(sample(shape, dtype))
        for (label, call, expected), isa in itertools.product(
            paired_passes(name, x, window), bo.available_isas()
        ):
            with forced("direct", isa):
                _kernels.take_trace()
                check(name, call(), expected)
                trace = _kernels.take_trace()
            listed[label, isa] |= trace["loops_listed"]
            run[label, isa] |= trace["loops_run"]
    assert run == listed
    assert any(listed.values()) or (name in ("min", "lp") and dtype != np.float32)


def test_the_choice_can_be_seen():
    x = sample((2, 3, 64, 64))
    assert traced(bo.max_pool, x, 2)["method"] == "direct"
    assert traced(bo.max_pool, x, 15, 1)["method"] == "separable"
    assert traced(bo.global_avg_pool, x)["method"] == "long_window"
    assert traced(bo.block_reduce, sample((50, 600), "u1"), 2)["method"] == "lines"
    assert traced(bo.global_max_pool, sample((1, 1, 10**5))[..., ::-1])["method"] == "tally"
    assert traced(bo.max_pool_backward, *bo.max_pool(x, 15, 1, return_argmax=True))["method"] == "scatter"
