"""Checks users' arrays and chunks while the graph is built."""

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks

from .._core.arguments import Shape, frozen, show
from .._core.arrays import Array, as_maskable, native
from .._sparse.blocks import SparseBlocks
from .boxes import Chunks


def _as_checked(name: str, value: Any, check: Callable[[str, Any], Array]) -> Any:
    """What is in memory passes the core's `check`. Any other array may be on disk or lazy, so it stays."""
    if isinstance(value, SparseBlocks):
        raise TypeError(f"{name} must be a dense array, got {value}")
    has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    is_sliceable = all(hasattr(value, member) for member in ("dtype", "shape", "__getitem__"))
    is_in_memory = isinstance(value, np.ndarray | np.generic) or has_only_dlpack or not is_sliceable
    return check(name, value) if is_in_memory else value


def is_masked(array: da.Array) -> bool:
    return isinstance(array._meta, np.ma.MaskedArray)


def as_lazy(name: str, value: Any, check: Callable[[str, Any], Array]) -> da.Array:
    """A Dask array of known chunks and native byte order, whose dtype passes the core's `check`."""
    array = da.asarray(_as_checked(name, value, check))
    if any(math.isnan(size) for size in array.shape):
        raise ValueError(
            f"{name} has unknown chunk sizes (shape {array.shape}); call {name}.compute_chunk_sizes() first"
        )
    if is_masked(array) and check is not as_maskable:
        raise TypeError(f"{name} of shape {array.shape} is a masked array; fill it with dask.array.ma.filled")
    return array.astype(native(check(name, array._meta).dtype))


def as_chunks(chunks: Any, shape: Shape, dtype: np.dtype[Any]) -> Chunks:
    # Dask would read or print all of these before it refused them.
    if isinstance(chunks, range | np.ndarray) and not isinstance(frozen(chunks), int | tuple):
        raise ValueError(f"chunks {show(chunks)} do not suit shape {shape}")
    try:
        return normalize_chunks(chunks, shape, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"chunks {show(chunks)} do not suit shape {shape}: {error!s:.200}") from None
