"""Refuses arguments of a wrong kind by name, before a comparison or PyTorch stumbles on them.

As in PyTorch, a number or a flag may be any single number, such as a tensor of one element.
"""

from collections.abc import Callable, Sized
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.compiler import is_dynamo_compiling

from .._core.arguments import show

_MOST_AXES = 3
_SCALARS = Real, np.bool_, torch.SymInt, torch.SymFloat, torch.SymBool, fx.Proxy


def _may_be_scalar(value: Any) -> bool:
    if is_dynamo_compiling() or isinstance(value, _SCALARS):
        return True
    if isinstance(value, np.ndarray):
        return value.size == 1 and value.dtype.kind in "biuf"
    return isinstance(value, Tensor) and bool(value.numel() == 1)


def check_number(name: str, value: Any) -> None:
    if type(value) is not float and not _may_be_scalar(value):
        raise TypeError(f"{name} must be a real number, got {show(value)}")


def read_rate(name: str, value: Any, reader: Callable[[float], float]) -> float:
    """`reader` is that of the NumPy function."""
    if type(value) is not float:
        check_number(name, value)
        value = float(value.item() if isinstance(value, np.ndarray) else value)
    return reader(value)


def check_flag(name: str, value: Any) -> None:
    if type(value) is not bool and value is not None and not _may_be_scalar(value):
        raise TypeError(f"{name} must be True or False, got {show(value)}")


def check_input(x: Any) -> None:
    if not isinstance(x, Tensor) and not hasattr(type(x), "__torch_function__"):
        raise TypeError(f"input must be a tensor, got {show(x)}")


def check_random_call(x: Any, training: Any, inplace: Any) -> None:
    check_input(x)
    check_flag("training", training)
    check_flag("inplace", inplace)


def check_output_size(value: Any) -> None:
    """PyTorch judges the entries, and their number."""
    is_sequence = type(value) is tuple or (not _may_be_scalar(value) and isinstance(value, Sized))
    if not (len(value) <= _MOST_AXES if is_sequence else _may_be_scalar(value)):
        raise TypeError(f"output_size must be an integer, or one for each axis, got {show(value)}")
