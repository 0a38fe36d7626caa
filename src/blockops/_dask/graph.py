"""Builds a Dask array whose tasks read any boxes of other arrays."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from .._api.arguments import Array
from .boxes import Box, Chunks, Grid, Index, assemble, common, size_of, within
from .planning import array_of, key_name
from .tasks import run_task


def meta_of(ndim: int, dtype: np.dtype[Any]) -> Array:
    return np.empty((0,) * ndim, dtype)


def _copy_of(chunk: Array, where: tuple[slice, ...]) -> Array:
    return chunk[where].copy(order="K")


class Graph:
    """The tasks of one operation. Its `sources` and `settings` decide the keys."""

    def __init__(self, label: str, sources: list[da.Array], *settings: Any) -> None:
        self.label = label
        self.sources: list[Any] = sources
        self.token = tokenize(label, [source.name for source in sources], settings)
        self.name = f"{label}-{self.token}"
        self.grids = {source.name: Grid(source.chunks) for source in sources}
        self.key_names = {source.name: key_name(source) for source in sources}
        self.tasks: dict[Any, Task] = {}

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
        return Task(None, assemble, box, source.dtype, boxes, *pieces)

    def array(self, chunks: Chunks, dtype: np.dtype[Any]) -> da.Array:
        return array_of(self.name, self.tasks, self.sources, chunks, meta_of(len(chunks), dtype))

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
