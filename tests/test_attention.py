"""The attention kernels against their twins, on every instruction set. PyTorch is not needed."""

import numpy as np
import pytest
from support import FLOATS, THREAD_COUNTS, assert_close, assert_same_bits, backend, sample

import blockops as bo
from blockops import _kernels, reference
from blockops.reference import _attention as twin


def compute_dtype(x):
    return np.float64 if x.dtype == np.float64 else np.float32


def run(
    query, key, value, bias=None, *, is_causal=False, p=0.3, scale=0.4, wanted=range(4), ids=None, new=None
):
    """The result and the four gradients."""
    new = new or (lambda shape, dtype: np.full(shape, np.nan, dtype))
    dtype, inputs = compute_dtype(query), (query, key, value, bias)
    call = _kernels.Attention(*inputs, _kernels.Mask(p, 7, sample_ids=ids), scale, is_causal)
    out, log_sums = (new((*query.shape[:-1], width), dtype) for width in (value.shape[-1], 1))
    call.forward(out, log_sums)
    has_gradient = [i in wanted and x is not None and x.dtype != bool for i, x in enumerate(inputs)]
    gradients = tuple(
        new(x.shape, dtype) if has else None for x, has in zip(inputs, has_gradient, strict=True)
    )
    call.backward(out.astype(query.dtype), log_sums, sample(out.shape, query.dtype, 9), gradients)
    return out, *gradients


def check(query, key, value, bias=None, *, is_causal=False, p=0.3, scale=0.4, ids=None, **options):
    kept = reference.dropout_mask((*query.shape[:-1], key.shape[-2]), p, seed=7, sample_ids=ids)
    arguments = query, key, value, scale, bias, is_causal, kept, p
    out = twin.attention(*arguments)
    expected = out, *twin.attention_backward(sample(out.shape, query.dtype, 9), *arguments)
    actual = run(query, key, value, bias, is_causal=is_causal, p=p, scale=scale, ids=ids, **options)
    for place, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        if found is not None:
            # Gradients go by the rounded result.
            slack = {"float16": 500, "bfloat16": 4000}.get(query.dtype.name, 3) if place else 1
            assert_close(found, wanted.astype(found.dtype), slack)
    return actual


