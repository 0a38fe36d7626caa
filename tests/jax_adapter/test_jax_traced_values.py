"""A bad traced value gives an error or NaN, never a plausible number, on any device and in any lowering."""

from functools import partial

import numpy as np
import pytest
from jax_support import bj, jax, run, with_gradient
from support import assert_same, sample

import blockops as bo

P, AxisType = jax.P, jax.sharding.AxisType
FAILURES = jax.errors.JaxRuntimeError, ValueError
X, IDS = sample((4, 3, 8)), np.int32([1, 0, 3, 2])
INTEGERS = sample(X.shape, np.int32)
RATES = [-1, 1.5, np.nan, np.inf]


def with_entry(array, value):
    changed = array.copy()
    changed[1] = value
    return changed


def ragged(x, offsets, reduction):
    return bj.sequence_pool(x.reshape(12, 8), reduction, offsets=offsets)


def by_row(function, good, *bad):
    return function, good, [with_entry(good, value) for value in bad], 1


OFFSETS = np.int32([0, 5, 5, 12]), np.int32([[1, 5, 5, 12], [0, 6, 5, 12], [0, 5, 5, 11], [0, -1, 5, 12]])
# A function, a value at the edge of its range, bad ones, and the rows that those spoil.
OF_FLOATS = {
    "dropout": (partial(bj.dropout, seed=0), 1, RATES, ...),
    "unscaled": (partial(bj.dropout, seed=0, scale=False), 0, RATES, ...),
    "alpha_dropout": (partial(bj.alpha_dropout, seed=0), 1, RATES, ...),
    "dropout_add": (lambda x, p: bj.dropout_add(x, x, p, seed=0), 1, RATES, ...),
    "gaussian_dropout": (partial(bj.gaussian_dropout, seed=0), 0, [1, *RATES], ...),
    "gaussian_noise": (lambda x, stddev: x * bj.gaussian_noise(x, stddev, seed=0), 2, [-1, np.inf], ...),
    "drop_block": (lambda x, p: bj.drop_block(x, p, 2, seed=0), 1, RATES, ...),
    "ids": by_row(lambda x, ids: bj.dropout(x, seed=0, sample_ids=ids), IDS, -1),
    "ids of blocks": by_row(lambda x, ids: bj.drop_block(x, 0.1, 2, seed=0, sample_ids=ids), IDS, -1),
    "lengths": by_row(lambda x, lengths: bj.sequence_pool(x, lengths=lengths), IDS, -1, 4),
    "float lengths": by_row(lambda x, n: bj.sequence_pool(x, "max", lengths=n), IDS * 1.0, 0.5, np.nan, 1e20),
    "mask": by_row(lambda x, mask: bj.sequence_pool(x, "min", mask=mask), np.ones((4, 3)), 2, 256, -1),
    "offsets": (partial(ragged, reduction="sum"), *OFFSETS, ...),
    "offsets of extrema": (partial(ragged, reduction="max"), *OFFSETS, ...),
}


@pytest.mark.parametrize("name", OF_FLOATS)
def test_the_plain_lowering_gives_nan_and_so_does_its_gradient(name):
    function, good, bad, rows = OF_FLOATS[name]
    grad = np.ones(jax.eval_shape(function, X, good).shape, np.float32)
    for results in run("plain", jax.vmap(partial(with_gradient(function), X, grad)), np.array([good, *bad])):
        expected = np.zeros(results.shape, bool)
        expected[1:, rows] = True
        assert_same(np.isnan(results), expected)


def test_the_plain_lowering_knows_the_largest_sample_id():
    largest = 2**63 // 24 - 1
    with pytest.raises(ValueError, match=f"0 to {largest}"):
        bo.dropout(X, seed=0, sample_ids=[0, 0, 0, largest + 1])
    with jax.enable_x64():
        ids = np.uint64([largest, largest + 1, 2**63, 2**32 - 1])
        y = run("plain", lambda ids: bj.dropout(X, seed=0, sample_ids=ids), ids)
    assert np.isnan(y).all((1, 2)).tolist() == [False, True, True, False]


def mesh_of(mode=AxisType.Auto):
    return jax.make_mesh((2, 2), ("a", "b"), (mode, mode))


