"""What lazy max pooling keeps for backward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import DaskMethodsMixin, tokenize

from .._core.arguments import Shape
from .._core.arrays import Array
from .._kernels import Geometry
from .._operations.argmax import Argmax
from .boxes import Chunks, Grid, Index
from .graph import meta_of
from .planning import IS_PLANNED
from .windows import winner_positions


def _flat_indices(geometry: Geometry, grid: Grid, taps: Array, block_id: Index) -> Array:
    winners = winner_positions(geometry, grid.box(block_id), taps)
    return np.asarray(np.ravel_multi_index(winners, [axis.size for axis in geometry.axes]), np.int64)


def _computed(results: Any, geometry: Geometry, join: Callable[..., Array], arguments: Any) -> Argmax:
    # Under query planning, there is a result for each of the collection's expressions.
    return Argmax(geometry, None, join(results[0] if IS_PLANNED else results, *arguments))


def _persisted(
    graph: Any,
    geometry: Geometry,
    input_chunks: Chunks,
    rebuild: Callable[..., da.Array],
    arguments: Any,
    **keywords: Any,
) -> "LazyArgmax":
    return LazyArgmax(geometry, input_chunks, rebuild(graph, *arguments, **keywords))


class LazyArgmax(DaskMethodsMixin):
    """Which tap of each window wins, as a Dask collection. It computes to a `blockops.Argmax`."""

    __module__ = "blockops.dask"

    def __init__(self, geometry: Geometry, input_chunks: Chunks, taps: da.Array) -> None:
        self._geometry, self._input_chunks, self._taps = geometry, input_chunks, taps

    @property
    def shape(self) -> Shape:
        """The shape of the pooled output."""
        return self._geometry.output_shape

    @property
    def input_shape(self) -> Shape:
        return self._geometry.input_shape

    @property
    def nbytes(self) -> int:
        return int(self._taps.size * self._taps.dtype.itemsize)

    def flat_indices(self) -> da.Array:
        """Each maximum's int64 index, in C order within the pooled axes of the whole input."""
        return self._taps.map_blocks(
            partial(_flat_indices, self._geometry, Grid(self._taps.chunks)),
            name=f"flat_indices-{tokenize(self)}",
            meta=meta_of(self._taps.ndim, np.dtype(np.int64)),
        )

    def __repr__(self) -> str:
        return f"LazyArgmax(shape={self.shape}, input_shape={self.input_shape})"

    # Sharing the arrays' optimizer lets `dask.compute(y, argmax)` pool once for both.
    __dask_optimize__ = staticmethod(da.Array.__dask_optimize__)
    __dask_scheduler__ = staticmethod(da.Array.__dask_scheduler__)

    def __dask_exprs__(self) -> Any:
        """Dask may swap the results of a `compute` that mixes expressions and graphs."""
        return (self._taps.expr,) if IS_PLANNED else None  # type: ignore[attr-defined]

    def __dask_rebuild_from_exprs__(self, exprs: Any) -> "LazyArgmax":
        return LazyArgmax(self._geometry, self._input_chunks, da.Array(*exprs))

    def __dask_graph__(self) -> Any:
        return self._taps.__dask_graph__()

    def __dask_layers__(self) -> Any:
        return self._taps.__dask_layers__()

    def __dask_keys__(self) -> Any:
        return self._taps.__dask_keys__()

    def __dask_tokenize__(self) -> Any:
        return "LazyArgmax", self._taps.name

    def __dask_postcompute__(self) -> Any:
        return _computed, (self._geometry, *self._taps.__dask_postcompute__())

    def __dask_postpersist__(self) -> Any:
        return _persisted, (self._geometry, self._input_chunks, *self._taps.__dask_postpersist__())
