"""Which tensors the kernels can take, and their memory as arrays."""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _dispatch_keys, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from .. import _kernels
from .._api.arguments import Array

CPU = torch.device("cpu")
FLOATS: dict[torch.dtype, np.dtype[Any]] = {
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
    torch.float16: np.dtype(np.float16),
    torch.bfloat16: np.dtype(ml_dtypes.bfloat16),
}

# malloc maps so much afresh each time. Less comes from its heap, where huge pages can cost more
# than they save, as they are cleared whole whenever the heap shrinks and grows.
HUGE_BYTES = 32 << 20

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_Key = torch._C.DispatchKey
_INFERENCE_KEYS = torch._C.DispatchKeySet(_Key.CPU).add(_Key.AutocastCPU)
_PLAIN_KEYS = (
    _INFERENCE_KEYS.add(_Key.AutogradCPU).add(_Key.ADInplaceOrView).raw_repr(),
    _INFERENCE_KEYS.raw_repr(),
)


def is_plain(x: Any) -> bool:
    """Whether `x` is just its CPU memory, and nothing in PyTorch needs to see what is done to it."""
    return (
        not is_compiling()
        and type(x) in _PLAIN_TYPES
        and _dispatch_keys(x).raw_repr() in _PLAIN_KEYS
        and forward_ad._current_level < 0
        and not (_are_functorch_transforms_active() or _len_torch_dispatch_stack() or _is_tracing())
    )


def suits_operators(x: Any) -> bool:
    """Whether `x` is, or stands for, a dense CPU tensor of floats."""
    return (
        isinstance(x, Tensor)
        and x.device.type == "cpu"
        and x.layout == torch.strided
        and not x.is_nested
        and x.dtype in FLOATS
    )


def array_of(x: Tensor, dtype: np.dtype[Any] | None = None) -> Array:
    return _kernels.borrow(
        x.data_ptr(), tuple(x.shape), x.stride(), FLOATS[x.dtype] if dtype is None else dtype, x
    )


def fresh_array(empty: Tensor, dtype: np.dtype[Any] | None = None) -> Array:
    """`array_of` a new result. PyTorch allocates results, as a borrowed storage cannot grow."""
    if empty.nbytes >= HUGE_BYTES:
        _kernels.advise_huge_pages(empty.data_ptr(), empty.nbytes)
    return array_of(empty, dtype)
