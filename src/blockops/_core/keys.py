"""What selects a mask: a key, and an array's place in a larger one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arguments import Ints, Shape, as_shape, as_tuple, integer, show

STREAM_LENGTH = 2**63
_PLAIN_ENTRIES = frozenset({int, type(None)})
KeyWords = tuple[int, int, int]
NoiseShape = Sequence[int | None] | np.ndarray | None


def _seed_word(seed: Any) -> int:
    if isinstance(seed, np.random.SeedSequence):
        return int(seed.generate_state(1, np.uint64)[0])
    if isinstance(seed, float | np.floating):
        raise TypeError(f"seed must be an integer or a Key, got {seed!r}")
    return integer("seed", seed, -(2**63), 2**64) % 2**64


@dataclass(frozen=True)
class Key:
    """Names one mask: a run (`seed`, 64 bits), a layer (`stream`, 32) and an iteration (`step`, 32).

    A negative seed is taken modulo 2**64. A `numpy.random.SeedSequence` stands for the first 64 bits
    of its state.

    >>> Key(-1, step=3)
    Key(seed=18446744073709551615, stream=0, step=3)
    """

    seed: int
    stream: int = 0
    step: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", _seed_word(self.seed))
        object.__setattr__(self, "stream", integer("stream", self.stream, 0, 2**32))
        object.__setattr__(self, "step", integer("step", self.step, 0, 2**32))

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (self.seed, self.stream, self.step)


Seed = int | np.integer | np.random.SeedSequence | Key


class CheckedWords(KeyWords):
    """A layer's Key. Making a real one takes as long as a small dropout, so that waits until it is stored."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, tuple(self)


def key_words(seed: Any) -> KeyWords:
    if type(seed) is int and 0 <= seed < 2**64:
        return seed, 0, 0
    if isinstance(seed, Key):
        return seed.seed, seed.stream, seed.step
    return _seed_word(seed), 0, 0


@dataclass(frozen=True, init=False)
class Shard:
    """Says that an array is the box at `origin` of a larger array of `shape`.

    >>> import blockops as bo
    >>> whole = bo.dropout_mask((4, 6), seed=1)
    >>> part = bo.dropout_mask((2, 3), seed=1, shard=bo.Shard((4, 6), (2, 1)))
    >>> bool((part == whole[2:, 1:4]).all())
    True
    """

    shape: Shape
    origin: Shape

    def __init__(self, shape: Ints, origin: Ints) -> None:
        shape, origin = as_shape("shard shape", shape), as_shape("shard origin", origin)
        if len(origin) != len(shape):
            raise ValueError(f"shard origin {origin} needs one entry for each axis of shape {shape}")
        if any(start > size for start, size in zip(origin, shape, strict=True)):
            raise ValueError(f"shard origin {origin} lies outside its array of shape {shape}")
        if math.prod(shape) > STREAM_LENGTH:
            raise ValueError(f"shard shape {show(shape)} has more than 2**63 elements")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "origin", origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.shape, self.origin)


def whole_of(shard: Shard | None, shape: Shape) -> Shard:
    """An array without a shard is all of the whole."""
    return Shard(shape, (0,) * len(shape)) if shard is None else shard


def as_noise_shape(noise_shape: Any) -> tuple[int | None, ...] | None:
    if noise_shape is None:
        return None
    if type(noise_shape) in (tuple, list) and _PLAIN_ENTRIES.issuperset(map(type, noise_shape)):
        sizes = tuple(noise_shape)
    else:
        name = f"each entry of noise_shape {show(noise_shape)}"
        sizes = tuple(None if size is None else integer(name, size) for size in as_tuple(noise_shape))
    for size in sizes:
        if size is not None and not 0 <= size <= STREAM_LENGTH:
            raise ValueError(f"noise_shape {show(sizes)} does not broadcast to any shape")
    return sizes
