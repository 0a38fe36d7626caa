"""Attention and its derivatives, against the unfused form with the NumPy function's mask."""

import re
from functools import partial

import numpy as np
import pytest
from jax_support import LOWERINGS, bj, compiled, jax, jnp, key_of, run
from support import BFLOAT16, assert_close, assert_same, sample

import blockops as bo

P, AxisType = jax.P, jax.sharding.AxisType
RATE, SEED = 0.25, 7
ours = partial(bj.dot_product_attention, dropout_rate=RATE, seed=SEED)
each_mode = pytest.mark.parametrize("mode", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])


def unfused(query, key, value, bias=None, mask=None, *, is_causal=False, scale=None, seed=SEED, **dropout):
    """It masks as `jax.nn` does, by putting a huge negative number in the place of a score."""
    key, value = (jnp.repeat(x, query.shape[-2] // x.shape[-2], -2) for x in (key, value))
    scores = jnp.einsum("...qhd,...khd->...hqk", query, key)
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale) + (0 if bias is None else bias)
    seen = np.tri(*scores.shape[-2:], dtype=bool) if is_causal else True
    weights = jax.nn.softmax(jnp.where(seen if mask is None else seen & mask, scores, -1e30))
    noise_shape = scores.shape[-2:] if dropout.get("broadcast_dropout") else None
    kept = bo.dropout_mask(
        scores.shape, RATE, seed=seed, noise_shape=noise_shape, sample_ids=dropout.get("sample_ids")
    )
    return jnp.einsum(
        "...hqk,...khd->...qhd", weights * kept / (1 - dropout.get("dropout_rate", RATE)), value
    )


def inputs(batch=(2,), heads=4, groups=None, queries=5, keys=7, bias=None):
    """The query, the key, the value, and a bias if it has a shape."""
    groups = groups or heads
    shapes = [(*batch, queries, heads, 6), (*batch, keys, groups, 6), (*batch, keys, groups, 3)]
    return [sample(shape, seed=seed) for seed, shape in enumerate(shapes + [bias] * (bias is not None))]


def with_gradients(function):
    def both(*arrays):
        out, backward = jax.vjp(function, *arrays)
        return out, *backward(jnp.cos(3 * out))

    return both


def assert_all_close(found, expected):
    jax.tree.map(partial(assert_close, slack=10), jax.device_get(found), expected)


def check(transform, *arrays, lowering="native"):
    """`transform` makes a function of the arrays from either form of attention."""
    assert_all_close(run(lowering, transform(ours), *arrays), run("cpu", transform(unfused), *arrays))


# The second sample has no keys, and causal masking leaves the first query of the first sample none.
PADDING = np.array([[0, 1, 1, 1, 1, 0, 0], [0] * 7], bool)[:, None, None]
CASES = {
    "several tiles": (inputs((1,), 2, queries=130, keys=300), {"is_causal": True}),
    "no batch": (inputs((), bias=(7,)), {"scale": 0.7}),
    "two batch axes": (inputs((2, 3), groups=2, bias=(3, 1, 5, 7)), {"sample_ids": [2**40, 3]}),
    "one key for all heads": (inputs(groups=1), {"broadcast_dropout": True, "mask": PADDING}),
    "a bias and causal": (inputs(bias=(4, 1, 7)), {"is_causal": True}),
    "a bias, a mask and causal": (inputs(bias=(4, 5, 7)), {"mask": PADDING, "is_causal": True}),
}


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients(name):
    arrays, options = CASES[name]
    expected = run("cpu", with_gradients(partial(unfused, **options)), *arrays)
    for lowering in LOWERINGS:
        assert_all_close(run(lowering, with_gradients(partial(ours, **options)), *arrays), expected)


def test_without_dropout_it_is_jaxs_own():
    query, key, _, bias = inputs(groups=2, bias=(1, 4, 5, 7))
    options, arrays = {"mask": PADDING, "is_causal": True}, (query, key, key[::-1], bias)
    found = run("native", with_gradients(partial(bj.dot_product_attention, **options)), *arrays)
    assert_all_close(
        found, run("cpu", with_gradients(partial(jax.nn.dot_product_attention, **options)), *arrays)
    )


def test_some_gradients_alone():
    def transform(attend):
        return lambda *arrays: [
            jax.grad(lambda *a: (attend(*a) ** 2).sum(), some)(*arrays) for some in (2, (1, 3))
        ]

    check(transform, *inputs(bias=(5, 7)))


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float64])
def test_other_types(dtype):
    arrays = [x.astype(dtype) for x in inputs(bias=(5, 7))]
    with jax.enable_x64():
        found = run("native", with_gradients(ours), *arrays)
        expected = run("cpu", with_gradients(unfused), *(x.astype(float) for x in arrays))
    jax.tree.map(lambda x, wide: assert_close(x, wide.astype(dtype), 4), found, expected)


