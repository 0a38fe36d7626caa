"""Any strides are read and written where they lie, or through buffers that do not grow with the array."""

import tracemalloc

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    assert_close,
    assert_same,
    everywhere,
    in_order,
    pick,
    random_view,
    sample,
    traced,
)
from test_pooling_geometry import random_input, random_window

import blockops as bo
from blockops import reference


def into_view(rng, function, expected, *args, **options):
    """The result, by way of an `out` that is a view. Nothing around the view is written."""
    out = random_view(rng, np.zeros_like(expected))
    memory = out.base
    while memory.base is not None:
        memory = memory.base
    before = memory.copy()
    function(*args, out=out, **options)
    result = out.astype(expected.dtype)
    out[...] = 0
    assert np.array_equal(memory, before)
    return result


def large_input(rng, dtype):
    """Several tiles of staging."""
    shape = pick(rng, (2, 3, 150, 260), (1, 2, 90_000), (3, 40, 30, 41), (1, 2, 22, 35, 70), (1, 300, 23, 24))
    return sample(shape, dtype, rng, rng.random() < 0.3)


def window_of(rng, x, is_large):
    if not is_large:
        return random_window(rng, x, bo.max_pool)
    wide = (11, 1, 5) if x.ndim == 3 else ([1] * (x.ndim - 4) + [9, 3], 1, "same")
    return pick(
        rng,
        (2,),
        (3, 2, 1),
        (2, 3),
        (5, 5, 0, 1, True),
        (2, 2, 1, 2),
        wide,
        ([size - 1 for size in x.shape[2:]],),
    )


@pytest.mark.parametrize("seed", range(150))
def test_pooling_of_random_views(seed):
    rng, is_large = np.random.default_rng([11, seed]), seed % 3 == 0
    dtype = pick(rng, *FLOATS, *FLOATS, *INTEGERS[1:])
    x = large_input(rng, dtype) if is_large else random_input(rng, dtype, seed % 2)
    view = random_view(rng, x)
    kind, window = (
        ("adaptive_", [pick(rng, 1, 5, 40)]) if seed % 5 == 0 else ("", window_of(rng, x, is_large))
    )
    max_pool, avg_pool = getattr(bo, kind + "max_pool"), getattr(bo, kind + "avg_pool")
    options = {"skip_nan": seed % 4 == 1}

    y, argmax = max_pool(x, *window, return_argmax=True, **options)
    assert_same(everywhere(max_pool, view, *window, **options), y)
    assert_same(everywhere(max_pool, view, *window, return_argmax=True, **options), (y, argmax))
    assert_same(into_view(rng, max_pool, y, pick(rng, x, view), *window, **options), y)
    mean = avg_pool(x, *window, **options)
    assert_close(everywhere(avg_pool, view, *window, **options), mean, 2)
    assert_close(into_view(rng, avg_pool, mean, view, *window, **options), mean, 2)
    if dtype not in FLOATS:
        return
    grad = (sample(y.shape, "i1") % 8 / 4).astype(dtype)
    backward = [
        (bo.max_pool_backward, [argmax]),
        (getattr(bo, kind + "avg_pool_backward"), [x.shape, *window]),
    ]
    if not kind and seed % 2 == 0 and not is_large:
        assert_close(everywhere(bo.lp_pool, view, 2, *window), bo.lp_pool(x, 2, *window), 2)
        backward.append((bo.lp_pool_backward, [view, 2, *window]))
    for function, arguments in backward:
        dx, grad_view = function(grad, *[x if a is view else a for a in arguments]), random_view(rng, grad)
        assert_close(everywhere(function, grad_view, *arguments), dx, 4)
        assert_close(into_view(rng, function, dx, pick(rng, grad, grad_view), *arguments), dx, 4)


@pytest.mark.parametrize("seed", range(60))
def test_dropout_of_random_views(seed):
    rng = np.random.default_rng([12, seed])
    x = sample(pick(rng, (5000,), (70, 90), (40, 50, 3), (3, 5, 20, 21), ()), pick(rng, *FLOATS), rng)
    view, other = random_view(rng, x), random_view(rng, x)
    y = reference.dropout_add(x, x, 0.3, seed=seed)
    assert_same(everywhere(bo.dropout_add, view, other, 0.3, seed=seed), y)
    assert_same(into_view(rng, bo.dropout_add, y, view, other, 0.3, seed=seed), y)


