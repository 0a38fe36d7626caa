"""What the random operations share: where their elements lie in the stream."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.sharding import PartitionSpec

from .._api.noise import gaussian_noise
from .._core.arguments import Shape
from .._core.keys import STREAM_LENGTH, Shard, as_noise_shape, whole_of
from .._operations.operation import describe
from ._operands import added, are_below, as_words, from_words, is_unknown, read_key, read_rate, stand_in
from ._operation import Labels, Layout, Operation
from ._sharding import place_of_part
from ._symbolic import fixed, is_symbolic, restored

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
            if axis == 0 and has_ids(sample_ids):
                places = jnp.expand_dims(from_words(sample_ids), range(1, len(box)))
            elif noise != 1:
                places = (
                    lax.broadcasted_iota(jnp.uint64, box, axis) + np.uint64(self.origin[axis]) + offset[axis]
                )
            else:
                continue
            indices += places * _product(self.noise_shape[axis + 1 :])
        return indices


def _product(sizes: Shape) -> Any:
    """As a uint64. A symbolic size may be an int32, so the factors are widened first."""
    if not is_symbolic(sizes):
        return np.uint64(math.prod(sizes))
    return math.prod(jnp.asarray(size).astype(jnp.uint64) for size in sizes)


def has_ids(sample_ids: Array) -> bool:
    return sample_ids.shape[0] != 0


def _read_noise_shape(noise_shape: Any, whole_shape: Shape) -> Shape:
    """A size for each axis. The library has checked all but the symbolic ones."""
    noise = as_noise_shape(fixed(noise_shape))
    if noise is None:
        return whole_shape
    if isinstance(noise_shape, tuple | list):
        noise = tuple(
            own if is_symbolic([own]) else size for size, own in zip(noise, noise_shape, strict=True)
        )
    noise = (1,) * (len(whole_shape) - len(noise)) + noise
    if any(entry not in (None, 1, size) for entry, size in zip(noise, whole_shape, strict=True)):
        raise ValueError(
            f"noise_shape {noise_shape} does not broadcast to the whole array's shape {whole_shape}"
        )
    return tuple(1 if entry == 1 else size for entry, size in zip(noise, whole_shape, strict=True))


def read_draws(
    function: Callable[..., Any], x: Any, rate: Any, seed: Any, sample_ids: Any, **options: Any
) -> tuple[Any, Draws, list[Any]]:
    """Describes a call of a NumPy function on an array of the shape and dtype of `x`.

    Also returns the four operands that choose the draws: key, rate, offset and sample ids.
    """
    shape, shard, noise_shape = x.shape, options.get("shard"), options.get("noise_shape")
    key, offset = read_key(seed), np.zeros(len(shape), np.uint32)
    whole_shape = shape
    if isinstance(shard, PartitionSpec):
        if len(shard) > len(shape):
            raise ValueError(f"shard {shard} has more entries than the array of shape {shape} has axes")
        whole_shape, starts = place_of_part(shard, shape)
        options["shard"], offset = Shard(fixed(whole_shape), (0,) * len(shape)), _as_offset(starts)
    elif isinstance(shard, Shard) and is_symbolic(shape):
        raise TypeError(f"an array of symbolic shape {shape} may not fit in a Shard; use sample_ids for rows")
    if noise_shape is not None:
        options["noise_shape"] = fixed(noise_shape)
    options["stddev" if function is gaussian_noise else "p"] = stand_in(rate)
    described = describe(function, fixed(shape), seed=0, sample_ids=stand_in(sample_ids), **options)
    described.result_dtype(x.dtype)
    whole = whole_of(options.get("shard"), fixed(shape))
    whole_shape = restored(whole.shape, whole_shape)
    ids = sample_ids if is_unknown(sample_ids) else () if sample_ids is None else described.mask.sample_ids
    draws = Draws(shape, whole_shape, whole.origin, _read_noise_shape(noise_shape, whole_shape))
    return described, draws, [key, read_rate(rate), offset, as_words(ids)]


def _as_offset(starts: Sequence[Any]) -> Any:
    return jnp.array(starts, jnp.uint32)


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
        choosers: list[Labels] = [(None,), (None,), (None,), (None if shapes[ids][0] == 0 else 0, None)]
        operands = [*map(labels_of, shapes[: self.key_place]), *choosers, *map(labels_of, shapes[ids + 1 :])]
        return operands, [labels_of(self.draws.shape)]

    def checked_operands(self) -> slice:
        return slice(self.key_place + 1, self.key_place + 4)

    def accepts(self, rate: Array) -> Array:
        return (rate >= 0) & (rate <= 1)

    @property
    def row_shape(self) -> Shape:
        """Of the draws of one sample."""
        return self.draws.noise_shape[1:]

    def validity(self, *operands: Array) -> Array:
        rate, _, sample_ids = operands[self.checked_operands()]
        is_valid = self.accepts(added(list(rate.astype(float))))
        if not has_ids(sample_ids):
            return is_valid
        if is_symbolic(self.row_shape):
            with jax.enable_x64():
                return is_valid & (
                    from_words(sample_ids) < np.uint64(STREAM_LENGTH) // _product(self.row_shape)
                )
        row_size = 1 if 0 in self.draws.shape else math.prod(self.row_shape)
        return is_valid & are_below(sample_ids, STREAM_LENGTH // row_size)

    def shift(self, operands: Sequence[Array], starts: Sequence[Any]) -> Sequence[Array]:
        place = self.key_place + 2
        return [*operands[:place], operands[place] + _as_offset(starts), *operands[place + 1 :]]
