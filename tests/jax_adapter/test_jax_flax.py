"""`blockops.jax.flax` can stand for Flax's own names."""

import re
from functools import partial

import numpy as np
import pytest
from jax_support import jax, jnp, key_of, parameters, run, with_gradient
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
    assert parameters(our_linen.dot_product_attention) == parameters(linen.dot_product_attention)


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


TOKENS = sample((2, 6, 8))
IS_TOKEN = np.arange(6) < np.array([[6], [4]])


def test_an_attention_module_has_flaxs_results_gradients_and_sown_weights():
    """The mask hides every key from the queries of padding."""
    weights = jax.jit(linen.MultiHeadAttention(2).init)(jax.random.key(0), TOKENS)

    def results(layers, weights):
        module = linen.MultiHeadAttention(
            2, dropout_rate=0.5, deterministic=True, attention_fn=layers.dot_product_attention
        )
        call = partial(module.apply, mask=linen.make_attention_mask(IS_TOKEN, IS_TOKEN))
        return with_gradient(call)(weights, TOKENS, TOKENS), call(
            weights, TOKENS, sow_weights=True, mutable="intermediates"
        )

    found = run("native", partial(results, our_linen), weights)
    jax.tree.map(partial(assert_close, slack=4), found, run("cpu", partial(results, linen), weights))


@pytest.mark.parametrize("is_shared", [False, True])
def test_attention_drops_flaxs_weights_by_our_mask(is_shared):
    (query, key, value), rng = sample((3, 2, 3, 6, 2, 4)), jax.random.key(5)
    weights = np.asarray(jax.jit(linen.dot_product_attention_weights)(query, key))
    dropped = bo.dropout(weights, 0.25, seed=key_of(rng), noise_shape=(6, 6) if is_shared else None)
    attend = partial(our_linen.dot_product_attention, broadcast_dropout=is_shared, dropout_rate=0.25)
    assert_close(
        run("native", partial(attend, dropout_rng=rng), query, key, value),
        np.einsum("...hqk,...khd->...qhd", dropped, value),
    )
    with pytest.raises(ValueError, match="needs dropout_rng"):
        attend(query, key, value)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": BFLOAT16},
        {"dtype": BFLOAT16, "force_fp32_for_softmax": True},
        {"bias": np.arange(6), "mask": np.arange(6) % 3},
        dict.fromkeys(["qk_attn_weights_einsum", "attn_weights_value_einsum"], lambda *a: 2 * jnp.einsum(*a)),
    ],
    ids=["dtype", "float32 softmax", "integers", "own products"],
)
def test_attentions_options_mean_what_they_do_in_flax(options):
    calls = [partial(layers.dot_product_attention, **options) for layers in (our_linen, linen)]
    ours, theirs = jax.device_get(jax.jit(lambda x: [call(*x) for call in calls])(sample((3, 6, 2, 4))))
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(
        ours.astype(float), theirs.astype(float), atol=0.03 if "dtype" in options else 1e-5
    )


@pytest.mark.slow
def test_a_cnn_learns_the_digits_as_well_as_with_flaxs_layers():
    pytest.importorskip("sklearn")
    theirs, ours = map(float, re.findall(r"([\d.]+)%", run_example("flax_digits.py", "--epochs=8")))
    assert min(theirs, ours) > 90 and abs(theirs - ours) < 2.5
