"""Reads PyTorch's arguments of attention, and sends the call to our operator or to the unfused form."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.arguments import Shape
from .._core.keys import Seed
from ._attention_operators import attention
from ._dropout import require_dense_floats
from ._glue import mark, takes_attention
from ._marks import LEFT_AS_CHOSEN, LEFT_AS_SHORT, LEFT_AS_UNUSUAL, LEFT_AS_WATCHED, LEFT_FOR_CPU, TAKEN
from ._operators import PLAIN_TYPES, as_autocast_would, is_plain, is_watched, suits_operators
from ._private import TRACED_TYPES, has_saved_tensor_hooks
from ._seeds import draw_seed, own_ids, split_key, with_seed
from ._support import RELEASE
from ._tiled_attention import HAS_WIDE_VECTORS
from ._unfused_attention import Call, needs_unfused, unfused

_TILED_RANKS = (3, 4) if RELEASE >= (2, 16) else (4,)
# Without dropout, less than this does not repay packing a head, or a trip through Python.
_LEAST_LENGTH, _LEAST_WEIGHTS = 32, 2**17


def _broadcast(first: Shape, second: Shape) -> Shape | None:
    first, second = (1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second
    pairs = list(zip(first, second, strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def _leading_axes(x: Tensor, query: Tensor, has_groups: bool) -> Shape:
    return (*x.shape[:-3], query.shape[-3]) if has_groups else tuple(x.shape[:-2])


def _shapes(tensors: Sequence[Any], is_causal: bool, has_groups: bool) -> tuple[Shape, Shape] | None:
    """The leading axes of the weights and of the result. None for a call that is PyTorch's to answer."""
    query, key, value, mask = tensors
    if not all(suits_operators(x) for x in (query, key, value)):
        return None
    if mask is not None and (is_causal or not mask.is_cpu or mask.layout != torch.strided):
        return None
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


def _with_every_axis(query: Tensor, leading: Shape) -> Tensor:
    return query if tuple(query.shape[:-2]) == leading else query.expand(*leading, -1, -1)


def _count_weights(query: Tensor, key: Tensor, leading: Shape) -> int:
    return math.prod([*leading, query.shape[-2], key.shape[-2]])


def _is_tiled_by_pytorch(tensors: Sequence[Any], p: float, has_groups: bool) -> bool:
    """Its tiled kernel and its unfused form differ in the result's strides, and in what they save."""
    query, key, value, mask = tensors
    return (
        p == 0
        and query.dim() in _TILED_RANKS
        and all(x.dim() == query.dim() and x.stride(-1) == 1 for x in (key, query, value))
        and query.shape[:-3] == key.shape[:-3] == value.shape[:-3]
        and key.shape[-3] == value.shape[-3]
        and (has_groups or query.shape[-3] == key.shape[-3])
        and query.shape[-1] == value.shape[-1]
        and (mask is None or (mask.dim() in (2, query.dim()) and not mask.requires_grad))
    )


def _own_copy(x: Tensor | None) -> Tensor | None:
    """A broadcast tensor stays broadcast, unless each of its elements needs a gradient."""
    if x is None:
        return None
    if x.requires_grad or 0 not in x.stride():
        return x.clone()
    distinct = x[tuple(slice(None if step else 1) for step in x.stride())]
    return distinct.clone().expand(x.shape)


def _run(call: Call, shapes: tuple[Shape, Shape], is_tiled_by_pytorch: bool) -> Tensor:
    # Values with more leading axes than the weights would share each weight and its mask.
    is_unusual = shapes[0] != shapes[1] or call.query.numel() == 0 or call.value.numel() == 0
    if is_unusual or needs_unfused(*call[:4]):
        return unfused(call)
    if not torch.is_grad_enabled() or not any(x is not None and x.requires_grad for x in call[:4]):
        return attention(*call, False, is_tiled_by_pytorch)[0]
    # PyTorch's unfused form saves none of the caller's tensors, so a program may change them afterwards.
    # A compiler sees to that itself.
    is_eager = not torch.compiler.is_dynamo_compiling() and type(call.query) in PLAIN_TYPES
    inputs = map(_own_copy, call[:4]) if is_eager and not is_tiled_by_pytorch else call[:4]
    # Backward takes each row's mean gradient from the saved result, and rounding that would spoil it.
    unrounded, _ = attention(*inputs, *call[4:], True, is_tiled_by_pytorch)
    return unrounded.to(call.query.dtype, copy=is_eager)


