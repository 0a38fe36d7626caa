"""Trains a DeepPep-style network on sparse blocks, then resumes it from a checkpoint to the same bits.

The network predicts the probability that a peptide was identified from where it lies in each protein.
A batch row is a peptide, and a block is a protein, which stores rows only for the peptides it contains.

    python examples/deeppep.py FOLDER

FOLDER holds `db.fasta` (protein sequences) and `identification.tsv` (peptide, protein, probability).
The method, and data sets in this form such as Sigma49, come from DeepPep by Kim, Eetemadi and
Tagkopoulos (2017): https://github.com/IBPA/DeepPep, under the Apache License 2.0.
"""

import argparse
import hashlib
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

import blockops as bo

FEATURES = 1, 5, 10, 15, 20
WINDOW, STRIDE, POOLING_WINDOW, DROP_PROBABILITY = 8, 3, 3, 0.2
LEARNING_RATE, MEAN_DECAY, SQUARE_DECAY = 0.01, 0.9, 0.999


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    # A header may be in any encoding, and is not used.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def read_proteins(path: Path) -> list[str]:
    proteins: list[list[str]] = []
    for number, line in numbered_lines(path):
        if line.startswith(">"):
            proteins.append([])
        elif proteins:
            proteins[-1].append(line.upper())
        else:
            raise ValueError(f"{path}, line {number}: expected a header that starts with '>'")
    return ["".join(lines) for lines in proteins]


def read_peptides(path: Path) -> dict[str, float]:
    """Each distinct peptide, with the highest probability that it is listed with."""
    peptides: dict[str, float] = {}
    for number, line in numbered_lines(path):
        try:
            sequence, _protein, field = line.split("\t")
            probability = float(field)
        except ValueError:
            raise ValueError(
                f"{path}, line {number}: expected a peptide, a protein and a probability, got {line!r}"
            ) from None
        if not 0 <= probability <= 1:
            raise ValueError(f"{path}, line {number}: the probability {field} is not between 0 and 1")
        peptide = sequence.strip().upper()
        peptides[peptide] = max(probability, peptides.get(peptide, 0))
    return peptides


def places_of(peptide: str, protein: str) -> np.ndarray:
    places = np.zeros((len(protein), 1), np.float32)
    start = -1
    while (start := protein.find(peptide, start + 1)) >= 0:
        places[start : start + len(peptide)] = 1
    return places


def load(folder: Path) -> tuple[bo.SparseBlocks, np.ndarray]:
    """The batch of all peptides, and their probabilities."""
    probabilities = read_peptides(folder / "identification.tsv")
    peptides, blocks = list(probabilities), []
    for protein in read_proteins(folder / "db.fasta"):
        if rows := [row for row, peptide in enumerate(peptides) if peptide in protein]:
            blocks.append((rows, np.stack([places_of(peptides[row], protein) for row in rows])))
    if not blocks:
        raise ValueError(f"no protein in {folder / 'db.fasta'} contains any of {len(peptides)} peptides")
    targets = np.array(list(probabilities.values()), np.float32)
    return bo.SparseBlocks.from_blocks(len(peptides), blocks), targets


def convolved_length(length: int) -> int:
    """The last window is filled with zeros, so that no sequence is too short and no end is lost."""
    return math.ceil(max(length - WINDOW, 0) / STRIDE) + 1


def padded_length(length: int) -> int:
    return (convolved_length(length) - 1) * STRIDE + WINDOW


def windows_of(values: np.ndarray) -> np.ndarray:
    """(rows, time, features) as (rows, windows, features * WINDOW)."""
    rows, length, features = values.shape
    padded = np.zeros((rows, padded_length(length), features), values.dtype)
    padded[:, :length] = values
    return sliding_window_view(padded, WINDOW, axis=1)[:, ::STRIDE].reshape(rows, -1, features * WINDOW)


def windows_backward(grad: np.ndarray, length: int) -> np.ndarray:
    rows, count, _ = grad.shape
    taps = grad.reshape(rows, count, -1, WINDOW)
    padded = np.zeros((rows, padded_length(length), taps.shape[2]), grad.dtype)
    for tap in range(WINDOW):
        padded[:, tap : tap + count * STRIDE : STRIDE] += taps[..., tap]
    return padded[:, :length]


