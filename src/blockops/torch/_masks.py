"""Runs the dropout kernels on tensors."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _kernels
from .._arrays import layout_of
from .._dropout.coefficients import alpha_coefficients, keep_scale
from .._dropout.indexing import locate
from .._dropout.masks import run_drawn
from .._keys import Seed, Shard
from ._tensors import CPU, FLOATS, flat_array, fresh_array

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
    locate(tuple(x.shape), None, _noise_shape(x.dim(), noise_axes), shard, ids)


def is_dense(x: Tensor) -> bool:
    """Whether the kernels can overwrite `x` where it lies."""
    has_no_gaps = x.is_contiguous() or torch.ops.aten.is_non_overlapping_and_dense.default(x)
    return has_no_gaps and not x.data_ptr() % x.itemsize


@lru_cache(256)
def _coefficients(rule: str, p: float) -> tuple[float, tuple[float, float] | None]:
    if rule == SCALE:
        return keep_scale(p, True), None
    a, b, dropped = alpha_coefficients(p, None)
    return a, (b, dropped) if rule == ALPHA else None


def drop(x: Tensor, rule: str, mask: Mask, inplace: bool = False) -> Tensor:
    """The result has the memory order of `x`, which must be dense if `inplace`."""
    p, noise_axes, seed, shard, sample_ids = mask
    dtype, shape, layout = FLOATS[x.dtype], tuple(x.shape), None
    out = x if inplace else torch.empty_like(x)
    target = source = flat_array(x, dtype) if inplace else fresh_array(out, dtype)
    lies_alike = x.is_contiguous()
    if not lies_alike:
        strides = out.stride()
        lies_alike = strides == x.stride()
        layout = layout_of(_kernels.borrow(out.data_ptr(), shape, strides, dtype, out))
    address = x.data_ptr()
    if lies_alike and not address % dtype.itemsize:
        source = _kernels.borrow(address, target.shape, (1,), dtype, x)
    else:
        out.copy_(x.detach())
    job = _kernels.Elementwise(target, source, *_coefficients(rule, p))
    noise_shape = _noise_shape(len(shape), noise_axes)
    run_drawn(
        job, shape, layout, p, seed, noise_shape, shard, None if sample_ids is None else sample_ids.numpy()
    )
    return out
