"""The native module checks its own arguments, however they were made."""

import math

import numpy as np
import pytest
from guarded_memory import Guard
from support import FLOATS, backend, sample

from blockops import _kernels

KEY = (0, 0, 0)
HALVING = (8, 4, 2, 2, 1, 0, 0, False)


def floats(size):
    return np.zeros(size, np.float32)


def octets(size):
    return np.zeros(size, np.uint8)


def integers(*shape):
    return np.zeros(shape, np.int64)


def halving():
    return _kernels.Pooling(1, 1, [HALVING])


def one_block():
    return _kernels.Blocks([1], [8], [1])


def elementwise(size):
    return _kernels.Elementwise(floats(size), floats(size))


BAD_CALLS = {
    "short input": lambda: _kernels.Elementwise(floats(8), floats(7)),
    "narrow output": lambda: _kernels.Elementwise(octets(8), floats(8)),
    "strided input": lambda: _kernels.Elementwise(floats(8), floats(8)[::-1]),
    "misaligned input": lambda: _kernels.Elementwise(floats(8), octets(33)[1:].view(np.float32)),
    "read-only output": lambda: _kernels.Elementwise(np.frombuffer(bytes(32), np.float32), floats(8)),
    "object output": lambda: _kernels.Elementwise(np.zeros(8, object), np.zeros(8)),
    "short residual": lambda: _kernels.Elementwise(floats(8), floats(8), 1, None, floats(7)),
    "short bias": lambda: _kernels.Elementwise(floats(8), floats(8), 1, None, floats(8), floats(8)),
    "map of another size": lambda: elementwise(8).draw(KEY, 1, _kernels.IndexMap.box(0, (), (), 9)),
    "too few ids": lambda: elementwise(8).draw(KEY, 1, _kernels.IndexMap.box(0, (4,), (2,), 2), integers(3)),
    "too many axes": lambda: _kernels.IndexMap.box(0, (1,) * 65, (1,) * 65, 1),
    "negative lengths": lambda: _kernels.IndexMap.box(0, (-2, -4), (1, 1), 1),
    "runs out of order": lambda: _kernels.IndexMap.runs([0, 9, 8], [0, 0]),
    "too few offsets": lambda: _kernels.IndexMap.runs([0, 8], [0, 0]),
    "no spare mask word": lambda: elementwise(64).apply(integers(1), (1, 64), (0, 1)),
    "negative mask stride": lambda: elementwise(64).apply(integers(2), (1, 64), (0, -1)),
    "short drawn bits": lambda: _kernels.draw_bits(octets(1), 9, KEY, 1, None, None),
    "short packed bits": lambda: _kernels.pack_bits(octets(1), octets(9)),
    "too many windows": lambda: _kernels.Pooling(1, 1, [(8, 9, 2, 2, 1, 0, 0, False)]),
    "zero stride": lambda: _kernels.Pooling(1, 1, [(8, 4, 2, 0, 1, 0, 0, False)]),
    "short adaptive kernel": lambda: _kernels.Pooling(1, 1, [(8, 3, 2, 1, 1, 0, 0, True)]),
    "size that wraps": lambda: _kernels.Pooling(2**32, 2**32, [HALVING]),
    "four pooled axes": lambda: _kernels.Pooling(1, 1, [HALVING] * 4),
    "unknown operation": lambda: halving().run(99, floats(4), floats(8)),
    "short pooled output": lambda: halving().run(_kernels.MAX, floats(8), floats(3)),
    "no output": lambda: halving().run(_kernels.AVERAGE, floats(8), None),
    "no taps": lambda: halving().run(_kernels.MAX_GRAD, floats(4), floats(8)),
    "no norms": lambda: halving().run(_kernels.LP_GRAD, floats(4), floats(8), power=2, input=floats(8)),
    "integer average": lambda: halving().run(_kernels.AVERAGE, octets(8), octets(4)),
    "short flat indices": lambda: _kernels.flat_indices(halving(), octets(4), integers(3), (0, 0, 1)),
    "short unpool indices": lambda: _kernels.unpool(integers(1, 4, 1), integers(1, 8, 1), integers(3), False),
    "negative block": lambda: _kernels.Blocks([-1], [-8], [1]),
    "block that wraps": lambda: _kernels.Blocks([2**32], [2**32], [1]),
    "short block": lambda: _kernels.pool_blocks(one_block(), _kernels.MAX, 2, 2, floats(7), floats(4), None),
    "short row sums": lambda: _kernels.add_block_rows(one_block(), floats(7), floats(8), 1),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_is_refused(call):
    with pytest.raises(ValueError):
        call()


@pytest.mark.parametrize("side", ["start", "end"])
def test_unpooling_ignores_indices_out_of_range(side):
    guard = Guard(side)
    indices = np.array([-1, 8, 2**62, -(2**63), 3])
    many = guard.empty((1, 8, 1), np.float32)
    _kernels.unpool(np.ones((1, 5, 1), np.float32), many, indices, False)
    assert many.ravel().tolist() == [0, 0, 0, 1, 0, 0, 0, 0]
    few = guard.empty((1, 5, 1), np.float32)
    _kernels.unpool(few, many, indices, True)
    assert few.ravel().tolist() == [0, 0, 0, 0, 1]


def unusual_axis(rng):
    """Windows that Python never asks for: some hold only padding, and some overhang it."""
    size, kernel = (int(rng.choice([1, 2, 3, 9, 20])) for _ in range(2))
    stride, dilation, before, after = (int(rng.choice([1, 1, 2, 5, 24])) for _ in range(4))
    outputs = int(rng.integers((size + before + after - 2) // stride + 1)) + 1
    return size, outputs, kernel, stride, dilation, before - 1, after, False


def test_any_accepted_geometry_stays_inside_its_buffers(isa):
    rng, accepted = np.random.default_rng(0), 0
    for trial in range(500):
        axes, inner = [unusual_axis(rng) for _ in range(rng.integers(1, 3))], int(rng.choice([1, 3, 17]))
        try:
            pooling = _kernels.Pooling(1, inner, axes)
        except ValueError:
            continue
        accepted += 1
        guard, dtype = Guard(rng.choice(["start", "end"])), FLOATS[trial % len(FLOATS)]
        inputs, outputs, window_taps = (math.prod(axis[field] for axis in axes) for field in range(3))
        x, dx = (guard.copy(sample(inputs * inner, dtype)) for _ in range(2))
        y = guard.empty(outputs * inner, dtype)
        taps = guard.empty(y.size, np.min_scalar_type(window_taps - 1))
        norms = guard.empty(y.size, f"f{max(4, dtype.itemsize)}")
        with backend(isa, 1 + trial % 3):
            for op in (_kernels.MAX, _kernels.ARGMAX, _kernels.AVERAGE, _kernels.LP):
                pooling.run(op, x, y, taps, counts_padding=trial % 2, power=2)
            for op in (_kernels.MAX_GRAD, _kernels.AVERAGE_GRAD, _kernels.LP_GRAD):
                pooling.run(op, y, dx, taps, counts_padding=trial % 2, power=2, input=x, norms=norms)
            _kernels.flat_indices(pooling, taps, guard.empty(y.size, np.int64), (1, 1, 1))
    assert accepted > 100


def test_any_accepted_mask_view_stays_inside_its_buffers(isa):
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(400):
        shape = tuple(rng.choice([1, 2, 7, 70], rng.integers(2, 4)).tolist())
        strides = tuple(rng.choice([0, 1, 1, 3, 70], len(shape)).tolist())
        guard, last_bit = Guard(rng.choice(["start", "end"])), np.dot(np.subtract(shape, 1), strides)
        words = guard.copy(np.full(last_bit // 64 + 2, -1))
        out = guard.empty(shape, np.float32)
        try:
            _kernels.Elementwise(out, guard.copy(np.ones_like(out))).apply(words, shape, strides)
        except ValueError:
            continue
        accepted += 1
        assert out.all()
    assert accepted > 100
