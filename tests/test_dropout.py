import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BFLOAT16, FLOATS, assert_same, assert_same_bits, everywhere, in_order, sample, traced

import blockops as bo
from blockops import reference

AROUND_VECTORS = sorted(
    {0, 6150} | {n + d for n in (2, 4, 8, 16, 32, 64, 128, 256, 2048) for d in (-1, 0, 1)}
)
FAMILY = ["dropout", "dropout_backward", "alpha_dropout", "alpha_dropout_backward"]


def agrees(name, *args, **kwargs):
    result = everywhere(getattr(bo, name), *args, **kwargs)
    assert_same_bits(result, getattr(reference, name)(*args, **kwargs))
    return result


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_sizes_around_each_vector_width(dtype):
    for size in AROUND_VECTORS:
        x = sample(size, dtype, size)
        agrees("dropout", x, 0.3, seed=size)
        agrees("alpha_dropout", x, 0.3, seed=size)
        agrees("dropout_add", x, x[::-1], 0.3, seed=size, bias=x)


def test_masks_around_each_vector_width():
    for size in AROUND_VECTORS:
        mask = agrees("dropout_mask", size, 0.3, seed=1)
        packed = agrees("dropout_mask", size, 0.3, seed=1, packed=True)
        assert_same(packed, np.packbits(mask, bitorder="little"))
        x = sample(size)
        for given_mask in (mask, packed):
            assert_same(agrees("apply_mask", x, given_mask, 1 / 0.7), bo.dropout(x, 0.3, seed=1))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
