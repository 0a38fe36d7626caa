"""Sends a call of explicit pooling to our operators, or else to PyTorch."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn.functional import pad

from .._core.arguments import show
from .._kernels import window_geometry
from . import _operators as operators
from . import _stock
from ._arguments import check_flag, check_input, check_output_size
from ._operators import as_autocast_would, prefers_operators
from ._windows import Windows, adaptive_windows, is_beyond_pytorch, max_windows

Describe = Callable[..., Windows | None]
_SIMPLE = frozenset({int, bool, str, type(None)})


@lru_cache(512, typed=True)
def _remembered(describe: Describe, *arguments: Any) -> Windows | None:
    return describe(*arguments)


def _is_simple(argument: Any) -> bool:
    """Whether it can key the cache, where `True` would pass for 1 inside a tuple."""
    return type(argument) in _SIMPLE or (
        type(argument) is tuple and all(type(entry) is int for entry in argument)
    )


def _windows(describe: Describe, rank: int, x: Tensor, arguments: tuple[Any, ...]) -> Windows | None:
    """None for a call that PyTorch can answer and we do not."""
    check_input(x)
    if describe is adaptive_windows and type(arguments[0]) is not int:
        check_output_size(arguments[0])
    is_uneven = describe is not adaptive_windows and is_beyond_pytorch(arguments[2], rank)
    if not is_uneven and not prefers_operators(x):
        return None
    is_constant = not torch.compiler.is_dynamo_compiling() and type(x) is Tensor
    if is_constant and all(map(_is_simple, arguments)):
        windows = _remembered(describe, tuple(x.shape), x.stride(), rank, *arguments)
    else:
        windows = describe(tuple(x.shape), x.stride(), rank, *arguments)
    if windows is None and is_uneven:
        # The NumPy functions' reader names the cause, unless that is one of PyTorch's own limits.
        kernel, stride, padding, *rest = arguments
        stride = None if type(stride) in (tuple, list) and not stride else stride
        dilation, ceil_mode = rest if describe is max_windows else (1, rest[0])
        window_geometry(
            tuple(map(int, x.shape)), range(-rank, 0), False, kernel, stride, padding, dilation, ceil_mode
        )
        raise ValueError(
            f"windows of kernel_size {show(kernel)}, stride {show(stride)} and padding "
            f"{show(padding)} cannot pool the last {rank} axes of shape {tuple(x.shape)}"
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


def route_average(name: str, describe: Describe, x: Tensor, *arguments: Any) -> Tensor:
    stock, rank = getattr(_stock, name), int(name[-2])
    if rank == 3:  # CPU autocast runs most three-dimensional pooling in float32
        x = as_autocast_would(x, torch.float32)
    windows = _windows(describe, rank, x, arguments)
    if windows is None:
        return stock(x, *arguments)
    if len(windows.padding) <= rank or prefers_operators(x):
        return operators.run_avg_pool(x, *windows)
    if windows.divisor:
        return _pool_padded(stock, x, windows, 0, divisor_override=windows.divisor)
    y = _pool_padded(stock, x, windows, 0)
    return y if windows.counts_padding else y / _pool_padded(stock, torch.ones_like(x), windows, 0)


def _reversed(x: Any) -> Any:
    """Reverses the order of values, and undoes itself. Negation would not do for the least integer."""
    if isinstance(x, fx.Proxy):  # its dtype is not known yet
        return x.tracer.create_proxy("call_function", _reversed, (x,), {})
    return -x if x.is_floating_point() else ~x


def route_extremum(name: str, describe: Describe, return_indices: bool, x: Tensor, *arguments: Any) -> Any:
    maximum, rank = name.replace("min", "max"), int(name[-2])
    stock, is_minimum = getattr(_stock, maximum), name != maximum
    check_flag("return_indices", return_indices)
    if rank == 3 and not (return_indices and describe is max_windows):
        x = as_autocast_would(x, torch.float32)
    windows = _windows(describe, rank, x, arguments)
    is_ours = windows is not None and (len(windows.padding) <= rank or prefers_operators(x))
    if is_minimum and not is_ours:
        found = route_extremum(maximum, describe, return_indices, _reversed(x), *arguments)
        return (_reversed(found[0]), found[1]) if return_indices else _reversed(found)
    if windows is None:
        return stock(x, *arguments, return_indices=return_indices)
    if not is_ours:
        least = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        return _pool_padded(
            stock, x, windows, least, dilation=windows.dilation, return_indices=return_indices
        )
    if rank == 1 and windows.kernel and not (return_indices or (x.requires_grad and torch.is_grad_enabled())):
        windows = windows._replace(channels_last=False)  # as PyTorch's separate kernel for this case gives
    y, argmax = (operators.run_min_pool if is_minimum else operators.run_max_pool)(x, *windows)
    return (y, operators.max_pool_indices(argmax, *windows)) if return_indices else y
