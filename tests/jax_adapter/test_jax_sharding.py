"""On four devices, an array has the whole array's results, and stays where it is."""

import re
from functools import partial

import numpy as np
import pytest
from jax_support import LOWERINGS, bj, compiled, jax, with_gradient
from support import assert_close, assert_same, sample

import blockops as bo

P, AxisType = jax.P, jax.sharding.AxisType
SHAPE = 4, 8, 12
each_mode = pytest.mark.parametrize("mode", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])


def mesh_of(mode):
    return jax.make_mesh((2, 2), ("a", "b"), (mode, mode))


def place(array, mode, spec):
    return jax.device_put(array, jax.NamedSharding(mesh_of(mode), spec))


def run_in_place(lowering, function, *args):
    """The devices exchange nothing, and none holds the whole of the first result."""
    program = compiled(lowering, function, *args)
    assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", program.as_text())
    results = program(*args)
    first = jax.tree.leaves(results)[0]
    assert first.addressable_shards[0].data.size < first.size
    return jax.device_get(results)


@each_mode
@pytest.mark.parametrize(
    ("lowering", "spec", "where"),
    [
        ("native", P(("b", "a")), {}),
        ("native", P(None, "b", "a"), {"shard": bo.Shard((9, 9, 20), (5, 1, 3))}),
        ("native", P("a", None, "b"), {"sample_ids": [7, 2**40, 0, 7]}),
        ("native", P("a", "b"), {"noise_shape": (1, None, 1)}),
        ("plain", P("b", None, "a"), {}),
    ],
)
def test_dropout(mode, lowering, spec, where):
    x, grad = sample(SHAPE), sample(SHAPE, seed=1)
    function = with_gradient(lambda x, seed: bj.dropout(x, 0.4, seed=seed, **where))
    y, dx = run_in_place(lowering, function, place(x, mode, spec), place(grad, mode, spec), 11)
    assert_same((y, dx), tuple(bo.dropout(array, 0.4, seed=11, **where) for array in (x, grad)))


@each_mode
def test_lp_pool(mode):
    x, grad, spec = sample(SHAPE), sample((4, 8, 5), seed=1), P("a", "b")
    function = with_gradient(lambda x: bj.lp_pool(x, 2, 3, 2))
    y, dx = run_in_place("native", function, place(x, mode, spec), place(grad, mode, spec))
    assert_same((y, dx), (bo.lp_pool(x, 2, 3, 2), bo.lp_pool_backward(grad, x, 2, 3, 2)))


@each_mode
def test_dropout_add_and_the_gradients_of_its_bias_and_rate(mode):
    x, bias, spec = sample(SHAPE), sample(12, seed=1), P("a", None, "b")

    def add(x, bias, p):
        return bj.dropout_add(x, x, p, seed=3, bias=bias)

    y = run_in_place("native", add, place(x, mode, spec), bias, 0.5)
    assert_same(y, bo.dropout_add(x, x, seed=3, bias=bias))
    with jax.set_mesh(mesh_of(mode)):
        dbias, dp = jax.jit(jax.grad(lambda *args: add(*args).sum(), (1, 2)))(place(x, mode, spec), bias, 0.5)
    assert_close(np.asarray(dbias), bo.dropout(np.ones_like(x), seed=3).sum((0, 1)))
    assert_close(np.asarray(dp), 2 * bo.dropout(x + bias, seed=3).sum(), slack=10)


@each_mode
@pytest.mark.parametrize("spec", [P(("a", "b")), P("a", None, "b")], ids=str)
def test_gaussian_noise_and_drop_block(mode, spec):
    def calls(module, x):
        noisy = module.gaussian_noise(x, 2, seed=1), module.gaussian_dropout(x, seed=2)
        return *noisy, module.drop_block(x, 0.3, 3, seed=3), module.drop_block(x, 0.3, 2, seed=4, axes=(0, 1))

    x = sample(SHAPE)
    assert_same(run_in_place("native", partial(calls, bj), place(x, mode, spec)), calls(bo, x))


@each_mode
def test_inputs_that_are_not_yet_on_the_mesh(mode):
    x = sample(SHAPE)
    cut = jax.sharding.reshard if mode == AxisType.Explicit else jax.lax.with_sharding_constraint
    with jax.set_mesh(mesh_of(mode)):
        whole = jax.jit(lambda: bj.dropout(x, seed=1))()
        parts = run_in_place("native", lambda x: bj.dropout(cut(x, P("a", "b")), seed=1), x)
        sums = jax.jit(lambda: bj.dropout(cut(x, P("a", "b")), seed=1).sum())
        assert "f32[2,4,12]" in re.search(".*blockops_dropout.*", sums.lower().compile().as_text())[0]
    assert_same((np.asarray(whole), parts), (bo.dropout(x, seed=1),) * 2)


def test_a_mask_is_drawn_where_it_is_wanted():
    sharding = jax.NamedSharding(mesh_of(AxisType.Auto), P("b", "a"))

    def draw(seed):
        return jax.lax.with_sharding_constraint(bj.dropout_mask(SHAPE, seed=seed), sharding)

    assert_same(run_in_place("native", draw, 3), bo.dropout_mask(SHAPE, seed=3))


def test_xlas_older_partitioner():
    x = sample(SHAPE)
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        y = run_in_place("native", partial(bj.dropout, seed=5), place(x, AxisType.Auto, P("a", "b")))
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    assert_same(y, bo.dropout(x, seed=5))


def test_parts_of_unequal_size():
    x = sample((4, 6))
    y = jax.jit(lambda x: bj.dropout(x[:3, :5], seed=3))(place(x, AxisType.Auto, P("a", "b")))
    assert_same(np.asarray(y), bo.dropout(x[:3, :5], seed=3))


