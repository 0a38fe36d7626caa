"""A training step of a Keras model on JAX, before and after `convert`."""

import os
from collections.abc import Callable, Iterator
from functools import partial

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers

import blockops.keras

from .arrays import check_close, random_array
from .timing import OURS, Case, Contenders


def cnn(x: keras.KerasTensor) -> keras.KerasTensor:
    """The model that PyTorch and Flax are timed on, as is the transformer."""
    for features in (32, 64):
        x = layers.Conv2D(features, 3, padding="same", activation="relu")(x)
        x = layers.Dropout(0.25)(layers.MaxPooling2D()(x))
    return layers.Dense(128, "relu")(layers.Flatten()(x))


def transformer(x: keras.KerasTensor) -> keras.KerasTensor:
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 64, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        hidden = layers.Dropout(0.1)(layers.Dense(1024, "relu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(layers.Dense(256)(hidden)))
    return layers.GlobalAveragePooling1D()(x)


def _training_step(
    body: Callable[[keras.KerasTensor], keras.KerasTensor], shape: tuple[int, ...]
) -> Contenders:
    inputs, x, labels = keras.Input(shape[1:]), random_array(shape), np.arange(shape[0]) % 10
    stock = keras.Model(inputs, layers.Dense(10)(body(inputs)))
    stock.compile(keras.optimizers.SGD(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ours = blockops.keras.convert(stock)
    check_close(OURS, ours.predict_on_batch(x), stock.predict_on_batch(x))
    return {OURS: partial(ours.train_on_batch, x, labels), "Keras": partial(stock.train_on_batch, x, labels)}


def cases() -> Iterator[Case]:
    yield Case("Keras models", "CNN", partial(_training_step, cnn, (64, 32, 32, 3)))
    for batch, length in (8, 128), (4, 512):
        name = f"Transformer, {batch}x{length}"
        yield Case("Keras models", name, partial(_training_step, transformer, (batch, length, 256)))
