"""Windows as tables of input positions, from which every pooling is a gather and a reduction."""

import math

import numpy as np

from .._arguments import Shape
from .._arrays import Array
from .._pooling.geometry import Axis, Geometry


def _taps(axis: Axis) -> tuple[Array, Array, Array]:
    """For each (window, tap): its position, whether that is an input, and whether it is input or padding."""
    windows, taps = np.arange(axis.outputs)[:, None], np.arange(axis.kernel)
    if axis.adaptive:
        places = windows * axis.size // axis.outputs + taps
        is_input = places < -(-(windows + 1) * axis.size // axis.outputs)
        return places, is_input, is_input
    places = windows * axis.stride - axis.before + taps * axis.dilation
    return places, (places >= 0) & (places < axis.size), places < axis.size + axis.after


class Windows:
    """Tables of shape (outputs, taps), both flattened in C order over the pooled axes."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        places, is_input, is_padded = np.zeros((1, 1), np.int64), np.ones((1, 1), bool), np.ones((1, 1), bool)
        for axis in geometry.axes:
            own_places, own_is_input, own_is_padded = _taps(axis)
            places = np.kron(places * axis.size, np.ones_like(own_places)) + np.kron(
                np.ones_like(places), own_places
            )
            is_input, is_padded = np.kron(is_input, own_is_input), np.kron(is_padded, own_is_padded)
        first_inputs = np.take_along_axis(places, is_input.argmax(axis=1)[:, None], axis=1)
        # Padding repeats the window's first input, which changes neither a maximum nor its place.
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
