"""Puts off reading a lazy array, such as Zarr's or h5py's, until the other arguments have been checked.

Only its shape is trusted before that: netCDF4 and NiBabel declare the stored dtype, and may give another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arguments import Shape, show
from .arrays import FLOATS, Array, declared_shape

Check = Callable[[str, Any], Array]


def is_lazy(value: Any) -> bool:
    """Whether it tells its shape, and has yet to be converted."""
    has_shape = declared_shape(value) is not None
    # Sparse blocks have a shape too, but are never converted.
    return has_shape and not isinstance(value, np.ndarray | np.generic) and not hasattr(value, "to_dense")


def unread(name: str, value: Any, check: Check) -> Any:
    """A lazy array as it is, for its shape. Anything else becomes an ndarray that has passed `check`."""
    if type(value) is np.ndarray:
        return value if value.dtype in FLOATS else check(name, value)
    return value if is_lazy(value) else check(name, value)


def check_out(out: Any, shape: Shape) -> None:
    """What the kernels would refuse, but only once they had been given the input."""
    if out is None:
        return
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__} {show(out)}")
    if not out.flags.writeable:
        raise ValueError(f"out is read-only (shape {out.shape})")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
