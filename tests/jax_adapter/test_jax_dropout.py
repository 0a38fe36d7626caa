"""The dropout family gives the reference's results, natively and in plain JAX."""

from functools import partial

import numpy as np
import pytest
from jax_support import LOWERINGS, bj, jax, jnp, key_of, run, with_gradient
from support import FLOATS, assert_close, assert_same, assert_same_bits, sample

import blockops as bo
from blockops import reference

each_lowering = pytest.mark.parametrize("lowering", LOWERINGS)
KEY = bo.Key(2**63 + 5, stream=2**32 - 1, step=7)
SHAPE = 3, 5, 19
PLACES = [
    {},
    {"noise_shape": (None, 1, None)},
    {"noise_shape": (19,), "shard": bo.Shard((9, 5, 19), (4, 0, 0))},
    {"shard": bo.Shard((2**40, 7, 2**10), (2**39 + 1, 2, 1000))},
    {"sample_ids": [2**50, 0, 2**32 + 3], "noise_shape": (None, 5, 1)},
]


@each_lowering
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dropout_and_its_gradient_have_the_references_bits(lowering, dtype):
    x, grad = sample(SHAPE, dtype, awkward=True), sample(SHAPE, dtype, 1)
    with jax.enable_x64(dtype == np.float64):
        y, dx = run(lowering, with_gradient(partial(bj.dropout, p=0.1, seed=KEY)), x, grad)
    assert_same_bits(y, reference.dropout(x, 0.1, seed=KEY))
    assert_same_bits(dx, reference.dropout_backward(grad, 0.1, seed=KEY))


@each_lowering
@pytest.mark.parametrize("where", PLACES, ids=lambda where: "+".join(where))
def test_a_mask_is_placed_as_in_numpy(lowering, where):
    def both(x):
        return bj.dropout(x, 0.3, seed=KEY, scale=False, **where), bj.dropout_mask(
            SHAPE, 0.3, seed=KEY, **where
        )

    y, kept = run(lowering, both, np.ones(SHAPE, np.float32))
    assert_same(kept, reference.dropout_mask(SHAPE, 0.3, seed=KEY, **where))
    assert_same(y, kept.astype(np.float32))


@each_lowering
def test_the_known_answers_of_the_stream(lowering):
    packed = run(lowering, lambda: bj.dropout_mask(10**6, 0.1, seed=42, packed=True))
    kept = np.unpackbits(packed, bitorder="little")
    assert kept.sum() == 899_859 and not kept[97_709] and kept[213_094]


@each_lowering
def test_a_python_float_is_not_rounded_to_float32(lowering):
    """The two values of p lie on either side of one element's draw, and are one number in float32."""
    low, high = 0, 2**32
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bo.dropout_mask(1, middle / 2**32, seed=42)[0] else (low, middle)
    assert np.float32(low / 2**32) == np.float32(high / 2**32)
    masks = run(lowering, lambda: [bj.dropout_mask(1, count / 2**32, seed=42) for count in (low, high)])
    assert np.concatenate(masks).tolist() == [True, False]


@each_lowering
def test_alpha_dropout_and_the_ends_of_p(lowering):
    def calls(x, grad, p):
        options = [{}, {"coefficients": (2, 1, -1)}]
        functions = [partial(bj.alpha_dropout, **more) for more in options] + [bj.dropout]
        return [with_gradient(partial(function, seed=3))(x, grad, p) for function in functions]

    x, grad, rates = sample(SHAPE), sample(SHAPE, seed=1), np.float32([0, 0.2, 1])
    results = run(lowering, jax.vmap(calls, (None, None, 0)), x, grad, rates)
    for i, p in enumerate(rates):
        for (y, dx), more in zip(results, [{}, {"coefficients": (2, 1, -1)}], strict=False):
            assert_close(y[i], reference.alpha_dropout(x, p, seed=3, **more))
            assert_same(dx[i], reference.alpha_dropout_backward(grad, p, seed=3, **more))
        assert_same_bits(results[2][0][i], reference.dropout(x, p, seed=3))


@each_lowering
@pytest.mark.parametrize(("residual_shape", "bias_shape"), [(SHAPE, (19,)), ((5, 1), (3, 1, 1))])
def test_dropout_add_has_a_gradient_for_each_term(lowering, residual_shape, bias_shape):
    x, residual, bias, grad = (
        sample(shape, seed=i) for i, shape in enumerate([SHAPE, residual_shape, bias_shape, SHAPE])
    )
    factors = reference.dropout(np.ones_like(x), 0.25, seed=9)

    def ours(terms):
        return bj.dropout_add(terms[0], terms[1], 0.25, seed=9, bias=terms[2])

    y, gradients = run(lowering, with_gradient(ours), (x, residual, bias), grad)
    assert_close(y, reference.dropout_add(x, residual, 0.25, seed=9, bias=bias))
    _, expected = jax.jit(with_gradient(lambda t: t[1] + (t[0] + t[2]) * factors))((x, residual, bias), grad)
    jax.tree.map(assert_close, gradients, jax.device_get(expected))


