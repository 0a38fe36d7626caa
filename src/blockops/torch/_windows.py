"""Reads PyTorch's pooling arguments. torch.compile traces all of this, with symbolic sizes.

None stands for a call that is PyTorch's to answer: one that it refuses, or that the kernels lack.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._core.arguments import Shape

_LIMIT = 2**31  # PyTorch keeps window arguments in 32 bits


class Windows(NamedTuple):
    """One pooling of one input shape. Adaptive windows have no kernel, stride, padding or dilation."""

    input_shape: Sequence[int]
    outputs: Sequence[int]
    channels_last: bool  # of the result, as in PyTorch, where only plain max pooling of volumes keeps it
    kernel: Sequence[int] = ()
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()  # for each axis; or if uneven, all that come before and then all after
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


def for_each_axis(value: Any, rank: int, least: int) -> Shape | None:
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, rank) or not all(_is_integer(entry, least) for entry in values):
        return None
    return values * (rank // len(values))


def is_beyond_pytorch(padding: Any, rank: int) -> bool:
    """Whether this is a name, or holds a `(before, after)` pair."""
    if not isinstance(padding, (tuple, list)):
        return isinstance(padding, str)
    return (rank, len(padding)) == (1, 2) or any(isinstance(entry, (tuple, list)) for entry in padding)


def _uneven_padding(padding: Any, sizes: Shape, spans: list[int], stride: Shape) -> Shape | None:
    if padding in ("same", "same_lower"):
        axes = zip(sizes, spans, stride, strict=True)
        totals = [max(span - 1 - (size - 1) % step, 0) for size, span, step in axes]
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return (*less, *more) if padding == "same" else (*more, *less)
    if isinstance(padding, str):
        return (0, 0) * len(sizes) if padding == "valid" else None
    entries = [padding] if len(padding) == 2 * len(sizes) == 2 else padding
    pairs = [for_each_axis(entry, 2, 0) or () for entry in entries]
    if len(pairs) != len(sizes) or not all(pairs):
        return None
    return (*[pair[0] for pair in pairs], *[pair[1] for pair in pairs])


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
    kernel, stride = for_each_axis(kernel_size, rank, 1), for_each_axis(stride, rank, 1)
    dilation, sizes = for_each_axis(dilation, rank, 1), shape[-rank:]
    if kernel is None or stride is None or dilation is None or not _can_pool(shape, rank):
        return None
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]
    is_uneven = is_beyond_pytorch(padding, rank)
    padding = _uneven_padding(padding, sizes, spans, stride) if is_uneven else for_each_axis(padding, rank, 0)
    if padding is None or not isinstance(ceil_mode, bool):
        return None
    outputs = []
    for axis, (size, step) in enumerate(zip(sizes, stride, strict=True)):
        before = padding[axis]
        slack = size + before + padding[axis - rank] - spans[axis]
        # Taps further apart than the input is long can all miss it.
        if slack < 0 or (not is_uneven and (before > kernel[axis] // 2 or dilation[axis] > size)):
            return None
        count = (slack + step - 1 if ceil_mode else slack) // step + 1
        outputs.append(count - 1 if ceil_mode and (count - 1) * step >= size + before else count)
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
    if len(windows.padding) == 3 and any(
        size < taps for size, taps in zip(shape[-3:], windows.kernel, strict=True)
    ):
        return None
    channels_last = windows.channels_last and rank < 3
    return windows._replace(
        channels_last=channels_last, counts_padding=count_include_pad, divisor=divisor_override or 0
    )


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
    return Windows(shape, outputs, rank < 3 and _is_channels_last(shape, strides, rank))
