"""Trains a small NumPy network with blockops' dropout and temporal max pooling on handwritten digits.

It trains on one thread and on all, which gives the same weights to the bit, and then once more with
those two layers written in NumPy. The data is the UCI set of 8 x 8 digits by E. Alpaydin and
C. Kaynak that scikit-learn ships. An image is read as a sequence of eight rows.

    make demo
"""

import argparse
import hashlib
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import blockops as bo

ROWS, WINDOW, FEATURES, CLASSES = 8, 3, 256, 10
DROP_PROBABILITY = 0.3
BATCH_SIZE, LEARNING_RATE, MOMENTUM = 128, 0.1, 0.9
TEST_IMAGES = 360


class Digits(NamedTuple):
    windows: np.ndarray  # (images, ROWS, pixels of each row and its neighbours)
    labels: np.ndarray


class Outcome(NamedTuple):
    accuracy: float
    weights_hash: str
    layer_seconds: float
    total_seconds: float


class NumpyDropout:
    """The fast NumPy form: float32 draws from a generator made beforehand, and a stored bool mask."""

    def __init__(self, p: float, seed: int) -> None:
        self.p, self.scale, self.rng = p, np.float32(1 / (1 - p)), np.random.default_rng(seed)

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.kept = self.rng.random(x.shape, np.float32) >= self.p
        return self.backward(x)

    def backward(self, grad: np.ndarray) -> np.ndarray:
        result = grad * self.kept
        result *= self.scale
        return result


class NumpyPairPooling:
    """Max pooling for a window of 2 alone, which spares NumPy its slow `argmax` over a short axis."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.first_wins = x[:, 0::2] >= x[:, 1::2]
        return np.maximum(x[:, 0::2], x[:, 1::2])

    def backward(self, grad: np.ndarray) -> np.ndarray:
        result = np.empty((len(grad), 2 * grad.shape[1], grad.shape[2]), grad.dtype)
        np.multiply(grad, self.first_wins, out=result[:, 0::2])
        np.subtract(grad, result[:, 0::2], out=result[:, 1::2])
        return result


class Network:
    """Convolution over rows, ReLU, max pooling, dropout and a linear layer."""

    def __init__(self, pooling: Any, dropout: Any) -> None:
        rng = np.random.default_rng(0)
        shapes = (WINDOW * ROWS, FEATURES), (ROWS // 2 * FEATURES, CLASSES)
        self.weights = [rng.standard_normal(shape, np.float32) * shape[0] ** -0.5 for shape in shapes]
        self.velocities = [np.zeros_like(weight) for weight in self.weights]
        self.pooling, self.dropout = pooling, dropout
        self.layer_seconds = 0.0

    def _activations(self, windows: np.ndarray) -> np.ndarray:
        convolved = windows.reshape(-1, WINDOW * ROWS) @ self.weights[0]
        return np.maximum(convolved, 0).reshape(-1, ROWS, FEATURES)

    def predict(self, windows: np.ndarray) -> np.ndarray:
        pooled = self.pooling.forward(self._activations(windows))
        return (pooled.reshape(len(windows), -1) @ self.weights[1]).argmax(axis=1)

    def train_on(self, windows: np.ndarray, labels: np.ndarray) -> None:
        activations = self._activations(windows)
        start = time.perf_counter()
        dropped = self.dropout.forward(self.pooling.forward(activations))
        self.layer_seconds += time.perf_counter() - start

        features = dropped.reshape(len(labels), -1)
        logit_grad = cross_entropy_gradient(features @ self.weights[1], labels)
        dropped_grad = (logit_grad @ self.weights[1].T).reshape(dropped.shape)
        start = time.perf_counter()
        activation_grad = self.pooling.backward(self.dropout.backward(dropped_grad))
        self.layer_seconds += time.perf_counter() - start

        convolved_grad = (activation_grad * (activations > 0)).reshape(-1, FEATURES)
        gradients = windows.reshape(-1, WINDOW * ROWS).T @ convolved_grad, features.T @ logit_grad
        for weight, velocity, gradient in zip(self.weights, self.velocities, gradients, strict=True):
            velocity *= MOMENTUM
            velocity += gradient
            weight -= LEARNING_RATE * velocity


def cross_entropy_gradient(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    gradient = np.exp(logits - logits.max(axis=1, keepdims=True))
    gradient /= gradient.sum(axis=1, keepdims=True)
    gradient[np.arange(len(labels)), labels] -= 1
    return gradient / len(labels)


def load_training_and_test_sets() -> tuple[Digits, Digits]:
    digits = load_digits()
    images = np.pad(digits.images.astype(np.float32) / 16, [(0, 0), (WINDOW // 2,) * 2, (0, 0)])
    windows = sliding_window_view(images, WINDOW, axis=1).reshape(len(images), ROWS, -1)
    test, training = np.split(np.random.default_rng(0).permutation(len(images)), [TEST_IMAGES])
    return Digits(windows[training], digits.target[training]), Digits(windows[test], digits.target[test])


def train(network: Network, training: Digits, test: Digits, epochs: int) -> Outcome:
    rng, start = np.random.default_rng(1), time.perf_counter()
    for _ in range(epochs):
        order = rng.permutation(len(training.labels))
        for batch in np.array_split(order, len(order) // BATCH_SIZE):
            network.train_on(training.windows[batch], training.labels[batch])
    seconds = time.perf_counter() - start
    accuracy = float(np.mean(network.predict(test.windows) == test.labels))
    weights_hash = hashlib.sha256(b"".join(weight.tobytes() for weight in network.weights)).hexdigest()
    return Outcome(accuracy, weights_hash, network.layer_seconds, seconds)


def report(label: str, outcome: Outcome) -> Outcome:
    times = f"{outcome.layer_seconds * 1e3:>17.0f} ms{outcome.total_seconds * 1e3:>9.0f} ms"
    print(f"{label:<22}{outcome.accuracy:>8.1%}  {outcome.weights_hash[:12]:<12}{times}")
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=30, help="passes over the data (default: 30)")
    epochs = parser.parse_args().epochs
    if epochs < 1:
        parser.error(f"--epochs must be at least 1, got {epochs}")

    training, test = load_training_and_test_sets()
    print(
        f"{len(training.labels)} training and {len(test.labels)} test images, {epochs} epochs, {bo.isa()}\n"
    )
    print(f"{'layers':<22}accuracy  {'weights':<12}{'pooling + dropout':>20}{'whole run':>12}")
    ours = []
    # BLAS may add in another order on more threads, so only blockops' thread count varies.
    with threadpool_limits(1, user_api="blas"):
        for threads in (1, bo.get_num_threads()):
            bo.set_num_threads(threads)
            network = Network(bo.TemporalMaxPooling(2), bo.Dropout(DROP_PROBABILITY, seed=42))
            label = f"blockops, {threads} thread{'s' * (threads > 1)}"
            ours.append(report(label, train(network, training, test, epochs)))
        network = Network(NumpyPairPooling(), NumpyDropout(DROP_PROBABILITY, seed=42))
        baseline = report("NumPy (other masks)", train(network, training, test, epochs))

    on_one, on_all = (baseline.layer_seconds / outcome.layer_seconds for outcome in ours)
    print(f"\nNumPy's time in these layers over ours: {on_one:.1f} on one thread, {on_all:.1f} on all")
    is_same = ours[0].weights_hash == ours[1].weights_hash
    print(f"Same weights, bit for bit, on one thread and on all: {is_same}")
    if not is_same:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
