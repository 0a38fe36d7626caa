"""Brings users' arrays into the form that the kernels read, and results back into theirs."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from ._arguments import Shape, show

Array = NDArray[Any]

_FLOATS = {np.dtype(name) for name in ("float16", "float32", "float64")}
_FLOAT_NAMES = "float16, bfloat16, float32 or float64"


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype in _FLOATS or dtype.type.__name__ == "bfloat16"


def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def as_array(name: str, value: Any) -> Array:
    """An ndarray in native byte order."""
    if type(value) is not np.ndarray:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array of shape {value.shape}; pass {name}.filled(...)")
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not an array: {show(value)} ({error})") from None
        except (TypeError, RuntimeError) as error:
            raise TypeError(
                f"{name}, a {type(value).__name__}, cannot be read as an array: {error}"
            ) from None
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def as_floats(name: str, value: Any) -> Array:
    if type(value) is np.ndarray and value.dtype in _FLOATS:
        return value
    array = as_array(name, value)
    if not is_float(array.dtype):
        advice = "; cast it with .astype('float32')" if array.dtype.kind in "biu" else ""
        raise TypeError(f"{name} must hold {_FLOAT_NAMES}, got {array.dtype}{advice}")
    return array


def as_comparables(name: str, value: Any) -> Array:
    array = as_array(name, value)
    if not is_float(array.dtype) and array.dtype.kind not in "biu":
        raise TypeError(f"{name} must hold bool, integers, {_FLOAT_NAMES}, got {array.dtype}")
    return array


def as_indices(name: str, value: Any, below: int) -> Array:
    """An int64 array, each of whose values is at least 0 and less than `below`."""
    array = as_array(name, value)
    if array.size == 0:
        return np.empty(array.shape, np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.dtype}: {show(value)}")
    for extreme in (int(array.min()), int(array.max())):
        if not 0 <= extreme < below:
            raise ValueError(f"{name} holds {extreme}, which is out of range: 0 to {below - 1}")
    return array.astype(np.int64, copy=False)


class Layout(NamedTuple):
    """A memory order other than C's: the axes from outermost to innermost, and the way back."""

    order: Shape
    inverse: Shape


def layout_from(order: Shape) -> Layout | None:
    inverse = tuple(sorted(range(len(order)), key=order.__getitem__))
    return None if order == tuple(range(len(order))) else Layout(order, inverse)


def axis_ranking(array: Array) -> Shape | None:
    """The axes longer than 1 from outermost to innermost in memory, or None for C order."""
    return None if array.flags.c_contiguous else _rank_axes(array.shape, array.strides)


@lru_cache(256)
def _rank_axes(shape: Shape, strides: Shape) -> Shape | None:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    # A broadcast axis says nothing about the order, so it keeps its place.
    by_stride = iter(sorted((axis for axis in axes if strides[axis]), key=lambda axis: -abs(strides[axis])))
    ranking = [next(by_stride) if strides[axis] else axis for axis in axes]
    return None if ranking == axes else tuple(ranking)


@lru_cache(256)
def layout_of_ranking(ranking: Shape, ndim: int) -> Layout | None:
    ranked = iter(ranking)
    return layout_from(tuple(next(ranked) if axis in ranking else axis for axis in range(ndim)))


def layout_of(array: Array) -> Layout | None:
    ranking = axis_ranking(array)
    return None if ranking is None else layout_of_ranking(ranking, array.ndim)


def in_memory_order(shape: Shape, layout: Layout | None) -> Shape:
    return shape if layout is None else tuple([shape[axis] for axis in layout.order])


def to_buffer(array: Array, layout: Layout | None) -> Array:
    """The array in memory order. It is copied only if it is not dense and aligned in that order."""
    if layout is not None:
        array = array.transpose(layout.order)
    if _kernels.is_plain(array):
        return array
    copy = _kernels.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def from_buffer(buffer: Array, layout: Layout | None) -> Array:
    return buffer if layout is None else buffer.transpose(layout.inverse)


def empty(shape: Shape, dtype: np.dtype[Any], layout: Layout | None) -> Array:
    return from_buffer(_kernels.empty(in_memory_order(shape, layout), dtype), layout)


def check_out(out: Any, shape: Shape, dtype: np.dtype[Any]) -> None:
    if type(out) is not np.ndarray and (
        not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray)
    ):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__} {show(out)}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if out.dtype != dtype and out.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"out must have dtype {dtype}, got {out.dtype}")
    flags = out.flags
    if not flags.writeable:
        raise ValueError(f"out is read-only (shape {shape})")
    if not flags.c_contiguous and any(
        size > 1 and not step for size, step in zip(shape, out.strides, strict=True)
    ):
        raise ValueError(f"out overlaps itself: strides {out.strides}")


def result_buffer(
    out: Any,
    shape: Shape,
    dtype: np.dtype[Any],
    layout: Layout | None,
    sources: tuple[Array, ...],
    elementwise: bool,
) -> Array:
    """Where a kernel may write: `out` in memory order if that is safe, or else a new array."""
    if out is not None:
        check_out(out, shape, dtype)
        buffer = np.asarray(out) if layout is None else np.asarray(out).transpose(layout.order)
        if _kernels.is_plain(buffer):
            for source in sources:
                if _kernels.clashes(buffer, source, elementwise):
                    break
            else:
                return buffer
    return _kernels.empty(shape if layout is None else in_memory_order(shape, layout), dtype)


def deliver(buffer: Array, layout: Layout | None, out: Array | None) -> Array:
    """The result, from what `result_buffer` gave."""
    if out is None:
        return buffer if layout is None else buffer.transpose(layout.inverse)
    if buffer is not out and buffer.flags.owndata:
        out[...] = from_buffer(buffer, layout)
    return out
