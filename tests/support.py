"""Comparisons and inputs that many tests share."""

import contextlib
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import blockops as bo
from blockops import _kernels

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16]
INTEGERS = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8".split()]  # noqa: SIM905
THREAD_COUNTS = (1, 2, 3, 7)
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


@contextlib.contextmanager
def backend(isa, threads):
    """Runs on one instruction set, and splits even the smallest array over `threads`.

    On several threads it also writes past the cache, as large results do.
    """
    before = bo.isa(), _kernels.thread_request(), _kernels.set_work_per_share(1)
    uncached_bytes = _kernels.set_uncached_bytes(0 if threads > 1 else 2**62)
    _kernels.select_isa(isa)
    bo.set_num_threads(threads)
    try:
        yield
    finally:
        _kernels.select_isa(before[0])
        _kernels.request_threads(before[1])
        _kernels.set_work_per_share(before[2])
        _kernels.set_uncached_bytes(uncached_bytes)


@contextlib.contextmanager
def forced(method, isa, threads=1):
    _kernels.force_method(method)
    try:
        with backend(isa, threads):
            yield
    finally:
        _kernels.force_method(None)


def everywhere(function, *args, **kwargs):
    """The result of a call, which must be the same on every instruction set and thread count."""
    first = None
    for isa in bo.available_isas():
        for threads in THREAD_COUNTS:
            with backend(isa, threads):
                result = function(*args, **kwargs)
            first = result if first is None else first
            assert_same(result, first, f"{isa} on {threads} threads")
    return first


def traced(function, *args, **kwargs):
    """What the C library tells of a call on this thread."""
    _kernels.take_trace()
    function(*args, **kwargs)
    return _kernels.take_trace()


def comparable(array):
    return array.astype(np.float32) if array.dtype == BFLOAT16 else array


def unmasked(actual, expected):
    """If one is masked, both must be, and in the same places. Those then hold 0."""
    assert np.ma.isMaskedArray(actual) == np.ma.isMaskedArray(expected)
    if not np.ma.isMaskedArray(expected):
        return actual, expected
    mask = np.ma.getmaskarray(expected)
    assert np.array_equal(np.ma.getmaskarray(actual), mask)
    return [np.where(mask, np.zeros((), each.dtype), np.asarray(each)) for each in (actual, expected)]


