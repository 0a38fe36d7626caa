"""Pooling of sequences: its operators, and the same in PyTorch's own for where they cannot run."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.arrays import as_column, as_comparables, native
from .._operations.sequences import given_form, read_sequences, sequence_reduction
from ._operators import FLOATS, define, differentiate, prefers_operators
from ._private import is_transformed


def _fake_pooled(x: Tensor, steps: Tensor, shape: Sequence[int], *_: Any) -> Tensor:
    return x.new_empty(steps.shape[0] - (len(shape) == 2), shape[-1])


def _fake_extrema(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    y = _fake_pooled(x, *rest)
    return y, torch.empty_like(y, dtype=torch.int64)


_STEPS = "Tensor steps, SymInt[] input_shape"
_sums = define(f"sequence_sum(Tensor x, {_STEPS}, bool is_mean) -> Tensor", _fake_pooled)
_sums_backward = define(
    f"sequence_sum_backward(Tensor grad, {_STEPS}, bool is_mean) -> Tensor",
    lambda grad, steps, shape, is_mean: grad.new_empty(shape),
)
_extrema = define(f"sequence_extremum(Tensor x, {_STEPS}, bool is_max) -> (Tensor, Tensor)", _fake_extrema)
_ends = define(f"sequence_end(Tensor x, {_STEPS}, bool is_first) -> (Tensor, Tensor)", _fake_extrema)


def _places(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """For a gather or a scatter along the axis of steps. An empty sequence has the index -1."""
    return indices.clamp(min=0) if len(shape) == 2 else indices.clamp(min=0).unsqueeze(1)


def _from_winners(x: Tensor, steps: Tensor, indices: Tensor, shape: Sequence[int], is_max: bool) -> Tensor:
    if shape[-2] == 0:
        return x.new_zeros(indices.shape)
    return x.gather(-2, _places(indices, shape)).reshape(indices.shape).where(indices >= 0, 0)


def _to_winners(grad: Tensor, steps: Tensor, indices: Tensor, shape: Sequence[int], is_max: bool) -> Tensor:
    places, dx = _places(indices, shape), grad.new_zeros(shape)
    return (
        dx
        if shape[-2] == 0
        else dx.scatter_add_(-2, places, grad.where(indices >= 0, 0).reshape(places.shape))
    )


_spread = differentiate(_sums_backward, 1, _sums_backward, _sums)
_run_sums = differentiate(_sums, 1, _sums, _spread)
_run_extrema = differentiate(_extrema, 1, _from_winners, _to_winners)
_run_ends = differentiate(_ends, 1, _from_winners, _to_winners)


def _composed(x: Tensor, steps: Tensor, reduction: str) -> Tensor:
    if x.ndim == 2:
        starts, steps = steps[:-1], steps.diff()
        longest = int(steps.max()) if len(steps) else 0
        x = x[(starts[:, None] + torch.arange(longest, device=x.device)).clamp(max=len(x) - 1)]
    mask = steps if steps.dtype == torch.bool else torch.arange(x.shape[1], device=x.device) < steps[:, None]
    counts = mask.sum(1, keepdim=True)
    if reduction in ("mean", "sum") or x.shape[1] == 0:
        total = x.where(mask[..., None], 0).sum(1, dtype=torch.promote_types(x.dtype, torch.float32))
        return (total / counts.clamp(min=1) if reduction == "mean" else total).to(x.dtype)
    if reduction in ("first", "last"):
        is_step = mask.to(torch.uint8)
        ends = is_step.argmax(1) if reduction == "first" else x.shape[1] - 1 - is_step.flip(1).argmax(1)
        return x.take_along_dim(ends[:, None, None], 1).squeeze(1).where(counts > 0, 0)
    ranked = (x if reduction == "max" else -x).where(mask[..., None], -math.inf)
    # If every step is the lowest value, the first of them wins, and not the padding.
    best, winners = ranked.max(1, keepdim=True)
    winners = winners.where(best != -math.inf, mask.to(torch.uint8).argmax(1)[:, None, None])
    return x.gather(1, winners).squeeze(1).where(counts > 0, 0)


def _check_values(x: Tensor, form: str, steps: Tensor) -> None:
    """Raises the errors of the NumPy function, wherever the values can be read."""
    if not (torch.compiler.is_compiling() or torch.jit.is_tracing() or is_transformed() or steps.is_meta):
        values = steps.detach().cpu()
        read_sequences(
            tuple(x.shape), **{form: (values.double() if values.is_floating_point() else values).numpy()}
        )


def route_sequences(x: Tensor, reduction: str, forms: dict[str, Any]) -> Tensor:
    form = given_form(forms)
    if not isinstance(x, Tensor) or x.dtype not in FLOATS:
        raise TypeError(f"input must be a tensor of floats, got {getattr(x, 'dtype', type(x).__name__)}")
    sequence_reduction(reduction)
    steps = forms[form]
    if not isinstance(steps, Tensor) and not torch.compiler.is_dynamo_compiling():
        steps = as_comparables(form, as_column(form, steps))
        steps = steps.astype(native(steps.dtype))
    steps = torch.as_tensor(steps, device=x.device)
    _check_values(x, form, steps)
    if x.ndim != (2 if form == "offsets" else 3):
        raise ValueError(f"input of shape {tuple(x.shape)} cannot be pooled by {form}")
    steps = steps.detach().to(torch.bool if form == "mask" else torch.int64).contiguous()
    if not prefers_operators(x):
        return _composed(x, steps, reduction)
    if reduction in ("mean", "sum"):
        return _run_sums(x, steps, x.shape, reduction == "mean")
    if reduction in ("first", "last"):
        return _run_ends(x, steps, x.shape, reduction == "first")[0]
    return _run_extrema(x, steps, x.shape, reduction == "max")[0]