@pytest.mark.parametrize("p", [0, 0.1, 0.75])
def test_every_16_bit_value_rounds_as_numpy_does(dtype, p):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        agrees("dropout", x, p, seed=5)
        agrees("alpha_dropout", x, p, seed=5, coefficients=(0.3, 1e-7, 2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("p", [1e-6, 0.1, 1 - 1e-6])
def test_long_runs_leave_ties_to_plane_1(dtype, p):
    """Long runs are drawn and applied in one loop."""
    x = sample(220_003, dtype)
    draws, threshold = reference.draws(np.arange(x.size), bo.Key(42)), round(p * 2**32)
    assert (draws >> 16 == threshold >> 16).any()
    y = agrees("dropout", x, p, seed=42)
    assert_same_bits(bo.dropout(x, p, seed=42, out=x), y)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "where",
    [
        {"sample_ids": [5, 0, 2]},
        {"shard": bo.Shard((3, 7000), (0, 8))},
        {"shard": bo.Shard((2**30, 6004), (2**35 // 6004 // 2 * 2, 0))},
    ],
    ids=["ids", "rows of a shard", "across the counter's first word"],
)
def test_long_runs_that_end_inside_the_array(dtype, where):
    x = sample((3, 6004), dtype)
    agrees("dropout", x, 0.3, seed=1, **where)
    agrees("alpha_dropout", x, 0.3, seed=1, **where)
    agrees("dropout_add", x, x, 0.3, seed=1, **where)


@st.composite
def placed_arrays(draw):
    shapes = st.lists(st.sampled_from([1, 2, 3, 5, 8, 17, 64, 70, 130]), min_size=1, max_size=4)
    shape = draw(shapes.filter(lambda sizes: np.prod(sizes) < 30_000))
    x = sample(shape, draw(st.sampled_from(FLOATS)), awkward=draw(st.booleans()))
    where = {"seed": bo.Key(draw(st.integers(0, 2**64 - 1)), 1, 2)}
    if draw(st.booleans()):
        where["noise_shape"] = [draw(st.sampled_from([1, None])) for _ in shape]
    if draw(st.booleans()):
        origin = [draw(st.sampled_from([0, 1, 8, 1001])) for _ in shape]
        where["shard"] = bo.Shard(np.add(origin, shape) + draw(st.sampled_from([0, 5])), origin)
    if draw(st.booleans()) and where.get("noise_shape", [None])[0] is None:
        where["sample_ids"] = np.random.default_rng(0).integers(0, 10**6, shape[0])
    return in_order(x, draw(st.permutations(range(len(shape))))), where


@settings(max_examples=150)
@given(placed_arrays(), st.sampled_from(FAMILY), st.sampled_from([0, 0.1, 0.5, 0.9, 1]))
def test_any_layout_and_placement(case, name, p):
    x, where = case
    y = agrees(name, x, p, **where)
    assert [s for s, n in zip(y.strides, y.shape, strict=True) if n > 1] == [
        s for s, n in zip(x.strides, x.shape, strict=True) if n > 1
    ]


@settings(max_examples=60)
@given(placed_arrays(), st.data())
def test_broadcast_masks_biases_and_residuals(case, data):
    x, where = case
    other = sample([data.draw(st.sampled_from([1, size])) for size in x.shape], x.dtype, 1)
    agrees("dropout_mask", x.shape, 0.4, packed=data.draw(st.booleans()), **where)
    agrees("apply_mask", x, other > 0, -2.5)
    agrees("dropout_add", x, x, 0.4, bias=other, **where)
    agrees("dropout_add", x, other, 0.4, **where)


def test_layout_does_not_change_the_mask():
    x = sample((70, 9, 130))
    assert_same(bo.dropout(np.asfortranarray(x), seed=1), bo.dropout(x, seed=1))


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((3, 250, 301), (2, 1, 0)),
        ((2, 2, 65, 700), (3, 2, 1, 0)),
        ((3, 20_011, 3), (2, 1, 0)),
        ((230, 211, 3), (1, 0, 2)),
        ((5001, 3, 5), (0, 2, 1)),
        ((2,) * 18, tuple(7 * axis % 18 for axis in range(18))),
        ((128, 1100), (1, 0)),
    ],
)
def test_transposes_of_several_tiles(shape, order):
    x = in_order(np.ones(shape, np.float32), order)
    for noise_shape in (None, (None, 1, *shape[2:])):
        kept = everywhere(bo.dropout, x, seed=1, noise_shape=noise_shape) != 0
        assert_same(kept, reference.dropout_mask(shape, seed=1, noise_shape=noise_shape))


@pytest.mark.parametrize("width", [*range(1, 11), 21, 22, 57, 58])
def test_short_rows_over_several_chunks(width):
    rows = 4500 // width
    ids = np.random.default_rng(width).integers(0, 2**50, rows)
    agrees("dropout_mask", (rows, width), 0.3, seed=1, sample_ids=ids)
    # Every row of the first shard crosses into another block.
    agrees("dropout_mask", (rows, width), 0.3, seed=1, shard=bo.Shard((rows, 72), (0, 7)))
    shard = bo.Shard((rows, 5, width + 3), (0, 1, 2))
    agrees("dropout_mask", (rows // 3, 3, width), 0.3, seed=1, shard=shard, sample_ids=ids[: rows // 3])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_short_and_long_rows_of_crops_and_biases(dtype):
    for width in (2, 3, 5, 9, 33, 4100):
        shape = (max(2, 70 // width), 3, width)
        x = sample((*shape[:2], width + 3), dtype)[..., 1:-2]
        for bias in (x[..., :1], x[:, :1]):
            expected = reference.dropout_add(x, x, seed=1, bias=bias)
            frame = np.zeros((*shape[:2], width + 2), dtype)
            bo.dropout_add(x, x, seed=1, bias=bias, out=frame[..., 1:-1])
            assert_same_bits(frame, np.pad(expected, [(0, 0), (0, 0), (1, 1)]))


@pytest.mark.parametrize("noise_shape", [None, (7, 1, None), (33,)])
def test_shards_join_to_the_whole(noise_shape):
    x = sample((7, 10, 33))
    joined = np.empty_like(x)
    for box in itertools.product(*([slice(0, cut), slice(cut, None)] for cut in (1, 4, 13))):
        shard = bo.Shard(x.shape, [part.start for part in box])
        bo.dropout(x[box], seed=1, shard=shard, noise_shape=noise_shape, out=joined[box])
    assert_same(joined, bo.dropout(x, seed=1, noise_shape=noise_shape))


def test_a_sample_keeps_its_mask_in_any_batch():
    x = sample((9, 37))
    assert_same(bo.dropout(x[[7, 2, 7]], seed=1, sample_ids=[7, 2, 7]), bo.dropout(x, seed=1)[[7, 2, 7]])


@pytest.mark.parametrize("wrong", [-1, 2**63 // 3])
def test_a_sample_id_out_of_range_is_refused_in_any_row(wrong):
    for row in range(9):
        ids = np.arange(9)
        ids[row] = wrong
        with pytest.raises(ValueError, match=f"sample_ids holds {wrong}"):
            bo.dropout_mask((9, 3), seed=1, sample_ids=ids)
    # These are in range, though the union of their bits is not.
    agrees("dropout_mask", (4, 3), seed=1, sample_ids=[2**61, 2**61 - 1, 0, 2**63 // 3 - 1])


def test_a_noise_shape_is_a_smaller_mask_broadcast():
    mask = bo.dropout_mask((4, 5, 6), seed=1, noise_shape=(None, 1, 6))
    assert_same(mask, np.broadcast_to(bo.dropout_mask((4, 1, 6), seed=1), (4, 5, 6)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ends_of_p(isa, dtype):
    x = np.array([1, 2, -0.0, np.inf], dtype)
    for function in (bo.dropout, bo.dropout_backward, bo.alpha_dropout, bo.alpha_dropout_backward):
        assert_same_bits(function(x, 1, seed=0), np.zeros(4, dtype))
        copy = function(x, 0, seed=0)
        assert_same_bits(copy, x)
        assert not np.shares_memory(copy, x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, -1])
def test_a_dropped_value_is_positive_zero(isa, dtype, value):
    dropped = ~bo.dropout_mask(77, seed=3)
    for function in (bo.dropout, bo.dropout_backward):
        assert not any(function(np.full(77, value, dtype), seed=3)[dropped].tobytes())


def test_the_dtype_does_not_change_the_mask():
    y = bo.dropout(np.ones(10**6, BFLOAT16), 0.001, seed=1)
    assert_same(y != 0, bo.dropout(np.ones(10**6, np.float32), 0.001, seed=1) != 0)


def test_the_scale_is_not_rounded_to_16_bits(isa):
    assert float(bo.dropout(np.array([1.75], BFLOAT16), 0.1, seed=42)[0]) == 1.9453125


def test_without_scaling_kept_values_are_unchanged():
    x = sample(100)
    assert_same(bo.dropout(x, 0.3, seed=1, scale=False), x * bo.dropout_mask(100, 0.3, seed=1))


def test_alpha_dropout_keeps_mean_and_variance():
    y = bo.alpha_dropout(sample(10**6, np.float64), 0.3, seed=1)
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=0.005)


@pytest.mark.parametrize("name", FAMILY)
def test_out_may_be_the_input_or_overlap_it(name):
    function, buffer = getattr(bo, name), sample(9001)
    for source, target in [
        (slice(9000), slice(9000)),
        (slice(9000), slice(1, None)),
        (slice(1, None), slice(9000)),
    ]:
        expected, out = function(buffer[source], 0.1, seed=1), buffer[target]
        assert function(buffer[source], 0.1, seed=1, out=out) is out
        assert_same(out, expected)


def test_dropout_add_may_write_over_any_operand():
    for index in range(3):
        operands = [sample((5, 700), seed=seed) for seed in range(3)]
        x, residual, bias = operands
        expected = residual + bo.dropout(x + bias, seed=1)
        assert_same(bo.dropout_add(x, residual, seed=1, bias=bias, out=operands[index]), expected)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_dense_memory_is_not_copied(order):
    x = in_order(np.ones((16, 128, 256), np.float32), order)
    tracemalloc.start()
    trace = traced(bo.dropout, x, seed=1, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert trace["temporary_bytes"] == 0
    assert peak < x.nbytes / 16


@pytest.mark.parametrize("shape", [(16, 64, 1, 1), (64, 1, 1), (16, 1, 1, 1), (32,)])
def test_a_broadcast_bias_is_not_expanded(shape):
    x, bias = np.ones((16, 64, 32, 32), np.float32), np.ones(shape, np.float32)
    tracemalloc.start()
    trace = traced(bo.dropout_add, x, x, seed=1, bias=bias, out=x)
    peak = tracemalloc.get_traced_memory()[1] + trace["temporary_bytes"]
    tracemalloc.stop()
    assert peak < x.nbytes / 16