def spread(way, function, *arrays):
    """Runs a function on rows that are cut in two. At the sum after it, the devices wait for each other."""
    mesh = mesh_of(AxisType.Explicit if way == "explicit" else AxisType.Auto)
    options = {"manual": {}, "unchecked": {"check_vma": False}, "partly manual": {"axis_names": {"a"}}}
    if way in options:
        function = jax.shard_map(function, mesh=mesh, in_specs=P("a"), out_specs=P("a"), **options[way])
    placed = [jax.device_put(array, jax.NamedSharding(mesh, P("a"))) for array in arrays]
    with jax.set_mesh(mesh):
        return jax.device_get(jax.jit(lambda *arrays: (y := function(*arrays), y.sum()))(*placed))[0]


each_way = pytest.mark.parametrize("way", ["auto", "explicit", "manual", "unchecked", "partly manual"])


@each_way
@pytest.mark.parametrize(
    ("x", "form", "good", "bad"),
    [(INTEGERS, "lengths", IDS, 4), (X > 0, "mask", np.ones((4, 3), np.int32), 2)],
    ids=["integers", "bools"],
)
def test_bad_steps_on_one_device_are_an_error_where_there_is_no_nan(way, x, form, good, bad):
    def pool(x, steps):
        return bj.sequence_pool(x, "max", **{form: steps})

    assert_same(spread(way, pool, x, good), bo.sequence_pool(x, "max", **{form: good}))
    with pytest.raises(FAILURES, match=f"{form} must be"):
        spread(way, pool, x, with_entry(good, bad))


@each_way
def test_a_bad_rate_or_id_of_a_mask_on_one_device_is_an_error(way):
    def by_id(ids):
        return bj.dropout_mask((len(ids), 9), seed=1, sample_ids=ids)

    by_rate, rates = jax.vmap(lambda p: bj.dropout_mask(9, p, seed=1)), np.float32([0, 0.25, 0.5, 1])
    assert_same(spread(way, by_id, IDS), bo.dropout_mask((4, 9), seed=1, sample_ids=IDS))
    assert_same(spread(way, by_rate, rates), np.stack([bo.dropout_mask(9, p, seed=1) for p in rates]))
    with pytest.raises(FAILURES, match="sample_ids must be in range"):
        spread(way, by_id, with_entry(IDS, -1))
    with pytest.raises(FAILURES, match="p must be between 0 and 1"):
        spread(way, by_rate, with_entry(rates, 2))


def test_a_rate_that_all_devices_share_is_checked_without_an_exchange():
    def draw(p):
        return bj.dropout_mask(9, p, seed=1, shard=P("a"))

    function = jax.jit(jax.shard_map(draw, mesh=mesh_of(), in_specs=P(), out_specs=P("a")))
    assert "all-reduce" not in function.lower(0.5).compile().as_text()
    assert_same(np.asarray(function(0.5)), bo.dropout_mask(18, seed=1))
    with pytest.raises(FAILURES, match="p must be between 0 and 1"):
        function(2.0).block_until_ready()


def test_on_one_device_the_error_names_the_value():
    function = jax.jit(lambda lengths: bj.sequence_pool(INTEGERS, "max", lengths=lengths))
    assert "blockops_require" not in function.lower(IDS).as_text()
    with pytest.raises(FAILURES, match=r"lengths\[1\] is 4"):
        function(with_entry(IDS, 4)).block_until_ready()


def test_other_platforms_raise_the_error_from_the_host():
    """JAX lowers a callback only for a platform that it has, so their rule is borrowed for the CPU."""
    primitive = jax.extend.core.Primitive("as_on_other_platforms")
    primitive.def_abstract_eval(lambda holds, rule: holds)
    jax.interpreters.mlir.register_lowering(primitive, bj._refusal._lower_plainly)
    require = jax.jit(partial(primitive.bind, rule="the rule"))
    assert require(True)
    with pytest.raises(FAILURES, match="the rule"):
        jax.block_until_ready(require(False))


@pytest.mark.parametrize("way", ["plain", "auto", "manual"])
def test_the_argmax_of_bad_steps_points_into_no_array(way):
    def indices(x, lengths):
        return bj.sequence_pool(x, "max", lengths=lengths, return_argmax=True)[1].flat_indices()

    start = partial(run if way == "plain" else spread, way, indices, X)
    good, found = start(IDS), start(with_entry(IDS, 4))
    _, expected = bo.sequence_pool(X, "max", lengths=IDS, return_argmax=True)
    assert good.tolist() == expected.flat_indices().tolist()
    assert (found[1] == -(2**31)).all() and ((found == good) | (found == -(2**31))).all()
