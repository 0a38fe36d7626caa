"""Every operation under every transformation."""

from functools import partial

import numpy as np
import pytest
from jax_support import bj, jax, jnp, key_of, run, with_gradient
from support import assert_close, assert_same, sample

import blockops as bo

SHAPE = 2, 6, 3
OPERATIONS = {
    "dropout": lambda module, x, seed: module.dropout(x, 0.3, seed=seed),
    "alpha_dropout": lambda module, x, seed: module.alpha_dropout(x, 0.3, seed=seed, noise_shape=(6, 1)),
    "dropout_add": lambda module, x, seed: module.dropout_add(x, x[0] * 2, 0.3, seed=seed, bias=x[1, 1]),
    "gaussian_dropout": lambda module, x, seed: module.gaussian_dropout(x, 0.3, seed=seed),
    "gaussian_noise": lambda module, x, seed: module.gaussian_noise(x, 0.3, seed=seed),
    "drop_block": lambda module, x, seed: module.drop_block(x, 0.4, 2, seed=seed, channels_last=True),
    "max_pool": lambda module, x, seed: module.max_pool(x, 3, 1, channels_last=True),
    "avg_pool": lambda module, x, seed: module.avg_pool(x, 3, 2, 1, channels_last=True),
    "sequence mean": lambda module, x, seed: module.sequence_pool(x, lengths=[4, 0]),
    "sequence min": lambda module, x, seed: module.sequence_pool(x.reshape(12, 3), "min", offsets=[0, 5, 12]),
}
each_operation = pytest.mark.parametrize("name", OPERATIONS)


