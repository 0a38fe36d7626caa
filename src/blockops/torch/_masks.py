"""Runs the dropout kernels on tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _kernels
from .._api.arguments import Seed, Shard
from ._tensors import CPU, array_of, fresh_array

# What is done with the kept and the dropped elements, and the rule of each one's gradient.
SCALE, ALPHA, ALPHA_GRADIENT = "scale", "alpha", "alpha_gradient"
GRADIENT_RULE = {SCALE: SCALE, ALPHA: ALPHA_GRADIENT, ALPHA_GRADIENT: ALPHA_GRADIENT}


class Mask(NamedTuple):
    """All that it takes to draw a mask again."""

    p: float
    noise_axes: int  # the leading axes along which the mask varies; 0 stands for all
    seed: Seed
    shard: Shard | None = None
    sample_ids: Tensor | None = None


def draw_seed() -> Tensor:
    """One draw whatever the input's size, so that ranks with uneven shards stay in step."""
    return torch.randint(2**63 - 1, (), device=CPU)


def _noise_shape(ndim: int, noise_axes: int) -> tuple[int | None, ...] | None:
    return (None,) * noise_axes + (1,) * (ndim - noise_axes) if noise_axes else None


def check_place(x: Tensor, noise_axes: int, shard: Shard | None, sample_ids: Tensor | None) -> None:
    ids = None if sample_ids is None else sample_ids.numpy()
    _kernels.Mask(0, 0, _noise_shape(x.dim(), noise_axes), shard, ids).check(tuple(x.shape))


def is_dense(x: Tensor) -> bool:
    """Whether the kernels can overwrite `x` where it lies."""
    has_no_gaps = x.is_contiguous() or torch.ops.aten.is_non_overlapping_and_dense.default(x)
    return has_no_gaps and not x.data_ptr() % x.itemsize


def _rule(name: str, p: float) -> _kernels.Rule:
    if name == SCALE:
        return _kernels.scaling_rule(p)
    alpha = _kernels.alpha_rule(p)
    return alpha if name == ALPHA else _kernels.factor_rule(alpha.scale)


def drop(x: Tensor, rule: str, mask: Mask, inplace: bool = False) -> Tensor:
    """The result has the memory order of `x`, which must be dense if `inplace`."""
    p, noise_axes, seed, shard, sample_ids = mask
    ids = None if sample_ids is None else sample_ids.numpy()
    placed = _kernels.Mask(p, seed, _noise_shape(x.dim(), noise_axes), shard, ids)
    out = x if inplace else torch.empty_like(x)
    _kernels.dropout(placed, _rule(rule, p), array_of(x), array_of(x) if inplace else fresh_array(out))
    return out
