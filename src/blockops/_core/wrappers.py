"""Turns other objects into arrays. `numpy.asarray` alone would drop any mask that they hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Of a range or a broadcast list, which take no memory until they are read.
MOST_IMPLIED = 2**26

_SCALARS = int, float, np.generic
_ARRAY_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__"


class MaskedElementsError(Exception):
    """Its handler knows the argument's name."""


def _is_nested(value: Any) -> bool:
    """Whether NumPy would read it item by item, as it does a list."""
    if isinstance(value, str | range | Mapping) or any(hasattr(value, name) for name in _ARRAY_PROTOCOLS):
        return False
    try:
        memoryview(value)
    except TypeError:
        return hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return False


def _unwrapped(value: Any, keeps_mask: bool = False) -> Any:
    """Arrays and numbers in lists, so that each wrapper is read only once."""
    if type(value) in (list, tuple) or _is_nested(value):
        items = list(value)
        for kind in set(map(type, items)):
            if kind is not np.ndarray and not issubclass(kind, _SCALARS):
                return [_unwrapped(item) for item in items]
        return items
    if isinstance(value, range) and value[MOST_IMPLIED:]:
        raise ValueError("a range may have 2**26 entries")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    # The __array__ of a Dask array drops the masks of its chunks.
    array = np.asanyarray(value.compute() if hasattr(value, "__dask_graph__") else value)
    if not keeps_mask and np.ma.is_masked(array):
        raise MaskedElementsError
    return array


def converted(value: Any, keeps_mask: bool = False) -> NDArray[Any]:
    """A wrapper may hold a masked array in which nothing is masked, as netCDF4 gives no other kind."""
    array = _unwrapped(value, keeps_mask)
    return array if keeps_mask and np.ma.is_masked(array) else np.asarray(array)
