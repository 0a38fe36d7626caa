"""Trains one Keras model on handwritten digits twice: as it is, and after `blockops.keras.convert`.

The model has convolutions, pooling, dropout and attention, and both runs start from the same weights. The
data is the UCI set of 8 x 8 digits by E. Alpaydin and C. Kaynak that scikit-learn ships.

    python examples/keras_digits.py
    KERAS_BACKEND=torch python examples/keras_digits.py
"""

import argparse
import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_digits

import blockops.keras

BATCH_SIZE, LEARNING_RATE, TEST_IMAGES = 64, 3e-3, 360


def make_model() -> keras.Model:
    keras.utils.set_random_seed(0)
    images = keras.Input((8, 8, 1))
    x = layers.MaxPooling2D()(layers.Conv2D(32, 3, padding="same", activation="relu")(images))
    tokens = layers.Reshape((16, 32))(layers.SpatialDropout2D(0.1)(x))
    tokens = layers.LayerNormalization()(
        tokens + layers.MultiHeadAttention(4, 8, dropout=0.1)(tokens, tokens)
    )
    logits = layers.Dense(10)(layers.Dropout(0.25)(layers.Flatten()(tokens)))
    model, loss = keras.Model(images, logits), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(LEARNING_RATE), loss, metrics=["accuracy"])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=30)
    epochs, digits = parser.parse_args().epochs, load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order, ..., None].astype(np.float32) / 16, digits.target[order]
    for name, model in (("Keras", make_model()), ("blockops", blockops.keras.convert(make_model()))):
        model.fit(images[TEST_IMAGES:], labels[TEST_IMAGES:], BATCH_SIZE, epochs, verbose=0)
        _, accuracy = model.evaluate(images[:TEST_IMAGES], labels[:TEST_IMAGES], TEST_IMAGES, verbose=0)
        print(f"{name:>8}: {accuracy:.1%} of the test images right")


if __name__ == "__main__":
    main()
