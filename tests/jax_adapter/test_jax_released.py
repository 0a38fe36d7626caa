"""The functions, argmaxes and Flax modules that d9aced6 pickled open whole. No earlier release had them."""

import importlib
import pickle
from functools import partial

import pytest
import released
from jax_support import bj, jax, run
from saved.release_0_1.program import plain, values

import blockops as bo

pytest.importorskip("flax")

from blockops.jax import flax as our_linen

FILE = "jax.pickle"
X = values(2, 2, 4, 3)
WHERE = {"seed": bo.Key(2**63 + 5, 3, 1000), "sample_ids": [5, 1]}
CALLS = [
    partial(bj.dropout, p=0.3, noise_shape=(None, 1, None, None), scale=False, **WHERE),
    partial(bj.alpha_dropout, p=0.3, coefficients=(2, 1, -3), **WHERE),
    partial(bj.dropout_add, residual=X, p=0.3, bias=X[0, 0, 0], **WHERE),
    partial(bj.gaussian_dropout, p=0.3, **WHERE),
    partial(bj.gaussian_noise, stddev=0.7, shard=bo.Shard((9, 8, 7, 6), (4, 1, 2, 0)), **WHERE),
    partial(bj.drop_block, p=0.4, block_size=2, **WHERE),
    partial(bj.max_pool, kernel_size=3, stride=2, padding="same"),
    partial(bj.min_pool, kernel_size=2, channels_last=True, skip_nan=True),
    partial(bj.adaptive_max_pool, output_size=(3, 2)),
    partial(bj.global_max_pool, axes=(1, 2)),
    partial(bj.avg_pool, kernel_size=2, padding=1, count_include_pad=False),
    partial(bj.adaptive_avg_pool, output_size=(3, 2)),
    partial(bj.global_avg_pool, channels_last=True),
]
ARGMAXES = {
    "windows": lambda: bj.max_pool(X, 3, 2, 1, return_argmax=True),
    "adaptive": lambda: bj.adaptive_max_pool(X, (3, 2), return_argmax=True),
    "temporal": lambda: bj.temporal_max_pool(X[0], 2, return_argmax=True),
    "sequences": lambda: bj.sequence_pool(X[0], "max", lengths=[3, 0], return_argmax=True),
}


def use_call(function):
    return plain(run("native", function, X))


def use_argmax(argmax):
    indices = jax.device_get(argmax.flat_indices())
    return plain([type(argmax) is bj.Argmax, argmax.shape, argmax.input_shape, indices])


def use_linen(module):
    y = module.apply({}, X, rngs={"noise": jax.random.key(1)})
    return plain([type(module) is our_linen.Dropout, jax.device_get(y)])


def our_nnx():
    """Imported late, as Flax may be unable to import its own NNX with the newest JAX."""
    return importlib.import_module("blockops.jax.flax.nnx")


def use_nnx(module):
    return plain([type(module) is our_nnx().Dropout, jax.device_get(module(X, rngs=jax.random.key(1)))])


def argmax_on_host(name):
    """With NumPy's arrays, as JAX does not promise to open another version's."""
    return jax.device_get(ARGMAXES[name]()[1])


# Each has a function that makes the object, and one that gets results from it.
CASES = {
    **{call.func.__name__: (lambda call=call: call, use_call) for call in CALLS},
    **{f"Argmax, {name}": (partial(argmax_on_host, name), use_argmax) for name in ARGMAXES},
    "linen.Dropout": (lambda: our_linen.Dropout(0.3, (1,), False, "noise"), use_linen),
    "nnx.Dropout": (lambda: our_nnx().Dropout(0.3, broadcast_dims=(1,)), use_nnx),
}


def pytest_generate_tests(metafunc):
    released.parametrize_cases(metafunc, FILE, ["d9aced6"])


def test_objects(case, pickled, results):
    released.assert_matches(CASES[case][1](pickle.loads(pickled)), results, "avg" in case, case)


def test_functions():
    released.assert_functions_open("d9aced6", FILE)


if __name__ == "__main__":
    objects = [(case, make(), use) for case, (make, use) in CASES.items()]
    released.record_cases(FILE, objects, [bj, our_linen, our_nnx()])
