"""Pooling as registered operators, which PyTorch can trace, batch and differentiate.

Each takes its tensors and then the fields of a `Windows`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._api.arguments import frozen
from ._pooler import Pooler, argmax_dtype, cached_pooler
from ._registration import define_operator
from ._windows import Windows, dense_strides

_WINDOWS = (
    "SymInt[] input_shape, SymInt[] outputs, bool channels_last, SymInt[] kernel, SymInt[] stride, "
    "SymInt[] padding, SymInt[] dilation, bool ceil_mode, bool counts_padding, SymInt divisor"
)
_NO_GRADIENTS = (None,) * len(Windows._fields)


def _pooler(fields: Sequence[Any], dtype: torch.dtype) -> Pooler:
    return cached_pooler(Windows(*frozen(fields)), dtype)


def _checked_pooler(tensor: Tensor, fields: Sequence[Any], is_gradient: bool) -> Pooler:
    """Anyone can call an operator, and a pooler trusts the shape that it is given."""
    pooler = _pooler(fields, tensor.dtype)
    shape = pooler.windows.output_shape if is_gradient else pooler.windows.input_shape
    if tensor.shape != shape:
        raise ValueError(f"these windows take a tensor of shape {shape}, got {tuple(tensor.shape)}")
    return pooler


def _traced_argmax_dtype(windows: Windows) -> torch.dtype:
    """Goes by a bound on adaptive windows, as their exact length would pin symbolic sizes."""
    sizes = zip(windows.input_shape[-len(windows.outputs) :], windows.outputs, strict=True)
    return argmax_dtype(math.prod(windows.kernel or [size // count + 2 for size, count in sizes]))


def _fake_input(grad: Tensor, *fields: Any) -> Tensor:
    windows = Windows(*fields)
    shape = windows.input_shape
    return grad.new_empty_strided(shape, dense_strides(shape, windows.channels_last))


def _fake_output(x: Tensor, *fields: Any, dtype: torch.dtype | None = None) -> Tensor:
    windows = Windows(*fields)
    shape = windows.output_shape
    return x.new_empty_strided(shape, dense_strides(shape, windows.channels_last), dtype=dtype)


def _max_pool_with_argmax(x: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    pooler = _checked_pooler(x, fields, False)
    y, argmax = pooler.maximum_and_argmax(x)
    return y, argmax.to(_traced_argmax_dtype(pooler.windows))


def _fake_max_pool_with_argmax(x: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    y = _fake_output(x, *fields)
    return y, x.new_empty(y.numel(), dtype=_traced_argmax_dtype(Windows(*fields)))


avg_pool = define_operator(
    f"avg_pool(Tensor x, {_WINDOWS}) -> Tensor",
    lambda x, *fields: _checked_pooler(x, fields, False).average(x),
    _fake_output,
)
avg_pool_backward = define_operator(
    f"avg_pool_backward(Tensor grad, {_WINDOWS}) -> Tensor",
    lambda grad, *fields: _checked_pooler(grad, fields, True).average_gradient(grad),
    _fake_input,
)
max_pool = define_operator(
    f"max_pool(Tensor x, {_WINDOWS}) -> (Tensor, Tensor)", _max_pool_with_argmax, _fake_max_pool_with_argmax
)
max_pool_backward = define_operator(
    f"max_pool_backward(Tensor grad, Tensor argmax, {_WINDOWS}) -> Tensor",
    lambda grad, argmax, *fields: _checked_pooler(grad, fields, True).maximum_gradient(grad, argmax),
    lambda grad, argmax, *fields: _fake_input(grad, *fields),
)
max_pool_indices = define_operator(
    f"max_pool_indices(Tensor argmax, {_WINDOWS}) -> Tensor",
    lambda argmax, *fields: _pooler(fields, torch.float32).indices(argmax),
    lambda argmax, *fields: _fake_output(argmax, *fields, dtype=torch.int64),
)


def _save_windows(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.fields = inputs[1:]


def _save_output_argmax(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.fields = inputs[1:]
    ctx.save_for_backward(output[1])


def _save_input_argmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.fields = inputs[2:]
    ctx.save_for_backward(inputs[1])


def _gather_maxima(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    indices = max_pool_indices(*ctx.saved_tensors, *ctx.fields)
    planes = indices.shape[: -len(Windows(*ctx.fields).outputs)]
    gathered = grad.reshape(*planes, -1).gather(-1, indices.reshape(*planes, -1))
    return gathered.reshape(indices.shape), None, *_NO_GRADIENTS


torch.library.register_autograd(
    avg_pool,
    lambda ctx, grad: (avg_pool_backward(grad, *ctx.fields), *_NO_GRADIENTS),
    setup_context=_save_windows,
)
torch.library.register_autograd(
    avg_pool_backward,
    lambda ctx, grad: (avg_pool(grad, *ctx.fields), *_NO_GRADIENTS),
    setup_context=_save_windows,
)
torch.library.register_autograd(
    max_pool,
    lambda ctx, grad, _: (max_pool_backward(grad, *ctx.saved_tensors, *ctx.fields), *_NO_GRADIENTS),
    setup_context=_save_output_argmax,
)
torch.library.register_autograd(max_pool_backward, _gather_maxima, setup_context=_save_input_argmax)
