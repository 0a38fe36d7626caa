"""Builds a Dask array whose tasks read any boxes of other arrays."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.layers import ArraySliceDep
from dask.task_spec import Task, TaskRef

from .._core.arrays import Array
from .boxes import Box, Chunks, Grid, Index, assemble, assemble_masked, common, size_of, within
from .inputs import is_masked
from .planning import array_of, key_name, named
from .tasks import run_task


def meta_of(ndim: int, dtype: np.dtype[Any]) -> Array:
    return np.empty((0,) * ndim, dtype)


def assembler_of(source: da.Array) -> Callable[..., Array]:
    return assemble_masked if is_masked(source) else assemble


def _copy_of(chunk: Array, where: tuple[slice, ...]) -> Array:
    return chunk[where].copy(order="K")


def _make_own_chunk(
    function: Callable[..., Any], place: tuple[slice, ...], source_place: tuple[slice, ...], *chunks: Array
) -> Any:
    box, held = (tuple(range(span.start, span.stop) for span in spans) for spans in (place, source_place))
    return run_task(function, box, held, *chunks)


class Graph:
    """The tasks of one operation. Its `sources` and `settings` decide the keys."""

    def __init__(self, label: str, sources: list[da.Array], *settings: Any) -> None:
        self.label = label
        self.sources: list[Any] = sources
        self.token = tokenize(label, [source.name for source in sources], settings)
        self.name = f"{label}-{self.token}"
        self.tasks: dict[Any, Task] = {}
        self.chunk_function: Callable[..., Any] | None = None

    @cached_property
    def grids(self) -> dict[str, Grid]:
        return {source.name: Grid(source.chunks) for source in self.sources}

    @cached_property
    def key_names(self) -> dict[str, str]:
        return {source.name: key_name(source) for source in self.sources}

    def add_all_chunks(self, function: Callable[..., Any]) -> None:
        """Makes each chunk from the sources' chunks of its own index, in a layer that lists no tasks.

        The sources are chunked alike. `function` takes the chunk's box, the sources' box and their chunks.
        """
        self.chunk_function = function

    def add_step(self, role: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """A task whose result only other tasks of this graph use."""
        key = f"{self.label}_{role}-{self.token}", len(self.tasks)
        self.tasks[key] = Task(key, run_task, function, *arguments)
        return TaskRef(key)

    def add_chunk(self, index: Index, function: Callable[..., Any], *arguments: Any) -> None:
        key = self.name, *index
        self.tasks[key] = Task(key, run_task, function, *arguments)

    def read(self, source: da.Array, box: Box) -> Task:
        """Stands for the values of `source` in `box`, as an argument of a task."""
        grid, boxes, pieces = self.grids[source.name], [], []
        for index in grid.overlapping(box):
            held, piece = grid.box(index), TaskRef((self.key_names[source.name], *index))
            part = common(box, held)
            # An edge is cut off where its chunk is, so that the rest neither travels nor stays in memory.
            if 2 * size_of(part) <= size_of(held):
                held, piece = part, self.add_step("edge", _copy_of, piece, within(part, held))
            boxes.append(held)
            pieces.append(piece)
        return Task(None, assembler_of(source), box, source.dtype, boxes, *pieces)

    def array(self, chunks: Chunks, dtype: np.dtype[Any]) -> da.Array:
        meta, dims = meta_of(len(chunks), dtype), tuple(range(len(chunks)))
        if any(map(is_masked, self.sources)):
            meta = np.ma.MaskedArray(meta)
        if self.chunk_function is None:
            return array_of(self.name, self.tasks, self.sources, chunks, meta)
        operands = ArraySliceDep(chunks), ArraySliceDep(self.sources[0].chunks), *self.sources
        return da.blockwise(
            partial(_make_own_chunk, self.chunk_function),
            dims,
            *(each for operand in operands for each in (operand, dims)),
            adjust_chunks=dict(enumerate(chunks)),
            align_arrays=False,
            meta=meta,
            **named(self.name),
        )

    def arrays(self, chunks: Chunks, *dtypes: np.dtype[Any]) -> list[da.Array]:
        """The results of a graph whose chunks are tuples, with one array for each of `dtypes`."""
        tuples = self.array(chunks, dtypes[0])
        return [
            tuples.map_blocks(
                itemgetter(place),
                name=f"{self.label}_{place}-{self.token}",
                meta=meta_of(len(chunks), dtype),
            )
            for place, dtype in enumerate(dtypes)
        ]


def rechunked(array: da.Array, chunks: Chunks) -> da.Array:
    """Unlike Dask's `rechunk`, this gives exactly `chunks` even to an array with no elements."""
    if array.chunks == chunks:
        return array
    graph = Graph("align", [array], chunks)
    for index, box in Grid(chunks):
        graph.add_chunk(index, np.asarray, graph.read(array, box))
    return graph.array(chunks, array.dtype)
