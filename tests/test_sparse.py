"""The truth for sparse blocks is the dense computation."""

import pickle

import numpy as np
import pytest
from support import FLOATS, assert_close, assert_same, assert_same_bits, everywhere, sample

import blockops as bo
from blockops import reference

BATCH = 6


def random_blocks(seed, dtype=np.float32, awkward=False):
    rng = np.random.default_rng(seed)
    blocks, defaults = [], []
    for _ in range(rng.integers(1, 9)):
        rows = rng.permutation(BATCH)[: rng.choice([0, 1, 1, 1, 3, BATCH])]
        shape = (rng.choice([1, 2, 7, 40, 1500]), rng.choice([1, 5, 20]))[: rng.choice([1, 2, 2])]
        blocks.append((rows, sample((len(rows), *shape), dtype, rng, awkward)))
        defaults.append(sample(shape, dtype, rng) if rng.random() < 0.5 else None)
    return bo.SparseBlocks.from_blocks(BATCH, blocks, defaults=defaults)


def dense_blocks(blocks):
    """Each block with all its rows, as (batch, time, features)."""
    shapes = [(*block.values.shape[1:], 1)[:2] for block in blocks]
    parts = np.split(blocks.to_dense(), np.cumsum([np.prod(shape) for shape in shapes])[:-1], axis=1)
    return [part.reshape(BATCH, *shape) for part, shape in zip(parts, shapes, strict=True)]


def sparse_gradient(like, dense):
    """The stored rows of dense gradients, with their sums over all rows."""
    dense = [grad.reshape(BATCH, *block.values.shape[1:]) for block, grad in zip(like, dense, strict=True)]
    stored = [grad[block.rows] for block, grad in zip(like, dense, strict=True)]
    return like.with_values(stored, grad_sums=[grad.sum(axis=0) for grad in dense])


def assert_gradients_close(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_same(one.rows, other.rows)
        assert_close(one.values, other.values)
        assert_close(one.grad_sum, other.grad_sum)


def stored_places(blocks):
    return blocks.with_values([np.ones(block.values.shape, bool) for block in blocks]).to_dense()


@pytest.mark.parametrize("seed", range(16))
def test_dropout_takes_the_dense_mask_and_leaves_defaults(seed):
    x = random_blocks(seed, FLOATS[seed % 4], awkward=True)
    where = [{}, {"sample_ids": [9, 4, 4, 0, 77, 1]}, {"shard": bo.Shard((50, 10**6), (3, 11))}][seed % 3]
    dense = x.to_dense()
    expected = np.where(stored_places(x), reference.dropout(dense, 0.3, seed=seed, **where), dense)
    assert_same(everywhere(bo.dropout, x, 0.3, seed=seed, **where).to_dense(), expected)
    assert bo.dropout(x, 0.3, seed=seed, out=x, **where) is x
    assert_same(x.to_dense(), expected)


@pytest.mark.parametrize("seed", range(8))
def test_dropout_backward_keeps_grad_sum_true(seed):
    x = random_blocks(seed, np.float64)
    dense = sample(x.shape, np.float64)
    expected = np.where(stored_places(x), reference.dropout_backward(dense, 0.3, seed=1), dense)
    cuts = np.cumsum([block[0].size for block in dense_blocks(x)])[:-1]
    actual = everywhere(bo.dropout_backward, sparse_gradient(x, np.split(dense, cuts, 1)), 0.3, seed=1)
    assert_gradients_close(actual, sparse_gradient(x, np.split(expected, cuts, 1)))


@pytest.mark.parametrize("seed", range(24))
def test_pooling_forward_and_backward(seed):
    window = [(3, 3), (3, 2), (2, 5), (4, 1), (40, 1), (300, 7)][seed % 6]
    x = random_blocks(seed, np.float64, awkward=seed % 2)
    y, argmax = everywhere(bo.temporal_max_pool, x, *window, relax=True, return_argmax=True)
    assert_same(bo.temporal_max_pool(x, *window, relax=True), y)
    expected = [
        reference.temporal_max_pool(block, *window, relax=True, return_argmax=True)
        for block in dense_blocks(x)
    ]
    for actual, indices, (values, places) in zip(
        dense_blocks(y), argmax.flat_indices(), expected, strict=True
    ):
        assert_same(actual, values)
        assert_same(indices.values.ravel(), places.flat_indices()[indices.rows].ravel())

    grads = [sample(values.shape, np.float64, seed) for values, _ in expected]
    routed = [
        reference.max_pool_backward(grad, places) for grad, (_, places) in zip(grads, expected, strict=True)
    ]
    for saved in (argmax, pickle.loads(pickle.dumps(argmax))):
        actual = everywhere(bo.max_pool_backward, sparse_gradient(y, grads), saved)
        assert_gradients_close(actual, sparse_gradient(x, routed))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype(np.int16)], ids=str)
