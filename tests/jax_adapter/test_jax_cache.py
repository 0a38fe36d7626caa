"""JAX's persistent compilation cache never takes one sharded operation for another."""

import re
from functools import partial

import numpy as np
import pytest
from jax_support import bj, jax, with_gradient
from support import assert_same

import blockops as bo

X = np.arange(32, dtype=np.float32).reshape(2, 1, 4, 4)
# Within each list, all calls have operands and results of the same types.
POOLINGS = [
    lambda module, x: module.max_pool(x, 2),
    lambda module, x: module.min_pool(x, 2),
    lambda module, x: module.avg_pool(x, 2),
    lambda module, x: module.max_pool(x, 3, 1),
    lambda module, x: module.max_pool(x, 2, skip_nan=True),
    lambda module, x: module.max_pool(x, 2, 1, dilation=2),
    lambda module, x: module.avg_pool(x, 2, divisor_override=3),
    lambda module, x: module.avg_pool(x, 2, divisor_override=3.0000001),
    lambda module, x: module.avg_pool(x, 3, 2, 1),
    lambda module, x: module.avg_pool(x, 3, 2, 1, count_include_pad=False),
]
SEQUENCES = [
    lambda module, x, name=name: module.sequence_pool(x[:, 0], name, lengths=[4, 2])
    for name in ("max", "min", "mean", "sum")
]
RANDOM = [
    lambda module, x: module.dropout(x, seed=1),
    lambda module, x: module.dropout(x, seed=1, scale=False),
    lambda module, x: module.dropout(x, seed=1, noise_shape=(4, 1)),
    lambda module, x: module.dropout(x, seed=1, shard=bo.Shard((4, 1, 4, 4), (1, 0, 0, 0))),
    lambda module, x: module.dropout(x, seed=1, shard=bo.Shard((4, 1, 4, 4), (2, 0, 0, 0))),
    lambda module, x: module.alpha_dropout(x, seed=1),
    lambda module, x: module.alpha_dropout(x, seed=1, coefficients=(2, 1, 0)),
    lambda module, x: module.gaussian_dropout(x, seed=1),
    lambda module, x: module.gaussian_noise(x, 0.5, seed=1),
    lambda module, x: module.drop_block(x, 0.5, 2, seed=1),
    lambda module, x: module.drop_block(x, 0.5, 3, seed=1),
]


def sharded(x):
    mesh = jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Auto,))
    return jax.device_put(x, jax.NamedSharding(mesh, jax.P("rows")))


@pytest.fixture
def cache_folder(tmp_path):
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
        # Otherwise two programs share a key only when Python happens to reuse an address.
        "jax_remove_custom_partitioning_ptr_from_cache_key": True,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()
    yield tmp_path
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def test_each_operation_gets_its_own_program_from_the_cache(cache_folder):
    calls, x, counts = [*POOLINGS, *SEQUENCES, *RANDOM], sharded(X), []
    for _ in range(2):
        for call in calls:
            assert_same(np.asarray(jax.jit(lambda x, call=call: call(bj, x))(x)), call(bo, X))
        counts.append(len(list(cache_folder.iterdir())))
    assert len(calls) <= counts[0] == counts[1]


def test_gradients_and_vmaps_have_modules_of_their_own():
    def module_of(function, *args):
        text = jax.jit(lambda *args: function(*args)).lower(*args).as_text()
        assert "CustomSPMDPartitioning" in text
        return re.sub(r'backend_config = "\d+"', "", text)

    def gradient(call, x, grad):
        return with_gradient(partial(call, bj))(x, grad)[1]

    x, grad = sharded(X), sharded(X[..., :2, :2])
    modules = [module_of(partial(gradient, call), x, grad) for call in POOLINGS]
    dropout = partial(bj.dropout, seed=1)
    modules += [module_of(function, x) for function in (dropout, jax.vmap(dropout))]
    assert len(set(modules)) == len(modules)
