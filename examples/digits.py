"""Trains a small NumPy network with blockops' dropout and temporal max pooling on handwritten digits.

It trains on one thread and on all, which gives the same weights to the bit, and then once more with
those two layers written in NumPy. The data is the UCI set of 8 x 8 digits by E. Alpaydin and
C. Kaynak that scikit-learn ships. An image is read as a sequence of eight rows.

    make demo
"""

import argparse
import hashlib
import time
from collections.abc import Callable
from typing import NamedTuple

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


class NumpyDropout(bo.Layer):
    """The fast NumPy form: float32 draws from a generator made beforehand, and a stored bool mask."""

    def __init__(self, p: float, seed: np.random.SeedSequence) -> None:
        self.p, self.scale, self.rng = p, np.float32(1 / (1 - p)), np.random.default_rng(seed)

    def forward(self, x: np.ndarray) -> np.ndarray:
        if not self.training:
            return x
        self.kept = self.rng.random(x.shape, np.float32) >= self.p
        return self._apply(x, out=None)

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return self._apply(grad, out=grad)

    def _apply(self, x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        result = np.multiply(x, self.kept, out=out)
        result *= self.scale
        return result


class NumpyPairPooling(bo.Layer):
    """Max pooling for a window of 2 alone, which spares NumPy its slow `argmax` over a short axis."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.first_wins = x[:, 0::2] >= x[:, 1::2]
        return np.maximum(x[:, 0::2], x[:, 1::2])

    def backward(self, grad: np.ndarray) -> np.ndarray:
        result = np.empty((len(grad), 2 * grad.shape[1], grad.shape[2]), grad.dtype)
        np.multiply(grad, self.first_wins, out=result[:, 0::2])
        np.subtract(grad, result[:, 0::2], out=result[:, 1::2])
        return result


class Linear(bo.Layer):
    """Multiplies the last `input_axes` axes by its weights, which backward moves by SGD with momentum."""

    def __init__(self, inputs: int, outputs: int, seed: np.random.SeedSequence, input_axes: int = 1) -> None:
        self.weights = (
            np.random.default_rng(seed).standard_normal((inputs, outputs), np.float32) * inputs**-0.5
        )
        self.velocity, self.input_axes = np.zeros_like(self.weights), input_axes

    def forward(self, x: np.ndarray) -> np.ndarray:
        if bo.is_grad_enabled():
            self.x = x
        return (x.reshape(-1, len(self.weights)) @ self.weights).reshape(*x.shape[: -self.input_axes], -1)

    def backward(self, grad: np.ndarray) -> np.ndarray:
        grad = grad.reshape(-1, grad.shape[-1])
        input_grad = (grad @ self.weights.T).reshape(self.x.shape)
        self.velocity *= MOMENTUM
        self.velocity += self.x.reshape(len(grad), -1).T @ grad
        self.weights -= LEARNING_RATE * self.velocity
        return input_grad


class ReLU(bo.Layer):
    def forward(self, x: np.ndarray) -> np.ndarray:
        if bo.is_grad_enabled():
            self.is_positive = x > 0
        return np.maximum(x, 0)

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return grad * self.is_positive


class InPlaceDropout(bo.Dropout):
    """Overwrites the gradient, which nothing else needs."""

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return super().backward(grad, out=grad)


class Timed(bo.Sequential):
    """Adds up the time that its layers take in training."""

    seconds = 0.0

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._timed(super().forward, x)

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return self._timed(super().backward, grad)

    def _timed(self, run: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        result = run(array)
        self.seconds += (time.perf_counter() - start) * self.training
        return result


def make_network(pooling: bo.Layer, dropout_type: Callable[..., bo.Layer]) -> bo.Sequential:
    """Convolution over rows, ReLU, max pooling, dropout and a linear layer."""
    seeds = np.random.SeedSequence(0).spawn(3)
    return bo.Sequential(
        Linear(WINDOW * ROWS, FEATURES, seeds[0]),
        ReLU(),
        Timed(pooling, dropout_type(DROP_PROBABILITY, seed=seeds[1])),
        Linear(ROWS // 2 * FEATURES, CLASSES, seeds[2], input_axes=2),
    )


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


def train(network: bo.Sequential, training: Digits, test: Digits, epochs: int) -> Outcome:
    rng, start = np.random.default_rng(1), time.perf_counter()
    for _ in range(epochs):
        order = rng.permutation(len(training.labels))
        for batch in np.array_split(order, len(order) // BATCH_SIZE):
            logits = network(training.windows[batch])
            network.backward(cross_entropy_gradient(logits, training.labels[batch]))
    seconds = time.perf_counter() - start
    with bo.no_grad():
        accuracy = float(np.mean(network.eval()(test.windows).argmax(axis=1) == test.labels))
    first, _, timed, last = network
    weights_hash = hashlib.sha256(first.weights.tobytes() + last.weights.tobytes()).hexdigest()
    return Outcome(accuracy, weights_hash, timed.seconds, seconds)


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
            network = make_network(bo.TemporalMaxPooling(2), InPlaceDropout)
            label = f"blockops, {threads} thread{'s' * (threads > 1)}"
            ours.append(report(label, train(network, training, test, epochs)))
        network = make_network(NumpyPairPooling(), NumpyDropout)
        baseline = report("NumPy (other masks)", train(network, training, test, epochs))

    on_one, on_all = (baseline.layer_seconds / outcome.layer_seconds for outcome in ours)
    print(f"\nNumPy's time in these layers over ours: {on_one:.1f} on one thread, {on_all:.1f} on all")
    is_same = ours[0].weights_hash == ours[1].weights_hash
    print(f"Same weights, bit for bit, on one thread and on all: {is_same}")
    if not is_same:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
