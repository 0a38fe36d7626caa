import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import BFLOAT16, FLOATS, INTEGERS, assert_close, assert_same, in_order, sample

import blockops as bo

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from dask_support import chunked, chunkings, computed  # noqa: E402

import blockops.dask as bd  # noqa: E402


@st.composite
def layouts(draw):
    """A shape, its number of pooled axes and the keywords that name them."""
    count = draw(st.integers(1, 3))
    pooled = [draw(st.integers(1, [24, 12, 6][count - 1])) for _ in range(count)]
    batch = draw(st.sampled_from([2, 2, 2, 2, 1, 0]))
    shape, axes = draw(
        st.sampled_from(
            [
                ((*pooled,), {"axes": range(count)}),
                ((batch, 3, *pooled), {}),
                ((batch, *pooled, 3), {"channels_last": True}),
                ((*pooled, batch), {"axes": range(-count - 1, -1)}),
            ]
        )
    )
    return shape, count, axes


@st.composite
def windows(draw):
    shape, count, axes = draw(layouts())

    def each(strategy):
        return st.lists(strategy, min_size=count, max_size=count)

    sides = st.integers(0, 3)
    names = st.sampled_from(["valid", "same", "same_lower"])
    window = axes | {
        "kernel_size": draw(each(st.integers(1, 6 - count))),
        "stride": draw(st.none() | each(st.integers(1, 4))),
        "padding": draw(names | each(sides) | each(st.tuples(sides, sides))),
        "dilation": draw(st.just(1) | each(st.integers(1, 3))),
        "ceil_mode": draw(st.booleans()),
    }
    try:
        bo.max_pool(np.zeros(shape), **window)
    except ValueError:
        assume(False)
    return shape, window


@st.composite
def adaptive_windows(draw):
    shape, count, axes = draw(layouts())
    return shape, axes | {"output_size": [draw(st.integers(1, 8) | st.none()) for _ in range(count)]}


def in_any_order(draw, array):
    return in_order(array, draw(st.permutations(range(array.ndim))))


def check_maximum(name, draw, shape, dtype, window):
    x = in_any_order(draw, sample(shape, dtype, draw(st.integers(0, 9)), awkward=True))
    lazy = chunked(draw, x)
    expected, argmax = getattr(bo, name)(x, **window, return_argmax=True)
    y, lazy_argmax = getattr(bd, name)(lazy, **window, return_argmax=True)
    assert_same(computed(y), expected)
    assert_same(computed(getattr(bd, name)(lazy, **window)), expected)
    assert_same(computed(lazy_argmax.flat_indices()), argmax.flat_indices())
    assert_same(lazy_argmax.compute(), argmax)

    grad = in_any_order(draw, sample(y.shape, draw(st.sampled_from(FLOATS)), seed=1))
    gradient = bd.max_pool_backward(chunked(draw, grad), lazy_argmax)
    assert gradient.chunks == lazy.chunks
    assert_close(computed(gradient), bo.max_pool_backward(grad, argmax))


def check_average(name, draw, shape, dtype, window):
    x = in_any_order(draw, sample(shape, dtype, awkward=draw(st.booleans())))
    expected = getattr(bo, name)(x, **window)
    assert_close(computed(getattr(bd, name)(chunked(draw, x), **window)), expected)

    grad = in_any_order(draw, sample(expected.shape, dtype, seed=1, awkward=draw(st.booleans())))
    chunks = draw(chunkings(shape) | st.none())
    gradient = getattr(bd, f"{name}_backward")(chunked(draw, grad), shape, **window, chunks=chunks)
    assert chunks in (None, gradient.chunks)
    assert_close(computed(gradient), getattr(bo, f"{name}_backward")(grad, shape, **window))


@settings(max_examples=80)
@given(st.data(), windows(), st.sampled_from(FLOATS * 2 + INTEGERS))
def test_max_pool(data, case, dtype):
    check_maximum("max_pool", data.draw, case[0], dtype, case[1])


@settings(max_examples=50)
@given(st.data(), adaptive_windows(), st.sampled_from(FLOATS * 2 + INTEGERS))
def test_adaptive_max_pool(data, case, dtype):
    check_maximum("adaptive_max_pool", data.draw, case[0], dtype, case[1])


@settings(max_examples=20)
@given(st.data(), layouts(), st.sampled_from(FLOATS * 2 + INTEGERS))
def test_global_max_pool(data, layout, dtype):
    check_maximum("global_max_pool", data.draw, layout[0], dtype, layout[2])


