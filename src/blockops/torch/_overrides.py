"""Puts our kernels in the place of PyTorch's. Python runs only for the calls that they hand back."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._attention import route_attention
from ._attention_operators import gradients
from ._glue import keep_error
from ._operators import PLAIN_TYPES, keep_mask, suits_operators
from ._private import current_transform, schema_of, set_tracing_kernel, untraced
from ._seeds import draw_seed
from ._unfused_attention import Call, has_tangent

_ATTENTION, _UNFUSED = "scaled_dot_product_attention", "_scaled_dot_product_attention_math"
_FUSED = "_scaled_dot_product_efficient_attention"
_DROPOUT_BACKWARD = "native_dropout_backward"

# PyTorch builds dropout and attention from other operators, so ours stand above autograd and above
# torch.func. The CPU key is where inference mode starts. The rest are leaves, which PyTorch differentiates.
_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"
_COMPOSITE_KEYS = "AutogradCPU", "CPU", _TRANSFORMS
# Export would stop decomposing attention if it had a CPU kernel, so that takes the key just before.
_INFERENCE = "BackendSelect"

_UNDER_VMAP = "native_dropout", "FuncTorchVmapMode"
_PYTHON_PLACES = _UNDER_VMAP, (_ATTENTION, _TRANSFORMS)

# A backward pass may need these after `disable()`. PyTorch has no CPU kernels of its own for them.
_LASTING = (_FUSED, "CPU"), (f"{_FUSED}_backward", "AutogradCPU"), (f"{_FUSED}_backward", "CPU")

_stock_kernels: dict[tuple[str, str], Any] = {}


def _places(family: str) -> list[tuple[str, str]]:
    """The operators of a family, with their dispatch keys."""
    if family == "attention":
        transformed = [(_ATTENTION, _TRANSFORMS), (f"{_FUSED}_backward", _TRANSFORMS)]
        return [(_UNFUSED, "AutogradCPU"), (_UNFUSED, _INFERENCE), *transformed]
    if family == "pooling":
        return [(name, "CPU") for name in _native.kernel_names("aten") if "pool" in name]
    composites = [name for name in _native.kernel_names("aten") if "dropout" in name and "native" not in name]
    places = [(name, key) for name in composites for key in _COMPOSITE_KEYS]
    return [*places, ("native_dropout", "CPU"), (_DROPOUT_BACKWARD, "AutogradCPU"), _UNDER_VMAP]


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """What is traced stays PyTorch's, so that an export does not change."""
    tensors = query, key, value, mask
    is_ours = p > 0 and all(x is None or type(x) in PLAIN_TYPES for x in tensors)
    return route_attention(tensors, p, is_causal, scale, enable_gqa) if is_ours else None


def _attend_unfused(*arguments: Any, **keywords: Any) -> tuple[Tensor, None] | None:
    """This operator takes a mask of bools for numbers, and may be given dropout's mask."""
    if len(arguments) > 6 or (len(arguments) > 3 and getattr(arguments[3], "dtype", None) == torch.bool):
        return None
    out = _attend(*arguments, **keywords)
    return None if out is None else (out, None)


def _fused_gradients(grad: Tensor | None, *arguments: Any, scale: float | None = None) -> Any:
    query, key, value, mask, out, log_sums, seed, _, p, wanted, *is_causal = arguments
    call = Call(query, key, value, mask, seed, None, p, [], any(is_causal), scale)
    return gradients(grad, out, log_sums, wanted, call) if query.is_cpu else None


@untraced
def _scale_by_mask(grad: Tensor, mask: Tensor, scale: float) -> Tensor:
    return grad * (mask.to(grad.dtype) * scale)


def _dropout_gradient(grad: Tensor, mask: Tensor, scale: float) -> Tensor | None:
    return _scale_by_mask(grad, mask, scale) if has_tangent(grad) else None


def _dropout_under_vmap(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor] | None:
    if (
        current_transform().randomness() != "same"
        or train is False
        or not suits_operators(x)
        or not 0 <= p <= 1
    ):
        return None
    kept = keep_mask(x.detach(), draw_seed(), None, p, [])
    return torch.where(kept, x * (1 / (1 - p) if p < 1 else 1), 0), kept


# Each may take a call that our C kernel does not, or return None.
_SECOND_CHOICES: dict[str | tuple[str, str], Callable[..., Any]] = {
    _UNDER_VMAP: _dropout_under_vmap,
    _ATTENTION: _attend,
    _UNFUSED: _attend_unfused,
    f"{_FUSED}_backward": _fused_gradients,
    _DROPOUT_BACKWARD: _dropout_gradient,
}


@untraced
def _hand_back(name: str, key: str, keys: torch.DispatchKeySet, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        choice = _SECOND_CHOICES.get((name, key), _SECOND_CHOICES.get(name))
        if choice is not None and (result := choice(*arguments, **keywords)) is not None:
            return result
        if (name, key) not in _stock_kernels:
            raise NotImplementedError(f"aten::{name} has no CPU kernel for these arguments")
        return _stock_kernels[name, key].call_boxed(keys, *arguments, **keywords)
    except BaseException as error:
        keep_error(error)
        raise


def _register(name: str, key: str) -> object:
    """Puts a kernel into the dispatcher for as long as the result lives."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        if (name, key) not in _PYTHON_PLACES:
            return _native.register(f"aten::{name}", key)
        library = torch.library.Library("aten", "IMPL")
        library.impl(name, partial(_hand_back, name, key), key, with_keyset=True)
        return library


def install(family: str) -> ExitStack:
    """Closing the result gives PyTorch its kernels back."""
    places = _places(family)
    # All of PyTorch's kernels are fetched first, as registering for one key changes what another has.
    for name, key in places:
        _stock_kernels[name, key] = torch.library.get_kernel(
            f"aten::{name}", "CPU" if key == _INFERENCE else key
        )
    with ExitStack() as undo:
        registered: list[object] = []
        undo.callback(registered.clear)
        for name, key in places:
            registered.append(_register(name, key))
            if (name, "AutogradCPU") in places and (name, "CPU") in places and key != _TRANSFORMS:
                operator = getattr(torch.ops.aten, name).default
                set_tracing_kernel(operator, key, operator.decompose)
                undo.callback(set_tracing_kernel, operator, key, None)
        return undo.pop_all()


def install_lasting() -> list[object]:
    """What stays after `disable()`, for as long as the result lives."""
    stock, aten = torch.library.Library("blockops_stock", "DEF"), torch.library.Library("aten", "IMPL")
    # A C kernel hands a call that it does not take to its namesake here.
    for name in _native.kernel_names("aten"):
        stock.define(str(schema_of(name)).removeprefix("aten::"))
    for name, key in (*_places("dropout"), *_places("pooling"), *_places("attention"), *_LASTING):
        if (name, key) not in _PYTHON_PLACES:
            stock.impl(name, partial(_hand_back, name, key), key, with_keyset=True)
    # PyTorch's own dropout takes a sparse gradient.
    aten.impl(_DROPOUT_BACKWARD, _scale_by_mask, "SparseCPU")
    return [stock, aten, *(_native.register(f"aten::{name}", key) for name, key in _LASTING)]