def test_a_traced_scale_and_rate_have_gradients():
    def transform(attend):
        return with_gradients(lambda scale, rate, *arrays: attend(*arrays, scale=scale, dropout_rate=rate))

    check(transform, np.float32(0.3), np.float32(RATE), *inputs())


def test_vmap_with_shared_inputs_and_keys_of_its_own():
    (query, key, value, bias), keys = inputs((3, 2), bias=(5, 7)), jax.random.split(jax.random.key(1), 3)
    seeds = list(map(key_of, keys))

    def mapped(query, key, value, bias):
        return jax.vmap(lambda key, seed: ours(query, key, value, bias, PADDING, seed=seed))(key, keys)

    def looped(query, key, value, bias):
        return jnp.stack([unfused(query, key[i], value, bias, PADDING, seed=seeds[i]) for i in range(3)])

    arrays = query[0], key, value[0], bias
    assert_all_close(
        run("native", with_gradients(mapped), *arrays), run("cpu", with_gradients(looped), *arrays)
    )


def test_gradients_for_each_sample_of_checkpoints_in_a_scan():
    def transform(attend):
        def layers(query, key):
            layer = jax.checkpoint(lambda x, _: (attend(x, key, key, mask=PADDING[0]), None))
            return jax.lax.scan(layer, query, length=2)[0]

        return jax.vmap(with_gradients(layers))

    check(transform, *inputs()[:2])


def test_forward_mode_second_derivatives_and_the_transpose_of_a_gradient():
    def transform(attend):
        def derivatives(*arrays):
            gradient = jax.grad(lambda arrays: (attend(*arrays) ** 2).sum())
            out, backward = jax.vjp(attend, *arrays)
            return (
                jax.jvp(attend, arrays, arrays),
                jax.jvp(gradient, [arrays], [arrays]),
                jax.grad(lambda arrays: (gradient(arrays)[0] ** 2).mean())(arrays),
                jax.linear_transpose(backward, out)(arrays),
            )

        return derivatives

    check(transform, *(x / 2 for x in inputs(groups=2, bias=(7,))))


@pytest.mark.parametrize("is_masked", [False, True])
def test_backward_holds_nothing_quadratic(is_masked):
    length = 512
    arrays = inputs(queries=length, keys=length, bias=(4, 1, length) if is_masked else None)
    attend = partial(ours, is_causal=True, mask=np.ones((2, 1, 1, length), bool) if is_masked else None)
    held = jax.tree.leaves(jax.eval_shape(lambda *arrays: jax.vjp(attend, *arrays)[1], *arrays))
    assert 0 < max(x.size for x in held) <= arrays[0].size
    program = compiled("native", with_gradients(attend), *arrays)
    assert program.as_text().count('custom_call_target="blockops_') == 2
    assert is_masked or program.memory_analysis().temp_size_in_bytes < length**2


def placed(mode, arrays, specs):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (mode, mode))
    return mesh, [
        jax.device_put(x, jax.NamedSharding(mesh, spec)) for x, spec in zip(arrays, specs, strict=True)
    ]


BOTH, HEADS = P("a", None, "b"), P(None, None, ("b", "a"))
# The last entry tells which exchanges there are.
SHARDINGS = {
    "batch and heads": (inputs(groups=2), [BOTH] * 3, {"mask": PADDING}, set()),
    "sample ids": (inputs(), [BOTH] * 3, {"sample_ids": [9, 2]}, set()),
    "shared inputs": (inputs(groups=1, bias=(4, 5, 7)), [BOTH, P("a"), P("a"), P("b")], {}, {"all-reduce"}),
    "a shared mask": (inputs(), [HEADS] * 3, {"broadcast_dropout": True}, set()),
    "too few groups": (inputs(groups=2), [HEADS, P(), P()], {}, None),
    "tokens": (inputs(queries=6, keys=8), [P("a", "b")] * 3, {"is_causal": True}, None),
}


@each_mode
@pytest.mark.parametrize("name", SHARDINGS)
def test_sharded_arrays_have_the_results_of_the_whole(mode, name):
    arrays, specs, options, exchanges = SHARDINGS[name]
    function, (_, sharded) = with_gradients(partial(ours, **options)), placed(mode, arrays, specs)
    program = compiled("native", function, *sharded)
    found = set(re.findall("all-gather|all-reduce|all-to-all|collective-permute", program.as_text()))
    assert exchanges is None or found == exchanges
    assert_all_close(program(*sharded), run("native", function, *arrays))


