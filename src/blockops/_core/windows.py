"""The types of pooling's arguments, and of the windows that they give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arguments import Ints, as_tuple, finite, integer, show

Padding = Ints | str | Sequence[int | Sequence[int]]
OutputSize = int | Sequence[int | None] | np.ndarray | None


class Axis(NamedTuple):
    """The windows along one axis. If they are adaptive, `kernel` is the longest."""

    size: int
    outputs: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False


def _one_size(name: str, value: Any) -> int:
    if type(value) is not int:
        if len(as_tuple(value)) != 1:
            raise ValueError(f"{name} must be one integer, got {show(value)}")
        (value,) = as_tuple(value)
    return integer(name, value, 1, 2**63)


def temporal_window(kernel_size: Any, stride: Any) -> tuple[int, int]:
    kernel = _one_size("kernel_size", kernel_size)
    return kernel, kernel if stride is None else _one_size("stride", stride)


def fixed_divisor(divisor_override: Any) -> float:
    """0 leaves each window its own count."""
    if divisor_override is None:
        return 0.0
    divisor = finite("divisor_override", divisor_override)
    if not divisor:
        raise ValueError(f"divisor_override must not be zero, got {divisor_override!r}")
    return divisor


def lp_power(p: Any) -> float:
    power = finite("p", p)
    if not 1e-6 <= power <= 1e6:
        raise ValueError(f"p must be between 1e-6 and 1e6, got {power}")
    return power
