"""Reads PyTorch's pooling arguments. torch.compile traces all of this, with symbolic sizes.

None stands for a call that is PyTorch's to answer: one that it refuses, or that the kernels lack.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._api.arguments import Shape

_LIMIT = 2**31  # PyTorch keeps window arguments in 32 bits


class Windows(NamedTuple):
    """One pooling of one input shape. Adaptive windows have no kernel, stride, padding or dilation."""

    input_shape: Sequence[int]
    outputs: Sequence[int]
    channels_last: bool
    kernel: Sequence[int] = ()
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()
    dilation: Sequence[int] = ()
    ceil_mode: bool = False
    counts_padding: bool = True
    divisor: int = 0  # 0 leaves each window its own count

    @property
    def output_shape(self) -> Shape:
        return (*self.input_shape[: -len(self.outputs)], *self.outputs)


def _inside_out(ndim: int, channels_last: bool) -> list[int]:
    return [1, *range(ndim - 1, 1, -1), 0] if channels_last else list(range(ndim - 1, -1, -1))


def dense_strides(shape: Sequence[int], channels_last: bool) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in _inside_out(len(shape), channels_last):
        strides[axis] = step
        step = step * shape[axis]
    return tuple(strides)


def _is_channels_last(shape: Shape, strides: Shape, rank: int) -> bool:
    """Whether PyTorch takes these strides, which may leave gaps, for channels-last."""
    if len(shape) != rank + 2 or strides[1] == 0:
        return False
    extent = 0
    for axis in _inside_out(len(shape), True):
        if strides[axis] < extent or (axis == 0 and extent == strides[1]):
            return False
        extent = strides[axis] * shape[axis]
    return True


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool) and least <= value < _LIMIT


def _for_each_axis(value: Any, rank: int, least: int) -> Shape | None:
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, rank) or not all(_is_integer(entry, least) for entry in values):
        return None
    return values * (rank // len(values))


def _can_pool(shape: Shape, rank: int) -> bool:
    return len(shape) - rank in (1, 2) and all(size > 0 for size in shape)


def max_windows(
    shape: Shape,
    strides: Shape,
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Windows | None:
    if stride is None or (isinstance(stride, (tuple, list)) and not stride):
        stride = kernel_size
    kernel, stride = _for_each_axis(kernel_size, rank, 1), _for_each_axis(stride, rank, 1)
    padding, dilation = _for_each_axis(padding, rank, 0), _for_each_axis(dilation, rank, 1)
    if kernel is None or stride is None or padding is None or dilation is None:
        return None
    if not _can_pool(shape, rank) or not isinstance(ceil_mode, bool):
        return None
    outputs = []
    for size, taps, step, pad, gap in zip(shape[-rank:], kernel, stride, padding, dilation, strict=True):
        slack = size + 2 * pad - (taps - 1) * gap - 1
        # Taps further apart than the input is long can all miss it.
        if pad > taps // 2 or slack < 0 or gap > size:
            return None
        count = (slack + step - 1 if ceil_mode else slack) // step + 1
        outputs.append(count - 1 if ceil_mode and (count - 1) * step >= size + pad else count)
    channels_last = _is_channels_last(shape, strides, rank)
    return Windows(shape, tuple(outputs), channels_last, kernel, stride, padding, dilation, ceil_mode)


def average_windows(
    shape: Shape,
    strides: Shape,
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
    divisor_override: Any = None,
) -> Windows | None:
    windows = max_windows(shape, strides, rank, kernel_size, stride, padding, 1, ceil_mode)
    if windows is None or not isinstance(count_include_pad, bool):
        return None
    if divisor_override is not None and (not _is_integer(divisor_override, -_LIMIT) or divisor_override == 0):
        return None
    # In three dimensions alone, PyTorch wants the window to fit the input without its padding.
    if rank == 3 and any(size < taps for size, taps in zip(shape[-3:], windows.kernel, strict=True)):
        return None
    return windows._replace(counts_padding=count_include_pad, divisor=divisor_override or 0)


def adaptive_windows(shape: Shape, strides: Shape, rank: int, output_size: Any) -> Windows | None:
    wanted = output_size if isinstance(output_size, (tuple, list)) else (output_size,) * rank
    if output_size is None or len(wanted) != rank or not _can_pool(shape, rank):
        return None
    outputs = tuple(
        size if count is None and rank > 1 else count
        for size, count in zip(shape[-rank:], wanted, strict=True)
    )
    if not all(_is_integer(count, 1) for count in outputs):
        return None
    return Windows(shape, outputs, _is_channels_last(shape, strides, rank))
