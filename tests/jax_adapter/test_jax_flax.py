"""`blockops.jax.flax` can stand for Flax's own names."""

import re
from functools import partial

import numpy as np
import pytest
from jax_support import jax, key_of, parameters, run, with_gradient
from support import BFLOAT16, assert_close, assert_same, run_example, sample

import blockops as bo

pytest.importorskip("flax")

from flax import linen
from flax.linen import pooling

from blockops.jax import flax as our_linen


def test_names_and_arguments_are_flaxs():
    assert parameters(our_linen.Dropout) == parameters(linen.Dropout)
    assert parameters(our_linen.Dropout.__call__) == parameters(linen.Dropout.__call__)
    for name in ("max_pool", "min_pool", "avg_pool"):
        assert parameters(getattr(our_linen, name)) == parameters(getattr(pooling, name))


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        ((2, 9, 8, 3), ((2, 2),)),
        ((9, 8, 3), ((2, 3), (2, 2), "SAME")),
        ((2, 2, 9, 3), ((4,), (3,), "SAME_LOWER")),
        ((1, 4, 5, 6, 2), ((2, 2, 3), (1, 2, 2), [(1, 0), (0, 0), (2, 1)])),
    ],
)
def test_pooling_and_its_gradient_are_flaxs(shape, arguments):
    x = sample(shape).round()  # ties
    grad = sample(jax.eval_shape(lambda x: pooling.max_pool(x, *arguments), x).shape, seed=1)

    def calls(module, x):
        functions = [module.max_pool, module.min_pool, module.avg_pool]
        functions.append(partial(module.avg_pool, count_include_pad=False))
        return [with_gradient(function)(x, grad, *arguments) for function in functions]

    assert str(jax.make_jaxpr(partial(calls, our_linen))(x)).count("reduce_window") == 0
    ours, theirs = run("native", partial(calls, our_linen), x), run("cpu", partial(calls, pooling), x)
    jax.tree.map(assert_close, ours, theirs)


@pytest.mark.parametrize(
    ("x", "arguments"),
    [
        (sample((1, 2, 3)), ((3,),)),
        (sample((1, 4, 3)), ((2,), (1,), [(2, -1)])),
        (sample((1, 2, 2, 2, 2, 3)), ((2, 2, 2, 2),)),
        (sample((1, 4, 3)).round().astype(BFLOAT16), ((2,), (1,), "SAME", False)),
    ],
    ids=["no window fits", "only padding", "four axes", "promoted"],
)
def test_odd_cases_have_flaxs_results(x, arguments):
    ours, theirs = jax.jit(lambda x: [module.avg_pool(x, *arguments) for module in (our_linen, pooling)])(x)
    assert_same(np.asarray(ours), np.asarray(theirs))


def test_linen_dropout_takes_the_key_that_flax_would():
    class Keyed(linen.Module):
        def __call__(self):
            return self.make_rng("noise")

    x, rngs = sample((4, 5, 6)), {"noise": jax.random.key(3)}
    layer = our_linen.Dropout(0.25, broadcast_dims=(-2,), rng_collection="noise")
    expected = bo.dropout(x, 0.25, seed=key_of(Keyed().apply({}, rngs=rngs)), noise_shape=(4, 1, 6))
    assert_same(np.asarray(layer.apply({}, x, False, rngs=rngs)), expected)
    assert_same(np.asarray(layer.apply({}, x, False, Keyed().apply({}, rngs=rngs))), expected)
    assert layer.apply({}, x, deterministic=True) is x
    assert our_linen.Dropout(0.0, deterministic=False).apply({}, x) is x
    assert not our_linen.Dropout(1.0, deterministic=False).apply({}, x).any()


@pytest.mark.slow
def test_a_cnn_learns_the_digits_as_well_as_with_flaxs_layers():
    pytest.importorskip("sklearn")
    theirs, ours = map(float, re.findall(r"([\d.]+)%", run_example("flax_digits.py", "--epochs=8")))
    assert min(theirs, ours) > 90 and abs(theirs - ours) < 2.5