@pytest.mark.parametrize(
    ("shape", "order", "where"),
    [
        ((4200, 4100), (1, 0), {"shard": bo.Shard((5000, 5000), (7, 9))}),
        ((3, 50, 400, 300), (0, 2, 3, 1), {"sample_ids": [9, 2, 5]}),
        ((2, 2100, 2050, 4), (3, 2, 1, 0), {"noise_shape": (1, None, None, None)}),
    ],
)
def test_a_large_permuted_mask_goes_a_shard_at_a_time(shape, order, where):
    x = in_order(np.ones(shape, np.float16), order)
    bias = np.broadcast_to((np.arange(shape[-1]) % 7).astype(x.dtype), shape)
    # Each band's mask is small enough to be drawn at once.
    whole, origin = (
        (where["shard"].shape, where["shard"].origin) if "shard" in where else (shape, (0,) * x.ndim)
    )
    expected, y = np.empty(shape, x.dtype), bo.dropout_add(x, x, 0.5, seed=3, bias=bias, **where)
    for start in range(0, shape[1], 40):
        part = np.s_[:, start : start + 40]
        shard = bo.Shard(whole, (origin[0], origin[1] + start, *origin[2:]))
        expected[part] = bo.dropout_add(
            x[part], x[part], 0.5, seed=3, bias=bias[part], **{**where, "shard": shard}
        )
    assert np.array_equal(y.view(np.uint16), expected.view(np.uint16))


VIEWS = {
    "crop": lambda x: x[3:-2, 5:-4],
    "flip": lambda x: x[::-1, ::-1],
    "step": lambda x: x[::2, ::3],
    "reversed channels": lambda x: x[..., ::-1],
    "three channels": lambda x: x[..., :3],
    "one channel": lambda x: x[..., 1:2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "transpose": lambda x: x.swapaxes(0, 1),
    "Fortran": np.asfortranarray,
}
CALLS = {
    "max": lambda x: bo.max_pool(x, 3, 2, axes=(0, 1), return_argmax=True),
    "mean": lambda x: bo.avg_pool(x, 3, 2, axes=(0, 1)),
    "wide": lambda x: bo.avg_pool(x, 15, 1, axes=(0, 1)),
    "global": lambda x: bo.global_avg_pool(x, axes=(0, 1)),
    "global max": lambda x: bo.global_max_pool(x, axes=(0, 1, 2), return_argmax=True),
    "blocks": lambda x: bo.block_reduce(x, (4, 4, 1), skip_nan=True, dtype=np.float64),
    "sequences": lambda x: bo.sequence_pool(x, lengths=np.arange(len(x)) % x.shape[1]),
    "dropout": lambda x: bo.dropout(x, seed=1),
}


@pytest.mark.parametrize("name", [name for name in VIEWS if name not in ("transpose", "Fortran")])
def test_a_view_in_the_same_memory_order_has_the_same_bits(name):
    view = VIEWS[name](sample((300, 410, 4)))
    dense = np.ascontiguousarray(view, np.float32)
    for label, call in CALLS.items():
        # Rows that are read where they lie are summed one by one.
        (assert_close if (name, label) == ("crop", "global") else assert_same)(call(view), call(dense))


@pytest.mark.parametrize("name", VIEWS)
def test_extra_memory_does_not_grow_with_the_input(name):
    bo.set_num_threads(2)
    view = VIEWS[name](np.ones((3000, 3000, 4), np.float32))
    used = {label: traced(call, view)["temporary_bytes"] for label, call in CALLS.items()}
    assert {label: size for label, size in used.items() if size > 3 << 20} == {}


def test_a_strided_out_takes_no_more():
    bo.set_num_threads(2)
    x, out = np.ones((2, 2000, 2000), np.float32), np.empty((2, 2000, 4000), np.float32)[..., ::2]
    assert traced(bo.max_pool, x, 3, 1, 1, axes=(1, 2), out=out)["temporary_bytes"] < 2 << 20
    assert (
        traced(bo.global_avg_pool_backward, x[:, :1, :1], x.shape, axes=(1, 2), out=out)["temporary_bytes"]
        < 2 << 20
    )
    assert traced(bo.dropout, x, seed=1, out=out)["temporary_bytes"] < 2 << 20


def test_python_makes_no_copy_either(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">u2", (2000, 3000))
    tracemalloc.start()
    y = bo.block_reduce(mapped[10:, 7:], 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.dtype == np.uint16 and peak < y.nbytes + 100_000
