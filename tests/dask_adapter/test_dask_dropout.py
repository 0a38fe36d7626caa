import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, assert_same, assert_same_bits, sample

import blockops as bo

da = pytest.importorskip("dask.array")

from dask_support import chunked, chunkings, computed  # noqa: E402

import blockops.dask as bd  # noqa: E402

shapes = st.lists(st.integers(0, 9), max_size=3).map(tuple)


@st.composite
def placements(draw, shape):
    """The keywords that place a mask."""
    where = {"seed": draw(st.sampled_from([3, -1, bo.Key(5, 6, 7)]))}
    has_ids = bool(shape) and draw(st.booleans())
    if has_ids:
        where["sample_ids"] = np.random.default_rng(0).integers(0, 10**6, shape[0])
    if draw(st.booleans()):
        origin = [draw(st.integers(0, 1000)) for _ in shape]
        where["shard"] = bo.Shard([a + b + 2 for a, b in zip(shape, origin, strict=True)], origin)
    if draw(st.booleans()):
        where["noise_shape"] = [
            None if has_ids and axis == 0 else draw(st.sampled_from([None, 1])) for axis in range(len(shape))
        ]
    return where


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dropout", {}),
        ("dropout_backward", {"scale": False}),
        ("alpha_dropout", {}),
        ("alpha_dropout_backward", {"coefficients": [2, 1, -1]}),
        ("gaussian_dropout", {}),
        ("gaussian_dropout_backward", {}),
        ("gaussian_noise", {}),
    ],
)
@settings(max_examples=40)
@given(data=st.data(), shape=shapes, dtype=st.sampled_from(FLOATS), has_lazy_ids=st.booleans())
def test_any_chunking_gives_the_bits_of_one_process(name, options, data, shape, dtype, has_lazy_ids):
    x, where = sample(shape, dtype, awkward=True), data.draw(placements(shape))
    expected = getattr(bo, name)(x, 0.4, **where, **options)
    if has_lazy_ids and "sample_ids" in where:
        where["sample_ids"] = chunked(data.draw, where["sample_ids"])
    lazy = chunked(data.draw, x)
    result = getattr(bd, name)(lazy, 0.4, **where, **options)
    assert result.chunks == lazy.chunks
    assert_same_bits(computed(result), expected)


@settings(max_examples=40)
@given(data=st.data(), shape=shapes)
def test_dropout_add_takes_addends_of_any_chunks_that_broadcast(data, shape):
    bias_shape = [data.draw(st.sampled_from([1, size])) for size in shape[data.draw(st.integers(0, 3)) :]]
    x, residual, bias = sample(shape), sample(shape, seed=1), sample(bias_shape, seed=2)
    where = data.draw(placements(shape))
    lazy_x, lazy_residual, lazy_bias = (chunked(data.draw, array) for array in (x, residual, bias))
    result = bd.dropout_add(lazy_x, lazy_residual, bias=lazy_bias, **where)
    assert_same_bits(computed(result), bo.dropout_add(x, residual, bias=bias, **where))


@settings(max_examples=40)
@given(data=st.data(), shape=shapes.filter(len), dtype=st.sampled_from(FLOATS))
def test_drop_block(data, shape, dtype):
    x, axis = sample(shape, dtype), data.draw(st.integers(0, len(shape) - 1))
    lazy, where = chunked(data.draw, x), {"seed": 3, "axes": range(axis, len(shape))}
    ids = np.arange(shape[0])[::-1] * 7 if axis and data.draw(st.booleans()) else None
    given = chunked(data.draw, ids) if ids is not None and data.draw(st.booleans()) else ids
    for function in (bd.drop_block, bd.drop_block_backward):
        result = function(lazy, 0.3, 2, sample_ids=given, **where)
        assert result.chunks == lazy.chunks
        assert_same_bits(computed(result), bo.drop_block(x, 0.3, 2, sample_ids=ids, **where))


def test_dropout_add_takes_python_numbers_in_the_dtype_of_x():
    x = sample((4, 3), np.float16)
    result = bd.dropout_add(da.from_array(x, 2), 0.1, bias=[1, 2, 3], seed=1)
    assert_same_bits(result.compute(), bo.dropout_add(x, 0.1, bias=[1, 2, 3], seed=1))


@settings(max_examples=25)
@given(data=st.data(), shape=shapes)
def test_mask(data, shape):
    where = data.draw(placements(shape))
    mask = bd.dropout_mask(shape, 0.3, chunks=data.draw(chunkings(shape)), **where)
    assert_same(computed(mask), bo.dropout_mask(shape, 0.3, **where))


def test_a_corner_of_a_huge_array_costs_only_its_chunk():
    shape = 2**20, 2**21
    y = bd.dropout(da.ones(shape, chunks=((2**20 - 3, 3), (2**21 - 40, 40))), seed=1)
    expected = bo.dropout(np.ones((3, 40)), seed=1, shard=bo.Shard(shape, (2**20 - 3, 2**21 - 40)))
    assert_same_bits(y[-3:, -40:].compute(), expected)


def test_arguments_changed_after_the_call_do_not_reach_the_graph():
    x, ids, coefficients = np.ones((4, 9)), np.arange(4), [2, 1, -1]
    expected = bo.alpha_dropout(x, seed=1, sample_ids=ids, coefficients=coefficients)
    y = bd.alpha_dropout(da.from_array(x, 2), seed=1, sample_ids=ids, coefficients=coefficients)
    ids += 1
    coefficients[0] = 5
    assert_same(y.compute(), expected)


@pytest.mark.parametrize("chunks", [(4, 3), (2, 3), (2, 6), (1, 1)])
def test_sample_ids_and_a_bias_survive_fusion_with_later_steps(chunks):
    x, options = sample((4, 6)), {"seed": 1, "sample_ids": [7, 1, 2, 3], "bias": sample((6,))}
    lazy, expected = da.from_array(x, chunks), bo.dropout_add(x, x, **options)
    y = bd.dropout_add(lazy, lazy, **options)
    assert_same(y.compute(), expected)
    assert_same(y[:, 4:].compute(), expected[:, 4:])
    assert_same(y.max(0).compute(), expected.max(0))
