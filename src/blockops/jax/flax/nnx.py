"""Flax's dropout and pooling on blockops' kernels, with the names and arguments of `flax.nnx`."""

from typing import Any

from flax import nnx
from jax import Array

from ._functions import avg_pool, drop, max_pool, min_pool

__all__ = ["Dropout", "avg_pool", "max_pool", "min_pool"]


class Dropout(nnx.Dropout):
    """`flax.nnx.Dropout`, with the mask that `blockops.jax.dropout` draws from the same key."""

    def __call__(self, inputs: Any, *, deterministic: bool | None = None, rngs: Any = None) -> Array:
        deterministic = self.deterministic if deterministic is None else deterministic
        if deterministic is None:
            raise ValueError("Dropout needs `deterministic`, when it is made or when it is called")
        return drop(self, inputs, deterministic, lambda: self._next_key(self.rngs if rngs is None else rngs))

    def _next_key(self, rngs: Any) -> Array:
        if rngs is None:
            raise ValueError("Dropout needs `rngs` to train, when it is made or when it is called")
        if isinstance(rngs, nnx.Rngs):
            return rngs[self.rng_collection]()
        return rngs() if isinstance(rngs, nnx.RngStream) else rngs
