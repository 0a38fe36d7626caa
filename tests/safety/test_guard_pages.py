"""No kernel reads or writes past either end of an array. A failure here is a segmentation fault."""

import itertools
import os
import signal
import sys
from functools import partial

import numpy as np
import pytest
from guarded_memory import Guard
from isolation import linux_only, run_python
from support import (
    FLOATS,
    MOVING,
    STATISTICS,
    assert_same,
    backend,
    channels_last_view,
    pick,
    sample,
    with_gaps,
)

import blockops as bo

INTEGERS = [np.dtype(code) for code in ("i1", "u2", "i4", "u8")]
# The shape, then kernel size, stride, padding, dilation and ceil mode.
WINDOWS = [
    ((1, 1, 1), 1),
    ((1, 1, 3), 2, 1, 1),
    ((1, 1, 65), 2),
    ((1, 17, 9), 3, 2, 1),
    ((2, 3, 6, 34), 2),
    ((1, 5, 7, 7), 3, 1, 1),
    ((1, 2, 5, 47), 3, 2, 1, 1, True),
    ((1, 2, 9, 50), (2, 3), 3, 1, 2, True),
    ((1, 33, 3, 4, 5), 2, 1),
    ((1, 2, 22, 31), 9, 1, 4),
    ((1, 1, 600), 300, 1),
    ((1, 35, 5, 3), 2, 1),
    ((1, 17, 9, 11), 5, 1, 2),
    ((1, 16, 19, 18), 17, 1, 2),
    ((1, 1, 33, 41), 11, 1),
    ((1, 2, 20, 21), 3, 1, 1),
    ((1, 1, 131), 7),
    ((1, 3, 333), 100, 60, 0, 1, True),
    ((1, 1, 4, 32, 32), 2),
    ((1, 1, 8, 32), (3, 2), None, 0, (2, 1)),
    ((5581, 1, 14), 5),
    ((1, 6, 1), 2, None, 0, 1, True),
    ((1, 3, 9, 47), 3, 2, 1),
    ((1, 3, 9, 48), 3),
]
ADAPTIVE = [
    ((1, 67, 5, 18), 1),
    ((1, 3, 11, 45), (4, 7)),
    ((1, 18, 5, 4), (7, 3)),
    ((2, 5, 7, 7), 1),
    ((1, 1, 499), 3),
]


@pytest.fixture
def check(isa):
    """Repeats a call with its arguments, its `out` and what it allocates at guard pages."""

    def check(function, *args, takes_out=True, **kwargs):
        expected = function(*args, **kwargs)
        for guard, threads in [(Guard("start"), 1), (Guard("end"), 1), (Guard("end"), 3)]:

            def moved(value, guard=guard):
                if isinstance(value, bo.SparseBlocks):
                    return value.with_values([block.values for block in value], **extras(value))
                if type(value) is bo.Argmax:
                    return bo.Argmax(value._geometry, value._ranking, guard.copy(value._winners))
                return guard.copy(value) if isinstance(value, np.ndarray) else value

            with backend(isa, threads), guard.results():
                keywords = {name: moved(value) for name, value in kwargs.items()}
                if takes_out:
                    first = expected[0] if isinstance(expected, tuple) else expected
                    keywords["out"] = guard.copy(np.zeros_like(first))
                assert_same(function(*map(moved, args), **keywords), expected)
        return expected

    return check


def extras(blocks):
    return {"defaults": [b.default for b in blocks], "grad_sums": [b.grad_sum for b in blocks]}


def both_layouts(shape, dtype):
    x = sample(shape, dtype)
    return [x] if shape[1] == 1 else [x, channels_last_view(x)]