@each_mode
def test_vmap_over_sharded_keys(mode):
    x, seeds = sample(SHAPE), np.arange(4, dtype=np.int32)
    function = jax.vmap(lambda x, seed: bj.dropout(x, seed=seed))
    y = run_in_place("native", function, place(x, mode, P("a", None, "b")), place(seeds, mode, P("a")))
    assert_same(y, np.stack([bo.dropout(x[i], seed=i) for i in range(4)]))


def max_and_gradient(x, grad):
    y, argmax = bo.max_pool(x, 3, 1, 1, channels_last=True, return_argmax=True)
    return y, bo.max_pool_backward(grad, argmax)


@each_mode
@pytest.mark.parametrize("lowering", LOWERINGS)
def test_pooling_by_batch_and_channels(mode, lowering):
    x, grad, lengths = sample(SHAPE), sample(SHAPE, seed=1), np.int32([8, 0, 3, 5])

    def calls(x, grad, lengths):
        pool = partial(bj.max_pool, kernel_size=3, stride=1, padding=1, channels_last=True)
        means = with_gradient(lambda x: bj.sequence_pool(x, lengths=lengths))(x, grad[:, 0])
        return with_gradient(pool)(x, grad), means

    arrays = [place(array, mode, P("a", None, "b")) for array in (x, grad)]
    maxima, means = run_in_place(lowering, calls, *arrays, place(lengths, mode, P("a")))
    jax.tree.map(assert_close, maxima, max_and_gradient(x, grad))
    assert_close(means[0], bo.sequence_pool(x, lengths=lengths))
    assert_close(means[1], bo.sequence_pool_backward(grad[:, 0], SHAPE, lengths=lengths))


@each_mode
def test_windows_that_cross_devices(mode):
    x = sample(SHAPE)

    def loss(x):
        return (bj.max_pool(x, 3, 1, 1, channels_last=True) ** 2).sum() / 2

    with jax.set_mesh(mesh_of(mode)):
        dx = jax.jit(jax.grad(loss))(place(x, mode, P("a", "b")))
    assert_close(np.asarray(dx), max_and_gradient(x, bo.max_pool(x, 3, 1, 1, channels_last=True))[1])


@each_mode
def test_without_jit(mode):
    x = sample(SHAPE)
    y = bj.dropout(place(x, mode, P("a", "b")), seed=1)
    assert y.sharding.shard_shape(SHAPE) == (2, 4, 12)
    assert_same(np.asarray(y), bo.dropout(x, seed=1))


@pytest.mark.parametrize(
    ("lowering", "manual"), [("native", {"a", "b"}), ("plain", {"a", "b"}), ("cpu", {"a"})]
)
def test_shard_map_with_the_whole_arrays_mask(lowering, manual):
    x, grad, whole_spec = sample(SHAPE), sample(SHAPE, seed=1), P("a", None, "b")
    spec = whole_spec if "b" in manual else P("a")

    @jax.shard_map(mesh=mesh_of(AxisType.Auto), in_specs=(spec, P()), out_specs=spec, axis_names=manual)
    def layers(x, seed):
        return bj.max_pool(bj.dropout(x, seed=seed, shard=spec), 3, 1, 1, channels_last=True)

    arrays = [place(array, AxisType.Auto, whole_spec) for array in (x, grad)]
    y, dx = run_in_place(lowering, with_gradient(layers), *arrays, np.int32(6))
    expected, through_pool = max_and_gradient(bo.dropout(x, seed=6), grad)
    assert_same(y, expected)
    assert_close(dx, bo.dropout_backward(through_pool, seed=6))


def test_shard_map_sums_the_gradient_of_a_shared_input():
    x, seeds = sample(10), np.arange(4, dtype=np.int32)

    @jax.shard_map(mesh=mesh_of(AxisType.Auto), in_specs=(P(), P(("a", "b"))), out_specs=P(("a", "b")))
    def each_its_own(x, seed):
        return bj.dropout(x, seed=seed[0])

    dx = jax.jit(jax.grad(lambda x: each_its_own(x, seeds).sum()))(x)
    assert_same(np.asarray(dx), sum(bo.dropout(np.ones_like(x), seed=seed) for seed in range(4)))


def test_a_bad_value_on_every_device_is_an_exception():
    x = place(sample(SHAPE), AxisType.Auto, P("a", "b"))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="p must be between"):
        jax.jit(lambda x, p: bj.dropout(x, p, seed=1).sum())(x, 2.0).block_until_ready()


@pytest.mark.parametrize("is_manual", [False, True])
def test_a_bad_value_on_one_device_gives_nan_as_the_others_would_wait_for_ever(is_manual):
    spec, x, counts = P(("a", "b")), sample(SHAPE), np.int32([1, -9, 1, 1])

    def calls(x, counts):
        pooled, dx = with_gradient(lambda x: bj.sequence_pool(x, "max", lengths=counts))(x, x[:, 0])
        return pooled, dx, bj.dropout(x, seed=1, sample_ids=counts)

    function = (
        jax.shard_map(calls, mesh=mesh_of(AxisType.Auto), in_specs=spec, out_specs=spec)
        if is_manual
        else calls
    )
    for result in run_in_place(
        "native", function, *(place(array, AxisType.Auto, spec) for array in (x, counts))
    ):
        assert np.isnan(result[1]).all() and not np.isnan(result[[0, 2, 3]]).any()


def test_pmap():
    x = sample(SHAPE)
    y = jax.pmap(lambda x: bj.dropout(x, seed=2, shard=P("rows")), "rows")(x)
    assert_same(np.asarray(y).reshape(32, 12), bo.dropout(x.reshape(32, 12), seed=2))
