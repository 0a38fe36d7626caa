"""The windows of temporal pooling."""

from typing import Any

from .. import _kernels
from .._core.arguments import Shape, flag
from .._core.windows import temporal_window


def temporal_geometry(shape: Shape, kernel_size: Any, stride: Any, relax: Any) -> _kernels.Geometry:
    if len(shape) not in (2, 3):
        raise ValueError(f"x must have shape (time, features) or (batch, time, features), got {shape}")
    kernel, stride = temporal_window(kernel_size, stride)
    length = shape[-2]
    if not flag("relax", relax) and length < kernel:
        raise ValueError(f"kernel_size {kernel} is longer than the sequence, {length}; relax=True shrinks it")
    return _kernels.window_geometry(shape, -2, False, max(1, min(kernel, length)), stride, 0, 1, False)
