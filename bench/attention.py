"""Attention with dropout, forward and backward, beside PyTorch's tiled attention without it."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

import blockops.torch as bt

from .arrays import check_close
from .pytorch import Switched
from .timing import OURS, PYTORCH, Case, Contenders

TILED, UNFUSED = "tiled without dropout", "unfused on our dropout"
SHAPES = [(8, 12, 128, 64), (2, 12, 512, 64), (1, 4, 2048, 64)]


def _contenders(shape: tuple[int, ...], is_causal: bool) -> Contenders:
    inputs, grad = [torch.randn(shape, requires_grad=True) for _ in range(3)], torch.randn(shape)

    def step(p: float) -> tuple[torch.Tensor, ...]:
        out = scaled_dot_product_attention(*inputs, dropout_p=p, is_causal=is_causal)
        return out, *torch.autograd.grad(out, inputs, grad)

    ours, unfused = (Switched(partial(bt.enable, attention=on), partial(step, 0.1)) for on in (True, False))
    results = []
    for contender in (ours, unfused):
        torch.manual_seed(0)
        results.append(torch.stack(contender()).detach())
    check_close(OURS, results[0], results[1].numpy())
    stock = {TILED: Switched(bt.disable, partial(step, 0)), PYTORCH: Switched(bt.disable, partial(step, 0.1))}
    return {OURS: ours, UNFUSED: unfused, **stock}


def cases() -> Iterator[Case]:
    for shape in SHAPES:
        for is_causal in (False, True):
            name = "x".join(map(str, shape)) + " causal" * is_causal
            yield Case("attention", name, partial(_contenders, shape, is_causal))
