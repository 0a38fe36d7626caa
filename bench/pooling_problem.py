"""One pooling problem, as each library would solve it."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

import blockops as bo

from . import floor, mobile_peers, onnx_peer, pooling_numpy
from .arrays import as_tensor, check_close, random_array
from .timing import FLOOR, OURS, PYTORCH, Call, Contenders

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

    def both_ways(self, x: np.ndarray, grad: np.ndarray) -> Call:
        forward = self.forward(bo, x)
        if self.kind == "max":
            return lambda: bo.max_pool_backward(grad, forward(return_argmax=True)[1])
        backward = getattr(bo, f"{self.function}_backward")
        given = (x, 2) if self.kind == "lp" else (x.shape,)
        return lambda: (forward(), backward(grad, *given, *self.window))[1]

    def _pytorch(self, rank: int) -> Callable[[torch.Tensor], torch.Tensor]:
        """With a `rank` above the problem's, the first pooled axes have size 1."""
        function, window = getattr(F, f"{self.function}{rank}d"), self.window
        if added := rank - (len(self.shape) - 2):
            pairs = zip((1, 1, 0), window, strict=False)
            window = tuple((unit,) * added + (value,) * (rank - added) for unit, value in pairs)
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
            else:
                given = as_tensor(grad if as_rank == rank else grad[:, :, None])
                peers[name] = partial(_gradient, pool, tensor.requires_grad_(), given)
        return peers

    def _onednn_peers(self, x: np.ndarray) -> Contenders:
        rank = 3 if self.channels_last else max(2, x.ndim - 2)
        tensor = as_tensor(np.expand_dims(x, tuple(range(2, rank + 4 - x.ndim)))).to_mkldnn()
        if self.channels_last:
            # to_mkldnn() puts channels first, and a depthwise 3-D convolution by 1 puts them innermost again.
            tensor = F.conv3d(tensor, torch.ones(x.shape[1], 1, 1, 1, 1).to_mkldnn(), groups=x.shape[1])
        if self.window == (1,):  # oneDNN's adaptive pooling is only for the 2-D average
            whole = tuple(tensor.shape[2:])
            return {"oneDNN": partial(getattr(F, f"{self.kind}_pool{rank}d"), tensor, whole, whole)}
        return {"oneDNN": partial(self._pytorch(rank), tensor)}

    def _onnx_peers(self, x: np.ndarray) -> Contenders:
        rank, operator = x.ndim - 2, ONNX_OPERATORS[self.kind]
        sessions = onnx_peer.channels_last_sessions if self.channels_last else onnx_peer.sessions
        if len(self.window) == 1:
            return sessions(f"Global{operator}", x, {}) if self.window == (1,) else {}
        kernel, stride, padding = ([value] * rank for value in self.window)
        extra: dict[str, Any] = {"count_include_pad": 1} if self.kind == "avg" else {}
        return sessions(operator, x, {}, kernel_shape=kernel, strides=stride, pads=padding * 2, **extra)

    def _mobile_peers(self, x: np.ndarray, expected: np.ndarray) -> Contenders:
        """They are checked here, as XNNPACK pads in its own way, for the same work."""
        if self.training or self.dtype != "float32" or self.kind == "lp" or x.ndim != 4:
            return {}
        if len(self.window) == 1 and self.window != (1,):
            return {}
        if self.channels_last:
            peers = {"XNNPACK": mobile_peers.xnnpack(self.kind, x, self.window)}
            expected = mobile_peers.xnnpack_equivalent(self.kind, x, self.window)
        else:
            pooling = partial(mobile_peers.ncnn_pooling, self.kind, x, self.window)
            peers = {"ncnn": pooling(True), "ncnn, no packing": pooling(False)}
        for name, call in peers.items():
            check_close(name, call(), expected)
        return peers

    def contenders(self, with_numpy: bool = True) -> Contenders:
        x = random_array(self.shape, self.dtype, self.channels_last)
        y = self.forward(bo, x)()
        grad = random_array(y.shape, self.dtype, self.channels_last) if self.training else None
        contenders = {OURS: self.forward(bo, x) if grad is None else self.both_ways(x, grad)}
        if with_numpy:
            contenders |= pooling_numpy.contenders(self.kind, x, self.window, grad)
        peers = self._pytorch_peers(x, grad)
        if not self.training and self.dtype == "float32":
            peers |= self._onnx_peers(x) | ({} if self.kind == "lp" else self._onednn_peers(x))
        contenders |= {name: call for name, call in peers.items() if _is_implemented(call)}
        expected = contenders[OURS]()
        for name, call in contenders.items():
            check_close(name, call(), expected)
        contenders |= self._mobile_peers(x, expected)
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