@each_mode
def test_sharding_under_vmap_and_in_second_derivatives(mode):
    def derivatives(query, key, value):
        gradients = jax.vmap(with_gradients(ours), (None, 0, 0))(query[0], key, value)
        return gradients, jax.jvp(lambda x: with_gradients(ours)(x, key, value), [query], [query])

    arrays = inputs(groups=2)
    _, sharded = placed(mode, arrays, [P(None, None, "b"), BOTH, BOTH])
    assert_all_close(run("native", derivatives, *sharded), run("native", derivatives, *arrays))


def test_shard_map():
    arrays, specs = inputs(groups=2, bias=(5, 7)), (BOTH, BOTH, BOTH, P())
    mesh, sharded = placed(AxisType.Auto, arrays, specs)
    options = {"is_causal": True}
    by_hand = jax.shard_map(partial(ours, shard=BOTH, **options), mesh=mesh, in_specs=specs, out_specs=BOTH)
    expected = run("cpu", with_gradients(partial(unfused, **options)), *arrays)
    assert_all_close(run("native", with_gradients(by_hand), *sharded), expected)


def test_export_with_a_symbolic_batch_and_lengths():
    pytest.importorskip("flatbuffers")
    arrays, function = inputs(groups=2, bias=(4, 5, 7)), jax.jit(partial(ours, is_causal=True))
    specs = jax.export.symbolic_args_specs(arrays, ["b, q, 4, w", "b, k, 2, w", "b, k, 2, 3", "4, q, k"])
    stored = jax.export.deserialize(jax.export.export(function)(*specs).serialize(vjp_order=1))
    assert_all_close(
        run("cpu", with_gradients(stored.call), *arrays), run("native", with_gradients(function), *arrays)
    )


@pytest.mark.parametrize("sizes", [{"batch": (0,)}, {"queries": 0}, {"keys": 0}])
def test_empty_arrays(sizes):
    query, key, value = inputs(**sizes)
    expected = [
        np.zeros(shape, np.float32) for shape in ((*query.shape[:-1], 3), query.shape, key.shape, value.shape)
    ]
    assert_same(jax.device_get(jax.jit(with_gradients(ours))(query, key, value)), tuple(expected))


def test_a_row_whose_bias_is_minus_infinity_gives_zeros():
    arrays = *inputs(), np.full((1,), -np.inf, np.float32)
    for lowering in LOWERINGS:
        assert not any(x.any() for x in run(lowering, with_gradients(ours), *arrays))


def test_a_bad_traced_rate_is_an_error_or_nan():
    def function(rate):
        return with_gradients(partial(ours, dropout_rate=rate))(*inputs())

    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="p must be between 0 and 1"):
        run("native", function, 2.0)
    assert all(np.isnan(x).all() for x in run("plain", function, 2.0))


QUERY, KEY, VALUE = inputs()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": KEY.astype(np.float16)}, "must have one dtype"),
        ({"key": KEY[:1]}, "with the same batch"),
        ({"key": KEY[..., :2]}, "key must have the width of query"),
        ({"value": VALUE[:, :2]}, "the same number of tokens"),
        ({"value": VALUE[:, :, :3]}, "must divide those of query"),
        ({"mask": np.ones((5, 7), np.float32)}, "mask must hold bools"),
        ({"bias": np.ones((2, 5, 7), np.float32)}, r"bias of shape \(2, 5, 7\) does not broadcast"),
        ({"dropout_rate": 1.5}, "dropout_rate must be between 0 and 1"),
        ({"seed": None}, "needs a seed"),
        ({"shard": P(None, "a")}, "only the batch and the heads"),
        ({"sample_ids": [0, 1], "broadcast_dropout": True}, "no broadcast_dropout"),
    ],
)
def test_an_error_names_its_cause(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ours(**{"query": QUERY, "key": KEY, "value": VALUE} | change)


@pytest.mark.parametrize(
    "where",
    [{"noise_shape": (1, 1, 1, 7)}, {"noise_shape": (5, 7)}, {"shard": bo.Shard((2, 4, 9, 7), (0, 0, 4, 0))}],
)
def test_the_library_refuses_a_mask_that_its_tiles_cannot_follow(where):
    by_head = (x.swapaxes(1, 2) for x in inputs())
    call = bo._kernels.Attention(*by_head, None, bo._kernels.Mask(RATE, SEED, **where), 1.0, False)
    with pytest.raises(ValueError, match=f"attention needs a {next(iter(where))}"):
        call.forward(np.empty((2, 4, 5, 3), np.float32), np.empty((2, 4, 5, 1), np.float32))
