"""Sends Gaussian dropout, Gaussian noise and DropBlock to our operator, or else to PyTorch's."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._core.arguments import probability
from .._kernels import Mask
from .._operations.random import DropBlock, deviation, gaussian_rate
from . import _stock as stock
from ._arguments import check_random_call, read_rate
from ._dropout import can_use_operator, run_rule
from ._operators import BLOCK, GAUSSIAN
from ._windows import for_each_axis


def block_sizes(block_size: Any, rank: int) -> Sequence[int]:
    """torch.compile cannot trace the core's reader, which is asked only about what is not plain integers."""
    sizes = for_each_axis(block_size, rank, 1)
    return sizes or DropBlock(Mask(0, 0), block_size, None, False).blocks((1,) * (rank + 2))[1]


def route_gaussian(rule: str, x: Tensor, rate: float, training: bool, inplace: bool, *where: Any) -> Tensor:
    check_random_call(x, training, inplace)
    rate = read_rate("p", rate, gaussian_rate) if rule == GAUSSIAN else read_rate("stddev", rate, deviation)
    if not training or rate == 0:
        return x
    if can_use_operator(x, *where):
        return run_rule(rule, x, rate, inplace, *where)
    if rule == GAUSSIAN:
        factor = 1 + math.sqrt(rate / (1 - rate)) * torch.randn_like(x)
        return x.mul_(factor) if inplace else x * factor
    noise = rate * torch.randn_like(x)
    return x.add_(noise) if inplace else x + noise


def _composed_blocks(x: Tensor, p: float, sizes: Sequence[int]) -> Tensor:
    if not x.is_floating_point():
        raise TypeError(f"input must be a tensor of floats, got {x.dtype}")
    if x.numel() == 0:
        return x.clone()
    # A trace has tensors for sizes, and pooling needs numbers.
    plane = [int(size) for size in x.shape[2:]]
    blocks = [min(block, size) for block, size in zip(sizes, plane, strict=True)]
    places = [size - block + 1 for block, size in zip(blocks, plane, strict=True)]
    rate = p * math.prod(plane) / (math.prod(blocks) * math.prod(places))
    starts = (torch.rand(*x.shape[:2], *places, dtype=torch.float32, device=x.device) < rate).float()
    padded = stock.pad(starts, [block - 1 for block in reversed(blocks) for _ in range(2)])
    kept = getattr(stock, f"max_pool{len(blocks)}d")(padded, blocks, 1) == 0
    counts = kept.sum(list(range(1, x.dim())), keepdim=True).clamp(min=1)
    scales = x.shape[1] * math.prod(plane) / counts.to(torch.promote_types(x.dtype, torch.float32))
    return torch.where(kept, x * scales, 0).to(x.dtype)


def route_drop_block(
    x: Tensor, p: float, block_size: Any, training: bool, inplace: bool, seed: Any, sample_ids: Any
) -> Tensor:
    if isinstance(x, fx.Proxy):  # its rank is not known yet
        arguments = x, p, block_size, training, inplace, seed, sample_ids
        return x.tracer.create_proxy("call_function", route_drop_block, arguments, {})
    check_random_call(x, training, inplace)
    if not 3 <= x.dim() <= 5:
        raise ValueError(
            f"input must have a batch axis, a channel axis and 1 to 3 more, got shape {tuple(x.shape)}"
        )
    p, sizes = read_rate("p", p, probability), block_sizes(block_size, x.dim() - 2)
    where = seed, None, sample_ids, None
    if not training or p == 0:
        return x
    if can_use_operator(x, *where):
        return run_rule(BLOCK, x, p, inplace, *where, block_size=sizes)
    y = _composed_blocks(x, p, sizes)
    return x.copy_(y) if inplace else y