def numerical_jacobian(function, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    columns = np.stack([(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in nudges], -1)
    return columns.reshape(*columns.shape[:-1], *x.shape)


@each_operation
def test_first_and_second_derivatives_in_both_modes(name):
    """Each operation is affine near x, so the Hessian of the sum of its squares is twice J'J."""
    x, ours = sample(SHAPE, np.float64), partial(OPERATIONS[name], bj, seed=5)
    jacobian = numerical_jacobian(partial(OPERATIONS[name], bo, seed=5), x)
    rows = jacobian.reshape(-1, x.size)

    def derivatives(x):
        gradient = jax.grad(lambda x: (ours(x) ** 2).sum())
        modes = jax.jacrev, jax.jacfwd
        return ours(x), *([mode(function)(x) for mode in modes] for function in (ours, gradient))

    with jax.enable_x64():
        _, firsts, seconds = run("native", derivatives, x)
    for first, second in zip(firsts, seconds, strict=True):
        np.testing.assert_allclose(first, jacobian, atol=1e-7)
        np.testing.assert_allclose(second.reshape(x.size, -1), 2 * rows.T @ rows, atol=1e-6)


@pytest.mark.parametrize(
    ("lowering", "name"),
    [*(("native", name) for name in OPERATIONS), ("plain", "dropout_add"), ("plain", "max_pool")],
)
def test_nested_vmap_over_inputs_and_keys(lowering, name):
    """The gradient of an input that several keys share is the sum of theirs."""
    xs, seeds = sample((*SHAPE, 4)), np.int32([7, 8, 9])
    operation = OPERATIONS[name]
    mapped = jax.vmap(jax.vmap(partial(operation, bj), (-1, None)), (None, 0))
    expected = np.array([[operation(bo, xs[..., i], int(seed)) for i in range(4)] for seed in seeds])
    grad = sample(expected.shape, seed=1)
    y, dx = run(lowering, with_gradient(mapped), xs, grad, seeds)
    assert_close(y, expected)
    for i in range(4):
        x = xs[..., i].astype(np.float64)
        jacobians = np.array(
            [numerical_jacobian(partial(operation, bo, seed=int(seed)), x) for seed in seeds]
        )
        assert_close(dx[..., i], np.tensordot(grad[:, i], jacobians, grad.ndim - 1).astype(np.float32))


@pytest.mark.parametrize(("count", "size"), [(3, 2**18), (2000, 33)])
def test_vmap_over_jax_keys_of_few_large_or_many_small_arrays(count, size):
    keys, x = jax.random.split(jax.random.key(0), count), sample((count, size))
    y = run("native", jax.vmap(lambda x, key: bj.dropout(x, seed=key)), x, keys)
    for i in range(0, count, 1 + count // 9):
        assert_same(y[i], bo.dropout(x[i], seed=key_of(keys[i])))


def test_vmap_over_no_keys():
    assert jax.vmap(lambda seed: bj.dropout(np.ones(5), seed=seed))(np.int32([])).shape == (0, 5)


def test_vmap_over_steps_and_sample_ids():
    x, lengths = sample(SHAPE), np.int32([[1, 6], [0, 3], [2, 2]])

    def calls(module, counts):
        return module.sequence_pool(x, "max", lengths=counts), module.dropout(x, seed=1, sample_ids=counts)

    results = run("native", jax.vmap(partial(calls, bj)), lengths)
    for i, counts in enumerate(lengths):
        assert_same((results[0][i], results[1][i]), calls(bo, counts))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.checkpoint], ids=["plain", "checkpoint"])
def test_scan_draws_the_same_masks_for_the_gradient(wrap):
    def layer(x, key):
        return bj.max_pool(bj.dropout(x, 0.2, seed=key), 3, 1, 1), None

    x, keys = sample((2, 3, 20)), jax.random.split(jax.random.key(1), 3)
    y, dx = run("native", with_gradient(lambda x: jax.lax.scan(wrap(layer), x, keys)[0]), x, np.ones_like(x))
    saved, grad = [], np.ones_like(x)
    for key in map(key_of, keys):
        x, argmax = bo.max_pool(bo.dropout(x, 0.2, seed=key), 3, 1, 1, return_argmax=True)
        saved.append((key, argmax))
    for key, argmax in reversed(saved):
        grad = bo.dropout_backward(bo.max_pool_backward(grad, argmax), 0.2, seed=key)
    assert_same((y, dx), (x, grad))


@pytest.mark.parametrize("name", [name for name in OPERATIONS if "drop" in name or "noise" in name])
def test_the_gradient_of_a_traced_rate_holds_the_mask(name):
    x = sample(SHAPE, np.float64)

    def call(module, p):
        arguments = {"dropout_add": (x, p), "drop_block": (p, 2)}.get(name, (p,))
        return getattr(module, name)(x, *arguments, seed=2, **{"bias": x[0]} if name == "dropout_add" else {})

    with jax.enable_x64():
        _, slopes = run("native", lambda p: (call(bj, p), jax.jacrev(partial(call, bj))(p)), 0.3)
    np.testing.assert_allclose(slopes, numerical_jacobian(partial(call, bo), np.array(0.3)), atol=1e-7)


@pytest.mark.parametrize("name", ["dropout", "alpha_dropout", "gaussian_dropout"])
def test_the_gradient_of_the_input_has_a_derivative_in_the_rate(name):
    x = sample(SHAPE, np.float64)

    def slopes(p):
        gradient = jax.grad(lambda x, p: getattr(bj, name)(x, p, seed=2).sum())
        return jax.jacfwd(gradient, 1)(x, p), jax.jacrev(gradient, 1)(x, p)

    backward = partial(getattr(bo, f"{name}_backward"), np.ones_like(x), seed=2)
    with jax.enable_x64():
        for found in run("native", slopes, 0.3):
            np.testing.assert_allclose(found, numerical_jacobian(backward, np.array(0.3)), atol=1e-7)


@pytest.mark.parametrize(
    ("function", "argmax_bytes"),
    [
        (lambda x, key: bj.dropout(x, seed=key), 0),
        (lambda x, key: bj.dropout_add(x, x, seed=key), 0),
        (lambda x, key: bj.alpha_dropout(x, seed=key), 0),
        (lambda x, key: bj.gaussian_dropout(x, seed=key), 0),
        (lambda x, key: bj.gaussian_noise(x, 1, seed=key), 0),
        (lambda x, key: bj.drop_block(x, 0.1, 3, seed=key), 0),
        (lambda x, key: bj.avg_pool(x, 2), 0),
        (lambda x, key: bj.max_pool(x, 2), 4 * 50 * 30),
        (lambda x, key: bj.sequence_pool(x, "max", lengths=[1, 2, 3, 4]), 4 * 60),
    ],
)
def test_backward_keeps_only_the_key_or_the_argmax(function, argmax_bytes):
    x, key = jax.ShapeDtypeStruct((4, 50, 60), jnp.float32), jax.random.key(0)
    saved = jax.tree.leaves(jax.eval_shape(lambda x, key: jax.vjp(lambda x: function(x, key), x)[1], x, key))
    assert argmax_bytes <= sum(array.size * array.dtype.itemsize for array in saved) <= argmax_bytes + 100


def test_the_program_holds_no_copy_and_no_callback():
    def step(x, grad, key):
        return with_gradient(lambda x: bj.max_pool(bj.dropout(x, seed=key), 2, channels_last=True))(x, grad)

    x, grad = sample((4, 16, 16, 8)), sample((4, 8, 8, 8))
    text = jax.jit(step).lower(x, grad, jax.random.key(0)).compile().as_text()
    large = [line for line in text.splitlines()[1:] if "[4," in line.partition("(%")[0] and " = " in line]
    made = [line for line in large if not any(word in line for word in ("parameter(", "tuple"))]
    assert len(made) == 4 and all('custom_call_target="blockops_' in line for line in made)


def test_without_jit_and_under_strict_promotion():
    x = sample(SHAPE)
    with jax.disable_jit(), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        dx = jax.grad(lambda x: bj.dropout(bj.max_pool(x, 1), seed=4).sum())(x)
    assert_same(np.asarray(dx), bo.dropout(np.ones_like(x), seed=4))
