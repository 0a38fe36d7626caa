"""Indices that do not fit 32 bits. The slow tests need about 10 GiB."""

import math

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import blockops as bo
from blockops import reference

SIZE = 2**31 + 2**22
# Its length is prime, so an offset that wraps at a power of two finds other values.
PATTERN = sample(1_000_003, np.float16)


def patterned(start, end):
    return PATTERN[np.arange(start, end) % PATTERN.size]


@pytest.fixture(scope="module")
def memory():
    return np.empty(SIZE, np.float16)


@pytest.fixture
def huge(memory):
    whole = SIZE - SIZE % PATTERN.size
    memory[:whole].reshape(-1, PATTERN.size)[...] = PATTERN
    memory[whole:] = PATTERN[: SIZE - whole]
    return memory


def probes(shape, multiple=1):
    """Ranges of axis 0: both ends, and where offsets in bytes and in elements pass 2**31."""
    row = math.prod(shape[1:])
    length = multiple * max(2, 20_000 // (row * multiple))
    starts = [0, 2**30 // row - length // 2, 2**31 // row - length // 2, shape[0] - length]
    for start in (start - start % multiple for start in starts):
        yield start, start + length, patterned(start * row, (start + length) * row).reshape(-1, *shape[1:])


@pytest.mark.parametrize("boundary", [2**31, 2**32, 2**35, 2**36, 2**62])
def test_the_mask_across_a_far_index(isa, boundary):
    x = sample(5000)
    where = {"seed": 7, "shard": bo.Shard((boundary + 5000,), (boundary - 2501,))}
    assert_same(bo.dropout(x, 0.3, **where), reference.dropout(x, 0.3, **where))
    beyond = bo.dropout_mask(5000, seed=7, shard=bo.Shard((boundary + 5000,), (boundary,)))
    assert 0.45 < np.mean(beyond == bo.dropout_mask(5000, seed=7)) < 0.55


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "noise_shape"), [("dropout", None), ("dropout_backward", None), ("dropout", (None, 1))]
)
def test_dropout(huge, name, noise_shape):
    x = huge.reshape(-1, 1024)
    getattr(bo, name)(x, 0.3, seed=7, noise_shape=noise_shape, out=x)
    for start, end, piece in probes(x.shape):
        where = {"seed": 7, "noise_shape": noise_shape, "shard": bo.Shard(x.shape, (start, 0))}
        assert_same(x[start:end], reference.dropout(piece, 0.3, **where))


@pytest.mark.slow
def test_a_packed_mask(huge):
    bo.apply_mask(huge, bo.dropout_mask(SIZE, seed=7, packed=True), 2, out=huge)
    for start, end, piece in probes(huge.shape):
        assert_same(huge[start:end], reference.dropout(piece, seed=7, shard=bo.Shard((SIZE,), (start,))))


# The shape, the pooled axes, the kernel size and the stride. No windows overlap along axis 0.
GEOMETRIES = {
    "one long axis": ((-1,), (0,), 4, 4),
    "long windows": ((-1,), (0,), 512, 512),
    "one plane": ((-1, 2**15), (0, 1), 2, 2),
    "channels last": ((-1, 32, 32, 64), (1, 2), 3, 2),
    "heavy overlap": ((-1, 128, 128), (1, 2), 12, 2),
}


def pieces(x, axes, stride):
    step = stride if 0 in axes else 1
    for start, end, piece in probes(x.shape, step):
        yield slice(start, end), slice(start // step, end // step), piece


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "axes", "kernel", "stride"), GEOMETRIES.values(), ids=GEOMETRIES)
def test_max_pooling(huge, shape, axes, kernel, stride):
    x = huge.reshape(shape)
    y, argmax = bo.max_pool(x, kernel, stride, axes=axes, return_argmax=True)
    dx = bo.max_pool_backward(y, argmax, out=x)
    for inputs, outputs, piece in pieces(x, axes, stride):
        expected = bo.max_pool(piece, kernel, stride, axes=axes, return_argmax=True)
        assert_same(y[outputs], expected[0])
        assert_close(dx[inputs], bo.max_pool_backward(*expected))


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "axes", "kernel", "stride"), GEOMETRIES.values(), ids=GEOMETRIES)
def test_average_pooling(huge, shape, axes, kernel, stride):
    x, window = huge.reshape(shape), {"axes": axes, "divisor_override": 2}
    y = bo.avg_pool(x, kernel, stride, **window)
    dx = bo.avg_pool_backward(y, x.shape, kernel, stride, **window, out=x)
    for inputs, outputs, piece in pieces(x, axes, stride):
        assert_close(y[outputs], bo.avg_pool(piece, kernel, stride, **window))
        assert_close(dx[inputs], bo.avg_pool_backward(y[outputs], piece.shape, kernel, stride, **window))


@pytest.mark.slow
def test_one_window_and_one_flat_index_past_2_to_the_31(huge):
    huge[SIZE - 5] = 100
    assert bo.global_max_pool(huge, axes=0).tolist() == [100]
    _, argmax = bo.adaptive_max_pool(huge, 7, axes=0, return_argmax=True)
    assert argmax.flat_indices()[-1] == SIZE - 5
