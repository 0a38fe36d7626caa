"""Sends a call of `functional` to the kernels, to the operators when compiling, or else to PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from .._api.arguments import STREAM_LENGTH, Seed, Shard, as_indices, frozen, key_words, show
from . import _pooling
from . import _pooling_operators as operators
from ._dropout import dropout
from ._dropout_operator import dropout_by_operator
from ._masks import Mask, check_place, draw_seed
from ._pooler import Describe, Pooler, pooler_for
from ._tensors import CPU, FLOATS, is_plain, suits_operators
from ._windows import Windows, max_windows


def _is_transformed() -> bool:
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _is_traced(x: Tensor) -> bool:
    """Whether a graph is being made that can hold our operators, which transforms cannot enter."""
    return is_compiling() and suits_operators(x) and not _is_transformed()


def _require_operators(x: Tensor) -> None:
    """PyTorch's dropout is no fallback for a call that names its mask."""
    if not suits_operators(x):
        kind = f"{x.dtype}, {x.layout}, on {x.device}" if isinstance(x, Tensor) else show(x)
        raise TypeError(f"seed, shard and sample_ids need a dense CPU tensor of floats, got {kind}")
    if _is_transformed():
        raise NotImplementedError(
            "seed, shard and sample_ids do not work under torch.func or forward-mode AD"
        )


def _own_ids(sample_ids: Any) -> Tensor:
    """A copy, as the caller may refill its own before the backward pass."""
    if isinstance(sample_ids, Tensor) or is_compiling():
        return torch.as_tensor(sample_ids, device=CPU).detach().clone()
    return torch.from_numpy(np.array(as_indices("sample_ids", sample_ids, STREAM_LENGTH)))


def _noise_axes(stock: Callable[..., Tensor], x: Tensor, p: float) -> int:
    """The number of leading axes along which PyTorch's function varies its mask; 0 stands for all."""
    name, ndim = stock.__name__, x.dim()
    if name in ("dropout", "alpha_dropout"):
        return 0
    usual = {"dropout1d": (2, 3), "dropout2d": (4,), "dropout3d": (4, 5)}.get(name)
    if usual is not None and ndim not in usual:
        stock(x, p, False)  # for PyTorch's warning or error
    is_unbatched = (name == "dropout1d" and ndim != 3) or (name == "dropout3d" and ndim != 5)
    return 1 if is_unbatched else 2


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
) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    if not training or p == 0:
        return stock(x, p, training, inplace)
    is_placed = shard is not None or sample_ids is not None
    is_direct = is_plain(x) and x.dtype in FLOATS
    if not is_direct:
        if is_placed or seed is not None:
            _require_operators(x)
        elif not _is_traced(x):
            return stock(x, p, training, inplace)
    noise_axes = _noise_axes(stock, x, p)
    if x.dim() < noise_axes:
        raise RuntimeError("Feature dropout requires at least 2 dimensions in the input")
    if shard is not None and not isinstance(shard, Shard):
        raise TypeError(f"shard must be a Shard, got {show(shard)}")
    ids = None if sample_ids is None else _own_ids(sample_ids)
    if not is_direct:
        y = dropout_by_operator(x, rule, float(p), noise_axes, seed, shard, ids)
        return x.copy_(y) if inplace else y
    # Bad arguments are refused before the generator, or the version of `x`, moves.
    if is_placed:
        check_place(x, noise_axes, shard, ids)
    if seed is None:
        seed = int(draw_seed())
    else:
        key_words(seed)
    return dropout(x, rule, Mask(float(p), noise_axes, seed, shard, ids), inplace)


def _as_autocast_would(x: Tensor) -> Tensor:
    """CPU autocast runs most three-dimensional pooling in float32."""
    is_cast = torch.is_autocast_enabled("cpu") and suits_operators(x) and x.dtype != torch.float64
    return x.float() if is_cast else x


def _pooler(describe: Describe, rank: int, x: Tensor, arguments: tuple[Any, ...]) -> Pooler | None:
    try:
        return pooler_for(describe, x.dtype, x.shape, x.stride(), rank, *arguments)
    except TypeError:  # a list cannot key the cache
        return pooler_for(describe, x.dtype, x.shape, x.stride(), rank, *frozen(arguments))


def _traced_windows(describe: Describe, rank: int, x: Tensor, arguments: tuple[Any, ...]) -> Windows | None:
    return describe(tuple(x.shape), x.stride(), rank, *arguments) if _is_traced(x) else None


def route_average(stock: Any, describe: Describe, rank: int, x: Tensor, *arguments: Any) -> Tensor:
    if rank == 3:
        x = _as_autocast_would(x)
    if is_plain(x):
        pooler = _pooler(describe, rank, x, arguments)
        if pooler is not None:
            return _pooling.average(x, pooler)
    windows = _traced_windows(describe, rank, x, arguments)
    return stock(x, *arguments) if windows is None else operators.avg_pool(x, *windows)


def route_maximum(
    stock: Any, describe: Describe, rank: int, return_indices: bool, x: Tensor, *arguments: Any
) -> Any:
    if rank == 3 and not (return_indices and describe is max_windows):
        x = _as_autocast_would(x)
    if is_plain(x):
        pooler = _pooler(describe, rank, x, arguments)
        if pooler is not None:
            return _pooling.maximum_and_indices(x, pooler) if return_indices else _pooling.maximum(x, pooler)
    windows = _traced_windows(describe, rank, x, arguments)
    if windows is None:
        return stock(x, *arguments, return_indices=return_indices)
    y, argmax = operators.max_pool(x, *windows)
    return (y, operators.max_pool_indices(argmax, *windows)) if return_indices else y
