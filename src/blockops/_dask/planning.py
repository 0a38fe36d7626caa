"""What differs under `array.query-planning`, where an array is an expression and not a graph."""

from typing import Any

import dask.array as da
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from .._core.arrays import Array
from .boxes import Chunks, Grid

IS_PLANNED = hasattr(da.Array, "expr")


def key_name(array: da.Array) -> str:
    """What the keys of its chunks start with. An expression gets another name when it becomes a graph."""
    keys: Any = array.__dask_keys__() if IS_PLANNED else [(array.name,)]
    return str(next(flatten(keys))[0])


def named(name: str) -> dict[str, Any]:
    """The keyword that names a blockwise step. An expression's name must change with those of its inputs."""
    return {"token" if IS_PLANNED else "name": name}


def array_of(name: str, tasks: dict[Any, Any], sources: list[Any], chunks: Chunks, meta: Array) -> da.Array:
    if not IS_PLANNED:
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
        return da.Array(graph, name, chunks, meta=meta)
    from dask.array._array_expr._collection import from_graph

    layer = {key: task for source in sources for key, task in source.__dask_graph__().items()} | tasks
    array: da.Array = from_graph(layer, meta, chunks, [(name, *index) for index, _ in Grid(chunks)], name)
    return array
