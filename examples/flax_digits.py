"""Trains one Flax CNN on handwritten digits twice: with Flax's dropout and pooling, and with blockops'.

The only difference is the module that `Dropout`, `max_pool` and `avg_pool` come from. The data is the UCI set
of 8 x 8 digits by E. Alpaydin and C. Kaynak that scikit-learn ships.

    python examples/flax_digits.py
"""

import argparse
import time
from types import ModuleType
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from sklearn.datasets import load_digits

import blockops.jax.flax

BATCH_SIZE, LEARNING_RATE, TEST_IMAGES = 64, 3e-3, 360


class CNN(nn.Module):
    layers: ModuleType

    @nn.compact
    def __call__(self, x: jax.Array, is_training: bool) -> jax.Array:
        for features, pool in ((32, self.layers.max_pool), (64, self.layers.avg_pool)):
            x = pool(nn.relu(nn.Conv(features, (3, 3))(x)), (2, 2), (2, 2))
            x = self.layers.Dropout(0.25, deterministic=not is_training)(x)
        return nn.Dense(10)(x.reshape(len(x), -1))


def train(layers: ModuleType, images: np.ndarray, labels: np.ndarray, epochs: int) -> tuple[float, float]:
    """Returns the accuracy on images that it has not seen, and the median seconds of a step."""
    model, optimizer = CNN(layers), optax.adam(LEARNING_RATE)

    def loss(weights: Any, x: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        logits = model.apply(weights, x, is_training=True, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    @jax.jit
    def start() -> tuple[Any, Any, jax.Array]:
        weights = model.init(jax.random.key(0), images[:1], is_training=False)
        return weights, optimizer.init(weights), jax.random.key(1)

    @jax.jit
    def step(weights: Any, moments: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> tuple[Any, ...]:
        key, dropout_key = jax.random.split(key)
        updates, moments = optimizer.update(jax.grad(loss)(weights, x, y, dropout_key), moments)
        return optax.apply_updates(weights, updates), moments, key

    state, rng, seconds = start(), np.random.default_rng(0), []
    batches = (len(images) - TEST_IMAGES) // BATCH_SIZE
    for _ in range(epochs):
        for rows in rng.choice(np.arange(TEST_IMAGES, len(images)), (batches, BATCH_SIZE), replace=False):
            began = time.perf_counter()
            state = jax.block_until_ready(step(*state, images[rows], labels[rows]))
            seconds.append(time.perf_counter() - began)
    logits = jax.jit(model.apply, static_argnums=2)(state[0], images[:TEST_IMAGES], False)
    return np.mean(np.argmax(logits, -1) == labels[:TEST_IMAGES]), np.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=30)
    epochs, digits = parser.parse_args().epochs, load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order, ..., None].astype(np.float32) / 16, digits.target[order]
    for name, layers in (("Flax", nn), ("blockops", blockops.jax.flax)):
        accuracy, seconds = train(layers, images, labels, epochs)
        print(f"{name:>8}: {accuracy:.1%} of the test images right, {seconds * 1e3:.2f} ms a step")


if __name__ == "__main__":
    main()
