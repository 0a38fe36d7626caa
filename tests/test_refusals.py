"""Arguments that could pass for right ones. tests/safety has those that could take all memory or time."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support import OnlyDLPack, assert_same, sample

import blockops as bo
from blockops import reference

X = sample((2, 3, 4))
BLOCKS = bo.SparseBlocks.from_blocks(2, [([0, 1], X), ([1], X[:1, :2])])


def test_a_right_window_does_not_vouch_for_an_equal_wrong_one():
    x = sample((1, 1, 4, 4))
    for _ in range(2):
        bo.max_pool(x, (1, 2))
        with pytest.raises(TypeError, match="kernel_size must be an integer, got True"):
            bo.max_pool(x, (True, 2))


def calls_with_out():
    y, argmax = bo.max_pool(X, 1, return_argmax=True)
    steps = bo.sequence_pool(X, "max", lengths=[3, 1], return_argmax=True)[1]
    yield lambda out: bo.dropout(X, seed=0, out=out)
    yield lambda out: bo.dropout(X, seed=0, noise_shape=(3, 1), out=out)
    yield lambda out: bo.apply_mask(X, True, out=out)
    yield lambda out: bo.gaussian_noise(X, 1, seed=0, out=out)
    yield lambda out: bo.drop_block(X, 0.5, 2, seed=0, out=out)
    yield lambda out: bo.max_pool(X, 1, out=out)
    yield lambda out: bo.block_reduce(X, 1, out=out)
    yield lambda out: bo.max_pool_backward(y, argmax, out=out)
    yield lambda out: bo.max_pool_backward(X[:, 0], steps, out=out)
    yield lambda out: bo.lp_pool_backward(y, X, 2, 1, out=out)
    yield lambda out: bo.max_unpool_backward(X, argmax, out=out)
    yield lambda out: bo.sequence_pool_backward(X[:, 0], X.shape, lengths=[3, 1], out=out)


def test_an_out_that_overlaps_itself_is_refused():
    memory = np.zeros((2, 6), np.float32)
    for call in calls_with_out():
        with pytest.raises(ValueError, match="out overlaps itself"):
            call(sliding_window_view(memory, 4, axis=1, writeable=True))
    assert not memory.any()


@pytest.mark.parametrize("seed", range(4))
def test_only_an_out_that_overlaps_itself_is_refused(seed):
    rng, memory = np.random.default_rng(seed), np.zeros(1000, np.float32)
    for strides in rng.integers(-30, 30, (100, 3)) * 2:
        out = as_strided(memory[500:], X.shape, strides)
        if np.diff(np.sort(strides @ np.indices(X.shape).reshape(3, -1))).min() >= 4:
            assert_same(bo.dropout(X, seed=0, out=out), bo.dropout(X, seed=0))
            continue
        with pytest.raises(ValueError, match="out overlaps itself"):
            bo.dropout(X, seed=0, out=out)


def test_the_first_window_that_steps_over_the_input_is_named():
    for size, kernel, stride, dilation in itertools.product((1, 2, 5, 11), (3, 9), (1, 3, 5, 8), (6, 12, 13)):
        layer = bo.MaxPool(kernel, stride, (kernel - 1) * dilation, dilation)
        starts = range(-(kernel - 1) * dilation, size, stride)
        if empty := [at for at, start in enumerate(starts) if start % dilation >= size]:
            with pytest.raises(ValueError, match=f"window {empty[0]} on axis 2"):
                layer.output_shape((1, 1, size))
        else:
            assert layer.output_shape((1, 1, size)) == (1, 1, len(starts))


@pytest.mark.parametrize(
    ("make", "at", "tap"),
    [
        (lambda: bo.max_pool(X, 2, return_argmax=True), 0, 2),
        (lambda: bo.max_pool(X, 2, axes=(1, 2), return_argmax=True), 0, 4),
        (lambda: bo.max_pool(X, 3, 1, 1, return_argmax=True), 0, 0),
        (lambda: bo.max_pool(X, 3, 2, ceil_mode=True, return_argmax=True), -1, 2),
        (lambda: bo.adaptive_max_pool(sample((1, 1, 5)), 3, return_argmax=True), 0, 2),
        (lambda: bo.temporal_max_pool(BLOCKS, 3, relax=True, return_argmax=True), -1, 2),
        (lambda: bo.sequence_pool(X, "max", lengths=[2, 0], return_argmax=True), 0, 2),
        (lambda: bo.sequence_pool(X, "max", mask=[[1, 0, 1], [0, 0, 0]], return_argmax=True), 0, 1),
        (lambda: bo.sequence_pool(X, "max", mask=[[1, 0, 1], [0, 0, 0]], return_argmax=True), 0, 3),
        (lambda: bo.sequence_pool(X[0], "min", offsets=[0, 1, 1, 3], return_argmax=True), 0, 1),
    ],
)
def test_an_argmax_whose_taps_miss_the_input_does_not_load(make, at, tap):
    argmax = make()[1]
    state = argmax.__getstate__()
    argmax.__setstate__(state)
    taps = state["taps"].copy()
    taps.flat[at] = tap
    with pytest.raises(ValueError, match="taps"):
        argmax.__setstate__(state | {"taps": taps})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bo.Dropout(noise_shape=(-2, 3)), "noise_shape"),
        (lambda: bo.GaussianNoise(1, noise_shape=np.array([-1])), "noise_shape"),
        (lambda: bo.MaxPool(2, axes=(1, 3)), "adjacent"),
        (lambda: bo.DropBlock(0.1, 2, axes=(-1, -2)), "adjacent"),
        (lambda: bo.GlobalAvgPool(axes=range(4)), "adjacent"),
    ],
)
def test_what_suits_no_input_is_refused_when_the_layer_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_zeros_and_ones_that_could_be_bits():
    x, mask = np.ones((8, 8)), np.ones(8, np.uint8)
    for library in (bo, reference):
        for shape, given in [((8, 8), mask), ((8, 32), np.ones(32, np.uint8)), ((5,), mask[:1])]:
            with pytest.raises(ValueError, match="packed=True or packed=False"):
                library.apply_mask(np.ones(shape), given)
        assert library.apply_mask(x, mask, packed=True).sum() == 8
        assert library.apply_mask(x, mask, packed=False).sum() == 64
        assert library.apply_mask(x, np.eye(8), packed=False).sum() == 8
        assert library.apply_mask(x, 3 * mask).sum() == 16
        assert library.apply_mask(x.reshape(4, 16), mask).sum() == 8
    with pytest.raises(ValueError, match=r"mask\[0\] is 3, but must be 0 or 1"):
        bo.apply_mask(x, 3 * mask, packed=False)
    with pytest.raises(TypeError, match="packed as 8 uint8"):
        bo.apply_mask(x, mask.astype(bool), packed=True)


def calls_with_arrays(library, wrap):
    x, indices = wrap(X), wrap(bo.max_pool(X, 1, return_argmax=True)[1].flat_indices())
    yield library.dropout(x, seed=0, sample_ids=wrap([5, 1]))
    yield library.dropout_add(x, x, seed=0, bias=wrap(X[0]))
    yield library.alpha_dropout_backward(x, seed=0)
    yield library.apply_mask(x, wrap(X > 0))
    yield library.gaussian_dropout(x, seed=0)
    yield library.drop_block(x, 0.5, 2, seed=0, sample_ids=wrap([5, 1]))
    yield library.max_pool_backward(x, library.min_pool(x, 1, return_argmax=True)[1])
    yield library.adaptive_avg_pool_backward(x, (2, 3, 9))
    yield library.lp_pool_backward(x, x, 2, 1)
    yield library.block_reduce(x, 2)
    yield library.max_unpool(x, indices, output_shape=X.shape)
    yield library.max_unpool_backward(x, indices)
    yield library.sequence_pool(x, lengths=wrap([3, 1]))
    yield library.sequence_pool(x, mask=wrap(X[..., 0] > 0))
    if library is bo:
        network = bo.Sequential(bo.Dropout(seed=0), bo.LpPool(2, 1), bo.MaxPool(1))
        yield network(x, sample_ids=wrap([5, 1]), shard=bo.Shard((5, 3, 4), (1, 0, 0)))
        yield network.backward(x)
        unpool = bo.MaxUnpool()
        yield unpool.backward(wrap(unpool(x, indices, output_shape=4)))
        yield bo.SparseBlocks.from_blocks(3, [(wrap([2, 0]), x)], defaults=[wrap(X[0])])


@pytest.mark.parametrize("library", [bo, reference], ids=["blockops", "reference"])
def test_an_object_with_only_dlpack_is_an_array(library):
    assert_same(tuple(calls_with_arrays(library, OnlyDLPack)), tuple(calls_with_arrays(library, np.array)))