def assert_same(actual, expected, note=""):
    """Equal shape, dtype and values. NaNs are alike, and so are zeros of either sign."""
    if isinstance(expected, tuple):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, note)
        return
    if hasattr(expected, "flat_indices"):
        actual, expected = actual.flat_indices(), expected.flat_indices()
    if isinstance(expected, bo.SparseBlocks):
        actual, expected = actual.to_dense(), expected.to_dense()
    actual, expected = unmasked(actual, expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    actual, expected = comparable(actual), comparable(expected)
    if not np.array_equal(actual, expected, equal_nan=actual.dtype.kind == "f"):
        np.testing.assert_array_equal(actual, expected, err_msg=note)


def assert_same_bits(actual, expected):
    assert_same(actual, expected)
    is_number = comparable(expected) == comparable(expected)
    assert actual[is_number].tobytes() == expected[is_number].tobytes()


def assert_close(actual, expected, slack=1):
    """Equal to the rounding of a sum of values near 1. Integers are not rounded."""
    if expected.dtype not in FLOATS:
        return assert_same(actual, expected)
    actual, expected = unmasked(actual, expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = TOLERANCES[actual.dtype.name] * slack
    actual, expected = actual.astype(float), expected.astype(float)
    if not np.allclose(actual, expected, tolerance, tolerance, equal_nan=True):
        np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def sample(shape, dtype=np.float32, seed=0, awkward=False):
    """Random values. Awkward floats have ties, NaN and infinities."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = np.asarray(rng.standard_normal(shape))
    if awkward:
        values = np.asarray(np.round(2 * values))
        for value, share in [(-np.inf, rng.choice([0.02, 0.7])), (np.inf, 0.01), (np.nan, 0.01)]:
            values[rng.random(shape) < share] = value
    return values.astype(dtype)


def in_order(array, order):
    """The same values, dense in memory with the axes in `order` from the outermost."""
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


def channels_last_view(array):
    """An (N, C, ...) view of (N, ..., C) memory."""
    return in_order(array, (0, *range(2, array.ndim), 1))


class OnlyDLPack:
    def __init__(self, values):
        self._array = np.array(values)

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_view(rng, x):
    """The same values in a writable view, with any order of axes, crop, steps, alignment or byte order."""
    order = pick(rng, *[range(x.ndim)] * 2, rng.permutation(x.ndim), range(x.ndim)[::-1])
    steps = [pick(rng, 1, 1, 1, 1, 1, -1, 2, -3) for _ in order] if rng.random() < 0.6 else [1] * x.ndim
    margins = [pick(rng, 0, 0, 1, 5) for _ in order]
    room = [
        x.shape[axis] * abs(step) + margin for axis, step, margin in zip(order, steps, margins, strict=True)
    ]
    dtype = x.dtype.newbyteorder() if rng.random() < 0.15 and x.dtype != BFLOAT16 else x.dtype
    skipped = int(rng.random() < 0.1)
    # The elements around the view would spoil any result.
    memory = np.full(
        int(np.prod(room)) * dtype.itemsize + skipped, 1 if dtype.kind == "b" else 0x7F, np.uint8
    )
    whole = memory[skipped:].view(dtype).reshape(room)
    where = [
        slice(margin, None, step) if step > 0 else slice(-margin - 1, None, step)
        for step, margin in zip(steps, margins, strict=True)
    ]
    view = whole[(*where, ...)].transpose(np.argsort(order))
    view[...] = x
    return view


MOVING = "mean", "sum", "max", "min", "var", "std", "count"
STATISTICS = *MOVING, "median", "mode"


def with_gaps(rng, shape, dtype, reduction):
    """An input that may have ties, NaNs, nodata and a mask, and options that suit it and the reduction."""
    x, options = sample(shape, dtype, rng, rng.random() < 0.2), {}
    if rng.random() < 0.6:
        x = np.asarray(rng.choice(sample(pick(rng, 2, 5, 40), dtype, rng), shape))
    share = pick(rng, 0.02, 0.3, 0.9)
    if dtype in FLOATS and rng.random() < 0.5:
        x[rng.random(shape) < share] = np.nan
        options["skip_nan"] = rng.random() < 0.9
    if rng.random() < 0.4:
        ends = (0, 1) if dtype.kind == "b" else (-99, 0) if dtype in FLOATS else (0, int(np.iinfo(dtype).max))
        x[rng.random(shape) < share] = options["nodata"] = pick(rng, *ends)
    is_masked = dtype != BFLOAT16 and rng.random() < 0.35
    if reduction in ("var", "std"):
        options["ddof"] = pick(rng, 0, 0, 1, 2.5)
    if reduction in ("mean", "sum", "median", "var", "std"):
        options["dtype"] = pick(rng, *FLOATS[:2], *[None] * 5 * (dtype.kind != "b"))
    can_be_missing = is_masked or "nodata" in options or (dtype in FLOATS and reduction != "count")
    if can_be_missing and rng.random() < 0.5:
        options["min_count"] = pick(rng, 0, 2, 3, 9, 300)
    if reduction == "count" and dtype == np.uint64 and options.get("nodata"):
        options.pop("min_count", None)
    return np.ma.MaskedArray(x, rng.random(shape) < share) if is_masked else x, options


def assert_statistic(reduction, actual, expected, x):
    """Sums of floats and variances are equal to rounding, and the rest exactly."""
    if reduction in ("max", "min", "count", "mode") or expected.dtype not in FLOATS:
        return assert_same(actual, expected)
    actual, expected = unmasked(actual, expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = TOLERANCES[actual.dtype.name]
    floor = {"sum": 30, "mean": 1}.get(reduction, 0) * tolerance if x.dtype in FLOATS else 0
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance, floor)


def run_example(name, *options):
    command = [sys.executable, Path(__file__).parents[1] / "examples" / name, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
