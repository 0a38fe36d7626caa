"""The reference stands alone, and blockops refuses exactly what it refuses."""

import ast
import itertools
from pathlib import Path

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_close, assert_same, assert_same_bits, sample

import blockops as bo
from blockops import reference

NAN, INF = np.nan, np.inf
PADDINGS = ["valid", "same", "same_lower", *itertools.product((0, 1, 3), repeat=2)]


def agree(name, *args, compare=assert_same, **kwargs):
    """Both give the same result, or the same kind of error. Returns whether there was a result."""
    try:
        expected = getattr(reference, name)(*args, **kwargs)
    except (TypeError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            getattr(bo, name)(*args, **kwargs)
        return False
    compare(getattr(bo, name)(*args, **kwargs), expected)
    return True


def test_it_imports_only_key_and_shard():
    borrowed = []
    for file in Path(reference.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                borrowed += [alias.name for alias in node.names if alias.name.startswith("blockops")]
            elif isinstance(node, ast.ImportFrom) and (node.level > 1 or "blockops" in (node.module or "")):
                borrowed += [alias.name for alias in node.names]
    assert borrowed == ["Key", "Shard"]


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("padding", PADDINGS, ids=str)
def test_every_small_window(padding, ceil_mode):
    outcomes = set()
    for size, kernel, stride, dilation in itertools.product(range(7), (1, 2, 3, 4), (1, 2, 3), (1, 3)):
        x, window = sample((1, 1, size)), (kernel, stride, padding, dilation, ceil_mode)
        outcomes.add(agree("max_pool", x, *window, return_argmax=True))
        agree("avg_pool", x, *window, compare=assert_close)
    assert False in outcomes
    assert True in outcomes


def test_every_small_adaptive_and_temporal_window():
    for size, count in itertools.product(range(9), range(12)):
        agree("adaptive_avg_pool", sample((1, 1, size)), count, compare=assert_close)
        for stride, relax in itertools.product((None, 0, 2), (False, True)):
            agree("temporal_max_pool", sample((size, 2)), count, stride, relax=relax, return_argmax=True)


LENGTHS = [0, -1, 2.0, 2.5, True, "2", None, [], [2], (1, 2), (1, 1, 2), np.int8(2), np.array([2, 1]), 2**64]
FLAGS = [True, 1, np.True_, 2, "yes", None]
POOLING_ARGUMENTS = {
    "kernel_size": LENGTHS,
    "stride": [*LENGTHS, 2**62],
    "dilation": LENGTHS,
    "padding": [*LENGTHS, "full", ["same"], [(0, 1)], [(0, 1), 1], [(0, 1, 1)], (0, 1), 2**57],
    "axes": [0, -1, 4, -5, (), (0, 1), (1, 0), (0, 2), (1, 1), (-2, -1), (0, 1, 2, 3), 1.5],
    "ceil_mode": FLAGS,
    "channels_last": FLAGS,
    "count_include_pad": FLAGS,
    "divisor_override": [0, 3, -2.5, NAN, INF, "3"],
}
DROPOUT_ARGUMENTS = {
    "p": [0, 1, np.float32(0.25), np.array(0.25), -0.1, 1.1, NAN, True, "0.5", None, [0.5], 1j],
    "seed": [-1, -(2**63), -(2**63) - 1, 2**64 - 1, 2**64, np.uint8(3), 1.0, True, None, "1"],
    "noise_shape": [(), 4, (1,), (None, 1), (3, 4), (2, 1, 1), (2, 4), (0,), (-1,), (1, 1, 1, 1), (1.5,)],
    "shard": [bo.Shard((5, 5, 5), (3, 2, 1)), bo.Shard((5, 5, 5), (3, 2, 2)), bo.Shard([24], [0]), (2, 3, 4)],
    "sample_ids": [[7, 7], [1], [[1, 2]], [1, -1], [0.5, 1], [0, 2**63 // 12 - 1], [0, 2**63 // 12]],
}


@pytest.mark.parametrize("name", POOLING_ARGUMENTS)
def test_pooling_arguments(name):
    outcomes = {
        agree(
            "avg_pool",
            sample((3, 4, 5, 4, 3, 2)[:rank]),
            compare=assert_close,
            **{"kernel_size": 2, name: value},
        )
        for value in POOLING_ARGUMENTS[name]
        for rank in range(2, 7)
    }
    assert outcomes == {False, True}


@pytest.mark.parametrize("name", DROPOUT_ARGUMENTS)
@pytest.mark.parametrize("function", ["dropout", "alpha_dropout"])
def test_dropout_arguments(function, name):
    x = sample((2, 3, 4), np.float64)
    x[0, 0] = -0.0
    outcomes = {
        agree(function, x, compare=assert_same_bits, **{"seed": 1, name: value})
        for value in DROPOUT_ARGUMENTS[name]
    }
    assert outcomes == {False, True}


def test_other_refusals():
    x = sample((2, 3, 4))
    for unusable in (x.astype(complex), x.astype(object), np.ma.array(x)):
        assert not agree("max_pool", unusable, 2)
        assert not agree("dropout", unusable, seed=1)
    assert not agree("avg_pool", x > 0, 2)
    assert not agree("avg_pool", x.astype(int), 2, divisor_override=3)
    assert not agree("avg_pool", x, 2, dtype=int)
    assert not agree("avg_pool", x, 2, axes=1, channels_last=True)
    assert not agree("avg_pool_backward", x, x.shape, 2)
    assert not agree("lp_pool", x, 0, 2)
    assert not agree("lp_pool", x, INF, 2)
    assert not agree("dropout", x, seed=1, sample_ids=[0, 1], noise_shape=(1, 3, 4))
    assert not agree("alpha_dropout", x, seed=1, coefficients=(1, 2))
    assert not agree("alpha_dropout", x, seed=1, coefficients=(1, 2, NAN))


@pytest.mark.parametrize("p", [1e-3, 0.1, 0.3, 0.5, 0.9])
def test_alpha_dropout_keeps_mean_0_and_variance_1(p):
    kept = reference.dropout_mask(20_000, p, seed=1)
    high, low = (reference.alpha_dropout(np.full(20_000, value), p, seed=1) for value in (1.0, -1.0))
    values, odds = np.array([high[kept][0], low[kept][0], low[~kept][0]]), [(1 - p) / 2, (1 - p) / 2, p]
    np.testing.assert_allclose([values @ odds, values**2 @ odds], [0, 1], atol=1e-14)
    assert_same_bits(bo.alpha_dropout(np.ones(20_000), p, seed=1), high)


@pytest.mark.parametrize(
    ("skip_nan", "minima", "indices"),
    [(False, [2, NAN, NAN, NAN, 7], [0, 3, 5, 8, 11]), (True, [2, -1, NAN, INF, 7], [0, 4, 5, 9, 11])],
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_first_minimum_or_nan_wins(dtype, skip_nan, minima, indices):
    x = np.array([2, 2, 0, NAN, -1, NAN, NAN, NAN, NAN, INF, INF, 7], dtype)
    y, argmax = reference.min_pool(x, 3, 3, (1, 2), axes=0, return_argmax=True, skip_nan=skip_nan)
    assert_same(y, np.array(minima, dtype))
    assert argmax.flat_indices().tolist() == indices
    assert np.flatnonzero(reference.max_pool_backward(np.ones_like(y), argmax)).tolist() == indices


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_the_minimum_mirrors_the_maximum(dtype):
    x, mirror = sample((2, 3, 9, 8), dtype, awkward=True), np.negative if dtype in FLOATS else np.invert
    y, argmax = bo.max_pool(mirror(x), 3, 2, 1, return_argmax=True)
    assert_same(reference.min_pool(x, 3, 2, 1, return_argmax=True), (mirror(y), argmax))