class Stage:
    """Convolution, ReLU, pooling and dropout. Without a bias, absent rows stay zero and need no work."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, key: bo.Key) -> None:
        taps = inputs * WINDOW
        self.weight = rng.standard_normal((taps, outputs), np.float32) * (2 / taps) ** 0.5
        self.pooling = bo.SparseBlockTemporalMaxPooling(POOLING_WINDOW, relax=True)
        self.dropout = bo.SparseBlockDropout(DROP_PROBABILITY, seed=key)

    def output_length(self, length: int) -> int:
        return self.pooling.output_shape((convolved_length(length), 1))[0]

    def forward(self, x: bo.SparseBlocks) -> bo.SparseBlocks:
        self.lengths = [block.values.shape[1] for block in x]
        self.windows = [windows_of(block.values) for block in x]
        activations = x.with_values([np.maximum(windows @ self.weight, 0) for windows in self.windows])
        self.is_active = activations.values > 0
        return self.dropout(self.pooling(activations))

    def backward(self, grad: bo.SparseBlocks) -> tuple[bo.SparseBlocks, np.ndarray]:
        """The gradients of the input and of the weight."""
        grad = self.pooling.backward(self.dropout.backward(grad))
        grad.values[~self.is_active] = 0
        weight_grad, input_grads = np.zeros_like(self.weight), []
        for block, windows, length in zip(grad, self.windows, self.lengths, strict=True):
            weight_grad += np.tensordot(windows, block.values, ((0, 1), (0, 1)))
            input_grads.append(windows_backward(block.values @ self.weight.T, length))
        return grad.with_values(input_grads), weight_grad


class Network:
    """Four stages, then one linear layer over all proteins and a sigmoid."""

    def __init__(self, batch: bo.SparseBlocks, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.stages = [
            Stage(FEATURES[i], FEATURES[i + 1], rng, bo.Key(seed, stream=i)) for i in range(len(FEATURES) - 1)
        ]
        lengths = [block.values.shape[1] for block in batch]
        for stage in self.stages:
            lengths = [stage.output_length(length) for length in lengths]
        self.readouts = [0.1 * rng.standard_normal((n, FEATURES[-1]), np.float32) for n in lengths]
        self.bias = np.zeros(1, np.float32)
        self.weights = [*(stage.weight for stage in self.stages), *self.readouts, self.bias]
        self.layers = [layer for stage in self.stages for layer in (stage.pooling, stage.dropout)]

    def loss_and_gradients(
        self, batch: bo.SparseBlocks, targets: np.ndarray
    ) -> tuple[float, list[np.ndarray]]:
        """The mean squared error, and its gradient for each of `weights`."""
        for stage in self.stages:
            batch = stage.forward(batch)
        logits = np.repeat(self.bias, batch.batch_size)
        for block, readout in zip(batch, self.readouts, strict=True):
            logits[block.rows] += np.tensordot(block.values, readout)
        predictions = (1 + np.tanh(logits / 2)) / 2
        errors = predictions - targets

        logit_grad = 2 / len(targets) * errors * predictions * (1 - predictions)
        gradients = [np.tensordot(logit_grad[block.rows], block.values, 1) for block in batch]
        gradients.append(logit_grad.sum(keepdims=True))
        grad = batch.with_values(
            np.multiply.outer(logit_grad[block.rows], readout)
            for block, readout in zip(batch, self.readouts, strict=True)
        )
        for stage in reversed(self.stages):
            grad, weight_grad = stage.backward(grad)
            gradients.insert(0, weight_grad)
        return float(np.mean(errors**2)), gradients


class Training:
    """A network, and the state of Adam on it."""

    def __init__(self, batch: bo.SparseBlocks, targets: np.ndarray, seed: int) -> None:
        self.batch, self.targets, self.network = batch, targets, Network(batch, seed)
        self.means = [np.zeros_like(weight) for weight in self.network.weights]
        self.squares = [np.zeros_like(weight) for weight in self.network.weights]
        self.steps = 0

    def step(self) -> float:
        """Updates the weights, and returns the loss before that."""
        loss, gradients = self.network.loss_and_gradients(self.batch, self.targets)
        self.steps += 1
        rate = LEARNING_RATE * math.sqrt(1 - SQUARE_DECAY**self.steps) / (1 - MEAN_DECAY**self.steps)
        for weight, mean, square, gradient in zip(
            self.network.weights, self.means, self.squares, gradients, strict=True
        ):
            mean += (1 - MEAN_DECAY) * (gradient - mean)
            square += (1 - SQUARE_DECAY) * (gradient**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
        return loss

    def _arrays(self) -> list[np.ndarray]:
        return [*self.network.weights, *self.means, *self.squares]

    def save(self, path: Path) -> None:
        state = {"steps": self.steps, "layers": [layer.state_dict() for layer in self.network.layers]}
        np.savez(path, *self._arrays(), state=json.dumps(state))

    def resume(self, path: Path) -> None:
        with np.load(path) as saved:
            for place, array in enumerate(self._arrays()):
                array[...] = saved[f"arr_{place}"]
            state = json.loads(saved["state"].item())
        self.steps = state["steps"]
        for layer, layer_state in zip(self.network.layers, state["layers"], strict=True):
            layer.load_state_dict(layer_state)

    def weights_hash(self) -> str:
        return hashlib.sha256(b"".join(weight.tobytes() for weight in self.network.weights)).hexdigest()


def run_until(training: Training, steps: int) -> None:
    while training.steps < steps:
        loss = training.step()
        if training.steps in (1, steps) or training.steps % 10 == 0:
            print(f"step {training.steps:>4}  loss {loss:.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=100, help="passes over the data (default: 100)")
    arguments = parser.parse_args()
    if arguments.steps < 2:
        parser.error(f"--steps must be at least 2, got {arguments.steps}")
    try:
        batch, targets = load(arguments.folder)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{batch.batch_size} peptides, {len(batch)} proteins, {batch.values.size} stored values")
    print(f"Always predicting the mean would give a loss of {targets.var():.5f}")

    # BLAS may add in another order on more threads, and a run may be resumed with another number of them.
    with threadpool_limits(1, user_api="blas"), tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder) / "checkpoint.npz"
        unbroken = Training(batch, targets, seed=0)
        run_until(unbroken, arguments.steps // 2)
        unbroken.save(checkpoint)
        run_until(unbroken, arguments.steps)

        # With another seed, whatever the checkpoint lacked would show.
        resumed = Training(batch, targets, seed=1)
        resumed.resume(checkpoint)
        print(f"Resuming a new network from the checkpoint of step {resumed.steps}")
        run_until(resumed, arguments.steps)

    is_same = resumed.weights_hash() == unbroken.weights_hash()
    print(f"Weights: {unbroken.weights_hash()[:12]} unbroken, {resumed.weights_hash()[:12]} resumed")
    print(f"Same weights, bit for bit, after resuming: {is_same}")
    if not is_same:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
