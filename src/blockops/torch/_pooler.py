"""Runs the pooling kernels on tensors."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _kernels
from .._arguments import Shape, frozen
from .._arrays import Array
from .._pooling.geometry import Geometry, adaptive_geometry, window_geometry
from .._pooling.plan import Plan, tap_dtype
from ._tensors import CPU, FLOATS, HUGE_BYTES, flat_array, fresh_array
from ._windows import Windows, dense_strides

Describe = Callable[..., Windows | None]

_INT64 = np.dtype(np.int64)


def argmax_dtype(taps: int) -> torch.dtype:
    """Only the width matters: PyTorch stores the kernels' unsigned taps, and never reads them."""
    return torch.uint8 if taps <= 2**8 else torch.int16 if taps <= 2**16 else torch.int32


class _Side:
    """How the input, or the output, of a pooling lies in memory."""

    def __init__(self, shape: Shape, channels_last: bool, dtype: torch.dtype) -> None:
        self.shape, self.strides = shape, dense_strides(shape, channels_last)
        self.size = torch.Size(shape).numel()
        self._flat, self._dtype = (self.size,), FLOATS[dtype]
        self._is_huge = self.size * dtype.itemsize >= HUGE_BYTES

    def allocate(self, like: Tensor) -> tuple[Tensor, Array]:
        tensor = like.new_empty_strided(self.shape, self.strides)
        if self._is_huge:
            return tensor, fresh_array(tensor, self._dtype)
        return tensor, _kernels.borrow(tensor.data_ptr(), self._flat, (1,), self._dtype, tensor)

    def read(self, tensor: Tensor) -> Array:
        """The values of a tensor of this shape and dtype, copied only if they lie otherwise."""
        address = tensor.data_ptr()
        if (tensor.stride() == self.strides or self._agrees(tensor)) and not address % self._dtype.itemsize:
            return _kernels.borrow(address, self._flat, (1,), self._dtype, tensor)
        copy, array = self.allocate(tensor)
        copy.copy_(tensor.detach())
        return array

    def _agrees(self, tensor: Tensor) -> bool:
        axes = zip(self.shape, self.strides, tensor.stride(), strict=True)
        return all(size == 1 or wanted == stride for size, wanted, stride in axes)


def _geometry(windows: Windows) -> Geometry:
    shape, rank = tuple(windows.input_shape), len(windows.outputs)
    axes = range(-rank, 0)
    if windows.channels_last:
        shape, axes = (shape[0], *shape[2:], shape[1]), range(1, rank + 1)
    if not windows.kernel:
        return adaptive_geometry(shape, axes, False, windows.outputs)
    window = windows.kernel, windows.stride, windows.padding, windows.dilation, windows.ceil_mode
    return window_geometry(shape, axes, False, *window)


class Pooler:
    """Everything about a pooling call that does not depend on the values."""

    def __init__(self, windows: Windows, dtype: torch.dtype) -> None:
        self.windows = windows
        self._plan = Plan(_geometry(windows), None)
        self._run = self._plan.run
        self._input = _Side(tuple(windows.input_shape), windows.channels_last, dtype)
        self._output = _Side(windows.output_shape, windows.channels_last, dtype)
        self._divisor = windows.counts_padding, windows.divisor
        self._argmax_dtype = argmax_dtype(self._plan.window_taps)

    @cached_property
    def _tap_dtype(self) -> np.dtype[Any]:
        return tap_dtype(self._plan.window_taps)

    def average(self, x: Tensor) -> Tensor:
        y, target = self._output.allocate(x)
        self._run(_kernels.AVERAGE, self._input.read(x), target, None, *self._divisor)
        return y

    def average_gradient(self, grad: Tensor) -> Tensor:
        result, target = self._input.allocate(grad)
        self._run(_kernels.AVERAGE_GRAD, self._output.read(grad), target, None, *self._divisor)
        return result

    def maximum(self, x: Tensor) -> Tensor:
        y, target = self._output.allocate(x)
        self._run(_kernels.MAX, self._input.read(x), target)
        return y

    def maximum_and_argmax(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The argmax is flat, in the memory order of the output."""
        y, target = self._output.allocate(x)
        taps = _kernels.empty(target.shape, self._tap_dtype)
        self._run(_kernels.ARGMAX, self._input.read(x), target, taps)
        return y, torch.from_numpy(taps if taps.itemsize == 1 else taps.view(f"i{taps.itemsize}"))

    def maximum_gradient(self, grad: Tensor, argmax: Tensor) -> Tensor:
        result, target = self._input.allocate(grad)
        self._run(_kernels.MAX_GRAD, self._output.read(grad), target, self._taps(argmax))
        return result

    def indices(self, argmax: Tensor) -> Tensor:
        output = self._output
        height, width = (1, 1, *self.windows.input_shape[-len(self.windows.outputs) :])[-2:]
        indices = torch.empty_strided(output.shape, output.strides, dtype=torch.int64, device=CPU)
        target = fresh_array(indices, _INT64)
        _kernels.flat_indices(self._unmerged, self._taps(argmax), target, (height * width, width, 1))
        return indices

    @cached_property
    def _unmerged(self) -> _kernels.Pooling:
        """The plan merges axes, but indices count over the original ones."""
        return _kernels.Pooling(self._plan.outer, self._plan.inner, self._plan.geometry.axes)

    def _taps(self, argmax: Tensor) -> Array:
        if argmax.dtype != self._argmax_dtype or not argmax.is_contiguous():
            argmax = argmax.to(self._argmax_dtype).contiguous()
        return flat_array(argmax, self._tap_dtype)


cached_pooler = lru_cache(512)(Pooler)


@lru_cache(512, typed=True)
def pooler_for(
    describe: Describe, dtype: torch.dtype, shape: Shape, strides: Shape, rank: int, *arguments: Any
) -> Pooler | None:
    """The pooler for PyTorch's arguments, which must be hashable, or None to leave the call to it."""
    windows = describe(tuple(shape), strides, rank, *frozen(arguments)) if dtype in FLOATS else None
    return None if windows is None else cached_pooler(windows, dtype)
