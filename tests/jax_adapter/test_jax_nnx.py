"""`blockops.jax.flax.nnx` can stand for Flax's own names."""

import numpy as np
import pytest
from jax_support import jax, key_of, parameters
from support import assert_close, assert_same, sample

import blockops as bo

pytest.importorskip("flax")

from flax import nnx

from blockops.jax import flax as our_linen
from blockops.jax.flax import nnx as our_nnx


def test_names_and_arguments_are_flaxs():
    assert parameters(our_nnx.Dropout) == parameters(nnx.Dropout)
    assert parameters(our_nnx.Dropout.__call__) == parameters(nnx.Dropout.__call__)
    assert parameters(our_nnx.dot_product_attention) == parameters(nnx.dot_product_attention)
    for name in ("max_pool", "min_pool", "avg_pool"):
        assert getattr(our_nnx, name) is getattr(our_linen, name)


def test_nnx_dropout_takes_the_keys_that_flax_would_and_has_modes():
    x, layer = sample((4, 5, 6)), our_nnx.Dropout(0.25, rngs=nnx.Rngs(dropout=3))
    keys, step = nnx.Dropout(0.25, rngs=nnx.Rngs(dropout=3)).rngs, nnx.jit(lambda layer, x: layer(x))
    for _ in range(2):
        assert_same(np.asarray(step(layer, x)), bo.dropout(x, 0.25, seed=key_of(keys())))
    for rngs in (nnx.Rngs(dropout=5), nnx.Rngs(dropout=5).dropout()):
        assert_same(np.asarray(layer(x, rngs=rngs)), bo.dropout(x, 0.25, seed=key_of(nnx.Rngs(5)())))
    layer.eval()
    assert layer(x) is x
    with pytest.raises(ValueError, match="needs `rngs`"):
        our_nnx.Dropout(0.25)(x)


def test_a_parameter_is_an_array():
    x, layer = sample((4, 5)), our_nnx.Dropout(0.25)
    gradient = jax.grad(lambda weights: layer(weights, rngs=jax.random.key(1)).sum())(nnx.Param(x))
    assert_same(np.asarray(gradient[...]), bo.dropout(np.ones_like(x), 0.25, seed=key_of(jax.random.key(1))))


def test_dropout_is_exported_with_a_symbolic_batch():
    drop = jax.jit(lambda x, key: our_nnx.Dropout(0.25, broadcast_dims=(1,))(x, rngs=nnx.Rngs(key)))
    x, key = sample((4, 5, 6)), jax.random.key(1)
    exported = jax.export.export(drop)(*jax.export.symbolic_args_specs([x], "b, ..."), key)
    assert_same(np.asarray(exported.call(x, key)), np.asarray(drop(x, key)))


def test_attention_with_grouped_heads_drops_the_weights_that_flax_sows():
    x, mask = sample((2, 6, 8)), np.float32(np.arange(6) > 1)

    def module(layers):
        options = {"num_kv_heads": 2, "dropout_rate": 0.25, "decode": False, "rngs": nnx.Rngs(0)}
        return nnx.MultiHeadAttention(4, 8, attention_fn=layers.dot_product_attention, **options)

    def call(layer, deterministic):
        options = {"mask": mask * np.ones((2, 1, 6, 1)), "is_causal": True, "sow_weights": True}
        return layer(x, deterministic=deterministic, rngs=nnx.Rngs(dropout=3), **options)

    ours, theirs, call = module(our_nnx), module(nnx), nnx.jit(call, static_argnums=1)
    assert_close(np.asarray(call(ours, True)), np.asarray(call(theirs, True)))
    weights = np.asarray(theirs.attention_weights[0])
    assert_close(np.asarray(ours.attention_weights[0]), weights)
    dropped = bo.dropout(weights, 0.25, seed=key_of(nnx.Rngs(dropout=3).dropout()), noise_shape=(6, 6))
    expected = theirs.out(np.einsum("bhqk,bkhd->bqhd", dropped, np.repeat(theirs.value(x), 2, 2)))
    assert_close(np.asarray(call(ours, False)), np.asarray(expected))
