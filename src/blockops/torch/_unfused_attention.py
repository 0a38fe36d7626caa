"""Attention in PyTorch's operators, with our mask: for torch.func, forward-mode AD and second derivatives."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ._operators import has_tangent, keep_mask
from ._private import is_transformed


class Call(NamedTuple):
    """The arguments of our operators. The query has all the leading axes of the weights."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    drawn_seed: Tensor | None
    sample_ids: Tensor | None
    p: float
    key_words: Sequence[int]
    is_causal: bool
    scale: float | None


def compute_dtype(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def needs_unfused(*tensors: Tensor | None) -> bool:
    return is_transformed() or any(has_tangent(x) for x in tensors)


def _for_each_head(x: Tensor, query: Tensor) -> Tensor:
    x = x.to(compute_dtype(x))
    is_grouped = min(x.dim(), query.dim()) > 2 and 1 < x.shape[-3] < query.shape[-3]
    return x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) if is_grouped else x


def _scale(call: Call) -> float:
    return 1 / math.sqrt(max(call.query.shape[-1], 1)) if call.scale is None else call.scale


def _weights(call: Call) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The weights before dropout, and the function that drops them."""
    scores = _for_each_head(call.query, call.query) @ _for_each_head(call.key, call.query).mT * _scale(call)
    mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril() if call.is_causal else call.mask
    if mask is not None:
        scores = scores + (torch.where(mask, 0, -math.inf) if mask.dtype == torch.bool else mask)
    is_masked = (scores == -math.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(is_masked, 0).softmax(-1).masked_fill(is_masked, 0)
    kept = keep_mask(weights.detach(), call.drawn_seed, call.sample_ids, call.p, call.key_words)
    return weights, lambda x: torch.where(kept, x, 0) * (1 / (1 - call.p) if call.p < 1 else 1)


def unfused(call: Call) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        weights, drop = _weights(call)
        return (drop(weights) @ _for_each_head(call.value, call.query)).to(call.query.dtype)


def _sum_like(grad: Tensor, x: Tensor) -> Tensor:
    if x.dim() > 2 and 1 < x.shape[-3] < grad.shape[-3]:
        grad = grad.reshape(*grad.shape[:-3], x.shape[-3], -1, *grad.shape[-2:]).sum(-3)
    return grad.sum_to_size(x.shape).to(x.dtype)


def unfused_gradients(grad: Tensor, wanted: Sequence[bool], call: Call) -> tuple[Tensor | None, ...]:
    with torch.autocast("cpu", enabled=False):
        weights, drop = _weights(call)
        grad, query, key, value = (_for_each_head(x, call.query) for x in (grad, *call[:3]))
        weight_grads = drop(grad @ value.mT)
        score_grads = weights * (weight_grads - (weights * weight_grads).sum(-1, keepdim=True))
        scaled = score_grads * _scale(call)
        whole = scaled @ key, scaled.mT @ query, drop(weights).mT @ grad, score_grads
        return tuple(
            _sum_like(each, x) if is_wanted and x is not None else None
            for each, x, is_wanted in zip(whole, call[:4], wanted, strict=True)
        )
