"""The attention operators in `torch.ops.blockops`, with their shapes, flops and derivatives."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .._api.arguments import Shape
from ._operators import SEED_SCHEMA, define, set_autograd
from ._private import FUSED_ATTENTION, MISSING, below_autograd, flop_formulas, untraced
from ._unfused_attention import Call, compute_dtype, needs_unfused, unfused_gradients


def _fake_attention(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    rows = query.shape[:-1]
    return query.new_empty((*rows, value.shape[-1])), query.new_empty((*rows, 1), dtype=compute_dtype(query))


def _fake_gradients(grad: Tensor, out: Tensor, log_sums: Tensor, wanted: int, *call: Any) -> Any:
    def like(x: Tensor) -> Tensor:
        return torch.empty_like(x) if 1 in x.stride()[-2:] else x.new_empty(x.shape)

    return tuple(like(call[i]) if wanted >> i & 1 else grad.new_empty(0) for i in range(4))


_CALL = f"Tensor query, Tensor key, Tensor value, Tensor? mask, {SEED_SCHEMA}, bool is_causal, float? scale"
attention = define(f"attention({_CALL}) -> (Tensor, Tensor)", _fake_attention)
attention_backward = define(
    f"attention_backward(Tensor grad, Tensor out, Tensor log_sums, int wanted_bits, {_CALL}) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    _fake_gradients,
)


def _flops(query: Shape, key: Shape, value: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (key[-1] + value[-1])


def _gradient_flops(*arguments: Any, **_: Any) -> int:
    """As PyTorch counts the unfused form, which does not find the scores twice."""
    wanted, query, key, value = arguments[3:7]
    for_query, for_key, for_value, for_mask = (wanted >> i & 1 for i in range(4))
    widths = (for_query + for_key) * key[-1] + (for_value + (for_query | for_key | for_mask)) * value[-1]
    return 2 * math.prod(query[:-1]) * key[-2] * widths


register_flop_formula(torch.ops.blockops.attention)(_flops)
register_flop_formula(torch.ops.blockops.attention_backward)(_gradient_flops)
if not MISSING:
    # PyTorch's formula for the operator that `enable()` borrows gives the same, but takes only four axes.
    flop_formulas.pop(FUSED_ATTENTION, None)
    register_flop_formula(FUSED_ATTENTION)(_flops)


def gradients(
    grad: Tensor | None, out: Tensor, log_sums: Tensor, wanted: Sequence[bool], call: Call
) -> tuple[Tensor | None, ...]:
    """Those of the query, the key, the value and the mask."""
    if grad is None:
        return (None,) * 4
    if grad.layout != torch.strided:
        grad = grad.to_dense()
    if torch.is_grad_enabled() or needs_unfused(grad):
        return unfused_gradients(grad, wanted, call)
    results = attention_backward(grad, out, log_sums, sum(bit << i for i, bit in enumerate(wanted)), *call)
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


class BlockopsAttention(torch.autograd.Function):
    @staticmethod
    @untraced
    def forward(ctx: Any, *call: Any) -> tuple[Tensor, Tensor]:
        with below_autograd():
            out, log_sums = attention(*call)
        ctx.mark_non_differentiable(log_sums)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(out, log_sums, *call[:6])
        ctx.settings = call[6:]
        return out, log_sums

    @staticmethod
    @untraced
    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        out, log_sums, *tensors = ctx.saved_tensors
        call = Call(*tensors, *ctx.settings)
        return *gradients(grad, out, log_sums, ctx.needs_input_grad[:4], call), *[None] * 6


set_autograd(attention, BlockopsAttention.apply)
