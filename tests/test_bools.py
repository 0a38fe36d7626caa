"""Any byte but 0 is a true bool. Pillow stores 255 in those of a 1-bit image."""

import numpy as np
import pytest
from support import assert_same, everywhere, pick, random_view, sample

import blockops as bo
from blockops import reference

BOTH = pytest.mark.parametrize("library", [bo, reference], ids=["blockops", "reference"])


def as_any_bytes(bools, rng):
    return (bools * rng.integers(1, 256, bools.shape)).astype(np.uint8).view(bool)


def assert_same_bytes(actual, expected):
    assert_same(actual, expected)
    values, clean = (result[0] if isinstance(result, tuple) else result for result in (actual, expected))
    assert values.tobytes() == clean.tobytes()


@BOTH
def test_true_stored_as_255(library):
    x = np.uint8([255, 255, 255, 0]).view(bool)
    assert library.block_reduce(x, 4, "sum").tolist() == [3]
    assert library.block_reduce(x, 4, dtype=float).tolist() == [0.75]
    for pool, stored in [(library.max_pool, [1, 255]), (library.min_pool, [255, 1])]:
        _, argmax = pool(np.uint8(stored).view(bool), 2, axes=0, return_argmax=True)
        assert argmax.flat_indices().tolist() == [0]


@pytest.mark.parametrize("seed", range(12))
def test_pooling_reads_any_byte_as_one(seed):
    rng = np.random.default_rng([23, seed])
    shape = pick(rng, (2, 3, 9, 37), (1, 17, 6, 7), (1, 1, 500, 450))
    clean = rng.random(shape) < pick(rng, 0.1, 0.9)
    x = pick(rng, np.asarray, lambda x: random_view(rng, x))(as_any_bytes(clean, rng))
    window = pick(rng, (2,), (3, 2, 1), (5, 1, "same"))
    steps = {"lengths": rng.integers(0, shape[2] + 1, shape[1])}
    for call in [
        lambda m, x: m.max_pool(x, *window),
        lambda m, x: m.min_pool(x[:, :, 1:], *window),
        lambda m, x: m.block_reduce(x, (2, 2, 3, 4), "max"),
        lambda m, x: m.max_pool(x, *window, return_argmax=True),
        lambda m, x: m.min_pool(x, *window, return_argmax=True),
        lambda m, x: m.avg_pool(x, *window, dtype=np.float32),
        lambda m, x: m.adaptive_avg_pool(x, 4, dtype=np.float64),
        lambda m, x: m.global_max_pool(x, return_argmax=True),
        lambda m, x: m.global_avg_pool(x, dtype=np.float64),
        lambda m, x: m.block_reduce(x, (2, 2, 3, 4), "sum"),
        lambda m, x: m.sequence_pool(x[0], "sum", **steps),
        lambda m, x: m.sequence_pool(x[0], "min", **steps, return_argmax=True),
        lambda m, x: m.max_unpool(x[..., :1, :1], np.zeros((*shape[:2], 1, 1), int), output_shape=shape),
    ]:
        assert_same_bytes(everywhere(call, bo, x), call(bo, clean))
        if clean.size < 10_000:
            assert_same(call(reference, x), call(bo, clean))


def test_an_out_with_gaps_receives_ones_and_keeps_its_gaps():
    memory = np.full(4, 9, np.uint8)
    bo.block_reduce(np.uint8([255, 0, 0, 0]).view(bool), 2, "max", out=memory.view(bool)[::2])
    assert memory.tolist() == [1, 9, 0, 9]


def test_sparse_blocks():
    clean = ~sample((2, 8, 3), bool)
    results = []
    for x in (as_any_bytes(clean, np.random.default_rng(0)), clean):
        blocks = bo.SparseBlocks.from_blocks(3, [([2, 0], x)], defaults=[x[0]])
        results.append(bo.temporal_max_pool(blocks, 4, return_argmax=True))
    assert_same(*results)
    grad = results[1][0].with_values([np.ones((2, 2, 3))], defaults=[np.ones((2, 3))])
    assert_same(*(bo.max_pool_backward(grad, argmax) for _, argmax in results))


@BOTH
def test_masks(library):
    x, clean = sample((3, 70, 2)), sample((3, 70), bool)
    mask = as_any_bytes(clean, np.random.default_rng(0))
    assert_same(library.apply_mask(x, mask[..., None]), x * clean[..., None])
    assert_same(library.sequence_pool(x, mask=mask), library.sequence_pool(x, mask=clean))
    grads = (library.sequence_pool_backward(x[:, 0], x.shape, mask=steps) for steps in (mask, clean))
    assert_same(*grads)
