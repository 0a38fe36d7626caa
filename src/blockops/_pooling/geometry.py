"""Turns pooling arguments into the windows along each pooled axis."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._arguments import Ints, Shape, as_tuple, flag, integer, show

Padding = Ints | str | Sequence[int | Sequence[int]]
OutputSize = int | Sequence[int | None] | np.ndarray | None


class Axis(NamedTuple):
    """The windows along one axis. If they are adaptive, `kernel` is the longest."""

    size: int
    outputs: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False


class Geometry(NamedTuple):
    input_shape: Shape
    first_axis: int
    axes: tuple[Axis, ...]

    @property
    def pooled(self) -> range:
        return range(self.first_axis, self.first_axis + len(self.axes))

    @property
    def output_shape(self) -> Shape:
        outputs = (axis.outputs for axis in self.axes)
        return (*self.input_shape[: self.first_axis], *outputs, *self.input_shape[self.pooled.stop :])

    @property
    def window_taps(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)


def pooled_axes(shape: Shape, axes: Any, channels_last: Any) -> range:
    ndim, channels_last = len(shape), flag("channels_last", channels_last)
    if axes is None:
        if not 3 <= ndim <= 5:
            raise ValueError(
                f"the input must have a batch axis, a channel axis and 1 to 3 more, got shape {shape}; "
                "axes= names the pooled axes of any other array"
            )
        return range(1, ndim - 1) if channels_last else range(2, ndim)
    check_axes(axes, channels_last)
    name = f"each of axes {show(axes)} for shape {shape}"
    chosen = [integer(name, axis, -ndim, ndim) % ndim for axis in as_tuple(axes)]
    if not 1 <= len(chosen) <= 3 or chosen != list(range(chosen[0], chosen[0] + len(chosen))):
        raise ValueError(f"axes must be 1 to 3 adjacent axes in rising order, got {show(axes)}")
    return range(chosen[0], chosen[-1] + 1)


def _for_each_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    values = as_tuple(value)
    if len(values) not in (1, count):
        raise ValueError(f"{name} must have one entry for each of {count} pooled axes, got {show(value)}")
    return values * (count // len(values))


def _sizes(name: str, value: Any, count: int) -> list[int]:
    return [integer(name, size, 1, 2**63) for size in _for_each_axis(name, value, count)]


def _paddings(padding: Any, count: int) -> list[tuple[int, int] | str]:
    if isinstance(padding, str):
        if padding not in ("valid", "same", "same_lower"):
            raise ValueError(f"padding must be integers, 'valid', 'same' or 'same_lower', got {padding!r}")
        return [(0, 0) if padding == "valid" else padding] * count
    is_lone_pair = count == 1 and len(as_tuple(padding)) == 2
    pairs: list[tuple[int, int] | str] = []
    for entry in [padding] if is_lone_pair else _for_each_axis("padding", padding, count):
        sides = [integer("padding", side, 0, 2**63) for side in as_tuple(entry)]
        if len(sides) not in (1, 2):
            raise ValueError(f"padding of an axis must be an integer or (before, after), got {show(entry)}")
        pairs.append((sides[0], sides[-1]))
    return pairs


def check_axes(axes: Any, channels_last: Any) -> None:
    """This and the next two check what they can before the input's rank is known."""
    if axes is None:
        return
    if channels_last:
        raise ValueError(f"give either axes or channels_last=True, got both (axes={show(axes)})")
    for axis in as_tuple(axes):
        integer(f"each of axes {show(axes)}", axis)


def _implied_count(axes: Any, *values: Any) -> int:
    count = max(len(as_tuple(value)) for value in (values if axes is None else [axes]))
    return min(max(count, 1), 3)


