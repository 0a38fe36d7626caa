"""A converted model computes what its original does, shares its weights, trains, and is saved and loaded."""

import re

import keras
import numpy as np
import pytest
from keras import layers
from keras_support import as_numpy, assert_all_close
from support import run_example, sample

import blockops.keras as bk

X, Y = sample((4, 6, 8)), sample((4, 8), seed=1)


@keras.saving.register_keras_serializable("tests")
class Block(layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.attention = layers.MultiHeadAttention(2, 4, dropout=0.1)
        self.steps = {"b": [layers.Dense(8), layers.Dropout(0.1)], "a": layers.Dense(8, trainable=False)}

    def build(self, shape):
        self.offset = self.add_weight(shape[-1:], "ones")
        self.attention.build(shape, shape)
        self.steps["a"].build(shape), self.steps["b"][0].build(shape)

    def call(self, x):
        x = x + self.attention(x, x) + self.offset
        return self.steps["b"][1](self.steps["b"][0](self.steps["a"](x)))


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.block, self.pool = Block(), layers.GlobalMaxPooling1D()

    def build(self, shape):
        self.block.build(shape)

    def call(self, x):
        return self.pool(self.block(x))


def sequential():
    stack = [layers.Dense(8), layers.MaxPooling1D(), layers.Dropout(0.2), layers.GlobalAveragePooling1D()]
    return keras.Sequential([keras.Input((6, 8)), *stack])


def functional():
    """It has a shared layer, an operation, a custom layer and a model inside it."""
    x, noise = keras.Input((6, 8)), layers.GaussianNoise(0.1)
    y = noise(Block()(noise(x) * 2))
    return keras.Model(x, sequential()(layers.MultiHeadAttention(2, 4)(y, y, use_causal_mask=True)))


def subclassed():
    model = Subclassed()
    model.build(X.shape)
    return model


def our_layers(model):
    return [layer for layer in model._flatten_layers() if type(layer).__module__.startswith("blockops")]


def predict(model):
    return [model.predict_on_batch(X)]


@pytest.mark.parametrize(("make", "count"), [(sequential, 3), (functional, 7), (subclassed, 3)])
def test_conversion_and_files(make, count, tmp_path, kernel_calls):
    model = make()
    expected, converted = predict(model), bk.convert(model)
    assert type(converted) is type(model) and not our_layers(model) and len(our_layers(converted)) == count
    for name in ("weights", "trainable_weights", "variables"):
        assert list(map(id, getattr(converted, name))) == list(map(id, getattr(model, name)))
    assert bk.convert(converted).weights == model.weights

    kernel_calls.clear()  # Keras ran the custom layers for their shapes
    assert_all_close(predict(converted), expected)
    assert set(kernel_calls) == ({"pool"} if make is sequential else {"pool", "attend"})

    converted.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_all_close(predict(loaded), expected)
    assert len(our_layers(loaded)) == {sequential: 3, functional: 5, subclassed: 0}[make]
    for source, target in ((converted, make()), (model, bk.convert(make()))):
        source.save_weights(tmp_path / "model.weights.h5")
        target.load_weights(tmp_path / "model.weights.h5")
        assert_all_close(target.get_weights(), model.get_weights())


def test_a_compiled_model_goes_on_training_with_its_own_class_loss_and_optimizer():
    class Trained(keras.Model):
        pass

    inner = functional()
    model = Trained(inner.input, inner.output)
    model.compile(keras.optimizers.Adam(0.02), lambda y, found: keras.ops.mean((y - found) ** 2))
    converted, before = bk.convert(model), np.mean((predict(model)[0] - Y) ** 2)
    converted.fit(X, Y, epochs=12, verbose=0)
    assert type(converted) is Trained and as_numpy(model.optimizer.iterations) == 12
    assert np.mean((predict(model)[0] - Y) ** 2) < before / 2
    metrics = list(model.metrics)
    converted.compile("sgd", "mae")
    assert model.metrics == metrics and model.optimizer is not converted.optimizer


def test_a_subclass_of_a_layer_is_left_alone():
    class Always(layers.Dropout):
        def call(self, x):
            return super().call(x, training=True)

    model = keras.Sequential([keras.Input((8,)), Always(0.5)])
    assert bk.convert(model) is model


def test_what_cannot_be_converted():
    with pytest.raises(TypeError, match="must be a Keras model or layer"):
        bk.convert([layers.Dropout(0.5)])
    with pytest.raises(ValueError, match="no weights to share yet"):
        bk.convert(Subclassed())


@pytest.mark.slow
def test_the_example_learns_the_digits_equally_well_both_ways():
    pytest.importorskip("sklearn")
    theirs, ours = map(float, re.findall(r"([\d.]+)%", run_example("keras_digits.py", "--epochs=12")))
    assert min(theirs, ours) > 90 and abs(theirs - ours) < 3
