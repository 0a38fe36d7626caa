"""Edited objects and saved state give an error or some result, and never leave their buffers."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from guarded_memory import Guard
from support import FLOATS, assert_same, channels_last_view, sample

import blockops as bo
from blockops import reference

REFUSALS = (ValueError, TypeError, IndexError, OverflowError)


@pytest.fixture(params=["start", "end"], autouse=True)
def guard(request):
    with Guard(request.param).results() as guard:
        yield guard


def restored(kind, state):
    value = kind.__new__(kind)
    value.__setstate__(state)
    return value


def edits(value):
    """Copies of a nested value, each wrong in one place."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from ({**value, name: edited} for edited in edits(item))
    elif isinstance(value, list | tuple):
        yield type(value)(value[:-1])
        for at, item in enumerate(value):
            yield from (type(value)([*value[:at], edited, *value[at + 1 :]]) for edited in edits(item))
    elif isinstance(value, np.ndarray):
        yield from (value[1:], np.repeat(value, 2, -1), value.astype(np.int16), value.astype(object))
        yield from (np.full_like(value, 127), np.full(value.shape, -1).astype(value.dtype), None)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from sorted({-1, 0, value - 1, value + 1, 3 * value + 7, 2**62, 2**64} - {value})


def sparse_input():
    values = [sample((2, 9, 3)), sample((1, 30, 5))]
    return bo.SparseBlocks.from_blocks(
        4, zip([[3, 0], [1]], values, strict=True), defaults=[block[0] for block in values]
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("pool", "shape", "window"),
    [
        (bo.max_pool, (2, 3, 6, 34), (2,)),
        (bo.max_pool, (1, 17, 7, 7), (3, 2, 1, 1, True)),
        (bo.max_pool, (1, 2, 12, 21), (7, 1, 3)),
        (bo.max_pool, (1, 2, 700), (300, 100, 50, 2)),
        (bo.adaptive_max_pool, (1, 3, 11, 45), ((4, 7),)),
        (bo.global_max_pool, (1, 1, 66_000), ()),
    ],
)
def test_taps_outside_their_windows(isa, guard, dtype, pool, shape, window):
    for x in (sample(shape, dtype), channels_last_view(sample(shape, dtype))):
        y, argmax = pool(x, *window, return_argmax=True)
        taps = argmax._winners
        for forged in (sample(taps.shape, taps.dtype), ~np.zeros_like(taps), np.zeros_like(taps)):
            argmax._winners = guard.copy(np.full_like(taps, forged))
            routed = bo.max_pool_backward(np.ones_like(y), argmax).astype(float)
            assert 0 <= routed.sum() <= y.size
            assert bo.max_unpool(y, argmax).shape == shape


def accepted_edits(state, use):
    """For each field of the state, those of its edits that `use` did not refuse."""
    accepted = {name: [] for name in state}
    for name, value in state.items():
        for edited in edits(value):
            with contextlib.suppress(*REFUSALS):
                use({**state, name: edited})
                accepted[name].append(edited)
    return {name: values for name, values in accepted.items() if values}


def can_give(size, outputs, kernel, stride, dilation, before, after, adaptive):
    """Whether the reference has such an axis."""
    for ceil_mode in (False, True):
        with contextlib.suppress(ValueError):
            y = reference.max_pool(
                np.ones(size), kernel, stride, [(before, after)], dilation, ceil_mode, axes=0
            )
            if y.shape == (outputs,) and not adaptive:
                return True
    return adaptive and reference.adaptive_max_pool(np.ones(size), outputs, axes=0).shape == (outputs,)


@pytest.mark.parametrize("pool", [bo.max_pool, bo.adaptive_max_pool])
def test_an_argmax_with_edited_state(isa, guard, pool):
    y, argmax = pool(channels_last_view(sample((2, 3, 7, 20))), 3, return_argmax=True)
    grad, state = guard.copy(np.ones_like(y)), argmax.__getstate__()

    def use(state):
        forged = restored(bo.Argmax, state)
        bo.max_unpool(grad, forged)
        return bo.max_pool_backward(grad, forged)

    assert_same(use(state), bo.max_pool_backward(grad, argmax))
    accepted = accepted_edits(state, use)
    # Only edits that describe another pooling of these shapes get through.
    for axes in accepted.pop("axes", []):
        assert [axis[:2] for axis in axes] == [axis[:2] for axis in state["axes"]]
        assert pool is bo.max_pool and all(can_give(*axis) for axis in axes)
    assert accepted == {}


def test_a_sparse_argmax_with_edited_state(isa):
    y, argmax = bo.temporal_max_pool(sparse_input(), 4, 2, return_argmax=True)
    grad = y.with_values([block.values for block in y], defaults=[block.default for block in y])

    def use(state):
        return bo.max_pool_backward(grad, restored(type(argmax), state))

    state = argmax.__getstate__()
    assert_same(use(state), bo.max_pool_backward(grad, argmax))
    accepted = accepted_edits(state, use)
    # What gets through is the same rows in another dtype, lengths that pool alike, and no defaults.
    assert all([list(block) for block in rows] == [[3, 0], [1]] for rows in accepted.pop("rows"))
    assert accepted.pop("row_shapes") == [[(8, 3), (30, 5)], [(9, 3), (31, 5)]]
    assert accepted.pop("default_taps") == [None]
    assert accepted == {}


def test_sparse_blocks_with_edited_state():
    for state in edits(sparse_input().__getstate__()):
        try:
            forged = restored(bo.SparseBlocks, state)
        except REFUSALS:
            continue
        assert all(0 <= row < forged.batch_size for block in forged for row in block.rows)
        bo.max_pool_backward(*bo.temporal_max_pool(bo.dropout(forged, seed=0), 4, return_argmax=True))


def test_the_rows_of_sparse_blocks_cannot_be_made_writable():
    with pytest.raises(ValueError, match="WRITEABLE"):
        sparse_input()[0].rows.flags.writeable = True


@pytest.mark.parametrize("name", ["lengths", "features", "widths", "columns", "starts", "size", "width"])
def test_a_sparse_structure_edited_in_place(name):
    for change in (-1000, -1, 1, 1000):
        x = sparse_input()
        vars(x._structure)[name] += change
        with contextlib.suppress(*REFUSALS):
            bo.dropout(x, seed=0)
        with contextlib.suppress(*REFUSALS):
            bo.max_pool_backward(*bo.temporal_max_pool(x, 4, return_argmax=True))


def test_sparse_blocks_with_too_few_values(guard):
    x = copy.copy(sparse_input())
    x._values = guard.copy(x.values[:-1])
    with pytest.raises(ValueError, match="shape"):
        bo.dropout(x, seed=0)
    with pytest.raises(ValueError, match="shape"):
        bo.temporal_max_pool(x, 2)


def test_a_pickled_layer_whose_argmax_was_shortened():
    layer = bo.MaxPool(2)
    y = layer(sample((2, 3, 8, 8)))
    (argmax,) = (value for value in layer.last_call.saved.values() if isinstance(value, bo.Argmax))
    argmax._winners = argmax._winners[:1]
    with pytest.raises(ValueError, match="shape"):
        pickle.loads(pickle.dumps(layer)).backward(y)
