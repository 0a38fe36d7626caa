"""One pooling problem, as each library would solve it."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

import blockops as bo
from blockops import reference

from . import floor, onnx_peer
from .arrays import as_tensor, check_close, random_array
from .timing import FLOOR, NUMPY, OURS, PYTORCH, Call, Contenders

ONNX_OPERATORS = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}


class Pooling(NamedTuple):
    """`window` is (kernel, stride, padding), or for adaptive pooling (output size,)."""

    kind: str
    shape: tuple[int, ...]
    window: tuple[int, ...]
    channels_last: bool = False
    training: bool = False
    dtype: str = "float32"

    @property
    def function(self) -> str:
        return f"adaptive_{self.kind}_pool" if len(self.window) == 1 else f"{self.kind}_pool"

    @property
    def name(self) -> str:
        window = ",".join(map(str, self.window)) if len(self.window) > 1 else f"to {self.window[0]}"
        layout = "channels-last" if self.channels_last else "channels-first"
        return f"{self.kind} {'x'.join(map(str, self.shape))} {window} {layout}"

    def forward(self, library: ModuleType, x: np.ndarray) -> Call:
        power = (2,) if self.kind == "lp" else ()
        return partial(getattr(library, self.function), x, *power, *self.window)

    def both_ways(self, library: ModuleType, x: np.ndarray, grad: np.ndarray) -> Call:
        forward = self.forward(library, x)
        if self.kind == "max":
            return lambda: library.max_pool_backward(grad, forward(return_argmax=True)[1])
        backward = getattr(library, f"{self.function}_backward")
        given = (x, 2) if self.kind == "lp" else (x.shape,)
        return lambda: (forward(), backward(grad, *given, *self.window))[1]

    def _pytorch(self, rank: int) -> Callable[[torch.Tensor], torch.Tensor]:
        """With a `rank` above the problem's, the first pooled axis is one of size 1."""
        function, window = getattr(F, f"{self.function}{rank}d"), self.window
        if rank > len(self.shape) - 2:
            window = tuple((unit, value) for unit, value in zip((1, 1, 0), window, strict=False))
        arguments = (2, *window[:2]) if self.kind == "lp" else window
        return lambda x: function(x, *arguments)

    def _pytorch_peers(self, x: np.ndarray, grad: np.ndarray | None) -> Contenders:
        rank, peers = len(self.shape) - 2, {}
        # Only as an image one row high can a sequence use PyTorch's channels-last kernels.
        for name, as_rank in {PYTORCH: rank, **({"PyTorch, as 2-D": 2} if rank == 1 else {})}.items():
            pool, tensor = self._pytorch(as_rank), as_tensor(x if as_rank == rank else x[:, :, None])
            if self.channels_last and as_rank > rank:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            if grad is None:
                peers[name] = partial(pool, tensor)
                if as_rank > 1 and not self.channels_last and self.dtype == "float32" and self.kind != "lp":
                    peers["oneDNN"] = partial(pool, tensor.to_mkldnn())
            else:
                given = as_tensor(grad if as_rank == rank else grad[:, :, None])
                peers[name] = partial(_gradient, pool, tensor.requires_grad_(), given)
        return peers

    def _onnx_peers(self, x: np.ndarray) -> Contenders:
        rank, operator = x.ndim - 2, ONNX_OPERATORS[self.kind]
        if len(self.window) == 1:
            return onnx_peer.sessions(f"Global{operator}", x, {}) if self.window == (1,) else {}
        kernel, stride, padding = ([value] * rank for value in self.window)
        extra: dict[str, Any] = {"count_include_pad": 1} if self.kind == "avg" else {}
        return onnx_peer.sessions(
            operator, x, {}, kernel_shape=kernel, strides=stride, pads=padding * 2, **extra
        )

    def contenders(self, with_numpy: bool = True) -> Contenders:
        x = random_array(self.shape, self.dtype, self.channels_last)
        y = self.forward(bo, x)()
        grad = random_array(y.shape, self.dtype, self.channels_last) if self.training else None
        libraries = {OURS: bo, NUMPY: reference} if with_numpy else {OURS: bo}
        contenders = {
            name: self.forward(library, x) if grad is None else self.both_ways(library, x, grad)
            for name, library in libraries.items()
        }
        peers = self._pytorch_peers(x, grad)
        if not self.training and not self.channels_last and self.dtype == "float32":
            peers |= self._onnx_peers(x)
        contenders |= {name: call for name, call in peers.items() if _is_implemented(call)}
        expected = contenders[OURS]()
        for name, call in contenders.items():
            check_close(name, call(), expected)
        return contenders | {FLOOR: floor.stream((x, y), *([] if grad is None else [(grad, expected)]))}


def _gradient(pool: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, grad: torch.Tensor) -> Any:
    return torch.autograd.grad(pool(x), x, grad)[0]


def _is_implemented(call: Call) -> bool:
    """PyTorch and oneDNN lack some combinations of operation, dtype and rank."""
    try:
        call()
    except (RuntimeError, NotImplementedError):
        return False
    return True
