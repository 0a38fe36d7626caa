"""Flax's dropout and pooling on blockops' kernels, with the names and arguments of `flax.linen`.

`blockops.jax.flax.nnx` has those of `flax.nnx`.
"""

from typing import Any

from flax import linen
from jax import Array

from ._functions import avg_pool, drop, max_pool, min_pool

__all__ = ["Dropout", "avg_pool", "max_pool", "min_pool"]


class Dropout(linen.Dropout):
    """`flax.linen.Dropout`, with the mask that `blockops.jax.dropout` draws from the same key."""

    def __call__(self, inputs: Any, deterministic: bool | None = None, rng: Array | None = None) -> Array:
        deterministic = linen.merge_param("deterministic", self.deterministic, deterministic)
        return drop(
            self, inputs, deterministic, lambda: self.make_rng(self.rng_collection) if rng is None else rng
        )