def test_pooling_in_each_dtype(dtype):
    x = random_blocks(3, dtype)
    y = everywhere(bo.temporal_max_pool, x, 3, relax=True)
    for actual, block in zip(dense_blocks(y), dense_blocks(x), strict=True):
        assert_same(actual, reference.temporal_max_pool(block, 3, relax=True))


def test_layers_follow_a_changing_structure():
    dropout, pool = bo.SparseBlockDropout(0.2, seed=5), bo.SparseBlockTemporalMaxPooling(3, relax=True)
    for step in range(4):
        x, key = random_blocks(step), bo.Key(5, 0, step)
        pooled, argmax = bo.temporal_max_pool(x, 3, relax=True, return_argmax=True)
        y = dropout(pool(x))
        assert_same(y, bo.dropout(pooled, 0.2, seed=key))
        assert_same(
            pool.backward(dropout.backward(y)), bo.max_pool_backward(bo.dropout(y, 0.2, seed=key), argmax)
        )


def test_evaluation_without_scaling_multiplies_every_row():
    x = random_blocks(1)
    assert_same(bo.SparseBlockDropout(0.75, scale=False).eval()(x).to_dense(), x.to_dense() / 4)


@pytest.mark.parametrize("blocks", [[], [([], np.empty((0, 4, 2)))], [([1], np.empty((1, 0, 2)))]])
def test_empty_batches(blocks):
    x = bo.SparseBlocks.from_blocks(3, blocks)
    y, argmax = bo.temporal_max_pool(bo.dropout(x, seed=1), 2, relax=True, return_argmax=True)
    assert_same(bo.max_pool_backward(y, argmax), x)