@settings(max_examples=15)
@given(st.data(), st.integers(1, 12), st.integers(1, 14), st.integers(1, 4))
def test_temporal_max_pool(data, length, kernel, stride):
    window = {"kernel_size": kernel, "stride": stride, "relax": True}
    check_maximum("temporal_max_pool", data.draw, (2, length, 3), np.float32, window)


@settings(max_examples=80)
@given(st.data(), windows(), st.sampled_from(FLOATS), st.booleans(), st.sampled_from([None, None, 2.5]))
def test_avg_pool(data, case, dtype, counts_padding, divisor):
    window = case[1] | {"count_include_pad": counts_padding, "divisor_override": divisor}
    check_average("avg_pool", data.draw, case[0], dtype, window)


@settings(max_examples=50)
@given(st.data(), adaptive_windows(), st.sampled_from(FLOATS))
def test_adaptive_avg_pool(data, case, dtype):
    check_average("adaptive_avg_pool", data.draw, case[0], dtype, case[1])


@settings(max_examples=20)
@given(st.data(), layouts(), st.sampled_from(FLOATS))
def test_global_avg_pool(data, layout, dtype):
    check_average("global_avg_pool", data.draw, layout[0], dtype, layout[2])


@pytest.mark.parametrize(("counts_padding", "expected"), [(True, [3, 9, 6]), (False, [4.5, 9, 12])])
def test_overhang_stays_out_of_the_divisor_when_each_value_is_a_chunk(counts_padding, expected):
    x = da.from_array(np.array([[[3.0, 6, 9, 12]]]), 1)
    y = bd.avg_pool(x, 3, 2, 1, ceil_mode=True, count_include_pad=counts_padding)
    assert computed(y).ravel().tolist() == expected


def test_divisor_override_applies_to_windows_larger_than_a_chunk():
    window = {"kernel_size": 4, "axes": 0, "divisor_override": 2}
    assert computed(bd.avg_pool(da.arange(8.0, chunks=3), **window)).tolist() == [3, 11]
    assert computed(bd.avg_pool_backward([2.0, 6.0], 8, **window, chunks=3)).tolist() == [1] * 4 + [3] * 4


def test_shares_of_a_16_bit_sum_do_not_overflow_or_stall():
    for dtype in (np.float16, BFLOAT16):
        x = da.from_array(np.full((1, 1, 3000), 1000, dtype), 100)
        assert computed(bd.global_avg_pool(x)).item() == 1000


def test_the_first_of_equal_maxima_in_c_order_wins_across_chunks():
    x = np.zeros((6, 6))
    x[1, 0] = x[0, 5] = 1
    _, argmax = bd.global_max_pool(da.from_array(x, 2), axes=(0, 1), return_argmax=True)
    assert argmax.flat_indices().compute().item() == 5


@pytest.mark.parametrize("chunks", [(20, 20), (7, 9)])
def test_windows_of_more_than_256_taps(chunks):
    x = sample((40, 40))
    for stride in (20, 10):
        expected = bo.max_pool(x, 20, stride, axes=(0, 1), return_argmax=True)
        lazy = bd.max_pool(da.from_array(x, chunks), 20, stride, axes=(0, 1), return_argmax=True)
        assert lazy[1].nbytes == expected[1].nbytes == 2 * expected[0].size
        assert_same(dask.compute(*lazy), expected)


def test_output_chunks_are_the_inputs_divided_by_the_stride():
    x = da.ones((4, 24), chunks=((1, 0, 3), (8, 0, 12, 4)))
    y = bd.avg_pool(x, 3, 2, "same", axes=1)
    assert y.chunks == ((1, 0, 3), (4, 6, 2))
    assert bd.avg_pool_backward(y, x.shape, 3, 2, "same", axes=1).chunks == ((1, 0, 3), (8, 12, 4))


def test_the_gradient_of_a_global_average_is_not_one_huge_chunk():
    with dask.config.set({"array.chunk-size": "1MiB"}):
        gradient = bd.global_avg_pool_backward(np.ones((2, 3, 1, 1)), (2, 3, 1000, 1000))
    assert gradient.blocks[0, 0, 0, 0].nbytes <= 2**20


def test_a_persisted_argmax_no_longer_needs_the_input():
    x = sample((2, 3, 9, 9))
    lazy = da.from_array(x, 4)
    y, argmax = dask.persist(*bd.max_pool(lazy, 3, 2, return_argmax=True))
    gradient = bd.max_pool_backward(y, argmax)
    assert lazy.name not in gradient.dask.layers
    assert_close(gradient.compute(), bo.max_pool_backward(*bo.max_pool(x, 3, 2, return_argmax=True)))
