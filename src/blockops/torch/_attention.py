"""Reads PyTorch's arguments of attention, and sends the call to our operator or to the unfused form."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._api.arguments import Seed, Shape
from ._attention_operators import attention
from ._dropout import require_dense_floats
from ._operators import PLAIN_TYPES, as_autocast_would, is_plain, suits_operators
from ._private import TRACED_TYPES, lazy_clone
from ._seeds import own_ids, split_key, with_seed
from ._unfused_attention import Call, needs_unfused, unfused


def _broadcast(first: Shape, second: Shape) -> Shape | None:
    first, second = (1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second
    pairs = list(zip(first, second, strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def _leading_axes(x: Tensor, query: Tensor, has_groups: bool) -> Shape:
    return (*x.shape[:-3], query.shape[-3]) if has_groups else tuple(x.shape[:-2])


def _shapes(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, has_groups: bool
) -> tuple[Shape, Shape] | None:
    """The leading axes of the weights and of the result. None for a call that PyTorch refuses."""
    if (
        not query.dtype == key.dtype == value.dtype
        or min(query.dim(), key.dim(), value.dim()) < 2 + has_groups
    ):
        return None
    if key.shape[-1] != query.shape[-1] or key.shape[-2] != value.shape[-2]:
        return None
    if has_groups and any(x.shape[-3] == 0 or query.shape[-3] % x.shape[-3] != 0 for x in (key, value)):
        return None
    leading = _broadcast(tuple(query.shape[:-2]), _leading_axes(key, query, has_groups))
    if leading is None:
        return None
    weights = (*leading, query.shape[-2], key.shape[-2])
    if mask is not None and (
        mask.dtype not in (torch.bool, torch.float32, query.dtype)
        or _broadcast(weights, tuple(mask.shape)) != weights
    ):
        return None
    whole = _broadcast(leading, _leading_axes(value, query, has_groups))
    return None if whole is None else (leading, whole)


def route_attention(
    tensors: Sequence[Any],
    p: float,
    is_causal: bool,
    scale: float | None,
    has_groups: bool,
    seed: Seed | None = None,
    sample_ids: Any = None,
) -> Tensor | None:
    """`tensors` are the query, key, value and mask. None for a call that is PyTorch's to answer."""
    query, key, value, mask = (as_autocast_would(x, torch.get_autocast_dtype("cpu")) for x in tensors)
    if p > 0 and (seed is not None or sample_ids is not None):
        for x in (query, key, value):
            require_dense_floats("seed and sample_ids", x)
        # PyTorch's `CausalBias`, for one, holds no values.
        if mask is not None and type(mask) not in (*PLAIN_TYPES, *TRACED_TYPES):
            raise TypeError(
                f"seed and sample_ids need attn_mask to be a plain tensor, got {type(mask).__name__}"
            )
    elif not all(is_plain(x) for x in (query, key, value, mask) if x is not None):
        return None
    if not all(suits_operators(x) for x in (query, key, value)) or not 0 <= p <= 1:
        return None
    if mask is not None and (is_causal or not mask.is_cpu or mask.layout != torch.strided):
        return None
    shapes = _shapes(query, key, value, mask, has_groups)
    if shapes is None:
        return None
    leading, whole = shapes
    if tuple(query.shape[:-2]) != leading:
        query = query.expand(*leading, -1, -1)
    # Values with more leading axes than the weights would share each weight and its mask.
    is_unusual = whole != leading or query.numel() == 0 or value.numel() == 0
    is_unfused = is_unusual or needs_unfused(query, key, value, mask)
    key_words, ids = split_key(seed if p > 0 else 0), own_ids(sample_ids if p > 0 else None)

    def run(drawn_seed: Tensor | None) -> Tensor:
        call = Call(query, key, value, mask, drawn_seed, ids, float(p), key_words, is_causal, scale)
        if is_unfused:
            return unfused(call)
        out, _ = attention(*call)
        is_saved = not torch.compiler.is_dynamo_compiling() and type(out) is Tensor and out.requires_grad
        return lazy_clone(out) if is_saved else out

    return with_seed(run, key_words, ids is not None)
