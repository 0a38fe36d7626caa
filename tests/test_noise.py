"""Gaussian dropout, Gaussian noise and DropBlock."""

import math

import numpy as np
import pytest
from support import (
    FLOATS,
    assert_same,
    assert_same_bits,
    channels_last_view,
    everywhere,
    in_order,
    pick,
    random_view,
    sample,
    traced,
)

import blockops as bo
from blockops import reference

GAUSSIAN = ["gaussian_dropout", "gaussian_dropout_backward", "gaussian_noise"]
CALLS = [("gaussian_dropout", 0.3), ("gaussian_noise", 0.7), ("drop_block", 0.3, 2)]
each_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])


def agrees(name, *args, out=None, **kwargs):
    result = everywhere(lambda: getattr(bo, name)(*args, out=out, **kwargs).astype(args[0].dtype.name))
    assert_same_bits(result, getattr(reference, name)(*args, **kwargs))
    return result


def random_operands(rng, ndim):
    """An input and an `out`, in any layouts."""
    shape = [2**20]
    while math.prod(shape) > 40_000:
        shape = [pick(rng, 1, 2, 3, 5, 8, 17, 64, 70, 130, 1100) for _ in range(ndim)]
    x = sample(shape, pick(rng, *FLOATS), awkward=rng.random() < 0.2)
    x = pick(rng, x, in_order(x, rng.permutation(ndim)), random_view(rng, x))
    return x, pick(rng, None, random_view(rng, np.zeros(shape, x.dtype.name)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_sizes_around_each_vector_width(dtype):
    for size in (0, 1, 3, 7, 9, 15, 17, 63, 65, 129, 1023, 1025, 4100):
        agrees("gaussian_dropout", sample(size, dtype), 0.3, seed=size)
        agrees("gaussian_noise", sample(size, dtype), 2.5, seed=size)
        agrees("drop_block", sample((2, 1, size), dtype), 0.4, 3, seed=size)
    agrees("gaussian_noise", sample((), dtype), 2.5, seed=1)


@pytest.mark.parametrize("seed", range(120))
def test_gaussians_in_any_layout_and_place(seed):
    rng = np.random.default_rng(seed)
    x, out = random_operands(rng, rng.integers(1, 5))
    where = {"seed": bo.Key(int(rng.integers(2**63)) * 2, 1, 2)}
    if rng.random() < 0.4:
        where["noise_shape"] = [pick(rng, 1, None) for _ in x.shape]
    if rng.random() < 0.4:
        origin = [pick(rng, 0, 1, 8, 1001) for _ in x.shape]
        where["shard"] = bo.Shard(np.add(origin, x.shape) + pick(rng, 0, 5), origin)
    if rng.random() < 0.4 and where.get("noise_shape", [None])[0] is None:
        where["sample_ids"] = rng.integers(0, 10**6, len(x))
    agrees(pick(rng, *GAUSSIAN), x, pick(rng, 0, 0.1, 0.5, 0.5, 0.9), out=out, **where)


@pytest.mark.parametrize("noise_shape", [None, (1, None, None), (None, 1, None), (None, None, 1), (1, 1, 1)])
def test_gaussians_over_many_tiles(noise_shape):
    x, where = (
        sample((3, 131, 150)),
        {"noise_shape": noise_shape, "shard": bo.Shard((9, 140, 155), (2, 3, 1))},
    )
    for order in [(0, 1, 2), (0, 2, 1), (2, 1, 0)]:
        agrees("gaussian_noise", in_order(x, order), 1, seed=1, **where)


@pytest.mark.parametrize("seed", range(120))
def test_drop_block_in_any_layout_and_rank(seed):
    rng = np.random.default_rng(seed)
    x, out = random_operands(rng, rng.integers(1, 6))
    rank = rng.integers(1, min(x.ndim, 3) + 1)
    first = int(rng.integers(x.ndim - rank + 1))
    sizes = [pick(rng, 1, 2, 3, 4, 7, 66 if rank == 1 else 5) for _ in range(rank)]
    ids = pick(rng, None, rng.integers(0, 10**6, len(x))) if first else None
    name, p = pick(rng, "drop_block", "drop_block_backward"), pick(rng, 0, 0.1, 0.3, 0.6, 0.9, 1)
    agrees(name, x, p, sizes, seed=seed, axes=range(first, first + rank), sample_ids=ids, out=out)


def test_drop_block_over_many_tiles():
    x = sample((3, 67, 23, 21))
    for view in (x, channels_last_view(x), np.asfortranarray(x)):
        agrees("drop_block", view, 0.2, (3, 2), seed=1)
    agrees("drop_block", x, 0.2, 3, seed=1, channels_last=True)


def test_the_gaussian_formulas():
    x, z = sample(1000, np.float64), bo.gaussian_noise(np.zeros(1000, np.float32), 1, seed=5).astype(float)
    assert_same(bo.gaussian_noise(x, 3, seed=5), x + 3 * z)
    assert_same(bo.gaussian_dropout(x, 0.2, seed=5), x * (1 + 0.5 * z))


def test_blocks_start_where_the_mask_of_their_places_drops():
    y = bo.drop_block(np.ones((4, 3, 9, 8)), 0.3, (3, 2), seed=1)
    starts = np.argwhere(~bo.dropout_mask((4, 3, 7, 7), 0.3 * 72 / (6 * 49), seed=1))
    expected = np.ones(y.shape)
    for n, c, h, w in starts:
        expected[n, c, h : h + 3, w : w + 2] = 0
    assert len(starts) > 20
    assert_same(y, expected * (216 / expected.sum((1, 2, 3), keepdims=True)))


def test_blocks_of_one_are_dropout_and_blocks_too_large_drop_planes():
    x = np.ones((6, 5, 4, 3))
    assert_same(bo.drop_block(x, 0.3, 1, seed=2) != 0, bo.dropout_mask(x.shape, 0.3, seed=2))
    planes = bo.dropout_mask(x.shape, 0.3, seed=2, noise_shape=(None, None, 1, 1))
    assert_same(bo.drop_block(x, 0.3, 2**62, seed=2) != 0, planes)


def test_a_sample_that_keeps_nothing_is_zero():
    assert_same_bits(bo.drop_block(np.full((2, 1, 4), -np.inf), 1, 4, seed=0), np.zeros((2, 1, 4)))


@each_call
def test_a_sample_does_not_depend_on_its_batch(call):
    x, function = sample((6, 3, 9, 11)), getattr(bo, call[0])
    assert_same(
        function(x[[4, 1]], *call[1:], seed=3, sample_ids=[4, 1]), function(x, *call[1:], seed=3)[[4, 1]]
    )


@pytest.mark.parametrize("call", CALLS[::2], ids=lambda call: call[0])
def test_backward_is_the_adjoint(call):
    x, grad = sample((2, 3, 40), np.float64), sample((2, 3, 40), np.float64, 1)
    y, dx = (
        getattr(bo, call[0])(x, *call[1:], seed=1),
        getattr(bo, f"{call[0]}_backward")(grad, *call[1:], seed=1),
    )
    assert np.vdot(y, grad) == pytest.approx(np.vdot(x, dx), 1e-12)


@each_call
def test_out_may_overlap_the_input(call):
    function = getattr(bo, call[0])
    for part in (np.s_[:-1], np.s_[1:], np.s_[:0:-1]):
        memory = sample((5, 30, 70))
        expected = function(memory[:-1], *call[1:], seed=1)
        function(memory[:-1], *call[1:], seed=1, out=memory[part])
        assert_same(memory[part], expected)


@each_call
def test_no_layout_is_copied_and_no_noise_is_stored(call):
    x = sample((4, 16, 32, 64))
    for view in (x, channels_last_view(x), x[:, :, ::-1, 1:]):
        most = x.size // 3 if call[0] == "drop_block" else 0
        assert traced(getattr(bo, call[0]), view, *call[1:], seed=1)["temporary_bytes"] <= most


@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4), (2, 2, 0, 4)])
@each_call
def test_empty_arrays(call, shape):
    agrees(call[0], sample(shape), *call[1:], seed=1)


@pytest.mark.parametrize("module", [bo, reference])
@pytest.mark.parametrize(
    ("name", "args", "options", "cause"),
    [
        ("gaussian_dropout", [1], {}, "p must"),
        ("gaussian_dropout_backward", [math.nan], {}, "p must"),
        ("gaussian_noise", [-1], {}, "stddev"),
        ("gaussian_noise", [math.inf], {}, "stddev"),
        ("gaussian_noise", [1e39], {}, "stddev"),
        ("gaussian_noise", [1], {"noise_shape": (3,)}, "noise_shape"),
        ("drop_block", [1.1, 2], {}, "p must"),
        ("drop_block", [0.1, 0], {}, "block_size"),
        ("drop_block", [0.1, (2, 2, 2)], {}, "block_size"),
        ("drop_block", [0.1, 2], {"sample_ids": [1]}, "sample_ids"),
        ("drop_block", [0.1, 2], {"sample_ids": [1, 2], "axes": (0, 1)}, "sample_ids"),
    ],
)
def test_refusals_name_their_cause(module, name, args, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(module, name)(sample((2, 2, 4, 4)), *args, seed=1, **options)
