"""Checks of scalar arguments. Every error names the argument and its value."""

import math
import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Ints = int | Sequence[int] | np.ndarray

show = reprlib.repr


def real(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, str | bytes | bool | np.bool_ | np.ma.MaskedArray) and np.isrealobj(value):
        try:
            if np.ndim(value) == 0:
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise TypeError(f"{name} must be a real number, got {show(value)}")


def finite(name: str, value: Any) -> float:
    number = real(name, value)
    if not math.isfinite(number):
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
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if below is not None and value >= below:
        raise ValueError(f"{name} must be below {below}, got {value}")
    return value


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {show(value)}")


def frozen(value: Any) -> Any:
    """Turns lists, arrays and NumPy scalars into tuples and numbers, which can key a cache."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(frozen(item) for item in value)
    return value


def as_tuple(value: Any) -> tuple[Any, ...]:
    value = frozen(value)
    return value if isinstance(value, tuple) else (value,)


def as_shape(name: str, value: Any) -> Shape:
    if type(value) is tuple and all(type(size) is int and size >= 0 for size in value):
        return value
    return tuple(integer(f"each entry of {name} {show(value)}", size, 0) for size in as_tuple(value))
