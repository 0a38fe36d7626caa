"""Boxes of a chunked array: a range of positions on each axis."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.arguments import Shape
from .._core.arrays import Array
from .._operations.gaps import masked_like

Box = tuple[range, ...]
Chunks = tuple[Shape, ...]
Index = tuple[int, ...]


def shape_of(box: Box) -> Shape:
    return tuple(len(span) for span in box)


def size_of(box: Box) -> int:
    return math.prod(shape_of(box))


def common(one: Box, other: Box) -> Box:
    starts = [max(a.start, b.start) for a, b in zip(one, other, strict=True)]
    return tuple(
        range(start, max(start, min(a.stop, b.stop))) for start, a, b in zip(starts, one, other, strict=True)
    )


def within(part: Box, whole: Box) -> tuple[slice, ...]:
    """Selects `part` from the array that holds `whole`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))


def unmasked(chunk: Any) -> Array:
    """The `meta` of a Dask array need not show that its chunks are masked arrays."""
    array = np.asanyarray(chunk)
    if np.ma.is_masked(array):
        raise TypeError("a chunk of the input holds masked elements; fill them with dask.array.ma.filled")
    return np.asarray(array)


def assemble(box: Box, dtype: np.dtype[Any], boxes: list[Box], *chunks: Any) -> Array:
    """The values in `box`, from chunks that hold disjoint `boxes`. What none holds is zero."""
    parts, arrays = [common(box, held) for held in boxes], [unmasked(chunk) for chunk in chunks]
    if parts == [box]:
        return np.asarray(arrays[0][within(box, boxes[0])])
    allocate = np.empty_like if sum(map(size_of, parts)) == size_of(box) else np.zeros_like
    largest = max(arrays, key=np.size, default=np.empty(0))
    result = allocate(largest, dtype, shape=shape_of(box))
    for part, held, array in zip(parts, boxes, arrays, strict=True):
        if not np.can_cast(array.dtype, dtype):  # netCDF4 declares the stored dtype of a packed variable
            raise TypeError(
                f"the input declares {dtype}, but a chunk holds {array.dtype}; "
                f"declare that with .map_blocks(numpy.asarray, dtype='{array.dtype}')"
            )
        result[within(part, box)] = array[within(part, held)]
    return result


def assemble_masked(box: Box, dtype: np.dtype[Any], boxes: list[Box], *chunks: Any) -> Array:
    values = assemble(box, dtype, boxes, *map(np.ma.getdata, chunks))
    mask = assemble(box, np.dtype(bool), boxes, *map(np.ma.getmaskarray, chunks))
    return masked_like(np.ma.asanyarray(chunks[0] if chunks else values), values, mask, None)


class Grid:
    """Where the chunks of an array lie."""

    def __init__(self, chunks: Chunks) -> None:
        self.edges = [list(itertools.accumulate(sizes, initial=0)) for sizes in chunks]

    def box(self, index: Index) -> Box:
        return tuple(range(edges[i], edges[i + 1]) for edges, i in zip(self.edges, index, strict=True))

    def __iter__(self) -> Iterator[tuple[Index, Box]]:
        for index in itertools.product(*(range(len(edges) - 1) for edges in self.edges)):
            yield index, self.box(index)

    def overlapping(self, box: Box) -> list[Index]:
        """The chunks that hold some of `box`."""
        if not size_of(box):
            return []
        candidates = itertools.product(
            *(
                range(bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop))
                for edges, span in zip(self.edges, box, strict=True)
            )
        )
        return [index for index in candidates if size_of(self.box(index))]