@linux_only
@pytest.mark.parametrize(("side", "offset"), [("start", -1), ("end", 5)])
def test_a_guard_page_stops_a_read_of_one_byte_too_many(side, offset):
    status = run_python(
        f"""
        import ctypes, os, resource, signal
        from guarded_memory import Guard
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        array = Guard({side!r}).empty(5, "u1")
        if os.fork() == 0:
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            ctypes.c_uint8.from_address(array.ctypes.data + {offset}).value
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        PYTHONPATH=os.pathsep.join(sys.path),
    )
    assert -int(status) in (signal.SIGSEGV, signal.SIGBUS)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dropout_of_every_tail_length(check, dtype):
    for size in [*range(1, 18), 31, 33, 63, 64, 65, 2047, 2049]:
        x = sample(size, dtype)
        check(bo.dropout, x, 0.3, seed=1)
        check(bo.dropout_add, x, x, 0.3, seed=1, bias=x)
        mask = check(bo.dropout_mask, size, seed=1, packed=size % 2, takes_out=False)
        check(bo.apply_mask, x, mask)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_gaussians_and_drop_block(check, dtype):
    for size in (1, 2, 3, 7, 9, 15, 17, 33, 65, 1025, 2049):
        x = sample((2, 1, size), dtype)
        check(bo.gaussian_dropout, x, 0.3, seed=1)
        check(bo.gaussian_noise, x, 2, seed=1)
        check(bo.drop_block, x, 0.3, 2, seed=1)
    ids = np.array([7, 2])
    for x in both_layouts((2, 19, 13, 37), dtype):
        check(bo.gaussian_noise, x, 2, seed=1, sample_ids=ids)
        check(bo.gaussian_dropout, x, 0.3, seed=1, noise_shape=(1, None, 1, None))
        check(bo.drop_block, x, 0.3, (3, 5), seed=1, sample_ids=ids)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dropout_family_with_placed_masks(check, dtype):
    shape = (2, 19, 67)
    places = [
        {},
        {"noise_shape": (None, None, 1)},
        {"noise_shape": (1, 1, None)},
        {"shard": bo.Shard((9, 40, 101), (3, 7, 5))},
        {"sample_ids": np.array([7, 2])},
    ]
    for x in both_layouts(shape, dtype):
        for place in places:
            for function in (bo.dropout, bo.dropout_backward, bo.alpha_dropout, bo.alpha_dropout_backward):
                check(function, x, 0.3, seed=1, **place)
            check(bo.dropout_add, x, x, 0.3, seed=1, bias=x[0, 0], **place)
            for packed in (False, True):
                mask = check(bo.dropout_mask, shape, seed=1, packed=packed, takes_out=False, **place)
                check(bo.apply_mask, x, mask)


def check_maximum(check, pool, x, *window):
    check(pool, x, *window)
    y, argmax = check(pool, x, *window, return_argmax=True)
    check(bo.max_unpool, y, argmax, takes_out=False)
    check(bo.max_unpool_backward, x, argmax, takes_out=False)
    if x.dtype in FLOATS:
        check(bo.max_pool_backward, y, argmax)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_max_pooling(check, dtype):
    for pool, cases in [(bo.max_pool, WINDOWS), (bo.adaptive_max_pool, ADAPTIVE)]:
        for shape, *window in cases:
            for x in both_layouts(shape, dtype):
                check_maximum(check, pool, x, *window)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_average_and_lp_pooling(check, dtype):
    for shape, *window in WINDOWS:
        for x in both_layouts(shape, dtype):
            check(bo.avg_pool_backward, check(bo.avg_pool, x, *window), shape, *window)
            check(bo.lp_pool_backward, check(bo.lp_pool, x, 2, *window), x, 2, *window)
    for shape, size in ADAPTIVE:
        for x in both_layouts(shape, dtype):
            check(bo.adaptive_avg_pool_backward, check(bo.adaptive_avg_pool, x, size), shape, size)


@pytest.mark.parametrize("dtype", FLOATS[:3] + INTEGERS, ids=str)
def test_means_of_any_type_and_gaps(check, dtype):
    long_rows = [
        ((1, 1, 3, 403), 2, 2, 0, 1, True),
        ((1, 3, 9, 141), (8, 3), (1, 2), 1),
        ((1, 1, 2, 431), 11, 1, 5),
    ]
    for shape, *window in WINDOWS + long_rows:
        for x in both_layouts(shape, dtype):
            check(bo.avg_pool, x, *window, skip_nan=True)
            check(bo.avg_pool, x, *window, dtype=np.float32)
            check(bo.min_pool, x, *window, skip_nan=True)


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("u1", "f2", "f4", "f8")], ids=str)
def test_views_that_reach_the_ends_of_their_memory(check, dtype):
    options = {"kernel_size": 3, "stride": 1, "padding": 1, "axes": (0, 1)}
    views = [
        lambda x: x[:, 1:],
        lambda x: x[:, :-1],
        lambda x: x[::-1, ::-1],
        lambda x: x[:, ::2],
        lambda x: x[:, ::-2, ::-1],
        lambda x: x[..., ::-1],
        lambda x: x[..., -3:],
        lambda x: x[..., :3],
        lambda x: x.swapaxes(0, 1),
        lambda x: x.T,
        lambda x: x.view(x.dtype.newbyteorder()),
    ]
    for shape, view in itertools.product([(19, 37, 1), (3, 23, 3), (18, 17, 4)], views):
        x = sample(shape, dtype)
        check(lambda x, view=view: bo.max_pool(view(x), return_argmax=True, **options), x, takes_out=False)
        check(lambda x, view=view: bo.block_reduce(view(x), 2, "min"), x, takes_out=False)
        check(
            lambda x, out, view=view: bo.max_pool(view(x), out=view(out), **options),
            x,
            out=x * 0,
            takes_out=False,
        )


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("features", [1, 3, 9, 17])
def test_sequences(check, dtype, features):
    x = sample((2, 37, features), dtype)
    for steps in ({"lengths": [3, 37]}, {"mask": np.arange(74).reshape(2, 37) % 5 < 4}):
        y = check(bo.sequence_pool, x, takes_out=False, **steps)
        _, argmax = check(bo.sequence_pool, x, "max", return_argmax=True, takes_out=False, **steps)
        if dtype in FLOATS:
            check(bo.sequence_pool_backward, y, x.shape, takes_out=False, **steps)
            check(bo.max_pool_backward, y, argmax)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("features", [1, 3, 17])
def test_sparse_blocks(check, dtype, features):
    check = partial(check, takes_out=False)
    values = [sample((rows, length, features), dtype) for rows, length in [(1, 2), (3, 41), (2, 7)]]
    firsts = [block[0] for block in values]
    x = bo.SparseBlocks.from_blocks(4, [(range(len(v)), v) for v in values], defaults=firsts)
    check(bo.dropout, x, 0.3, seed=1)
    for window in (4, 2), (3, 3):
        y, argmax = check(bo.temporal_max_pool, x, *window, relax=True, return_argmax=True)
        grad = y.with_values([b.values for b in y], grad_sums=[b.values[0] for b in y])
        check(bo.dropout_backward, check(bo.max_pool_backward, grad, argmax), 0.3, seed=1)


@pytest.mark.parametrize("seed", range(60))
def test_statistics_with_gaps(isa, seed):
    rng = np.random.default_rng([27, seed])
    shape = pick(rng, (131,), (5, 66), (8, 128), (4, 6, 35), (9, 22, 3), (17, 3, 5), (2, 700))
    sizes = [pick(rng, 1, 2, 2, 3, 4, 7, 300) for _ in shape]
    for reduction in STATISTICS:
        x, options = with_gaps(rng, shape, pick(rng, *FLOATS[:3], *INTEGERS), reduction)
        function = pick(rng, bo.block_reduce, bo.moving_reduce) if reduction in MOVING else bo.block_reduce
        expected = function(x, sizes, reduction, **options)
        for guard in (Guard("start"), Guard("end")):
            guarded = guard.copy(np.asarray(x))
            if np.ma.isMaskedArray(x):
                guarded = np.ma.MaskedArray(guarded, guard.copy(x.mask))
            with guard.results():
                assert_same(function(guarded, sizes, reduction, **options), expected)
