"""Sends a call of explicit pooling to our operators, or else to PyTorch."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._core.arguments import show
from . import _operators as operators
from ._arguments import check_flag, check_input, check_output_size
from ._operators import as_autocast_would, prefers_operators
from ._windows import Windows, adaptive_windows, is_beyond_pytorch, max_windows

Describe = Callable[..., Windows | None]


@lru_cache(512, typed=True)
def _remembered(describe: Describe, *arguments: Any) -> Windows | None:
    return describe(*arguments)


def _is_simple(argument: Any) -> bool:
    """Whether it can key the cache, where `True` would pass for 1 inside a tuple."""
    if type(argument) is tuple:
        return all(type(entry) is int for entry in argument)
    return argument is None or type(argument) in (int, bool, str)


def _windows(describe: Describe, rank: int, x: Tensor, arguments: tuple[Any, ...]) -> Windows | None:
    """None for a call that PyTorch can answer and we do not."""
    check_input(x)
    if describe is adaptive_windows and type(arguments[0]) is not int:
        check_output_size(arguments[0])
    is_uneven = describe is not adaptive_windows and is_beyond_pytorch(arguments[2], rank)
    if not is_uneven and not prefers_operators(x):
        return None
    is_constant = not torch.compiler.is_dynamo_compiling() and type(x) is Tensor
    if is_constant and all(_is_simple(argument) for argument in arguments):
        windows = _remembered(describe, tuple(x.shape), x.stride(), rank, *arguments)
    else:
        windows = describe(tuple(x.shape), x.stride(), rank, *arguments)
    if windows is None and is_uneven:
        raise ValueError(
            f"windows of kernel_size {show(arguments[0])}, stride {show(arguments[1])} and padding "
            f"{show(arguments[2])} cannot pool the last {rank} axes of shape {tuple(x.shape)}"
        )
    return windows


def _pool_padded(stock: Any, x: Tensor, windows: Windows, filler: float, **settings: Any) -> Any:
    """Uneven padding in PyTorch's own operators, for ONNX, torch.func and other devices."""
    rank = len(windows.outputs)
    sides = [windows.padding[axis + side] for axis in reversed(range(rank)) for side in (0, rank)]
    padded = pad(x, sides, value=filler)
    results = stock(padded, windows.kernel, windows.stride, ceil_mode=windows.ceil_mode, **settings)
    wanted = (..., *[slice(count) for count in windows.outputs])
    if not isinstance(results, tuple):
        return results[wanted]
    places = torch.arange(math.prod(x.shape[-rank:]), device=x.device).view(x.shape[-rank:])
    return results[0][wanted], pad(places, sides).flatten()[results[1][wanted]]


def route_average(stock: Any, describe: Describe, rank: int, x: Tensor, *arguments: Any) -> Tensor:
    if rank == 3:  # CPU autocast runs most three-dimensional pooling in float32
        x = as_autocast_would(x, torch.float32)
    windows = _windows(describe, rank, x, arguments)
    if windows is None:
        return stock(x, *arguments)
    if len(windows.padding) <= rank or prefers_operators(x):
        return operators.avg_pool(x, *windows)
    if windows.divisor:
        return _pool_padded(stock, x, windows, 0, divisor_override=windows.divisor)
    y = _pool_padded(stock, x, windows, 0)
    return y if windows.counts_padding else y / _pool_padded(stock, torch.ones_like(x), windows, 0)


def route_maximum(
    stock: Any, describe: Describe, rank: int, return_indices: bool, x: Tensor, *arguments: Any
) -> Any:
    check_flag("return_indices", return_indices)
    if rank == 3 and not (return_indices and describe is max_windows):
        x = as_autocast_would(x, torch.float32)
    windows = _windows(describe, rank, x, arguments)
    if windows is None:
        return stock(x, *arguments, return_indices=return_indices)
    if len(windows.padding) > rank and not prefers_operators(x):
        least = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        return _pool_padded(
            stock, x, windows, least, dilation=windows.dilation, return_indices=return_indices
        )
    if rank == 1 and windows.kernel and not (return_indices or (x.requires_grad and torch.is_grad_enabled())):
        windows = windows._replace(channels_last=False)  # as PyTorch's separate kernel for this case gives
    y, argmax = operators.max_pool(x, *windows)
    return (y, operators.max_pool_indices(argmax, *windows)) if return_indices else y
