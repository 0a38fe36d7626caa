"""What it takes to put Python functions behind PyTorch's dispatcher and autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch.autograd import forward_ad

_LIBRARY = torch.library.Library("blockops", "DEF")


def untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps torch.compile out of a kernel. `torch.compiler.disable` takes over a second to import."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel


def define_operator(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """A new operator in `torch.ops.blockops`. `fake` gives results of the right shape and strides."""
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
    _LIBRARY.impl(name, untraced(kernel), "CPU")
    operator = getattr(torch.ops.blockops, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    return operator


def direct_apply(function: Any) -> Callable[..., torch.Tensor]:
    """`function.apply`, less its costly provision for transforms, which `is_plain` has ruled out."""
    return super(torch.autograd.Function, function).apply


def apply_linear(operator: Callable[..., torch.Tensor], grad: torch.Tensor, *settings: Any) -> torch.Tensor:
    """Runs a linear operator on any gradient. Alone it would refuse a sparse one, and lose a tangent."""
    if grad.layout != torch.strided:
        grad = grad.to_dense()
    primal, tangent = forward_ad.unpack_dual(grad)
    if tangent is None:
        return operator(grad, *settings)
    return forward_ad.make_dual(operator(primal, *settings), operator(tangent, *settings))
