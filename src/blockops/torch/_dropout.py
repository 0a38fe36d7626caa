"""Dropout of plain tensors, with autograd."""

from typing import Any

import torch
from torch import Tensor

from ._dropout_operator import dropout_by_operator
from ._masks import GRADIENT_RULE, Mask, drop, is_dense
from ._registration import apply_linear, direct_apply
from ._tensors import is_plain


class BlockopsDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rule: str, mask: Mask, inplace: bool) -> Tensor:
        ctx.rule, ctx.mask = GRADIENT_RULE[rule], mask
        if inplace:
            ctx.mark_dirty(x)
        return drop(x, rule, mask, inplace)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        if is_plain(grad):
            return dropout(grad, ctx.rule, ctx.mask, False), None, None, None
        if grad.is_sparse:
            # It stays sparse, as in PyTorch: SparseAdam takes nothing else.
            ones = torch.ones(grad.shape, dtype=grad.dtype, device=grad.device)
            return grad * dropout(ones, ctx.rule, ctx.mask, False), None, None, None
        return apply_linear(dropout_by_operator, grad, ctx.rule, *ctx.mask), None, None, None


_record = direct_apply(BlockopsDropout)


def dropout(x: Tensor, rule: str, mask: Mask, inplace: bool) -> Tensor:
    is_recorded = x.requires_grad and torch.is_grad_enabled()
    if not inplace:
        return _record(x, rule, mask, False) if is_recorded else drop(x, rule, mask)
    if x.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("Inplace update to inference tensor outside InferenceMode is not allowed")
    # Autograd may refuse a leaf or a view: after a Function has written to it, but before copy_ does.
    if (is_recorded and (x.is_leaf or x._is_view())) or not is_dense(x):
        return x.copy_(dropout(x, rule, mask, False))
    if is_recorded:
        return _record(x, rule, mask, True)
    torch.autograd.graph.increment_version(x)
    return drop(x, rule, mask, True)
