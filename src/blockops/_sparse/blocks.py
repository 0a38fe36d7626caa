"""The public container of sparse blocks."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.arguments import Shape, integer, iterated, show
from .._core.arrays import Array, as_comparables, in_native_order
from .._core.formats import FORMAT_VERSION, check_format
from .structure import Rows, Structure

PerBlock = Sequence[ArrayLike | None] | None


class Block(NamedTuple):
    """Views of one block. `default` and `grad_sum` have the shape of a row, or are None."""

    rows: Array
    values: Array
    default: Array | None
    grad_sum: Array | None


class RowPerBlock(NamedTuple):
    """One packed row a block. Blocks that were given none hold zeros."""

    packed: Array
    is_given: Array


def _as_dtype(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """An array must have the blocks' dtype. Python's numbers take it, if they fit."""
    array, is_exact = in_native_order(as_comparables(name, value)), dtype.kind in "biu"
    if array.dtype == dtype:
        return array
    if isinstance(value, np.ndarray) or (is_exact and array.dtype.kind not in "biu"):
        raise TypeError(f"{name} has dtype {array.dtype}, but the blocks have dtype {dtype}")
    converted = array.astype(dtype)
    if is_exact and (converted != array).any():
        raise ValueError(f"{name} holds {show(value)}, which is out of range for the blocks' dtype {dtype}")
    return converted


def _one_each(name: str, given: Any, count: int) -> list[Any]:
    entries = list(islice(iterated(name, given), count + 1))
    if len(entries) != count:
        got = len(given) if isinstance(given, Sized) else len(entries) if len(entries) < count else "more"
        raise ValueError(f"{name} must have one entry for each of {count} blocks, got {got}")
    return entries


def _pack_rows(name: str, given: PerBlock, structure: Structure, dtype: np.dtype[Any]) -> RowPerBlock | None:
    if given is None:
        return None
    given = _one_each(name, given, len(structure.rows))
    packed = np.zeros(structure.width, dtype)
    for j, row in enumerate(given):
        if row is None:
            continue
        array, shape = _as_dtype(f"{name}[{j}]", row, dtype), structure.row_shape(j)
        try:
            packed[structure.columns[j] : structure.columns[j + 1]].reshape(shape)[...] = array
        except ValueError:
            raise ValueError(
                f"{name}[{j}] of shape {array.shape} does not broadcast to a row, {shape}"
            ) from None
    is_given = np.array([row is not None for row in given], bool)
    return RowPerBlock(packed, is_given) if is_given.any() else None


def _pack(rows: Rows, values: Iterable[ArrayLike], defaults: PerBlock, grad_sums: PerBlock) -> "SparseBlocks":
    packed, *shapes = _kernels.pack_values(_one_each("values", values, len(rows)), rows.counts)
    structure, dtype = Structure(rows, *shapes), packed.dtype
    extras = (
        _pack_rows("defaults", defaults, structure, dtype),
        _pack_rows("grad_sums", grad_sums, structure, dtype),
    )
    return SparseBlocks._assemble(structure, packed, *extras)


class SparseBlocks:
    """A batch of blocks that each store only some of its rows, packed in one buffer.

    >>> blocks = SparseBlocks.from_blocks(3, [([2], [[1.0, 2.0]]), ([0, 1], [[3.0], [4.0]])])
    >>> blocks.to_dense()
    array([[0., 0., 3.],
           [0., 0., 4.],
           [1., 2., 0.]])
    """

    __slots__ = ("_defaults", "_grad_sums", "_structure", "_values")

    _structure: Structure
    _values: Array
    _defaults: RowPerBlock | None
    _grad_sums: RowPerBlock | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a SparseBlocks with SparseBlocks.from_blocks(batch_size, blocks)")

    @staticmethod
    def _assemble(
        structure: Structure, values: Array, defaults: RowPerBlock | None, grad_sums: RowPerBlock | None
    ) -> "SparseBlocks":
        self = object.__new__(SparseBlocks)
        self._structure, self._values, self._defaults, self._grad_sums = (
            structure,
            values,
            defaults,
            grad_sums,
        )
        return self

    @staticmethod
    def from_blocks(
        batch_size: int,
        blocks: Iterable[tuple[ArrayLike, ArrayLike]],
        *,
        defaults: PerBlock = None,
        grad_sums: PerBlock = None,
    ) -> "SparseBlocks":
        """Copies `(rows, values)` pairs into one batch.

        Parameters
        ----------
        batch_size : int
            The number of rows, absent ones included.
        blocks : iterable of (rows, values)
            `rows` are distinct, 0-based and in any order. `values` has shape `(len(rows), width)`
            or `(len(rows), time, features)`.
        defaults : an array or None for each block, optional
            The value of a block's absent rows. None is zero.
        grad_sums : an array or None for each block, optional
            On a gradient, the sum over all the batch's rows, absent ones included.
        """
        rows, values = _kernels.split_pairs(iterated("blocks", blocks))
        return _pack(Rows(batch_size, rows), values, defaults, grad_sums)

    def with_values(
        self, values: Iterable[ArrayLike], *, defaults: PerBlock = None, grad_sums: PerBlock = None
    ) -> "SparseBlocks":
        """Other values, of any width and dtype, on the same rows, which are not checked again."""
        return _pack(self._structure.rows, values, defaults, grad_sums)

    @property
    def batch_size(self) -> int:
        """The number of rows, absent ones included."""
        return self._structure.rows.batch_size

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self._values.dtype

    @property
    def shape(self) -> Shape:
        """The shape of `to_dense()`."""
        return self.batch_size, self._structure.width

    @property
    def values(self) -> Array:
        """All stored values as one flat, writable view, block after block."""
        return self._values[:]

    @values.setter
    def values(self, values: ArrayLike) -> None:
        array = _as_dtype("values", values, self.dtype)
        if array.shape not in ((), self._values.shape):
            raise ValueError(f"values must have shape {self._values.shape}, got {array.shape}")
        self._values[...] = array

    if not TYPE_CHECKING:  # or type checkers would take the blocks for an array

        def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
            raise TypeError(
                "sparse blocks go only to dropout, temporal_max_pool and their backward passes; "
                "to_dense() makes an array"
            )

    def __len__(self) -> int:
        return len(self._structure.rows)

    def __getitem__(self, j: int) -> Block:
        j, structure = integer("the block index", j), self._structure
        if not -len(self) <= j < len(self):
            raise IndexError(f"block {j} is out of range for {len(self)} blocks")
        j %= len(self)
        rows, shape = structure.rows.of_block(j), structure.row_shape(j)

        def row(extra: RowPerBlock | None) -> Array | None:
            if extra is None or not extra.is_given[j]:
                return None
            return extra.packed[structure.columns[j] : structure.columns[j + 1]].reshape(shape)

        values = self._values[structure.starts[j] : structure.starts[j + 1]].reshape(len(rows), *shape)
        return Block(rows, values, row(self._defaults), row(self._grad_sums))

    def __iter__(self) -> Iterator[Block]:
        return (self[j] for j in range(len(self)))

    def to_dense(self) -> Array:
        """`(batch_size, total width)`: the flattened blocks side by side, absent rows at their default."""
        dense, columns = np.zeros(self.shape, self.dtype), self._structure.columns
        if self._defaults is not None:
            dense[...] = self._defaults.packed
        for block, start, end in zip(self, columns[:-1], columns[1:], strict=True):
            dense[block.rows, start:end] = block.values.reshape(len(block.rows), end - start)
        return dense

    def __repr__(self) -> str:
        sizes = f"batch_size={self.batch_size}, blocks={len(self)}, values={self._values.size}"
        return f"SparseBlocks({sizes}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "batch_size": self.batch_size,
            "blocks": [tuple(b) for b in self],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        rows, values, defaults, grad_sums = (
            [block[field] for block in state["blocks"]] for field in range(4)
        )
        other = _pack(Rows(state["batch_size"], rows), values, defaults, grad_sums)
        for name in self.__slots__:
            setattr(self, name, getattr(other, name))


def require_blocks(name: str, value: Any) -> SparseBlocks:
    if not isinstance(value, SparseBlocks):
        raise TypeError(f"{name} must be a SparseBlocks, got {type(value).__name__} {show(value)}")
    return value