def check_window(axes: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> None:
    sizes = {"kernel_size": kernel_size, "stride": 1 if stride is None else stride, "dilation": dilation}
    count = _implied_count(axes, *sizes.values())
    for name, value in sizes.items():
        _sizes(name, value, count)
    _paddings(padding, count if count > 1 else _implied_count(axes, padding))


def check_output_size(axes: Any, output_size: Any) -> None:
    for size in _for_each_axis("output_size", output_size, _implied_count(axes, output_size)):
        if size is not None:
            integer("output_size", size, 1)


def _window_without_input(axis: Axis) -> int | None:
    extent = (axis.kernel - 1) * axis.dilation + 1
    if extent <= axis.before:
        return 0
    if (axis.outputs - 1) * axis.stride >= axis.before + axis.size:
        return axis.outputs - 1
    if axis.dilation <= axis.size:
        return None
    # Taps can step over the input. Their phases repeat, and at most `size` of them hit it.
    windows = np.arange(min(axis.outputs, axis.size + 1))
    misses = (windows * axis.stride - axis.before) % axis.dilation >= axis.size
    return int(misses.argmax()) if misses.any() else None


def _window_axis(
    index: int,
    size: int,
    kernel: int,
    stride: int,
    dilation: int,
    padding: tuple[int, int] | str,
    ceil_mode: bool,
) -> Axis:
    extent = (kernel - 1) * dilation + 1
    if isinstance(padding, str):
        total = max(0, (size - 1) // stride * stride + extent - size)
        before = total // 2 if padding == "same" else total - total // 2
        padding = before, total - before
    padded = size + sum(padding)
    window = f"kernel_size {kernel}, stride {stride}, padding {padding}, dilation {dilation}"
    if padded > _kernels.MAX_ELEMENTS:
        raise ValueError(f"axis {index} is too large when padded: {padded} exceeds 2**56 ({window})")
    if extent > padded:
        raise ValueError(
            f"the window spans {extent}, more than axis {index}, {padded} long when padded ({window})"
        )
    outputs = (padded - extent) // stride + 1
    if ceil_mode:
        outputs = min(-(-(padded - extent) // stride) + 1, -(-(size + padding[0]) // stride))
    # A step that is never taken is made small, to keep offsets in range.
    axis = Axis(
        size, outputs, kernel, stride if outputs > 1 else extent, dilation if kernel > 1 else 1, *padding
    )
    empty = 0 if size == 0 else _window_without_input(axis)
    if empty is not None:
        raise ValueError(f"window {empty} on axis {index}, of size {size}, holds only padding ({window})")
    return axis


def _within_limits(geometry: Geometry) -> Geometry:
    padded = [max(1, size) for size in geometry.input_shape]
    for index, axis in zip(geometry.pooled, geometry.axes, strict=True):
        padded[index] = max(axis.size + axis.before + axis.after, axis.outputs)
    if math.prod(padded) > _kernels.MAX_ELEMENTS:
        raise ValueError(
            f"the padded input or the output is too large: {tuple(padded)} exceeds 2**56 elements"
        )
    return geometry


def window_geometry(
    shape: Shape,
    axes: Any,
    channels_last: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
) -> Geometry:
    pooled, ceil_mode = pooled_axes(shape, axes, channels_last), flag("ceil_mode", ceil_mode)
    kernels = _sizes("kernel_size", kernel_size, len(pooled))
    strides = kernels if stride is None else _sizes("stride", stride, len(pooled))
    dilations, paddings = _sizes("dilation", dilation, len(pooled)), _paddings(padding, len(pooled))
    windows = zip(pooled, kernels, strides, dilations, paddings, strict=True)
    built = tuple(
        _window_axis(index, shape[index], k, s, d, pad, ceil_mode) for index, k, s, d, pad in windows
    )
    return _within_limits(Geometry(shape, pooled.start, built))


def adaptive_geometry(shape: Shape, axes: Any, channels_last: Any, output_size: Any) -> Geometry:
    pooled = pooled_axes(shape, axes, channels_last)
    built = []
    for index, wanted in zip(pooled, _for_each_axis("output_size", output_size, len(pooled)), strict=True):
        size = shape[index]
        if size == 0:
            raise ValueError(f"axis {index} of shape {shape} is empty, so its windows hold nothing")
        outputs = size if wanted is None else integer("output_size", wanted, 1)
        if size * outputs >= 2**62:
            raise ValueError(f"output_size {outputs} is too large for axis {index} of size {size}")
        kernel = _kernels.longest_adaptive_window(size, outputs)
        is_even = size % outputs == 0
        built.append(Axis(size, outputs, kernel, kernel if is_even else 1, adaptive=not is_even))
    return _within_limits(Geometry(shape, pooled.start, tuple(built)))


def temporal_geometry(shape: Shape, kernel_size: Any, stride: Any, relax: Any) -> Geometry:
    if len(shape) not in (2, 3):
        raise ValueError(f"x must have shape (time, features) or (batch, time, features), got {shape}")
    kernel, stride = temporal_window(kernel_size, stride)
    length = shape[-2]
    if not flag("relax", relax) and length < kernel:
        raise ValueError(f"kernel_size {kernel} is longer than the sequence, {length}; relax=True shrinks it")
    return window_geometry(shape, -2, False, max(1, min(kernel, length)), stride, 0, 1, False)


def temporal_window(kernel_size: Any, stride: Any) -> tuple[int, int]:
    (kernel,) = _sizes("kernel_size", kernel_size, 1)
    return kernel, kernel if stride is None else _sizes("stride", stride, 1)[0]
