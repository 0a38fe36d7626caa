"""The random operations. Each keeps its input's shape and dtype."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, as_tuple, finite, flag, probability, show
from .._core.arrays import Array, as_array, as_floats
from .._core.lazy import unread
from .._kernels import Mask, Rule
from .operation import Operation

Coefficients = tuple[float, float, float]


def gaussian_rate(value: Any) -> float:
    p = probability(value)
    if p == 1:
        raise ValueError("p must be below 1, where Gaussian dropout's variance is infinite, got 1.0")
    return p


def deviation(value: Any) -> float:
    stddev = finite("stddev", value)
    if stddev < 0:
        raise ValueError(f"stddev must be at least 0, got {stddev}")
    return stddev


def keeping_rule(p: float, scale: Any) -> Rule:
    return _kernels.scaling_rule(p if scale is True or flag("scale", scale) else 0)


def alpha_rule(p: Any, coefficients: Any) -> Rule:
    """From `(a, b, dropped)`, or else the rule that keeps mean 0 and variance 1."""
    if coefficients is None:
        return _kernels.alpha_rule(probability(p))
    numbers = as_tuple(coefficients)
    if len(numbers) != 3:
        raise ValueError(f"coefficients must be (a, b, dropped), got {show(coefficients)}")
    return _kernels.affine_rule(*(finite("each of coefficients", number) for number in numbers))


def scale_array(x: Array, factor: float, out: Any) -> Array:
    """`x * factor`, rounded as a kept element of dropout is."""
    return _kernels.dropout(Mask(0.0, 0), _kernels.factor_rule(factor), x, out)


@dataclass(slots=True)
class Random(Operation):
    mask: Mask

    def check_mask(self, shape: Shape) -> None:
        self.mask.check(shape)

    def result_shape(self, shape: Shape) -> Shape:
        self.check_mask(shape)
        return shape

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        # On no elements, a kernel checks that its numbers fit the dtype and does nothing else.
        return replace(self, mask=Mask(0.0, 0)).run(np.empty(0, dtype), None).dtype


@dataclass(slots=True)
class Dropout(Random):
    """Plain or alpha dropout."""

    rule: Rule

    def run(self, x: Array, out: Any) -> Array:
        return _kernels.dropout(self.mask, self.rule, x, out)

    def adjoint(self) -> "Dropout":
        return Dropout(self.mask, _kernels.factor_rule(self.rule.scale))


def typed_addend(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    """Python's numbers and lists have no dtype of their own, so they take that of x."""
    is_untyped = type(value) in (int, float, list, tuple) and as_array(name, value).dtype.kind in "iuf"
    return np.asarray(value).astype(dtype) if is_untyped else value


def _broadcast(name: str, array: Array, shape: Shape) -> Array:
    try:
        return array if array.shape == shape else np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} of shape {array.shape} does not broadcast to x's shape {shape}") from None


@dataclass(slots=True)
class DropoutAdd(Random):
    p: float
    addends: dict[str, Any]  # the residual, and any bias

    def result_shape(self, shape: Shape) -> Shape:
        for name, value in self.addends.items():
            _broadcast(name, np.broadcast_to(0, unread(name, value, as_array).shape), shape)
        return Random.result_shape(self, shape)

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        typed = {name: typed_addend(name, value, dtype) for name, value in self.addends.items()}
        empty = {name: np.empty(0, unread(name, value, as_floats).dtype) for name, value in typed.items()}
        return Random.result_dtype(replace(self, addends=empty), dtype)

    def run(self, x: Array, out: Any) -> Array:
        residual, *bias = [
            _broadcast(name, as_floats(name, typed_addend(name, value, x.dtype)), x.shape)
            for name, value in self.addends.items()
        ]
        rule = _kernels.adding_rule(self.p, residual, bias[0] if bias else None)
        return _kernels.dropout(self.mask, rule, x, out)


@dataclass(slots=True)
class GaussianDropout(Random):
    """It is its own adjoint."""

    def run(self, x: Array, out: Any) -> Array:
        return _kernels.gaussian_dropout(self.mask, x, out)


@dataclass(slots=True)
class GaussianNoise(Random):
    """Its adjoint is the identity."""

    stddev: float

    def run(self, x: Array, out: Any) -> Array:
        return _kernels.gaussian_noise(self.mask, self.stddev, x, out)


@dataclass(slots=True)
class DropBlock(Random):
    """It is its own adjoint."""

    block_size: Any
    axes: Any
    channels_last: Any

    def blocks(self, shape: Shape) -> tuple[int, Shape]:
        """The first axis that blocks span, and their size on each."""
        return _kernels.check_drop_block(self.mask, self.block_size, self.axes, self.channels_last, shape)

    def check_mask(self, shape: Shape) -> None:
        self.blocks(shape)

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return dtype

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        """A sample has one scale. If blocks span axis 0, the array is one sample."""
        return tuple(range(1 if self.blocks(shape)[0] else 0, len(shape)))

    def run(self, x: Array, out: Any) -> Array:
        return _kernels.drop_block(self.mask, self.block_size, self.axes, self.channels_last, x, out)


def on_samples(
    function: Callable[..., Array],
    x: Array,
    *,
    noise_shape: None,
    shard: Any,
    sample_ids: Any = None,
    **options: Any,
) -> Array:
    """Lets DropBlock take a shard, as the others do. One of whole samples stands for their ids."""
    if shard is not None:
        shape = np.shape(x)
        Mask(0, 0, None, shard).check(shape)
        if shard.shape[1:] != shape[1:]:
            raise ValueError(f"DropBlock needs a shard of whole samples, got {shard} for shape {shape}")
        if sample_ids is None and shard.shape != shape:
            sample_ids = shard.origin[0] + np.arange(shape[0])
    return function(x, sample_ids=sample_ids, **options)
