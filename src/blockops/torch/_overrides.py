"""Puts our kernels in the place of PyTorch's, once. While the switch is off they call PyTorch's own.

PyTorch's dispatcher cannot safely lose a kernel that another thread is running, so none is ever removed.
"""

import warnings
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from . import _glue, _native
from ._attention import attend_in_place_of_pytorch
from ._operators import library
from ._private import untraced

# The bits of the switch, as in native/draws.h.
DROPOUT, POOLING, ATTENTION = 1, 2, 4

# PyTorch's attention comes here for all that its own tiled kernel refuses, which includes any dropout.
_UNFUSED_ATTENTION = "aten::_scaled_dot_product_attention_math"
# That operator is built from others, so our kernel stands above autograd, and in Python. Inference mode skips
# autograd. A CPU kernel would stop export from decomposing the operator, so for that mode we use
# BackendSelect, which the dispatcher tries just before CPU. Each maps to where PyTorch's own kernel is.
_ATTENTION_KEYS = {"AutogradCPU": "AutogradCPU", "BackendSelect": "CPU"}


def _attend_on_blockops(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    p: float = 0.0,
    is_causal: bool = False,
    dropout_mask: Tensor | None = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    # Unlike the public function, this operator adds a mask of bools as numbers.
    if dropout_mask is not None or (mask is not None and mask.dtype == torch.bool):
        return None
    return attend_in_place_of_pytorch((query, key, value, mask), p, is_causal, scale, enable_gqa)


@untraced
def _attend(stock: Any, keys: torch.DispatchKeySet, /, *arguments: Any, **keywords: Any) -> Any:
    """The dispatcher leaves out trailing defaults. The caller ignores the second result, the weights."""
    p = arguments[4] if len(arguments) > 4 else 0
    may_take = _glue.get_switch() & ATTENTION if p == 0 else 0 < p < 1 and _glue.may_take_attention()
    if may_take and (out := _attend_on_blockops(*arguments, **keywords)) is not None:
        return out, None
    return stock.call_boxed(keys, *arguments, **keywords)


@cache
def install() -> torch.library.Library:
    """The cache keeps the library alive, and so its kernels registered."""
    library.define("choose_source(Generator generator, int signature, int wanted) -> int")
    library.impl("choose_source", _glue.choose_source, "CompositeExplicitAutograd")
    aten = torch.library.Library("aten", "IMPL")
    stock = {key: torch.library.get_kernel(_UNFUSED_ATTENTION, own) for key, own in _ATTENTION_KEYS.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name in _native.ATEN_OPERATORS:
            _native.register(name)
        for key, kernel in stock.items():
            aten.impl(_UNFUSED_ATTENTION, partial(_attend, kernel), key, with_keyset=True)
    return aten
