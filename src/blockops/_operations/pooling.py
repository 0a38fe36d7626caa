"""Pooling of windows and of blocks, and the gradient of any pooling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, flag, show
from .._core.arrays import Array, as_comparables, as_floats, is_float, native
from .._core.windows import temporal_window
from .._kernels import COUNT, FIRST, LAST, LP, MAX, MIN, MODE, Geometry
from .argmax import Argmax
from .operation import Operation

EXTREMA = MAX, MIN
WITH_ARGMAX = MAX, MIN, FIRST, LAST
# No sum of finite floats overflows once they are multiplied by this.
SHRINK = 2.0**-64


def reduction_code(reduction: Any, codes: dict[str, int]) -> int:
    if not isinstance(reduction, str) or reduction not in codes:
        *others, last = map(repr, codes)
        raise ValueError(f"reduction must be {', '.join(others)} or {last}, got {show(reduction)}")
    return codes[reduction]


def as_dtype(dtype: Any) -> np.dtype[Any] | None:
    try:
        return None if dtype is None else native(np.dtype(dtype))
    except (TypeError, ValueError):
        raise TypeError(f"dtype must be a float type, got {show(dtype)}") from None


def float_result(wanted: Any, reduction: int, input_dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """The float type that `dtype=` asks for, or None if it changes nothing."""
    if wanted is None or wanted == _kernels.pooled_dtype(reduction, native(input_dtype)):
        return None
    if reduction in (*WITH_ARGMAX, MODE, COUNT):
        own = _kernels.pooled_dtype(reduction, input_dtype)
        raise ValueError(
            f"dtype is for a mean, a sum, a median or a variance, got {wanted} for a result of {own}"
        )
    if not is_float(wanted):
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, got {wanted}")
    return wanted


def finite_means(xp: Any, means: Any, shrunk: Any, largest: Any) -> Any:
    """Mends the means whose sums overflowed, for a front end that adds without the kernels.

    `xp` is NumPy or its like, and `shrunk` has the means of the values times SHRINK. Rounding may have
    carried those past the `largest` value.
    """
    mended = xp.clip(shrunk / SHRINK, -largest, largest)
    return xp.where(xp.isfinite(shrunk) & ~xp.isfinite(means), mended, means)


def temporal_geometry(shape: Shape, kernel_size: Any, stride: Any, relax: Any) -> Geometry:
    if len(shape) not in (2, 3):
        raise ValueError(f"x must have shape (time, features) or (batch, time, features), got {shape}")
    kernel, stride = temporal_window(kernel_size, stride)
    length = shape[-2]
    if not flag("relax", relax) and length < kernel:
        raise ValueError(f"kernel_size {kernel} is longer than the sequence, {length}; relax=True shrinks it")
    return _kernels.window_geometry(shape, -2, False, max(1, min(kernel, length)), stride, 0, 1, False)


@dataclass(slots=True)
class Pooling(Operation):
    """A reduction of each window."""

    geometry: Any  # a Geometry, unless a subclass says otherwise
    reduction: int
    skips_nan: bool = False
    with_argmax: bool = False
    dtype: np.dtype[Any] | None = None
    counts_padding: bool = True
    divisor: float = 0.0  # 0 leaves each window its own count
    power: float = 0.0

    def read(self, name: str, x: Any) -> Array:
        return as_floats(name, x) if self.reduction == LP else as_comparables(name, x)

    def result_shape(self, shape: Shape) -> Shape:
        return self.geometry.output_shape

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        # The kernel checks that the reduction and its numbers suit the dtype.
        one_window = _kernels.adaptive_geometry((1,), 0, False, 1)
        trial = replace(self, geometry=one_window, with_argmax=False)
        return Pooling.run(trial, self.read("x", np.zeros(1, dtype)), None).dtype

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(self.geometry.pooled)

    def run(self, x: Array, out: Any) -> Any:
        geometry, reduction, skips_nan = self.geometry, self.reduction, self.skips_nan
        if self.with_argmax:
            y, ranking, winners = _kernels.pool(geometry, reduction, x, out, True, True, 0, 0, skips_nan)
            return y, Argmax(geometry, ranking, winners)
        dtype = None if self.dtype is None else float_result(self.dtype, reduction, x.dtype)
        return _kernels.pool(
            geometry,
            reduction,
            x,
            out,
            False,
            self.counts_padding,
            self.divisor,
            self.power,
            skips_nan,
            dtype,
        )

    def adjoint(self, saved: Any = None) -> "Spread":
        """An extremum needs its Argmax, and a norm its input."""
        return Spread(self, saved)

    def spread(self, grad: Array, saved: Any, out: Any) -> Array:
        if self.reduction in WITH_ARGMAX:
            saved, ranking = saved._winners, saved._ranking
        else:
            saved = None if saved is None else as_floats("x", saved)
            ranking = _kernels.ranking_of(grad if saved is None else saved)
        numbers = self.counts_padding, self.divisor, self.power
        return _kernels.pool_backward(self.geometry, self.reduction, grad, saved, ranking, out, *numbers)


@dataclass(slots=True)
class Spread(Operation):
    """The gradient of a pooling."""

    pooling: Pooling
    saved: Any

    def result_shape(self, shape: Shape) -> Shape:
        inputs, outputs = self.pooling.geometry.input_shape, self.pooling.geometry.output_shape
        if shape != outputs:
            raise ValueError(f"grad has shape {shape}, but pooling {inputs} gives {outputs}")
        return inputs

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return self.pooling.result_dtype(dtype)

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        return self.pooling.joined_axes(shape)

    def run(self, x: Array, out: Any) -> Array:
        return self.pooling.spread(x, self.saved, out)
