"""Checks of scalar arguments. Every error names the argument and its value."""

import math
import operator
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Ints = int | Sequence[int] | np.ndarray

# No shape or window has more numbers, or nests them deeper. Anything larger is a mistake, and is never read.
_MOST_ENTRIES = 128
_MOST_DEPTH = 3


def _extent(value: Any) -> int:
    """At least how many items it takes to list `value`."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return math.prod(size for size in shape if isinstance(size, int) and size)
    if isinstance(value, range):
        return len(value[: _MOST_ENTRIES + 1])
    return len(value) if isinstance(value, Sequence) else 1


class _Brief(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        if hasattr(x, "__array__") and hasattr(x, "dtype") and hasattr(x, "shape") and _extent(x) > 8:
            return f"<{type(x).__name__} of {x.dtype}, shape {tuple(x.shape)}>"
        return super().repr_instance(x, level)

    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if x.bit_length() <= 1024 else f"<int of {x.bit_length()} bits>"


_brief = _Brief()
_brief.maxlevel, _brief.maxother = 2, 100
show = _brief.repr


def real(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, Sequence | bool | np.bool_ | np.ma.MaskedArray) and np.isrealobj(value):
        try:
            if np.ndim(value) == 0:
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise TypeError(f"{name} must be a real number, got {show(value)}")


def finite(name: str, value: Any) -> float:
    number = real(name, value)
    if not -math.inf < number < math.inf:  # torch.compile cannot trace math.isfinite
        raise ValueError(f"{name} must be finite, got {number}")
    return number


def probability(value: Any) -> float:
    p = value if type(value) is float else real("p", value)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, got {p}")
    return p


def integer(name: str, value: Any, least: int | None = None, below: int | None = None) -> int:
    if type(value) is not int:
        if isinstance(value, float | np.floating) and abs(float(value)) < 2**53 and float(value).is_integer():
            value = int(value)
        try:
            if isinstance(value, bool | np.bool_):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} must be an integer, got {show(value)}") from None
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, got {show(value)}")
    if below is not None and value >= below:
        raise ValueError(f"{name} must be below {below}, got {show(value)}")
    return value


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {show(value)}")


def frozen(value: Any, depth: int = _MOST_DEPTH) -> Any:
    """Turns lists, arrays and NumPy scalars into tuples and numbers.

    One that is too large for any argument stays as it is, for the check of its entries to refuse.
    """
    if value is None or type(value) is int or _extent(value) > _MOST_ENTRIES:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if depth and isinstance(value, list | tuple | range):
        return tuple([frozen(item, depth - 1) for item in value])
    return value


def as_tuple(value: Any) -> tuple[Any, ...]:
    value = frozen(value)
    return value if isinstance(value, tuple) else (value,)


def iterated(name: str, value: Any) -> Iterator[Any]:
    try:
        return iter(value)
    except TypeError:
        raise TypeError(f"{name} must be a list or another iterable, got {show(value)}") from None


def as_shape(name: str, value: Any) -> Shape:
    if type(value) is tuple:
        for size in value:  # all() would cost a small call a tenth of its time
            if type(size) is not int or size < 0:
                break
        else:
            return value
    if getattr(value, "ndim", 0) > 1 or _extent(value) > _MOST_ENTRIES:
        raise TypeError(f"{name} must be a shape, such as x.shape, got {show(value)}")
    return tuple(integer(f"each entry of {name} {show(value)}", size, 0) for size in as_tuple(value))
