"""Each layer has the results and gradients of Keras's own, or else the mask of the NumPy function."""

import inspect
import re
from functools import partial

import keras
import numpy as np
import pytest
from keras_support import BACKEND, as_numpy, assert_all_close, with_gradients
from support import assert_close, sample

import blockops as bo
import blockops.keras as bk


def test_names_and_arguments_are_keras_own():
    names = {name for name in dir(keras.layers) if re.search("Dropout|Noise|Pool|^MultiHead", name)}
    assert set(bk.__all__) == names | {"convert"}
    for name in names:
        ours, theirs = getattr(bk, name), getattr(keras.layers, name)
        assert ours is not theirs and issubclass(ours, theirs) and ours.__name__ == theirs.__name__
        assert inspect.signature(ours.__init__) == inspect.signature(theirs.__init__)
        assert list(inspect.signature(ours.call).parameters) == list(
            inspect.signature(theirs.call).parameters
        )


FIRST = {"data_format": "channels_first"}
POOLS = {
    "MaxPooling1D": {"pool_size": 3, "strides": 2, "padding": "same", **FIRST},
    "MaxPooling2D": {},
    "MaxPooling3D": {"pool_size": (2, 3, 2), "strides": 1, "padding": "same"},
    "AveragePooling1D": {"pool_size": 4, "strides": 3, "padding": "same"},
    "AveragePooling2D": {"pool_size": (2, 3), "padding": "same", **FIRST},
    "AveragePooling3D": {"pool_size": 2},
    **{
        f"Adaptive{kind}Pooling{rank}D": {"output_size": 3} | (FIRST if rank == 2 else {})
        for kind in ("Max", "Average")
        for rank in (1, 2, 3)
    },
    **{
        f"Global{kind}Pooling{rank}D": options
        for kind in ("Max", "Average")
        for rank, options in enumerate([{}, FIRST, {"keepdims": True}], 1)
    },
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling(name, kernel_calls):
    x = sample((2, *(7, 6, 8)[: int(name[-2])], 5))
    found, expected = (
        with_gradients(getattr(layers, name)(**POOLS[name]), x) for layers in (bk, keras.layers)
    )
    assert_all_close(found, expected)
    assert kernel_calls == ["pool"]


def test_keras_pools_integers_and_masked_sequences(kernel_calls):
    x, mask = np.arange(12, dtype=np.int32).reshape(2, 3, 2), np.array([[1, 1, 0], [1, 0, 0]], bool)
    assert as_numpy(bk.GlobalMaxPooling1D()(x)).tolist() == [[4, 5], [10, 11]]
    assert as_numpy(bk.GlobalAveragePooling1D()(np.float32(x), mask=mask)).tolist() == [[1, 2], [6, 7]]
    assert not kernel_calls


@pytest.mark.parametrize(
    ("name", "options", "ndim", "function", "noise_shape"),
    [
        ("Dropout", {}, 2, bo.dropout, None),
        ("Dropout", {"noise_shape": (None, 1, 5)}, 3, bo.dropout, (3, 1, 5)),
        ("SpatialDropout1D", {}, 3, bo.dropout, (3, 1, 5)),
        ("SpatialDropout2D", FIRST, 4, bo.dropout, (3, 4, 1, 1)),
        ("SpatialDropout3D", {}, 5, bo.dropout, (3, 1, 1, 1, 6)),
        ("AlphaDropout", {"noise_shape": (1, None)}, 2, bo.alpha_dropout, (1, 4)),
        ("GaussianDropout", {}, 2, bo.gaussian_dropout, None),
        ("GaussianNoise", {}, 2, bo.gaussian_noise, None),
    ],
)
def test_a_seeded_layer_has_a_key_for_each_step(name, options, ndim, function, noise_shape):
    x, layer = sample((3, 4, 5, 2, 6)[:ndim]), getattr(bk, name)(0.3, seed=11, **options)
    for step in range(2):
        assert np.array_equal(as_numpy(layer(x)), x)
        expected = function(x, 0.3, seed=bo.Key(11, step=step), noise_shape=noise_shape)
        assert_close(as_numpy(layer(x, training=True)), expected)


def test_an_unseeded_layer_draws_anew_and_its_gradient_has_its_mask():
    x, layer = np.ones((8, 50), np.float32), bk.Dropout(0.5)
    assert not np.array_equal(*(as_numpy(layer(x, training=True)) for _ in range(2)))

    def squared(layer):
        """On PyTorch, a checkpoint calls the layer again in backward, as the square needs its result."""

        def function(x):
            return layer(x, training=True) ** 2

        return keras.remat(function) if BACKEND == "torch" else function

    y, *gradients = with_gradients(squared(layer), x)
    assert_all_close(gradients, [2 * y * np.cos(3 * y)] * (BACKEND != "numpy"))
    if BACKEND == "torch":
        with pytest.raises(RuntimeError, match="its seed would give another mask"):
            with_gradients(squared(bk.Dropout(0.5, seed=1)), x)


def test_a_refused_call_leaves_the_generator_alone():
    layer = bk.Dropout(0.5, noise_shape=(3, 3), seed=1)
    with pytest.raises(ValueError, match="noise_shape"):
        layer(sample((2, 4)), training=True)
    assert as_numpy(layer.seed_generator.state).tolist() == [1, 0]


QUERY, VALUE = sample((2, 5, 8)), sample((2, 7, 8), seed=1)
# The first hides every key from two queries.
IS_QUERY, IS_VALUE = np.arange(5)[:, None] < np.array([[[5]], [[3]]]), np.arange(7) < np.array([[4], [7]])


def attention_layers(shape=QUERY.shape, **options):
    ours, theirs = (layers.MultiHeadAttention(2, 4, **options) for layers in (bk, keras.layers))
    for layer in (ours, theirs):
        layer.build(shape, shape)
    weights = [sample(weight.shape, seed=seed) / 3 for seed, weight in enumerate(theirs.weights)]
    ours.set_weights(weights), theirs.set_weights(weights)
    return ours, theirs


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"use_gate": True}, {"use_causal_mask": True}),
        ({"sliding_window": 2}, {"use_causal_mask": True}),
        ({}, {"attention_mask": np.tri(5, 7, 1)}),
        ({}, {"attention_mask": IS_QUERY}),
        (
            {"dropout": 0.5, "value_dim": 3},
            {"attention_mask": IS_QUERY, "value_mask": IS_VALUE, "use_causal_mask": True},
        ),
    ],
    ids=["causal", "window", "mask", "padding", "padding with a rate"],
)
def test_attention_in_inference(options, arguments, kernel_calls):
    found, expected = (
        with_gradients(partial(layer, **arguments), QUERY, VALUE) for layer in attention_layers(**options)
    )
    # On PyTorch, Keras's gradient for a query that sees no key is not that of its result, which is constant.
    count = 1 if BACKEND == "torch" and not options and arguments["attention_mask"] is IS_QUERY else None
    assert_all_close(found[:count], expected[:count])
    assert kernel_calls == ["attend"]


