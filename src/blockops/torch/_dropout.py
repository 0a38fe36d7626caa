"""Sends a call of explicit dropout to our operator, or else to PyTorch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.arguments import probability, show
from .._core.keys import Seed, Shard, as_noise_shape
from . import _operators as operators
from ._arguments import check_random_call, read_rate
from ._distributed import is_distributed, on_own_part
from ._operators import prefers_operators, suits_operators
from ._private import is_transformed, is_view, untraced
from ._seeds import own_ids, split_key, with_seed

_WHOLE_AXIS = -1
_KEYWORDS = "seed, shard, sample_ids and noise_shape"


def require_dense_floats(keywords: str, x: Any) -> None:
    """PyTorch's dropout is no fallback for a call that names its mask."""
    if not suits_operators(x):
        kind = f"{x.dtype}, {x.layout}, on {x.device}" if isinstance(x, Tensor) else show(x)
        raise TypeError(f"{keywords} need a dense CPU tensor of floats, got {kind}")


class BlockopsDropoutInPlace(torch.autograd.Function):
    @staticmethod
    @untraced
    def forward(ctx: Any, x: Tensor, *mask: Any) -> Tensor:
        operators.dropout_(x, *mask)
        ctx.mark_dirty(x)
        ctx.mask = mask
        return x

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Tensor:
        return tangent.copy_(operators.dropout_gradient(tangent, *ctx.mask))

    @staticmethod
    @untraced
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return operators.dropout_gradient(grad, *ctx.mask), *[None] * len(ctx.mask)


def _overwrite(x: Tensor, *mask: Any) -> Tensor:
    if is_dynamo_compiling() or type(x) is not Tensor:
        return x.copy_(operators.run_dropout(x, *mask))
    if x.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("Inplace update to inference tensor outside InferenceMode is not allowed")
    # Autograd may refuse a leaf or a view: after a Function has written to it, but before copy_ does.
    may_be_refused = x.requires_grad and torch.is_grad_enabled() and (x.is_leaf or is_view(x))
    if may_be_refused or x.is_neg() or not torch.ops.aten.is_non_overlapping_and_dense.default(x):
        return x.copy_(operators.run_dropout(x, *mask))
    return BlockopsDropoutInPlace.apply(x, *mask)


def _noise_axes(stock: Callable[..., Tensor], x: Tensor, p: float) -> int:
    """The number of leading axes along which PyTorch's function varies its mask; 0 stands for all."""
    name, ndim = stock.__name__, x.dim()
    if name in ("dropout", "alpha_dropout"):
        return 0
    usual = {"dropout1d": (2, 3), "dropout2d": (4,), "dropout3d": (4, 5)}.get(name)
    if usual is not None and ndim not in usual:
        stock(x, p, False)  # for PyTorch's warning or error
    is_unbatched = (name == "dropout1d" and ndim != 3) or (name == "dropout3d" and ndim != 5)
    if ndim < 2 - is_unbatched:
        raise RuntimeError("Feature dropout requires at least 2 dimensions in the input")
    return 2 - is_unbatched


def _noise_sizes(noise_shape: Any) -> list[int]:
    sizes: Any = noise_shape if is_dynamo_compiling() else as_noise_shape(noise_shape)
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"noise_shape {noise_shape} has a negative size")
    return [_WHOLE_AXIS if size is None else size for size in sizes]


def can_use_operator(x: Tensor, seed: Seed | None, shard: Any, sample_ids: Any, noise_shape: Any) -> bool:
    """False for a call that PyTorch's operators are to answer. It raises for one that neither can."""
    if prefers_operators(x):
        return True
    if is_distributed(x) and suits_operators(x) and not is_transformed():
        return True
    if seed is None and shard is None and sample_ids is None and noise_shape is None:
        return False
    require_dense_floats(_KEYWORDS, x)
    if is_transformed():
        raise NotImplementedError(f"{_KEYWORDS} do not work under torch.func")
    return True


def run_rule(
    rule: str,
    x: Tensor,
    p: float,
    inplace: bool,
    seed: Seed | None,
    shard: Shard | None,
    sample_ids: Any,
    noise_shape: Any,
    noise_axes: int = 0,
    block_size: Sequence[int] | None = None,
) -> Tensor:
    if shard is not None and not isinstance(shard, Shard):
        raise TypeError(f"shard must be a Shard, got {show(shard)}")
    if is_distributed(x):
        options = {"noise_shape": noise_shape, "noise_axes": noise_axes, "block_size": block_size}
        drop = partial(run_rule, rule, p=p, inplace=False, seed=seed, **options)
        y = on_own_part(drop, x, shard, own_ids(sample_ids), block_size is not None)
        return x.copy_(y) if inplace else y
    # A stddev may be too large for the dtype.
    may_fail = shard is not None or sample_ids is not None or noise_shape is not None or p > 1
    if noise_shape is not None:
        noise_shape = _noise_sizes(noise_shape)
    key, place = split_key(seed), (None, ()) if shard is None else (shard.shape, shard.origin)
    mask = own_ids(sample_ids), rule, p, noise_axes, key, *place, noise_shape, block_size
    run = _overwrite if inplace else operators.run_dropout
    return with_seed(lambda drawn_seed: run(x, drawn_seed, *mask), key, x.numel(), may_fail)


def route_dropout(
    stock: Callable[..., Tensor],
    rule: str,
    x: Tensor,
    p: float,
    training: bool,
    inplace: bool,
    seed: Seed | None,
    shard: Shard | None,
    sample_ids: Any,
    noise_shape: Any = None,
) -> Tensor:
    check_random_call(x, training, inplace)
    p, where = read_rate("p", p, probability), (seed, shard, sample_ids, noise_shape)
    if not training or p == 0 or not can_use_operator(x, *where):
        return stock(x, p, training, inplace)
    return run_rule(rule, x, p, inplace, *where, _noise_axes(stock, x, p))
