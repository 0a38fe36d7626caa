"""Windows as tables of input positions, from which every pooling is a gather and a reduction."""

import math

import numpy as np

from ._arguments import Array, Shape
from ._geometry import Geometry


def _crossed(operation: np.ufunc, outer: Array, inner: Array) -> Array:
    """The table of two axes, from one of each."""
    pairs: Array = operation(outer[:, None, :, None], inner[:, None, :])
    return pairs.reshape(len(outer) * len(inner), outer.shape[1] * inner.shape[1])


class Windows:
    """Tables of shape (outputs, taps), both flattened in C order over the pooled axes."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        places, is_input, is_padded = np.zeros((1, 1), np.int64), np.ones((1, 1), bool), np.ones((1, 1), bool)
        for axis, own in zip(geometry.pooled, geometry.taps, strict=True):
            places = _crossed(np.add, places * geometry.input_shape[axis], own.places)
            is_input = _crossed(np.logical_and, is_input, own.is_input)
            is_padded = _crossed(np.logical_and, is_padded, own.is_padded)
        first_inputs = np.take_along_axis(places, is_input.argmax(axis=1)[:, None], axis=1)
        # Padding repeats the window's first input, which changes neither an extreme nor its place.
        self.places = np.where(is_input, places, first_inputs)
        self.is_input, self.is_padded = is_input, is_padded

    def gather(self, x: Array) -> Array:
        """Shape (before, after, outputs, taps)."""
        return flatten(x, self.geometry.pooled)[..., self.places]

    def to_output(self, flat: Array) -> Array:
        return unflatten(flat, self.geometry.output_shape)

    def add_to_input(self, terms: Array) -> Array:
        """Sums terms of shape (before, after, outputs, taps) at their input positions."""
        return scatter_add(
            np.where(self.is_input, terms, 0), self.places, self.geometry.input_shape, self.geometry.pooled
        )


def flatten(x: Array, pooled: range) -> Array:
    """Shape (axes before, axes after, pooled axes), each flattened."""
    parts = x.shape[: pooled.start], x.shape[pooled.start : pooled.stop], x.shape[pooled.stop :]
    return x.reshape([math.prod(part) for part in parts]).swapaxes(1, 2)


def unflatten(flat: Array, shape: Shape) -> Array:
    return flat.swapaxes(1, 2).reshape(shape)


def scatter_add(terms: Array, places: Array, shape: Shape, pooled: range) -> Array:
    """A float64 array of `shape`, from terms of shape (before, after, ...) and their pooled positions."""
    before, after = terms.shape[:2]
    size = math.prod(shape[pooled.start : pooled.stop])
    starts = (np.arange(before * after) * size).reshape(before, after, *[1] * (terms.ndim - 2))
    sums = np.bincount(
        np.broadcast_to(starts + places, terms.shape).ravel(), terms.ravel(), before * after * size
    )
    return unflatten(sums.reshape(before, after, size), shape)
