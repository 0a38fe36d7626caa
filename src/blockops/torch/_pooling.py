"""Pooling of plain tensors, with autograd.

Second derivatives, and gradients that are not plain, take the slower way through the operators.
"""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from ._pooler import Pooler
from ._pooling_operators import avg_pool_backward, max_pool_backward
from ._registration import apply_linear, direct_apply
from ._tensors import is_plain


class BlockopsAvgPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pooler: Pooler) -> Tensor:
        ctx.pooler = pooler
        return pooler.average(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        if is_plain(grad) and not is_grad_enabled():
            return ctx.pooler.average_gradient(grad), None
        return apply_linear(avg_pool_backward, grad, *ctx.pooler.windows), None


class BlockopsMaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pooler: Pooler, found: list[Tensor]) -> Tensor:
        """Hands the argmax back in `found`: as a second output it would get a gradient of zeros."""
        y, argmax = pooler.maximum_and_argmax(x)
        ctx.pooler = pooler
        ctx.save_for_backward(argmax)
        found.append(argmax)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (argmax,) = ctx.saved_tensors
        if is_plain(grad) and not is_grad_enabled():
            return ctx.pooler.maximum_gradient(grad, argmax), None, None
        return apply_linear(max_pool_backward, grad, argmax, *ctx.pooler.windows), None, None


_record_average = direct_apply(BlockopsAvgPool)
_record_maximum = direct_apply(BlockopsMaxPool)


def average(x: Tensor, pooler: Pooler) -> Tensor:
    return _record_average(x, pooler) if x.requires_grad and is_grad_enabled() else pooler.average(x)


def maximum(x: Tensor, pooler: Pooler) -> Tensor:
    return _record_maximum(x, pooler, []) if x.requires_grad and is_grad_enabled() else pooler.maximum(x)


def maximum_and_indices(x: Tensor, pooler: Pooler) -> tuple[Tensor, Tensor]:
    if x.requires_grad and is_grad_enabled():
        found: list[Tensor] = []
        y = _record_maximum(x, pooler, found)
        (argmax,) = found
    else:
        y, argmax = pooler.maximum_and_argmax(x)
    return y, pooler.indices(argmax)
