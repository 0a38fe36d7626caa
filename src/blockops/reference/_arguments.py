"""Reads arguments as docs/api.md describes them."""

import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core.keys import Key, Shard

Array = NDArray[Any]
Shape = tuple[int, ...]
Ints = int | Sequence[int] | np.ndarray
Seed = int | np.integer | np.random.SeedSequence | Key

FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")


def _is_huge(value: Any) -> bool:
    """Whether it is far too large for a shape or a window."""
    if isinstance(value, range):
        return bool(value[1000:])
    return math.prod(size or 1 for size in getattr(value, "shape", ())) > 1000


def brief(value: Any) -> str:
    return f"a huge {type(value).__name__}" if _is_huge(value) else reprlib.repr(value)


def _plain(value: Any) -> Any:
    if _is_huge(value):
        raise TypeError(f"a {type(value).__name__} of over 1,000 entries is neither a number nor a shape")
    return value.tolist() if hasattr(value, "tolist") else value


def entries(value: Any) -> list[Any]:
    """The items of a sequence. Anything else is one item."""
    value = _plain(value)
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _has_masked_elements(value: Any) -> bool:
    if hasattr(value, "__dask_graph__"):
        value = value.compute()
    if hasattr(value, "__array__"):
        return bool(np.ma.is_masked(np.asanyarray(value)))
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes | range | memoryview)
    return is_list and any(map(_has_masked_elements, value))


def to_numpy(value: Any) -> Array:
    if np.ma.isMaskedArray(value) or _has_masked_elements(value):
        raise TypeError(f"a {type(value).__name__} that is masked, or holds masked elements, cannot be read")
    if isinstance(value, range) and value[2**26 :]:
        raise ValueError(f"{value} is too long for an array")
    has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return np.from_dlpack(value) if has_only_dlpack else np.asarray(value)


def read_factor(name: str, value: Any, dtype: np.dtype[Any], divides: bool = False) -> float:
    """Any type but float64 computes in float32."""
    factor, limits = read_number(name, value), np.finfo(np.float64 if dtype == np.float64 else np.float32)
    if not divides * float(limits.tiny) <= abs(factor) <= float(limits.max):
        raise ValueError(f"{name} {factor} is outside the range of {limits.dtype}")
    return factor


def read_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    number = _plain(value)
    if isinstance(number, bool) or np.ma.isMaskedArray(value) or not hasattr(number, "__float__"):
        raise TypeError(f"{name} must be a real number, got {brief(value)}")
    if not (math.isfinite(number) and low <= number <= high):
        raise ValueError(f"{name} must be finite and from {low} to {high}, got {brief(value)}")
    return float(number)


def read_int(name: str, value: Any, low: int, high: int = 2**63 - 1) -> int:
    number = _plain(value)
    is_whole = isinstance(number, float) and number.is_integer() and abs(number) < 2**53
    if isinstance(number, bool) or not (is_whole or hasattr(number, "__index__")):
        raise TypeError(f"{name} must be an integer, got {brief(value)}")
    if not low <= int(number) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {brief(value)}")
    return int(number)


def read_flag(name: str, value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_) or int(value) not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {brief(value)}")
    return bool(value)


def read_shape(name: str, value: Any) -> Shape:
    return tuple(read_int(name, size, 0) for size in entries(value))


def read_key(seed: Any) -> tuple[int, int, int]:
    """The seed, stream and step."""
    if isinstance(seed, Key):
        return seed.seed, seed.stream, seed.step
    if isinstance(seed, np.random.SeedSequence):
        low, high = map(int, seed.generate_state(2))
        return high << 32 | low, 0, 0
    if isinstance(_plain(seed), float):
        raise TypeError(f"seed must be an integer or a Key, got {brief(seed)}")
    return read_int("seed", seed, -(2**63), 2**64 - 1) % 2**64, 0, 0


def read_shard(shard: Any, shape: Shape) -> tuple[Shape, Shape]:
    """The whole array's shape, and the origin in it of an array of `shape`."""
    if shard is None:
        return shape, (0,) * len(shape)
    if not isinstance(shard, Shard):
        raise TypeError(f"shard must be a Shard, got {brief(shard)}")
    room = [whole - start for whole, start in zip(shard.shape, shard.origin, strict=True)]
    if len(room) != len(shape) or any(size > left for size, left in zip(shape, room, strict=True)):
        raise ValueError(f"an array of shape {shape} does not fit {shard}")
    return shard.shape, shard.origin


def read_array(name: str, value: ArrayLike, other_kinds: str = "") -> Array:
    """An array of floats, or of NumPy's `other_kinds`, in native byte order."""
    if np.ma.isMaskedArray(value):
        raise TypeError(f"{name} is a masked array")
    array = to_numpy(value)
    if array.dtype.name not in FLOAT_TYPES and array.dtype.kind not in other_kinds:
        raise TypeError(f"{name} cannot hold {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.name)


def read_ordered(name: str, value: ArrayLike) -> Array:
    """An array that has a maximum: floats, integers or bools."""
    return read_array(name, value, "biu")


def read_gradient(grad: ArrayLike, shape: Shape) -> Array:
    grad = read_array("grad", grad)
    if grad.shape != shape:
        raise ValueError(f"grad has shape {grad.shape}, but the result has {shape}")
    return grad
