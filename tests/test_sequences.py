"""Pooling of padded and ragged sequences."""

import pickle

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_close, assert_same, everywhere, pick, random_view, sample

import blockops as bo
from blockops import reference

REDUCTIONS = "mean", "sum", "max", "min"


def steps(*values):
    return np.array(values, np.float32)[:, None]


@pytest.mark.parametrize("library", [bo, reference])
def test_known_values(library):
    for outside in (9, np.nan):
        x = steps(outside, -2, -4)[None]
        assert_same(library.sequence_pool(x, mask=[[0, 1, 1]]), steps(-3))
        assert_same(library.sequence_pool(x, "max", mask=[[0.0, 1.0, 1.0]]), steps(-2))
    y, argmax = library.sequence_pool(steps(-3, -1, -2), "max", offsets=[0, 2, 2, 3], return_argmax=True)
    assert_same(y, steps(-1, 0, -2))
    assert argmax.flat_indices().ravel().tolist() == [1, -1, 2]
    assert_same(library.max_pool_backward(steps(5, 6, 7), argmax), steps(0, 5, 7))
    assert_same(
        library.sequence_pool_backward(steps(6, np.inf, 7), (3, 1), offsets=[0, 2, 2, 3]), steps(3, 3, 7)
    )
    lowest = library.sequence_pool(
        steps(1, -np.inf, -np.inf)[None], "max", mask=[[0, 1, 1]], return_argmax=True
    )
    assert lowest[1].flat_indices().item() == 1


