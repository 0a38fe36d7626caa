"""Windows as groups. In plain JAX they are reduced one axis at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._core.arguments import Shape
from .._core.windows import Axis
from .._kernels import MAX, Geometry
from ._operation import Labels
from ._reductions import Pool
from ._symbolic import fixed, require_fixed, restored


class _Taps(NamedTuple):
    """The windows along one axis. The arrays have an entry a window, and broadcast to the result."""

    dim: int  # counted from the end
    axis: Axis
    start: np.ndarray  # where tap 0 lies
    first: np.ndarray  # the first and the last tap that lie in the input
    last: np.ndarray
    padded: np.ndarray  # how many lie in the input or its padding

    @property
    def width(self) -> int:
        return int((self.last - self.first).max()) + 1

    def numbers(self) -> Array:
        """On a new last axis, the taps that lie in the input. The last is repeated to fill it."""
        return jnp.minimum(self.first[..., None] + jnp.arange(self.width), self.last[..., None])

    def gather(self, x: Array) -> Array:
        places = self.start[..., None] + self.numbers() * self.axis.dilation
        taken = jnp.take(x, places.reshape(-1, self.width), self.dim, mode="clip")
        return jnp.moveaxis(taken, self.dim, -1)

    def own(self, x: Array) -> Array:
        """As `gather`, with zeros for the repeats."""
        return jnp.where(jnp.arange(self.width) <= (self.last - self.first)[..., None], self.gather(x), 0)


def _winner(pooling: Pool, first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two values, each with the number of its tap. XLA may compare them in any order."""
    (a, a_tap), (b, b_tap) = first, second
    a_is_nan, b_is_nan = jnp.isnan(a), jnp.isnan(b)
    wins_by_nan = (b_is_nan & ~a_is_nan) if pooling.skips_nan else (a_is_nan & ~b_is_nan)
    wins_tie = ((a == b) | (a_is_nan & b_is_nan)) & (a_tap < b_tap)
    wins = (a > b if pooling.reduction == MAX else a < b) | wins_by_nan | wins_tie
    return lax.select(wins, a, b), lax.select(wins, a_tap, b_tap)


