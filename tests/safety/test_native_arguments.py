"""The library checks its own arguments, however they were made."""

import numpy as np
import pytest
from guarded_memory import Guard

from blockops import _kernels
from blockops._kernels import LP, MAX, MEAN, Blocks, Geometry, Mask, Runs

HALVING = (8, 4, 2, 2, 1, 0, 0, False)
MASK, RULE = Mask(0.5, 0), _kernels.factor_rule(1)


def floats(*shape):
    return np.zeros(shape, np.float32)


def octets(*shape):
    return np.zeros(shape, np.uint8)


def integers(*shape):
    return np.zeros(shape, np.int64)


def halving():
    return Geometry((8,), 0, [HALVING])


def one_block():
    return Blocks([1], [8], [1])


def adding(residual, bias=None):
    return _kernels.dropout(MASK, _kernels.adding_rule(0.5, residual, bias), floats(8), None)


BAD_CALLS = {
    "short output": lambda: _kernels.dropout(MASK, RULE, floats(8), floats(7)),
    "narrow output": lambda: _kernels.dropout(MASK, RULE, floats(8), octets(8)),
    "integer input": lambda: _kernels.dropout(MASK, RULE, octets(8), None),
    "read-only output": lambda: _kernels.dropout(MASK, RULE, floats(8), np.frombuffer(bytes(32), np.float32)),
    "object output": lambda: _kernels.dropout(MASK, RULE, np.zeros(8), np.zeros(8, object)),
    "short residual": lambda: adding(floats(7)),
    "short bias": lambda: adding(floats(8), floats(7)),
    "too few ids": lambda: _kernels.dropout(Mask(0.5, 0, sample_ids=[1, 2]), RULE, floats(3, 2), None),
    "too many axes": lambda: MASK.draw((1,) * 65, False),
    "negative lengths": lambda: MASK.draw((-2, -4), False),
    "short bools": lambda: _kernels.apply_bools(np.ones(7, bool), RULE, floats(8), None),
    "short packed bits": lambda: _kernels.apply_packed(octets(1), RULE, floats(9), None),
    "runs of another size": lambda: Runs([0, 9], [0]).dropout(MASK, RULE, floats(8), None),
    "runs out of order": lambda: Runs([0, 9, 8], [0, 0]).dropout(MASK, RULE, floats(8), None),
    "too few offsets": lambda: Runs([0, 8], [0, 0]),
    "too many windows": lambda: Geometry((8,), 0, [(8, 9, 2, 2, 1, 0, 0, False)]),
    "a window of only padding": lambda: Geometry((8,), 0, [(8, 5, 2, 2, 1, 2, 0, False)]),
    "zero stride": lambda: Geometry((8,), 0, [(8, 4, 2, 0, 1, 0, 0, False)]),
    "short adaptive kernel": lambda: Geometry((8,), 0, [(8, 3, 2, 1, 1, 0, 0, True)]),
    "axis of another size": lambda: Geometry((7,), 0, [HALVING]),
    "size that wraps": lambda: Geometry((2**32, 8, 2**32), 1, [HALVING]),
    "four pooled axes": lambda: Geometry((8,) * 4, 0, [HALVING] * 4),
    "axes past the last": lambda: Geometry((8,), 1, [HALVING]),
    "windows past the last": lambda: halving().part((range(2, 5),)),
    "unknown reduction": lambda: _kernels.pool(halving(), 99, floats(8), None),
    "short input": lambda: _kernels.pool(halving(), MAX, floats(7), None),
    "short pooled output": lambda: _kernels.pool(halving(), MAX, floats(8), floats(3)),
    "the argmax of a mean": lambda: _kernels.pool(halving(), MEAN, floats(8), None, True),
    "no power": lambda: _kernels.pool(halving(), LP, floats(8), None),
    "integer norm": lambda: _kernels.pool(halving(), LP, octets(8), None, power=2),
    "no argmax": lambda: _kernels.pool_backward(halving(), MAX, floats(4), None, None, None),
    "wide argmax": lambda: _kernels.pool_backward(halving(), MAX, floats(4), integers(4), None, None),
    "no input for Lp": lambda: _kernels.pool_backward(halving(), LP, floats(4), None, None, None, power=2),
    "repeated axis": lambda: _kernels.pool_backward(halving(), MEAN, floats(4), None, (0, 0), None),
    "short flat indices": lambda: _kernels.flat_indices(halving(), octets(4), None, integers(3)),
    "short unpool indices": lambda: _kernels.unpool(floats(4), integers(3), range(1), (8,)),
    "negative block": lambda: Blocks([-1], [-8], [1]),
    "block that wraps": lambda: Blocks([2**32], [2**32], [1]),
    "short block": lambda: one_block().pool(2, 2, floats(7), 4, False),
    "short pooled block": lambda: one_block().pool(2, 2, floats(8), 3, False),
    "short row sums": lambda: one_block().sum_rows(floats(8), floats(7), np.zeros(8), True),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_is_refused(call):
    with pytest.raises((ValueError, TypeError)) as refusal:
        call()
    assert not any(words in str(refusal.value) for words in ("positional argument", "keyword argument"))


@pytest.mark.parametrize("side", ["start", "end"])
def test_unpooling_ignores_indices_out_of_range(side):
    indices = np.array([-1, 8, 2**62, -(2**63), 3])
    with Guard(side).results():
        many = _kernels.unpool(np.ones(5, np.float32), indices, range(1), (8,))
        assert many.tolist() == [0, 0, 0, 1, 0, 0, 0, 0]
        assert _kernels.unpool(many, indices, range(1), None).tolist() == [0, 0, 0, 0, 1]