def inputs(leading, queries, keys, width=5, value_width=3, dtype=np.float32):
    sizes = (queries, width), (keys, width), (keys, value_width)
    return [sample((*leading, *size), dtype, seed) for seed, size in enumerate(sizes)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_causal", [False, True])
def test_the_row_kernels_alone(isa, dtype, is_causal):
    """Between identities, the result is the weights, and the query's gradient that of the scores."""
    for keys in [*range(1, 36), 255, 256, 257]:
        products, identity = 5 * sample((19, keys), dtype), np.eye(keys, dtype=dtype)
        bias = None if is_causal else sample(products.shape, dtype, 1)
        rows = products, 0.4, bias, is_causal, reference.dropout_mask(products.shape, 0.3, seed=7), 0.3
        weights, grads, *_ = run(products, identity, identity, bias, is_causal=is_causal)
        expected = twin.softmax_rows(*rows)
        np.testing.assert_allclose(weights, expected, rtol=40 * np.finfo(dtype).eps, atol=0)
        expected = 0.4 * twin.softmax_rows_backward(sample(products.shape, dtype, 9), *rows)
        assert_close(grads, expected.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("is_causal", [False, True])
def test_lengths_around_the_tiles(isa, dtype, is_causal):
    for queries, keys in [(1, 1), (1, 300), (95, 16), (97, 257), (192, 96), (390, 530), (530, 256)]:
        check(*inputs((2,), queries, keys, dtype=dtype), is_causal=is_causal)


@pytest.mark.parametrize("dtype", FLOATS)
def test_widths_around_the_vectors(isa, dtype):
    for width, value_width in [(1, 17), (16, 1), (15, 33), (48, 64), (64, 113), (130, 80), (300, 7)]:
        check(*inputs((), 11, 21, width, value_width, dtype), scale=width**-0.5)


@pytest.mark.parametrize(
    "shape", [(), (270,), (100, 1), (100, 270), (3, 1, 270), (2, 1, 100, 270), (2, 3, 100, 270)]
)
def test_masks_that_broadcast(isa, shape):
    for dtype, mask_dtype in [("f4", "f4"), ("f8", "f4"), ("f2", "f2"), ("f4", "?"), ("f8", "?")]:
        check(*inputs((2, 3), 100, 270, dtype=dtype), np.asarray(sample(shape, mask_dtype, 4)))


@pytest.mark.parametrize(
    ("keys", "values"), [((2, 2), (2, 2)), ((2, 2), (2, 3)), ((1, 6), (2, 1)), ((), (3,))]
)
def test_heads_that_share_keys_and_values(keys, values):
    check(sample((2, 6, 9, 5)), sample((*keys, 11, 5), seed=1), sample((*values, 11, 3), seed=2))


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1)
    moved[...] = x
    return moved


LAYOUTS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "gaps": lambda x: x.repeat(2, -1)[..., ::2],
    "heads inside": lambda x: x.swapaxes(0, 1).copy().swapaxes(0, 1),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("widths", [(260, 18), (32, 16)], ids=["packed", "read in place"])
def test_a_layout_changes_no_bit(isa, layout, dtype, widths):
    def new(shape, dtype):
        return LAYOUTS[layout](np.zeros(shape, dtype))

    arrays = [*inputs((2,), 9, 20, *widths, dtype), sample((2, 9, 20), dtype)]
    for actual, expected in zip(run(*map(LAYOUTS[layout], arrays), new=new), run(*arrays), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    ("leading", "shared", "bias"),
    [((1,), (1,), None), ((4,), (1,), (300, 520)), ((2, 2), (2, 2), (520,)), ((1,), (1,), (300, 1))],
)
def test_threads_and_unwanted_gradients_change_no_bit(isa, leading, shared, bias):
    arrays = sample((*leading, 300, 5)), *inputs(shared, 300, 520)[1:], bias and sample(bias)
    with backend(isa, 1):
        expected = check(*arrays, is_causal=not bias)
    for threads in THREAD_COUNTS[1:]:
        for wanted in (range(4), [0], [1], [2, 3]):
            with backend(isa, threads):
                actual = run(*arrays, is_causal=not bias, wanted=wanted)
            for found, right in zip(actual, expected, strict=True):
                if found is not None:
                    assert_same_bits(found, right)


@pytest.mark.parametrize("p", [0, 1e-3, 0.9, 1])
def test_rates(isa, p):
    check(*inputs((2,), 30, 40), p=p)


@pytest.mark.parametrize("leading", [(), (3,), (3, 2)])
def test_sample_ids_up_to_the_end_of_the_stream(isa, leading):
    arrays = inputs(leading, 100, 270)
    shape = (*leading, 100, 270)
    ids = 2**63 // int(np.prod(shape[1:])) - 1 - 7 * np.arange(shape[0]) ** 5
    check(*arrays, ids=ids)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_are_masked_in_part_or_wholly(isa, dtype):
    """Under the lowest number all scores round to one value, whose log-sum has lost the number of keys."""
    bias = np.zeros((6, 300), dtype)
    bias[0], bias[1, :280], bias[2, 3:] = -np.inf, -np.inf, -np.inf
    bias[3], bias[4, :256] = np.finfo(dtype).min, np.finfo(dtype).min
    out, query_grad, *_ = check(*inputs((2,), 6, 300, dtype=dtype), bias)
    assert not out[:, 0].any()
    assert not query_grad[:, 0].any()


def test_scores_far_apart(isa):
    query, key, value = inputs((), 20, 600, dtype=np.float64)
    for scale in (30, -30, 0):
        out = check(query, key, value, scale=scale, wanted=[2])[0]
        assert_close(
            run(*(x.astype("f4") for x in (query, key, value)), scale=scale)[0], out.astype("f4"), 10
        )


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 299])
def test_a_score_that_is_no_number_spoils_its_row_alone(isa, poison, column):
    bias = np.zeros((3, 300), np.float32)
    bias[2], bias[1:, column] = -np.inf, poison
    out, query_grad, *_ = run(*inputs((), 3, 300), bias)
    for result in (out, query_grad):
        assert np.isnan(result).all(-1).tolist() == np.isnan(result).any(-1).tolist() == [False, True, True]


def test_scratch_does_not_grow_with_the_weights():
    arrays = inputs((), 3000, 3000)
    _kernels.take_trace()
    with backend(bo.isa(), 2):
        run(*arrays)
    assert _kernels.take_trace()["temporary_bytes"] < 2 * 2**20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": sample((2, 7, 4))}, "key has shape"),
        ({"key": sample((3, 7, 5))}, "key has shape"),
        ({"value": sample((2, 6, 3))}, "value has shape"),
        ({"value": sample((1, 2, 7, 3))}, "value has shape"),
        ({"bias": sample((2, 7))}, "mask has shape"),
        ({"bias": sample((7,), "i4")}, "mask must be"),
        ({"bias": sample((7,)), "is_causal": True}, "no other mask"),
        ({"key": sample((2, 7, 5), "f8")}, "one dtype"),
        ({"key": sample((2, 7, 5), ">f4")}, "byte order"),
        ({"query": sample((2, 0, 5))}, "not empty"),
        ({"ids": [1]}, "one id for each"),
        ({"new": lambda shape, dtype: np.zeros((1, *shape[1:]), dtype)}, "out"),
    ],
)
def test_refusals(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**dict(zip(("query", "key", "value"), inputs((2,), 4, 7), strict=True)) | change)
