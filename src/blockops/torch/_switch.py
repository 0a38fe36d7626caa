"""Puts the overrides into PyTorch's dispatcher, and takes them out."""

import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from ._overrides import OVERRIDES, Override
from ._registration import untraced
from ._tensors import is_plain

_lock = threading.Lock()
_library: torch.library.Library | None = None


def _kernel(override: Override, stock: Any, is_below_autograd: bool) -> Callable[..., Any]:
    def kernel(keys: torch.DispatchKeySet, x: Tensor, *arguments: Any) -> Any:
        # Inference mode starts below autograd. Any other call down there has been declined above.
        if (not is_below_autograd or torch.is_inference_mode_enabled()) and is_plain(x):
            result = override(x, *arguments)
            if result is not None:
                return result
        return stock.call_boxed(keys, x, *arguments)

    return untraced(kernel)


def _install() -> torch.library.Library:
    # All of PyTorch's kernels are fetched first, as registering for one key changes what another has.
    kernels = [
        (name, key, _kernel(override, torch.library.get_kernel(f"aten::{name}", key), key == "CPU"))
        for name, override in OVERRIDES.items()
        for key in ("AutogradCPU", "CPU")
    ]
    library = torch.library.Library("aten", "IMPL")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, key, kernel in kernels:
                library.impl(name, kernel, key, with_keyset=True)
    except BaseException:
        library._destroy()
        raise
    return library


def _set_enabled(enabled: bool) -> bool:
    """Returns the state before."""
    global _library
    with _lock:
        if enabled == (_library is not None):
            return enabled
        if _library is None:
            _library = _install()
        else:
            _library._destroy()
            _library = None
        for name in OVERRIDES:
            # Tracing remembers which kernel each key led to.
            getattr(torch.ops.aten, name).default._dispatch_cache.clear()
        return not enabled


class _Switch(AbstractContextManager[None]):
    def __init__(self, enabled: bool) -> None:
        self._enabled, self._was_enabled = enabled, _set_enabled(enabled)

    def __enter__(self) -> None:
        _set_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _set_enabled(self._was_enabled)


def enable() -> AbstractContextManager[None]:
    """Sends PyTorch's own CPU dropout and pooling to blockops, from now on and in every thread.

    In a `with` statement, the state before comes back at the end of the block. Calls that the
    kernels cannot take go to PyTorch's code.
    """
    return _Switch(True)


def disable() -> AbstractContextManager[None]:
    """Gives PyTorch its own operators back: for good, or in a `with` statement for that block."""
    return _Switch(False)
