"""Which rows a sparse batch stores, and the shapes of its blocks. Checked once, then immutable."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, integer
from .._core.arrays import Array


def _offsets(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def _read_only(array: Array) -> Array:
    # Over bytes, so that the flag cannot be set back.
    return np.frombuffer(array.tobytes(), np.int64)


def _are_same(table: Array, other: Array) -> bool:
    return table is other or table.tobytes() == other.tobytes()


class Rows:
    """The stored rows of every block, end to end."""

    def __init__(self, batch_size: Any, rows_of_blocks: Sequence[Any]) -> None:
        self.batch_size = integer("batch_size", batch_size, 0, _kernels.MAX_ELEMENTS)
        self.counts, self.numbers = map(_read_only, _kernels.pack_rows(rows_of_blocks, self.batch_size))
        self.offsets = _offsets(self.counts)

    @cached_property
    def blocks(self) -> Array:
        """The block of each stored row."""
        return np.repeat(np.arange(len(self)), self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def of_block(self, j: int) -> Array:
        return self.numbers[self.offsets[j] : self.offsets[j + 1]]

    def matches(self, other: "Rows") -> bool:
        return self is other or (
            self.batch_size == other.batch_size
            and _are_same(self.counts, other.counts)
            and _are_same(self.numbers, other.numbers)
        )


class Structure:
    """Rows, and the shape of one row of each block: `(length,)` or `(length, features)`."""

    def __init__(self, rows: Rows, lengths: Array, features: Array, has_features: Array) -> None:
        self.rows, self.lengths, self.features, self.has_features = rows, lengths, features, has_features
        self.native = _kernels.Blocks(rows.counts, lengths, features)
        self.widths = lengths * features
        self.columns = _offsets(self.widths)
        self.starts = _offsets(self.widths * rows.counts)
        self.width, self.size = int(self.columns[-1]), int(self.starts[-1])

    @classmethod
    def of_shapes(cls, rows: Rows, row_shapes: Sequence[Shape]) -> "Structure":
        table = np.array(
            [(shape[0], math.prod(shape[1:]), len(shape) == 2) for shape in row_shapes], np.int64
        ).reshape(-1, 3)
        return cls(rows, table[:, 0], table[:, 1], table[:, 2])

    def pooled(self, kernel: int, stride: int) -> "Structure":
        return Structure(
            self.rows, self.native.pooled_lengths(kernel, stride), self.features, self.has_features
        )

    def row_shape(self, j: int) -> Shape:
        return (int(self.lengths[j]), int(self.features[j]))[: 1 + self.has_features[j]]

    @cached_property
    def one_row_each(self) -> _kernels.Blocks:
        """The shapes of the defaults and of the gradient sums."""
        return _kernels.Blocks(np.ones_like(self.lengths), self.lengths, self.features)

    def matches(self, other: "Structure") -> bool:
        return self is other or (
            self.rows.matches(other.rows)
            and _are_same(self.lengths, other.lengths)
            and _are_same(self.features, other.features)
            and _are_same(self.has_features, other.has_features)
        )

    def runs(self, row_starts: Array) -> _kernels.Runs:
        """Places each stored row in the mask stream, given where its row of the dense array starts."""
        blocks = self.rows.blocks
        return _kernels.Runs(_offsets(self.widths[blocks]), row_starts + self.columns[blocks])

    @cached_property
    def dense_runs(self) -> _kernels.Runs:
        return self.runs(self.rows.numbers * self.width)
