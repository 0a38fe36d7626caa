"""Checks of users' arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arguments import Shape, show
from .wrappers import MOST_IMPLIED, MaskedElementsError, converted

Array = NDArray[Any]

FLOATS = {np.dtype(name) for name in ("float16", "float32", "float64")}
_FLOAT_NAMES = "float16, bfloat16, float32 or float64"


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in ("float32", "float64", "float16", "bfloat16")


def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return native(dtype) if dtype.itemsize >= 4 else np.dtype(np.float32)


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def in_native_order(array: Array) -> Array:
    return array if array.dtype.isnative else array.astype(native(array.dtype))


def declared_shape(value: Any) -> Shape | None:
    """None if it tells none. Dask gives NaN for a size that it does not know."""
    shape = getattr(value, "shape", None)
    return shape if type(shape) is tuple and all(type(size) is int for size in shape) else None


def as_array(name: str, value: Any, keeps_mask: bool = False) -> Array:
    """An ndarray, over the same memory if there is one: kernels read any strides and byte order."""
    if type(value) is not np.ndarray:
        if isinstance(value, np.ma.MaskedArray):
            if keeps_mask:
                return value
            raise TypeError(f"{name} is a masked array of shape {value.shape}; pass {name}.filled(...)")
        declared = declared_shape(value)
        try:
            value = converted(value, keeps_mask)
        except MaskedElementsError:
            raise TypeError(
                f"{name} ({type(value).__name__}) holds masked elements; fill them, as numpy.ma.filled does"
            ) from None
        except ValueError as error:
            raise ValueError(f"{name} is not an array: {show(value)} ({error})") from None
        except (TypeError, RuntimeError, BufferError) as error:
            raise TypeError(
                f"{name}, a {type(value).__name__}, cannot be read as an array: {error}"
            ) from None
        # The other arguments may have been read for the declared shape.
        if declared not in (None, value.shape) and value.dtype != object:
            raise ValueError(
                f"{name} declares shape {declared}, but holds {value.shape}; pass numpy.asarray({name})"
            )
    return value


def as_floats(name: str, value: Any) -> Array:
    if type(value) is np.ndarray and value.dtype in FLOATS:
        return value
    array = as_array(name, value)
    if not is_float(array.dtype):
        advice = "; cast it with .astype('float32')" if array.dtype.kind in "biu" else ""
        raise TypeError(f"{name} must hold {_FLOAT_NAMES}, got {array.dtype}{advice}")
    return array


def as_comparables(name: str, value: Any, keeps_mask: bool = False) -> Array:
    if type(value) is np.ndarray and value.dtype in FLOATS:
        return value
    array = as_array(name, value, keeps_mask)
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise TypeError(f"{name} must hold bool, integers, {_FLOAT_NAMES}, got {array.dtype}")
    return array


def as_maskable(name: str, value: Any) -> Array:
    """A masked array stays one, and a wrapper that holds masked elements becomes one."""
    return as_comparables(name, value, True)


def refuse_entry(name: str, values: Array, is_wrong: Array, rule: str) -> None:
    if is_wrong.any():
        index = tuple(map(int, np.unravel_index(is_wrong.argmax(), is_wrong.shape)))
        raise ValueError(f"{name}{list(index)} is {values[index]}, but must be {rule}")


def as_bools(name: str, array: Array) -> Array:
    """From zeros and ones of any type."""
    if array.dtype.kind == "b":
        return array
    is_one = array == 1
    if np.count_nonzero(is_one) != np.count_nonzero(array):
        refuse_entry(name, array, ~is_one & (array != 0), "0 or 1")
    return is_one


def as_column(name: str, value: Any) -> Array:
    """An array with an entry for each sample, which is about to be copied."""
    array = as_array(name, value)
    if array.size > MOST_IMPLIED and 0 in array.strides:
        raise ValueError(f"{name} is broadcast to shape {array.shape}, and the limit is 2**26 entries")
    return array


def as_indices(name: str, value: Any, below: int) -> Array:
    """An int64 array, each of whose values is at least 0 and less than `below`."""
    array = as_array(name, value)
    if array.size == 0:
        return np.empty(array.shape, np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.dtype}: {show(value)}")
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    for extreme in (int(distinct.min()), int(distinct.max())):
        if not 0 <= extreme < below:
            raise ValueError(f"{name} holds {extreme}, which is out of range: 0 to {below - 1}")
    return array.astype(np.int64, copy=False)