@dataclass(frozen=True)
class Windows:
    input_shape: Shape
    first_axis: int
    axes: tuple[Axis, ...]

    handler: ClassVar[str] = "pool"
    folds_batch: ClassVar[bool] = True

    @classmethod
    def of(cls, geometry: Geometry, shape: Shape) -> "Windows":
        """`geometry` is that of `fixed(shape)`."""
        require_fixed(shape, geometry.first_axis, len(geometry.pooled))
        return cls(shape, geometry.first_axis, geometry.axes)

    @property
    def geometry(self) -> Geometry:
        return Geometry(fixed(self.input_shape), self.first_axis, self.axes)

    @property
    def output_shape(self) -> Shape:
        return restored(self.geometry.output_shape, self.input_shape)

    @property
    def argmax_dtype(self) -> np.dtype[Any]:
        return self.geometry.argmax_dtype

    def attributes(self) -> dict[str, Any]:
        return {"first_axis": self.first_axis - len(self.input_shape), "axes": self.axes}

    def labels(self) -> tuple[Labels, Labels, list[Labels]]:
        pooled = self.geometry.pooled
        labels = tuple(None if axis in pooled else axis for axis in range(len(self.input_shape)))
        return labels, labels, []

    def validity(self, *steps: Array) -> None:
        return None

    def _from_innermost(self) -> Iterator[_Taps]:
        geometry = self.geometry
        for place, axis in reversed(list(zip(geometry.pooled, self.axes, strict=True))):
            dim = place - len(self.input_shape)
            start, end = geometry.window_spans(place, range(axis.outputs)).reshape(2, -1, *[1] * (-1 - dim))
            first = -(np.minimum(start, 0) // axis.dilation)
            last, last_padded = (
                (np.minimum(end, limit) - 1 - start) // axis.dilation
                for limit in (axis.size, axis.size + axis.after)
            )
            yield _Taps(dim, axis, start, first, last, last_padded + 1)

    def sums(self, x: Array, *steps: Array, pooling: Pool) -> Array:
        is_skipped = jnp.isnan(x) if pooling.skips_nan else False
        totals, skipped = jnp.where(is_skipped, 0, x), jnp.where(is_skipped, 1, 0)
        inputs = counts = jnp.ones((), int)
        for taps in self._from_innermost():
            totals = taps.own(totals).sum(-1)
            skipped = taps.own(skipped).sum(-1) if pooling.skips_nan else skipped
            inputs = inputs * (taps.last - taps.first + 1)
            counts = counts * taps.padded if pooling.counts_padding else inputs
        means = totals / (pooling.divisor or (counts - skipped).astype(x.dtype))
        return jnp.where(skipped == inputs, jnp.nan, means)

    def norms(self, x: Array, tangent: Array, power: float) -> tuple[Array, Array]:
        """Each sum is of magnitudes over their largest, its `scale`, so that no power overflows."""
        scale, sums, slopes = jnp.abs(x), jnp.ones_like(x), jnp.sign(x) * tangent
        for taps in self._from_innermost():
            sizes = taps.own(scale)
            # The norm is the same for any scale, so that has no derivative.
            scale = lax.stop_gradient(sizes.max(-1))
            # XLA may multiply by an inverse, which must not be subnormal.
            unit = jnp.where(scale > 1, 0.25, 1)[..., None]
            ratios = sizes * unit / jnp.where(sizes == 0, 1, scale[..., None] * unit)
            ratios = jnp.where(
                (sizes == 0) | jnp.isinf(sizes), 1, jnp.maximum(ratios, jnp.finfo(x.dtype).tiny)
            )
            sums = jnp.where(sizes == 0, 0, ratios**power * taps.gather(sums)).sum(-1)
            slopes = jnp.where(sizes == 0, 0, ratios ** (power - 1) * taps.gather(slopes)).sum(-1)
        sums = jnp.where(scale == 0, 1, sums)
        return scale * sums ** (1 / power), slopes * sums ** (1 / power - 1)

    def extrema(self, x: Array, *steps: Array, pooling: Pool) -> tuple[Array, Array]:
        """The first in C order is the first winner of the first row that holds one."""
        loser = np.nan if pooling.skips_nan and jnp.issubdtype(x.dtype, jnp.floating) else pooling.identity
        start = np.array(loser, x.dtype), jnp.array(jnp.iinfo(jnp.result_type(int)).max, int)
        argmax, inner_taps = None, 1
        for taps in self._from_innermost():
            values = taps.gather(x)
            numbers = taps.numbers() * inner_taps + (0 if argmax is None else taps.gather(argmax))
            candidates = values, jnp.broadcast_to(numbers, values.shape)
            x, argmax = lax.reduce(candidates, start, partial(_winner, pooling), [x.ndim])
            inner_taps *= taps.axis.kernel
        return x, jnp.asarray(argmax)

    def indices(self, argmax: Array, *steps: Array) -> Array:
        rest, indices, pitch = argmax.astype(int), jnp.zeros((), int), 1
        for taps in self._from_innermost():
            rest, tap = jnp.divmod(rest, taps.axis.kernel)
            indices += (tap * taps.axis.dilation + jnp.broadcast_to(taps.start, tap.shape)) * pitch
            pitch *= taps.axis.size
        return indices

    def pick(self, x: Array, indices: Array) -> Array:
        first, end = self.first_axis, self.first_axis + len(self.axes)
        rows, places = (
            array.reshape(*array.shape[:first], math.prod(array.shape[first:end]), *array.shape[end:])
            for array in (x, indices)
        )
        return jnp.take_along_axis(rows, places, first, mode="clip").reshape(indices.shape)
