"""What the random operations share: where their elements lie in the stream."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.sharding import PartitionSpec

from .. import _kernels
from .._api.arguments import Shape, Shard, as_noise_shape, whole_of
from ._operands import as_words, from_words, is_unknown, read_key, stand_in
from ._operation import Labels, Layout, Operation
from ._sharding import place_of_part

Place = Shard | PartitionSpec | None
RATE = 2  # its place among the operands


@dataclass(frozen=True)
class Draws:
    """An array of `shape` lies at `origin`, plus a traced offset, in one of `whole_shape`."""

    shape: Shape
    whole_shape: Shape
    origin: Shape
    noise_shape: Shape

    def indices(self, offset: Array, sample_ids: Array) -> Array:
        """Each element's uint64 index in the stream. Axes that share a draw have size 1."""
        box = tuple(
            1 if noise == 1 else size for size, noise in zip(self.shape, self.noise_shape, strict=True)
        )
        indices = jnp.zeros(box, jnp.uint64)
        for axis, noise in enumerate(self.noise_shape):
            if axis == 0 and len(sample_ids):
                places = from_words(sample_ids).reshape(-1, *[1] * (len(box) - 1))
            elif noise > 1:
                places = (
                    lax.broadcasted_iota(jnp.uint64, box, axis) + np.uint64(self.origin[axis]) + offset[axis]
                )
            else:
                continue
            indices += places * np.uint64(math.prod(self.noise_shape[axis + 1 :]))
        return indices


def read_draws(
    shape: Shape, rate: Any, seed: Any, noise_shape: Any, shard: Any, sample_ids: Any
) -> tuple[Draws, list[Any]]:
    """Also returns the four operands that choose the draws: key, rate, offset and sample ids."""
    key, offset = read_key(seed), np.zeros(len(shape), np.uint32)
    if isinstance(shard, PartitionSpec):
        if len(shard) > len(shape):
            raise ValueError(f"shard {shard} has more entries than the array of shape {shape} has axes")
        whole_shape, starts = place_of_part(shard, shape)
        shard, offset = Shard(whole_shape, (0,) * len(shape)), _as_offset(starts)
    checked = _kernels.Mask(0.0, 0, noise_shape, shard, stand_in(sample_ids))
    checked.check(shape)
    whole, noise = whole_of(shard, shape), as_noise_shape(noise_shape)
    noise = whole.shape if noise is None else (1,) * (len(shape) - len(noise)) + noise
    sizes = tuple(size if entry is None else entry for entry, size in zip(noise, whole.shape, strict=True))
    ids = sample_ids if is_unknown(sample_ids) else () if sample_ids is None else checked.sample_ids
    return Draws(shape, whole.shape, whole.origin, sizes), [key, rate, offset, as_words(ids)]


def _as_offset(starts: Sequence[Any]) -> Any:
    return jnp.array(starts, jnp.uint32)


def added(terms: Sequence[Array]) -> Array:
    """Unlike `sum`, without a pass that adds 0."""
    return functools.reduce(operator.add, terms)


def total(rate: Array) -> Array:
    """A rate as one double. Needs 64-bit types."""
    return added(list(rate.astype(jnp.float64)))


@dataclass(frozen=True)
class Random(Operation):
    """Its operands are x, the four of `read_draws`, and any that broadcast to x."""

    draws: Draws
    dtype: np.dtype[Any]

    key_place: ClassVar[int] = 1
    needs_64_bits: ClassVar[bool] = True

    def attributes(self) -> dict[str, Any]:
        names = "whole_shape", "origin", "noise_shape"
        return {name: np.array(getattr(self.draws, name), np.uint64) for name in names}

    def results(self) -> list[ShapeDtypeStruct]:
        return [ShapeDtypeStruct(self.draws.shape, self.dtype)]

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        def labels_of(shape: Shape) -> Labels:
            return tuple(axis if size == self.draws.shape[axis] else None for axis, size in enumerate(shape))

        ids = self.key_place + 3
        choosers: list[Labels] = [(None,), (None,), (None,), (0 if shapes[ids][0] else None, None)]
        operands = [*map(labels_of, shapes[: self.key_place]), *choosers, *map(labels_of, shapes[ids + 1 :])]
        return operands, [labels_of(self.draws.shape)]

    def checked_operands(self) -> slice:
        return slice(self.key_place + 1, self.key_place + 4)

    def shift(self, operands: Sequence[Array], starts: Sequence[Any]) -> Sequence[Array]:
        place = self.key_place + 2
        return [*operands[:place], operands[place] + _as_offset(starts), *operands[place + 1 :]]