@each_lowering
@pytest.mark.parametrize(("dtype", "where"), list(zip(FLOATS, PLACES[1:], strict=True)), ids=map(str, FLOATS))
def test_gaussian_dropout_and_noise(lowering, dtype, where):
    x, grad, names = sample(SHAPE, dtype), sample(SHAPE, dtype, 1), ("gaussian_dropout", "gaussian_noise")

    def calls(x, grad):
        return [with_gradient(partial(getattr(bj, name), seed=KEY, **where))(x, grad, 0.3) for name in names]

    with jax.enable_x64(dtype == np.float64):
        (y, dx), (noisy, same_grad) = run(lowering, calls, x, grad)
    # The normals are float32 for every dtype.
    check = assert_same if lowering == "native" else partial(assert_close, slack=1e7 if dtype == "f8" else 1)
    check(y, reference.gaussian_dropout(x, 0.3, seed=KEY, **where))
    check(dx, reference.gaussian_dropout_backward(grad, 0.3, seed=KEY, **where))
    check(noisy, reference.gaussian_noise(x, 0.3, seed=KEY, **where))
    assert_same(same_grad, grad)


def test_the_plain_normals_are_right_in_the_tails():
    zeros = np.zeros(10**6, np.float32)
    z, expected = (
        run("plain", lambda x: bj.gaussian_noise(x, 1, seed=42), zeros),
        bo.gaussian_noise(zeros, 1, seed=42),
    )
    assert expected.min() < -4.5 < 4.5 < expected.max() and np.abs(z - expected).max() < 1e-5


@each_lowering
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (FLOATS[0], {"block_size": (2, 30)}),
        (FLOATS[2], {"block_size": 3, "channels_last": True, "sample_ids": [2**40, 0, 5]}),
        (FLOATS[3], {"block_size": 2, "axes": (0, 1)}),
    ],
)
def test_drop_block_has_the_references_bits(lowering, dtype, options):
    x, grad = sample((3, 4, 9, 11), dtype, awkward=True), sample((3, 4, 9, 11), dtype, 1)
    y, dx = run(lowering, with_gradient(partial(bj.drop_block, p=0.3, seed=KEY, **options)), x, grad)
    assert_same_bits(y, reference.drop_block(x, 0.3, seed=KEY, **options))
    assert_same_bits(dx, reference.drop_block_backward(grad, 0.3, seed=KEY, **options))


def test_python_numbers_added_take_the_dtype_of_x():
    x = sample(7, np.float16)
    y = jax.jit(lambda residual: bj.dropout_add(x, residual, seed=1, bias=[0.5]))(2.0)
    assert_same(np.asarray(y), bo.dropout_add(x, 2.0, seed=1, bias=[0.5]))


def test_every_kind_of_seed():
    typed, raw, other = jax.random.key(5), jax.random.PRNGKey(6), jax.random.key(7, impl="rbg")
    seeds = [
        (typed, key_of(typed)),
        (raw, key_of(raw)),
        (np.asarray(raw), key_of(raw)),
        (other, key_of(other)),
    ]
    seeds += [(seed, seed) for seed in (KEY, -3, np.uint32(2**32 - 1), np.int8(-1))]
    draw = partial(bj.dropout_mask, 200, 0.5)
    traced = run("native", lambda seeds: [draw(seed=seed) for seed in seeds], [seed for seed, _ in seeds])
    for (seed, meaning), mask in zip(seeds, traced, strict=True):
        assert_same(mask, reference.dropout_mask(200, seed=meaning))
        assert_same(np.asarray(draw(seed=seed)), mask)
    with jax.enable_x64():
        assert_same(
            run("native", lambda seed: draw(seed=seed), -(2**40)), bo.dropout_mask(200, seed=-(2**40))
        )


@each_lowering
@pytest.mark.parametrize("is_partitionable", [True, False])
def test_a_jax_key_stands_for_its_random_bits(lowering, is_partitionable):
    key = jax.random.wrap_key_data(np.uint32([0xDEADBEEF, 2**32 - 1]))
    with jax.threefry_partitionable(is_partitionable):
        kept, meaning = run(lowering, lambda key: bj.dropout_mask(200, seed=key), key), key_of(key)
    assert_same(kept, reference.dropout_mask(200, seed=meaning))


def test_a_key_comes_out_of_a_jitted_function_as_it_went_in():
    assert jax.jit(lambda key: key)(KEY) == KEY


def test_a_new_key_rate_or_batch_of_ids_compiles_nothing():
    compilations = []

    def note(event, *_, **__):
        compilations.extend([event] * event.endswith("backend_compile_duration"))

    def step(x, key, p, ids):
        return bj.dropout(x, p, seed=key, sample_ids=ids)

    x, jitted, counts = sample((2, 50)), jax.jit(step), []
    jax.monitoring.register_event_duration_secs_listener(note)
    for number in range(3):
        key, p, ids = bo.Key(42, 1, number), 0.25 * (number + 1), np.int32([number, 8])
        for function in (jitted, step):
            assert_same(np.asarray(function(x, key, p, ids)), bo.dropout(x, p, seed=key, sample_ids=ids))
        counts.append(len(compilations))
    jax.monitoring.unregister_event_duration_listener(note)
    assert 0 < counts[0] == counts[2]


@each_lowering
def test_scalars_and_empty_arrays(lowering):
    arrays = [np.float32(3), np.ones((0, 4), np.float32), np.ones((4, 0), np.float32)]
    results = run(lowering, lambda xs: [bj.dropout(x, seed=42) for x in xs], arrays)
    for x, y in zip(arrays, results, strict=True):
        assert_same(y, reference.dropout(x, seed=42))


def test_inputs_as_users_bring_them():
    x = sample((4, 6))
    for given in (x.tolist(), x.astype(">f4"), np.asfortranarray(x), jnp.asarray(x.T).T):
        assert_same(np.asarray(bj.dropout(given, seed=1)), bo.dropout(x, seed=1))
