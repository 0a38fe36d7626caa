"""The attention operators in `torch.ops.blockops`, with their shapes, flops and derivatives."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .._core.arguments import Shape
from ._operators import SEED_SCHEMA, define, set_autograd, without_autograd
from ._private import untraced
from ._unfused_attention import Call, compute_dtype, needs_unfused, unfused_gradients


def _fake_attention(*arguments: Any) -> tuple[Tensor, Tensor]:
    query, _, value = arguments[:3]
    is_unrounded, lies_as_query = (*arguments[len(Call._fields) :], False, False)[:2]
    rows, dtype = query.shape[:-1], compute_dtype(query) if is_unrounded else query.dtype
    out = torch.empty_like(query) if lies_as_query else query.new_empty((*rows, value.shape[-1]))
    return out.to(dtype), query.new_empty((*rows, 1), dtype=compute_dtype(query))


def _fake_gradients(grad: Tensor, out: Tensor, log_sums: Tensor, wanted: int, *call: Any) -> Any:
    def like(x: Tensor) -> Tensor:
        return torch.empty_like(x) if 1 in x.stride()[-2:] else x.new_empty(x.shape)

    return tuple(like(call[i]) if wanted >> i & 1 else grad.new_empty(0) for i in range(4))


_CALL = f"Tensor query, Tensor key, Tensor value, Tensor? mask, {SEED_SCHEMA}, bool is_causal, float? scale"
# It returns the result and each row's log-sum. An unrounded result of 16-bit inputs is float32.
attention = define(
    f"attention({_CALL}, bool is_unrounded=False, bool lies_as_query=False) -> (Tensor, Tensor)",
    _fake_attention,
)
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


_attend = without_autograd(attention)


class BlockopsAttention(torch.autograd.Function):
    @staticmethod
    @untraced
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        out, log_sums = _attend(*arguments)
        ctx.mark_non_differentiable(log_sums)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(out, log_sums, *arguments[:6])
        ctx.settings = arguments[6 : len(Call._fields)]
        return out, log_sums

    @staticmethod
    @untraced
    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        out, log_sums, *tensors = ctx.saved_tensors
        call, wanted = Call(*tensors, *ctx.settings), ctx.needs_input_grad[:4]
        gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if grad is None:
            return tuple(gradients)
        if grad.layout != torch.strided:
            grad = grad.to_dense()
        if torch.is_grad_enabled() or needs_unfused(grad):
            gradients[:4] = unfused_gradients(grad, wanted, call)
        else:
            found = attention_backward(grad, out, log_sums, sum(b << i for i, b in enumerate(wanted)), *call)
            gradients[:4] = [x if is_wanted else None for x, is_wanted in zip(found, wanted, strict=True)]
        return tuple(gradients)


set_autograd(attention, BlockopsAttention.apply, 4)