def test_blocks_are_views_and_the_structure_is_immutable():
    rows = np.array([2, 0])
    x = bo.SparseBlocks.from_blocks(3, [(rows, [[1.0], [2.0]])], defaults=[[7.0]])
    rows[0] = 1
    x[0].values[...] *= 2
    assert (len(x), x[-1].grad_sum, x.to_dense().tolist()) == (1, None, [[4], [7], [2]])
    with pytest.raises(ValueError, match="read-only"):
        x[0].rows[0] = 1
    assert_same(pickle.loads(pickle.dumps(x)), x)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([([1, 1], np.ones((2, 2)))], "duplicate row 1"),
        ([([0], np.ones((1, 2))), ([3], np.ones((1, 2)))], "row 3 of block 1 is out of range"),
        ([([-1], np.ones((1, 2)))], "row -1"),
        ([([0.5], np.ones((1, 2)))], "rows of block 0"),
        ([([0], np.ones((2, 2)))], r"values of block 0.*\(2, 2\)"),
        ([([0], np.ones((1, 2))), ([0], np.ones((1, 2), np.float32))], "mixed dtype"),
    ],
)
def test_bad_blocks(blocks, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bo.SparseBlocks.from_blocks(3, blocks)


def test_bad_calls():
    x, other = (bo.SparseBlocks.from_blocks(3, [([row], np.ones((1, 2, 5)))]) for row in (0, 1))
    with pytest.raises(ValueError, match="longer than block 0"):
        bo.temporal_max_pool(x, 3)
    with pytest.raises(ValueError, match="rows and block shapes"):
        bo.max_pool_backward(other, bo.temporal_max_pool(x, 1, return_argmax=True)[1])
    with pytest.raises(TypeError, match="must be a SparseBlocks"):
        bo.SparseBlockDropout()(np.ones(3))
    with pytest.raises(TypeError, match=r"x, a SparseBlocks, .* go only to dropout"):
        bo.alpha_dropout(x, seed=1)
    with pytest.raises(ValueError, match=r"defaults\[0\] holds 300.*int8"):
        bo.SparseBlocks.from_blocks(2, [([1], np.ones((1, 2), np.int8))], defaults=[300])


def test_values_can_be_assigned():
    x = bo.SparseBlocks.from_blocks(2, [([1], [[-1.0, 3.0]])], defaults=[-5])
    x.values *= 2
    x.values = np.maximum(x.values, 0)
    with pytest.raises(ValueError, match=r"shape \(2,\), got \(1,\)"):
        x.values = [1]
    assert x.to_dense().tolist() == [[-5, -5], [0, 6]]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_grad_sum_over_a_million_rows(dtype):
    rows, tenth = 10**6, dtype.type(0.1)
    x = bo.SparseBlocks.from_blocks(rows + 10, [(np.arange(rows), np.ones((rows, 2), dtype))])
    total = [np.full(2, (rows + 10) * float(tenth), dtype)]
    grad = x.with_values([np.full((rows, 2), tenth)], grad_sums=total)
    (dropped,) = bo.dropout_backward(grad, 0.75, seed=1)
    kept = np.count_nonzero(dropped.values, axis=0)
    np.testing.assert_allclose(dropped.grad_sum, (4 * kept + 10) * float(tenth), 2e-7)

    x[0].values[::4, 1] = 2
    y, argmax = bo.temporal_max_pool(x, 2, return_argmax=True)
    grad = y.with_values([np.full((rows, 1), tenth)], grad_sums=[total[0][:1]])
    (routed,) = bo.max_pool_backward(grad, argmax)
    np.testing.assert_allclose(routed.grad_sum, np.array([750_010, 250_000]) * float(tenth), 2e-7)


@pytest.mark.parametrize("default", [None, 0.5])
@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_grad_sum_forgets_what_backward_takes_away(dtype, odd, default):
    kept = reference.dropout_mask((4, 37), 0.5, seed=3)[:3]
    stored = np.where(kept, 1, odd).astype(dtype)
    absent = default or 0
    total = (stored.astype(float).sum(axis=0) + absent).astype(dtype)
    grad = bo.SparseBlocks.from_blocks(4, [([0, 1, 2], stored)], defaults=[default], grad_sums=[total])
    dropped = everywhere(bo.dropout_backward, grad, 0.5, seed=3)
    assert_same(dropped[0].grad_sum, (2 * kept.sum(axis=0) + absent).astype(dtype))

    x = bo.SparseBlocks.from_blocks(3, [([0, 1], np.array([[1, 2], [2, 1]], dtype))])
    y, argmax = bo.temporal_max_pool(x, 2, return_argmax=True)
    grad = y.with_values([np.array([[odd], [3]], dtype)], defaults=[default], grad_sums=[odd])
    assert_same(bo.max_pool_backward(grad, argmax)[0].grad_sum, np.array([3 + absent, odd], dtype))


def test_grad_sum_keeps_an_absent_infinity_and_no_rounding_of_a_dropped_value():
    kept = reference.dropout_mask((3, 40), 0.5, seed=3)[:2]
    stored = np.where(kept, 1, 1e10).astype(np.float32)
    grad = bo.SparseBlocks.from_blocks(3, [([0, 1], stored)], grad_sums=[stored.sum(axis=0)])
    assert np.array_equal(bo.dropout_backward(grad, 0.5, seed=3)[0].grad_sum, 2 * kept.sum(axis=0))
    grad = grad.with_values([stored], grad_sums=[np.inf])
    assert np.isposinf(bo.dropout_backward(grad, 0.5, seed=3)[0].grad_sum).all()


@pytest.mark.parametrize("seed", range(4))
def test_blocks_in_any_layout_are_packed_in_c_order(seed):
    x = random_blocks(seed, FLOATS[seed])
    forms = [
        np.asarray,
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.repeat(2, -1)[..., ::2],
    ]
    rows = [np.ndarray.tolist, lambda a: a.astype("u1"), lambda a: a.astype(">i8"), forms[3]]
    pairs = [(rows[(seed + j) % 4](b.rows), forms[(seed + j) % 4](b.values)) for j, b in enumerate(x)]
    packed = everywhere(bo.SparseBlocks.from_blocks, BATCH, pairs)
    assert_same(packed.values, np.concatenate([values.ravel() for _, values in pairs]))
    assert [block.rows.tolist() for block in packed] == [block.rows.tolist() for block in x]


@pytest.mark.parametrize("kernel", [2, 3, 4])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_short_windows_end_to_end_over_few_features(dtype, kernel):
    rng = np.random.default_rng(kernel)
    shapes = [
        (rows, length, features) for features in range(1, 10) for rows, length in [(2, 3), (3, 12), (2, 71)]
    ]
    values = [sample(shape, dtype, rng, awkward=True) for shape in [*shapes, (40, 5, 2)]]
    x = bo.SparseBlocks.from_blocks(40, [(range(len(block)), block) for block in values])
    y, argmax = everywhere(bo.temporal_max_pool, x, kernel, relax=True, return_argmax=True)
    assert_same(everywhere(bo.temporal_max_pool, x, kernel, relax=True), y)
    grad = y.with_values([sample(block.values.shape, dtype, rng, awkward=True) for block in y])

    def over_stale_values():
        stale = x.with_values([np.full_like(block, 7) for block in values])
        return bo.max_pool_backward(grad, argmax, out=stale)

    routed = everywhere(over_stale_values)
    for j, block in enumerate(values):
        pooled, places = reference.temporal_max_pool(block, kernel, relax=True, return_argmax=True)
        assert_same(y[j].values, pooled)
        assert_same_bits(routed[j].values, reference.max_pool_backward(grad[j].values, places))