def why_leave_unfused(
    tensors: Sequence[Any], has_groups: bool, is_true: Callable[[Any], bool] = bool
) -> str | None:
    """For a call without dropout: the mark that leaves it to PyTorch, or None if ours should replace the
    unfused form. `is_true` settles comparisons of sizes, which may be symbolic."""
    query, key = tensors[:2]
    if query.is_nested or key.is_nested or min(query.dim(), key.dim()) < 2:
        return LEFT_AS_UNUSUAL
    queries, keys = query.shape[-2], key.shape[-2]
    if is_true(queries < _LEAST_LENGTH) or is_true(keys < _LEAST_LENGTH):
        return LEFT_AS_SHORT
    if is_true(math.prod(query.shape[:-1]) * keys < _LEAST_WEIGHTS):
        return LEFT_AS_SHORT
    if not HAS_WIDE_VECTORS:
        return LEFT_FOR_CPU
    if not all(map(suits_operators, tensors[:3])):
        return LEFT_AS_UNUSUAL
    # Despite its name, that flag holds for the CPU too. A call that suits the tiled kernel needs no help.
    if not torch.backends.cuda.flash_sdp_enabled() or _is_tiled_by_pytorch(tensors, 0, has_groups):
        return LEFT_AS_CHOSEN
    return LEFT_AS_WATCHED if needs_unfused(*tensors) else None


def _attend_without_dropout(
    tensors: Sequence[Any], is_causal: bool, scale: float | None, has_groups: bool
) -> Tensor | None:
    reason = why_leave_unfused(tensors, has_groups)
    # A checkpoint matches saved tensors or operators between its two passes, and ours are not PyTorch's.
    # With no draw to log, nothing would tell the second pass of a switch in between.
    if not reason and (is_watched(tensors[0]) or has_saved_tensor_hooks()):
        reason = LEFT_AS_WATCHED
    out = None if reason else route_attention(tensors, 0.0, is_causal, scale, has_groups)
    mark(reason or (LEFT_AS_UNUSUAL if out is None else TAKEN))
    return out


def attend_in_place_of_pytorch(
    tensors: Sequence[Any], p: float, is_causal: bool, scale: float | None, has_groups: bool
) -> Tensor | None:
    """For `enable()`. None leaves the call to PyTorch, as all that is traced must be for an export."""
    if not all(x is None or type(x) in PLAIN_TYPES for x in tensors) or torch.jit.is_tracing():
        return None
    if p == 0:
        return _attend_without_dropout(tensors, is_causal, scale, has_groups)
    # No operator may run before the choice, as a selective checkpoint counts them in both passes.
    query, key, value, mask = tensors
    shapes = _shapes(tensors, is_causal, has_groups)
    if shapes is None or not takes_attention(weights := _count_weights(query, key, shapes[0]), p):
        return None
    mark(TAKEN)
    query, seed = _with_every_axis(query, shapes[0]), draw_seed(weights)
    return _run(Call(query, key, value, mask, seed, None, p, [], is_causal, scale), shapes, False)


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
    tensors = query, key, value, mask
    shapes = _shapes(tensors, is_causal, has_groups)
    if shapes is None or not 0 <= p <= 1:
        return None
    query = _with_every_axis(query, shapes[0])
    key_words, ids = split_key(seed if p > 0 else 0), own_ids(sample_ids if p > 0 else None)

    def run(drawn_seed: Tensor | None) -> Tensor:
        call = Call(query, key, value, mask, drawn_seed, ids, float(p), key_words, is_causal, scale)
        return _run(call, shapes, _is_tiled_by_pytorch(tensors, p, has_groups))

    return with_seed(run, key_words, _count_weights(query, key, shapes[0]), ids is not None)
