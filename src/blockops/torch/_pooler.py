"""Runs the pooling kernels on tensors."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _kernels
from .._api.arguments import Array, Shape, frozen
from ._tensors import CPU, FLOATS, array_of, fresh_array
from ._windows import Windows, dense_strides

Describe = Callable[..., Windows | None]

_INT64 = np.dtype(np.int64)


def argmax_dtype(taps: int) -> torch.dtype:
    """Only the width matters: PyTorch stores the kernels' unsigned taps, and never reads them."""
    return torch.uint8 if taps <= 2**8 else torch.int16 if taps <= 2**16 else torch.int32


def _geometry(windows: Windows) -> _kernels.Geometry:
    shape, axes = tuple(windows.input_shape), range(-len(windows.outputs), 0)
    if not windows.kernel:
        return _kernels.adaptive_geometry(shape, axes, False, windows.outputs)
    window = windows.kernel, windows.stride, windows.padding, windows.dilation, windows.ceil_mode
    return _kernels.window_geometry(shape, axes, False, *window)


class Pooler:
    """Everything about a pooling call that does not depend on the values."""

    def __init__(self, windows: Windows, dtype: torch.dtype) -> None:
        self.windows, self._geometry = windows, _geometry(windows)
        self._input, self._output = (
            (shape, dense_strides(shape, windows.channels_last))
            for shape in (self._geometry.input_shape, self._geometry.output_shape)
        )
        self._divisor = windows.counts_padding, windows.divisor

    def average(self, x: Tensor) -> Tensor:
        y = x.new_empty_strided(*self._output)
        _kernels.pool(self._geometry, _kernels.MEAN, array_of(x), fresh_array(y), False, *self._divisor)
        return y

    def average_gradient(self, grad: Tensor) -> Tensor:
        dx = grad.new_empty_strided(*self._input)
        _kernels.pool_backward(
            self._geometry, _kernels.MEAN, array_of(grad), None, None, fresh_array(dx), *self._divisor
        )
        return dx

    def maximum(self, x: Tensor) -> Tensor:
        y = x.new_empty_strided(*self._output)
        _kernels.pool(self._geometry, _kernels.MAX, array_of(x), fresh_array(y))
        return y

    def maximum_and_argmax(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The argmax is flat, in the memory order of the output."""
        y = x.new_empty_strided(*self._output)
        winners = _kernels.pool(self._geometry, _kernels.MAX, array_of(x), fresh_array(y), True)[2]
        flat = (np.moveaxis(winners, 1, -1) if self.windows.channels_last else winners).reshape(-1)
        return y, torch.from_numpy(flat if flat.itemsize == 1 else flat.view(f"i{flat.itemsize}"))

    def maximum_gradient(self, grad: Tensor, argmax: Tensor) -> Tensor:
        dx = grad.new_empty_strided(*self._input)
        _kernels.pool_backward(
            self._geometry, _kernels.MAX, array_of(grad), self._winners(argmax), None, fresh_array(dx)
        )
        return dx

    def indices(self, argmax: Tensor) -> Tensor:
        indices = torch.empty_strided(*self._output, dtype=torch.int64, device=CPU)
        _kernels.flat_indices(self._geometry, self._winners(argmax), None, fresh_array(indices, _INT64))
        return indices

    def _winners(self, argmax: Tensor) -> Array:
        dtype, (shape, strides) = self._geometry.argmax_dtype, self._output
        if argmax.numel() != torch.Size(shape).numel():
            raise ValueError(f"the argmax has the wrong size for an output of shape {shape}")
        argmax = argmax.to(argmax_dtype(2 ** (8 * dtype.itemsize))).contiguous()
        return _kernels.borrow(argmax.data_ptr(), shape, strides, dtype, argmax)


cached_pooler = lru_cache(512)(Pooler)


@lru_cache(512, typed=True)
def pooler_for(
    describe: Describe, dtype: torch.dtype, shape: Shape, strides: Shape, rank: int, *arguments: Any
) -> Pooler | None:
    """The pooler for PyTorch's arguments, which must be hashable, or None to leave the call to it."""
    windows = describe(tuple(shape), strides, rank, *frozen(arguments)) if dtype in FLOATS else None
    return None if windows is None else cached_pooler(windows, dtype)