@pytest.mark.parametrize(("queries", "values"), [(1, 2), (2, 1)], ids=["query", "value"])
def test_attention_shares_an_input_of_one_sample_with_the_batch(queries, values, kernel_calls):
    """A learned query is such an input. With a rate, Keras broadcasts it on every back end."""
    found, expected = (
        with_gradients(partial(layer, attention_mask=IS_QUERY), QUERY[:queries], VALUE[:values])
        for layer in attention_layers(dropout=0.5)
    )
    assert_all_close(found, expected)
    assert kernel_calls == ["attend"]


def test_attention_drops_the_scores_of_keras_by_our_mask():
    ours, theirs = attention_layers(dropout=0.25, seed=3)
    masks = {"attention_mask": IS_QUERY, "value_mask": IS_VALUE}
    factors = bo.dropout(np.ones((2, 2, 5, 7), np.float32), 0.25, seed=bo.Key(3, step=1))

    def unfused(query, value):
        scores = theirs(query, value, return_attention_scores=True, **masks)[1]
        dropped = keras.ops.multiply(scores, factors)
        return theirs.output_dense(keras.ops.einsum("bhqk,bkhd->bqhd", dropped, theirs.value_dense(value)))

    ours(QUERY, VALUE, training=True)
    found = with_gradients(partial(ours, training=True, **masks), QUERY, VALUE)
    assert_all_close(found, with_gradients(unfused, QUERY, VALUE))


def test_keras_gives_the_scores_and_attends_to_images(kernel_calls):
    def scores(layer, x):
        return layer(x, x, use_causal_mask=True, return_attention_scores=True)[1]

    assert_all_close(*(with_gradients(partial(scores, layer), QUERY) for layer in attention_layers()))
    images = sample((2, 3, 4, 8))
    assert_all_close(*(with_gradients(layer, images, images) for layer in attention_layers(images.shape)))
    assert not kernel_calls


def test_a_subclass_gets_the_causal_mask_as_an_array():
    class Watched(bk.MultiHeadAttention):
        def _compute_attention(self, query, key, value, mask, *others):
            masks.append(as_numpy(mask))
            return query, None

    masks = []
    Watched(2, 4)(QUERY, VALUE, use_causal_mask=True)
    assert np.array_equal(masks, [[np.tri(5, 7)]])


def test_mixed_precision():
    ours, theirs = attention_layers(dtype="mixed_bfloat16")
    found, expected = (layer(QUERY, VALUE, attention_mask=IS_QUERY) for layer in (ours, theirs))
    assert found.dtype == expected.dtype
    assert_close(as_numpy(found), as_numpy(expected), 4)
