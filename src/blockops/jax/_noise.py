"""Gaussian dropout, Gaussian noise and DropBlock."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._api import noise
from .._core.arguments import Ints, Shape
from .._core.arrays import as_floats
from .._core.keys import NoiseShape
from . import _stream
from ._draws import RATE, Draws, Place, Random, read_draws, total
from ._operands import Seed, added, as_words, compute_type, read_array
from ._primitive import run
from ._symbolic import fixed, is_symbolic, require_fixed


@dataclass(frozen=True)
class Gaussian(Random):
    multiplies: bool

    @property
    def handler(self) -> str:
        return "gaussian_dropout" if self.multiplies else "gaussian_noise"

    def stddev(self, rate: Array) -> Array:
        return jnp.sqrt(rate / (1 - rate)) if self.multiplies else rate

    def accepts(self, rate: Array) -> Array:
        if self.multiplies:
            return (rate >= 0) & (rate < 1)
        return (rate >= 0) & jnp.isfinite(rate.astype(compute_type(self.dtype)))

    def plain(self, *operands: Array) -> list[Array]:
        x, key, rate, offset, sample_ids = operands
        z = _stream.normals(key, self.draws.indices(offset, sample_ids))
        x, z, stddev = (value.astype(compute_type(self.dtype)) for value in (x, z, self.stddev(total(rate))))
        return [(x * (1 + stddev * z) if self.multiplies else x + stddev * z).astype(self.dtype)]

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        x, key, rate, *place = operands
        terms = []
        if 0 in tangents:
            terms += run(self, tangents[0], *operands[1:]) if self.multiplies else [tangents[0]]
        if RATE in tangents:
            wide = compute_type(self.dtype)
            unit_noise = replace(self, dtype=wide, multiplies=False)
            (z,) = run(unit_noise, jnp.zeros_like(x, wide), key, np.ones(1, np.float32), *place)
            change = jax.jvp(self.stddev, [rate.sum()], [tangents[RATE].sum()])[1].astype(wide)
            terms.append(((x.astype(wide) * z if self.multiplies else z) * change).astype(self.dtype))
        return run(self, *operands), added(terms)

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        return run(self, cotangent, *others)[0] if self.multiplies else super().transpose(cotangent)


@dataclass(frozen=True)
class DropBlock(Random):
    """If axis 0 holds samples, they always have ids, so a device needs no offset for its own."""

    first_axis: int
    block_size: Shape

    handler: ClassVar[str] = "drop_block"

    def attributes(self) -> dict[str, Any]:
        return {"first_axis": self.first_axis, "block_size": self.block_size}

    @property
    def block(self) -> Shape:
        """Its size on every axis."""
        sizes = dict(enumerate(self.block_size, self.first_axis))
        return tuple(
            min(sizes[axis], size) if axis in sizes else 1 for axis, size in enumerate(self.draws.shape)
        )

    @property
    def places(self) -> Shape:
        """Where a block may start."""
        return tuple(size - length + 1 for size, length in zip(self.draws.shape, self.block, strict=True))

    @property
    def row_shape(self) -> Shape:
        return self.places[1:]

    def plain(self, *operands: Array) -> list[Array]:
        x, key, rate, offset, sample_ids = operands
        if 0 in x.shape:
            return [x]
        pooled = slice(self.first_axis, self.first_axis + len(self.block_size))
        block, places = self.block, self.places
        covered = float(math.prod(block) * math.prod(places[pooled]))
        start_rate = jnp.minimum(total(rate) * math.prod(x.shape[pooled]) / covered, 1)
        indices = Draws(places, places, (0,) * x.ndim, places).indices(jnp.zeros_like(offset), sample_ids)
        reach = [(length - 1, length - 1) for length in block]
        kept = lax.reduce_window(
            _stream.kept(key, indices, start_rate), True, lax.bitwise_and, block, None, reach
        )
        sample = range(1 if self.first_axis else 0, x.ndim)
        scales = math.prod(x.shape[sample.start :]) / jnp.maximum(kept.sum(sample, keepdims=True), 1)
        return [_scaled(x, kept, scales)]

    def for_part(self, shape: Shape, starts: Sequence[Any]) -> Callable[..., list[Array]] | None:
        """A part of a sample needs the scale of all of it, so the device draws the whole sample's factors."""
        rows = 1 if self.first_axis else 0
        samples, wide = shape[:rows] + self.draws.shape[rows:], compute_type(self.dtype)
        if samples == shape:
            return None
        of_samples = replace(self, draws=replace(self.draws, shape=samples), dtype=wide)

        def drop(x: Array, *choosers: Array) -> list[Array]:
            (factors,) = run(of_samples, jnp.ones(samples, wide), *choosers)
            corner = jnp.array([0] * rows + list(starts[rows:]))
            factors = lax.dynamic_slice(factors, corner, shape)
            return [_scaled(x, factors != 0, factors)]

        return drop

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        return run(self, *operands), run(self, tangents[0], *operands[1:])[0]

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        return run(self, cotangent, *others)[0]


def _scaled(x: Array, kept: Array, scales: Array) -> Array:
    wide = compute_type(x.dtype)
    return jnp.where(kept, x.astype(wide) * scales.astype(wide), 0).astype(x.dtype)


def _gaussian(function: Callable[..., Any], x: Any, *choosers: Any, **where: Any) -> Array:
    x = read_array("x", x, as_floats)
    _, draws, operands = read_draws(function, x, *choosers, **where)
    return run(Gaussian(draws, x.dtype, function is noise.gaussian_dropout), x, *operands)[0]


def gaussian_dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
) -> Array:
    """`x * (1 + sqrt(p / (1 - p)) * z)`, where `z` is standard normal. The arguments are `dropout`'s."""
    return _gaussian(noise.gaussian_dropout, x, p, seed, sample_ids, noise_shape=noise_shape, shard=shard)


def gaussian_noise(
    x: ArrayLike,
    stddev: ArrayLike,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
) -> Array:
    """`x + stddev * z`, where `z` is standard normal. `stddev` may be traced, and has a gradient."""
    return _gaussian(noise.gaussian_noise, x, stddev, seed, sample_ids, noise_shape=noise_shape, shard=shard)


def drop_block(
    x: ArrayLike,
    p: ArrayLike,
    block_size: Ints,
    *,
    seed: Seed,
    sample_ids: Any = None,
    axes: Ints | None = None,
    channels_last: bool = False,
) -> Array:
    """`blockops.drop_block` of a JAX array. `p`, `seed` and `sample_ids` may be traced."""
    x, blocks = (
        read_array("x", x, as_floats),
        {"block_size": block_size, "axes": axes, "channels_last": channels_last},
    )
    described, draws, (key, rate, offset, ids) = read_draws(
        noise.drop_block, x, p, seed, sample_ids, **blocks
    )
    first_axis, block_size = described.blocks(fixed(x.shape))
    require_fixed(x.shape, first_axis, len(block_size))
    if first_axis and sample_ids is None:
        ids = as_words((jnp if is_symbolic(x.shape[:1]) else np).arange(x.shape[0]))
    return run(
        DropBlock(draws, x.dtype, first_axis, block_size), x, key, lax.stop_gradient(rate), offset, ids
    )[0]