def random_sequences(rng, dtype, awkward):
    features = pick(rng, 1, 2, 3, 8, 9, 15, 16, 33, 200)
    batch, time = pick(rng, (1, 1), (7, 12), (40, 5), (5, 300), (3, 200_000 // features))
    lengths = rng.integers(0, time + 1, batch)
    form = pick(rng, "lengths", "mask", "mask", "offsets")
    if form == "offsets":
        return sample((lengths.sum(), features), dtype, rng, awkward), {form: np.r_[0, lengths.cumsum()]}
    x = sample((batch, time, features), dtype, rng, awkward)
    prefix = np.arange(time) < lengths[:, None]
    mask = (
        prefix
        if form == "lengths"
        else pick(rng, prefix[:, ::-1], rng.random(prefix.shape) < pick(rng, 0.5, 0.99))
    )
    if dtype in FLOATS:
        x[~mask] = np.nan
    return x, {form: lengths if form == "lengths" else mask.astype(pick(rng, bool, "i8", "f4"))}


@pytest.mark.parametrize("seed", range(100))
def test_random_sequences(seed):
    rng = np.random.default_rng([14, seed])
    x, given = random_sequences(rng, pick(rng, *FLOATS, *FLOATS, *INTEGERS[1:]), seed % 3 == 0)
    view = random_view(rng, x) if seed % 2 else x
    for reduction in pick(rng, ("mean", "max"), ("sum", "min")):
        y = everywhere(bo.sequence_pool, view, reduction, **given)
        grad = sample(y.shape, x.dtype)
        if reduction in ("mean", "sum"):
            assert_close(y, reference.sequence_pool(x, reduction, **given), 30 if reduction == "sum" else 1)
            if x.dtype in FLOATS:
                dx = everywhere(bo.sequence_pool_backward, grad, x.shape, reduction, **given)
                assert_close(dx, reference.sequence_pool_backward(grad, x.shape, reduction, **given))
            continue
        expected = reference.sequence_pool(x, reduction, return_argmax=True, **given)
        _, argmax = found = everywhere(bo.sequence_pool, view, reduction, return_argmax=True, **given)
        assert_same((y, *found), (expected[0], *expected))
        if x.dtype in FLOATS:
            argmax = pickle.loads(pickle.dumps(argmax))
            assert_same(
                everywhere(bo.max_pool_backward, grad, argmax), reference.max_pool_backward(grad, expected[1])
            )


@pytest.mark.parametrize("features", [1, 5, 48])
@pytest.mark.parametrize("length", [3, 70, 1100, 150_000])
def test_a_sequence_has_the_same_bits_in_any_batch_padding_and_form(features, length):
    sequence = sample((length, features))
    alone = bo.sequence_pool(sequence, offsets=[0, length])
    batch = sample((3, length + 37, features), seed=1)
    batch[1, :length] = sequence
    lengths = np.array([length + 37, length, 2])
    assert_same(everywhere(bo.sequence_pool, batch, lengths=lengths)[1:2], alone)
    assert_same(bo.sequence_pool(batch, mask=np.arange(length + 37) < lengths[:, None])[1:2], alone)
    ragged = np.concatenate([batch[0, :5], sequence])
    assert_same(bo.sequence_pool(ragged, offsets=[0, 5, 5 + length])[1:], alone)


def test_a_long_sum_does_not_drift():
    x = np.full((10**6, 9), 0.1, np.float32)
    np.testing.assert_allclose(bo.sequence_pool(x, offsets=[0, len(x)]), np.float32(0.1), 2e-6)


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_empty_arrays(shape, reduction):
    layer, lengths = bo.SequencePool(reduction), [shape[1]] * shape[0]
    y = layer(np.ones(shape), lengths=lengths)
    assert_same(y, np.zeros(layer.output_shape(shape)))
    assert layer.backward(y).shape == shape


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_layer_keeps_its_own_steps(reduction):
    x, mask = sample((3, 6, 4)), sample((3, 6), bool) | np.eye(3, 6, dtype=bool)
    layer = bo.create_layer(bo.SequencePool(reduction).get_config())
    y = layer(x, mask=mask)
    assert_close(y, reference.sequence_pool(x, reduction, mask=mask))
    if reduction in ("max", "min"):
        dx = reference.max_pool_backward(
            y, reference.sequence_pool(x, reduction, mask=mask, return_argmax=True)[1]
        )
    else:
        dx = reference.sequence_pool_backward(y, x.shape, reduction, mask=mask)
    mask[...] = True
    assert_close(pickle.loads(pickle.dumps(layer)).backward(y), dx)


def test_an_edited_argmax_stays_within_its_sequences():
    y, argmax = bo.sequence_pool(
        sample((2, 4, 3)), "max", mask=[[1, 0, 1, 0], [1, 1, 0, 0]], return_argmax=True
    )
    state = argmax.__getstate__()
    argmax._winners = np.array([[1, 3, 200], [2, 4, 255]], np.uint8)
    assert not bo.max_pool_backward(y, argmax).any()
    with pytest.raises(ValueError, match="stores uint8 of shape"):
        argmax.__setstate__({**state, "taps": state["taps"][:1]})


PADDED, RAGGED = np.ones((3, 4, 2), np.float32), np.ones((6, 2), np.float32)


@pytest.mark.parametrize(
    ("x", "options", "error", "cause"),
    [
        (PADDED, {}, TypeError, "got none"),
        (PADDED, {"lengths": [1, 1, 1], "offsets": [0]}, TypeError, "lengths and offsets"),
        (PADDED, {"lengths": [1, 5, 1]}, ValueError, r"lengths\[1\] is 5"),
        (PADDED, {"lengths": [1, 1, -1]}, ValueError, r"lengths\[2\] is -1"),
        (PADDED, {"lengths": [1, 1.5, 1]}, ValueError, r"lengths\[1\] is 1.5"),
        (PADDED, {"lengths": np.array([2**63, 1, 1], "u8")}, ValueError, r"lengths\[0\]"),
        (PADDED, {"lengths": [1, 1]}, ValueError, "3 sequences, but got lengths for 2"),
        (PADDED, {"lengths": [[1, 1, 1]]}, ValueError, "one axis"),
        (PADDED, {"mask": np.ones((3, 5))}, ValueError, r"mask must have shape \(3, 4\)"),
        (PADDED, {"mask": np.ones((3, 4, 1))}, ValueError, "mask must have shape"),
        (PADDED, {"mask": np.eye(3, 4, 2) * -1e9}, ValueError, r"mask\[0, 2\] is -1"),
        (PADDED, {"offsets": [0, 3]}, ValueError, r"\(total, features\)"),
        (RAGGED, {"lengths": [1] * 6}, ValueError, r"\(batch, time, features\)"),
        (RAGGED, {"offsets": [1, 6]}, ValueError, r"offsets\[0\] must be 0"),
        (RAGGED, {"offsets": [0, 4, 3, 6]}, ValueError, r"offsets\[2\] is 3"),
        (RAGGED, {"offsets": [0, 7, 7]}, ValueError, r"offsets\[1\] is 7"),
        (RAGGED, {"offsets": [0, 2, 4]}, ValueError, r"offsets\[2\], the last, is 4"),
        (RAGGED, {"offsets": []}, ValueError, "one entry more"),
        (RAGGED, {"offsets": [0, 6], "return_argmax": True}, ValueError, "return_argmax"),
        (RAGGED, {"offsets": [0, 6], "reduction": "avg"}, ValueError, "reduction"),
    ],
)
def test_refusals(x, options, error, cause):
    with pytest.raises(error, match=cause):
        bo.sequence_pool(x, **options)
    with pytest.raises((TypeError, ValueError)):
        reference.sequence_pool(x, **options)


def test_refusals_of_backward():
    with pytest.raises(ValueError, match="max_pool_backward"):
        bo.sequence_pool_backward(RAGGED[:1], RAGGED.shape, "max", offsets=[0, 6])
    with pytest.raises(ValueError, match=r"grad has shape \(2, 2\)"):
        bo.sequence_pool_backward(RAGGED[:2], RAGGED.shape, offsets=[0, 6])
    with pytest.raises(TypeError, match="windows of a dense array"):
        bo.max_unpool(*bo.sequence_pool(RAGGED, "max", offsets=[0, 6], return_argmax=True))


@pytest.mark.parametrize("library", [bo, reference])
def test_known_ends(library):
    x = np.tile(steps(5, 6, 9), (3, 1, 1))
    mask = [[1, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert_same(library.sequence_pool(x, "last", mask=mask), steps(6, 9, 0))
    assert_same(library.sequence_pool(x, "first", mask=mask), steps(5, 6, 0))
    gaps = steps(np.nan, 2, 4, np.nan, np.nan)
    for reduction, expected in {"first": 2, "last": 4, "mean": 3, "min": 2}.items():
        y = library.sequence_pool(gaps, reduction, offsets=[0, 4, 4, 5], skip_nan=True)
        assert_same(y, steps(expected, 0, np.nan))
    huge = library.sequence_pool(steps(3e38, np.nan, 3e38), offsets=[0, 3], skip_nan=True)
    assert_same(huge, steps(3e38))


@pytest.mark.parametrize("seed", range(60))
def test_ends_and_options(seed):
    rng = np.random.default_rng([26, seed])
    x, given = random_sequences(rng, pick(rng, *FLOATS, *FLOATS, *INTEGERS), False)
    if x.dtype in FLOATS:
        x[rng.random(x.shape) < pick(rng, 0.1, 0.9)] = np.nan
    view, given = random_view(rng, x) if seed % 2 else x, given | {"skip_nan": seed % 5 > 0}
    for reduction in (pick(rng, "first", "last"), pick(rng, "max", "min")):
        expected = reference.sequence_pool(x, reduction, return_argmax=True, **given)
        assert_same(everywhere(bo.sequence_pool, view, reduction, return_argmax=True, **given), expected)
    given |= {"reduction": pick(rng, "mean", "sum"), "dtype": pick(rng, *FLOATS)}
    assert_close(everywhere(bo.sequence_pool, view, **given), reference.sequence_pool(x, **given), 30)
