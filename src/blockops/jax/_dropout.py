"""Dropout, its mask, and its variants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._api import dropout as functions
from .._core.arguments import Ints, Shape, as_shape, flag
from .._core.arrays import as_comparables, as_floats
from .._core.keys import NoiseShape
from .._operations.random import Coefficients
from . import _stream
from ._draws import RATE, Place, Random, read_draws, total
from ._operands import Seed, added, compute_type, is_unknown, read_array, zeros_like
from ._primitive import run
from ._refusal import refused_unless
from ._symbolic import fixed, is_symbolic, restored

SCALE, AFFINE, ADD = range(3)  # the library's bo_formula
_RESIDUAL, _BIAS = 5, 6  # their places among the operands
_SELU_SATURATION = -1.0507009873554805 * 1.6732632423543772


@dataclass(frozen=True)
class Dropout(Random):
    formula: int = SCALE
    is_alpha: bool = False
    coefficients: Coefficients | None = None  # or else p gives them

    handler: ClassVar[str] = "dropout"

    def attributes(self) -> dict[str, Any]:
        own = {"formula": self.formula, "is_alpha": self.is_alpha, "numbers": self.coefficients or ()}
        return super().attributes() | own

    def rule(self, p: Array) -> Sequence[Array]:
        """The scale and the shift."""
        if self.coefficients:
            return [jnp.full_like(p, number) for number in self.coefficients[:2]]
        keeps_any = p < 1
        p = jnp.where(keeps_any, p, 0)
        if not self.is_alpha:
            return 1 / (1 - p), jnp.zeros_like(p)
        scale = jnp.where(keeps_any, ((1 - p) * (1 + p * _SELU_SATURATION**2)) ** -0.5, 0)
        return scale, -scale * p * _SELU_SATURATION

    def plain(self, *operands: Array) -> list[Array]:
        x, key, rate, offset, sample_ids, *addends = operands
        kept = _stream.kept(key, self.draws.indices(offset, sample_ids), total(rate))
        x, scale, shift, *addends = (
            value.astype(compute_type(self.dtype)) for value in (x, *self.rule(total(rate)), *addends)
        )
        if self.formula == AFFINE:
            dropped = self.coefficients[2] if self.coefficients else _SELU_SATURATION
            return [(jnp.where(kept, x, dropped) * scale + shift).astype(self.dtype)]
        y = jnp.where(kept, (x + addends[1] if addends[1:] else x) * scale, 0)
        return [(addends[0] + y if addends else y).astype(self.dtype)]

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        x, choosers = operands[0], operands[1:_RESIDUAL]
        terms = [_widened(tangents[_RESIDUAL], x)] if _RESIDUAL in tangents else []
        if inputs := [_widened(tangents[i], x) for i in (0, _BIAS) if i in tangents]:
            terms += run(replace(self, formula=SCALE), added(inputs), *choosers)
        if RATE in tangents:
            terms.append(self.rate_tangent(added([x, *operands[_BIAS:]]), choosers, tangents[RATE]))
        return run(self, *operands), added(terms)

    def rate_tangent(self, x: Array, choosers: Sequence[Array], tangent: Array) -> Array:
        """With the mask held, as for JAX's own dropout."""
        if self.coefficients:
            return jnp.zeros_like(x)
        # The derivative of alpha dropout in x has its scale, but no shift and no dropped value.
        formula, dropped = (AFFINE, _SELU_SATURATION) if self.formula == AFFINE else (SCALE, 0.0)
        (unscaled,) = run(replace(self, formula=formula, coefficients=(1.0, 0.0, dropped)), x, *choosers)
        wide = compute_type(self.dtype)
        scale, shift = jax.jvp(self.rule, [choosers[1].sum()], [tangent.sum()])[1]
        scaled = unscaled.astype(wide) * scale.astype(wide)
        return (scaled + shift.astype(wide) if formula == AFFINE else scaled).astype(self.dtype)

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        return run(self, cotangent, *others)[0] if self.formula == SCALE else super().transpose(cotangent)


def _widened(tangent: Array, x: Array) -> Array:
    sharding = jax.typeof(x).sharding
    return jnp.broadcast_to(tangent, x.shape, out_sharding=sharding if any(sharding.spec) else None)


@dataclass(frozen=True)
class DropoutMask(Random):
    handler: ClassVar[str] = "dropout_mask"
    key_place: ClassVar[int] = 0

    def plain(self, *operands: Array) -> list[Array]:
        key, rate, offset, sample_ids = operands
        kept = _stream.kept(key, self.draws.indices(offset, sample_ids), total(rate))
        return [jnp.broadcast_to(kept, self.draws.shape)]


def dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
    scale: bool = True,
) -> Array:
    """`blockops.dropout` of a JAX array. `p`, `seed` and `sample_ids` may be traced.

    `seed` is a JAX key, an int or a `Key`. A sharded array gets the mask of the whole. Inside `shard_map`,
    give its PartitionSpec as `shard` for that.

    A JAX key, typed or raw, stands for the seed whose low and high words are
    `jax.random.bits(key, (2,), "uint32")`.

    >>> dropout(jnp.ones(8), 0.5, seed=42)
    Array([2., 2., 0., 0., 0., 0., 2., 0.], dtype=float32)
    """
    x, where = read_array("x", x, as_floats), {"noise_shape": noise_shape, "shard": shard}
    _, draws, operands = read_draws(functions.dropout, x, p, seed, sample_ids, scale=scale, **where)
    return run(Dropout(draws, x.dtype, coefficients=None if scale else (1.0, 0.0, 0.0)), x, *operands)[0]


def dropout_mask(
    shape: Ints,
    p: ArrayLike = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
    packed: bool = False,
) -> Array:
    """The mask that `dropout` applies to an array of `shape`. True means kept."""
    like, where = (
        jax.ShapeDtypeStruct(_read_shape(shape), np.float32),
        {"noise_shape": noise_shape, "shard": shard},
    )
    _, draws, operands = read_draws(functions.dropout, like, p, seed, sample_ids, **where)
    key, rate, offset, ids = lax.stop_gradient(operands)
    operation = DropoutMask(draws, np.dtype(bool))
    if is_unknown(p) or is_unknown(sample_ids):
        rule = "p must be between 0 and 1" + (
            "" if sample_ids is None else ", and sample_ids must be in range"
        )
        rate, ids = refused_unless(operation.validity(key, rate, offset, ids), rule, rate, ids)
    (kept,) = run(operation, key, rate, offset, ids)
    return _packed(kept) if flag("packed", packed) else kept


def _read_shape(shape: Any) -> Shape:
    sizes, given = as_shape("shape", fixed(shape)), shape if isinstance(shape, tuple | list) else (shape,)
    return restored(sizes, tuple(given)) if is_symbolic(given) else sizes


def _packed(kept: Array) -> Array:
    """`jnp.packbits` cannot pad a symbolic size to whole bytes."""
    count = (kept.size + 7) // 8
    bits = lax.pad(kept.ravel(), False, [(0, 8 * count - kept.size, 0)])
    return jnp.packbits(bits.reshape(count, 8), axis=1, bitorder="little").reshape(count)


def alpha_dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
    coefficients: Coefficients | None = None,
) -> Array:
    """`a * where(kept, x, dropped) + b`, with `coefficients=(a, b, dropped)`. The default suits SELU."""
    x, where = read_array("x", x, as_floats), {"noise_shape": noise_shape, "shard": shard}
    _, draws, operands = read_draws(
        functions.alpha_dropout, x, p, seed, sample_ids, coefficients=coefficients, **where
    )
    numbers: Any = None if coefficients is None else tuple(map(float, coefficients))
    return run(Dropout(draws, x.dtype, AFFINE, True, numbers), x, *operands)[0]


def _read_addend(name: str, value: Any, x: Array) -> Array:
    """Python's numbers and lists take the dtype of x."""
    is_untyped = type(value) in (int, float, list, tuple) or getattr(value, "weak_type", False)
    if type(value) in (list, tuple) and not any(map(is_unknown, jax.tree.leaves(value))):
        as_comparables(name, value)
    return jnp.asarray(value, x.dtype) if is_untyped else read_array(name, value, as_floats)


def dropout_add(
    x: ArrayLike,
    residual: ArrayLike,
    p: ArrayLike = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Place = None,
    sample_ids: Any = None,
    bias: ArrayLike | None = None,
) -> Array:
    """`residual + dropout(x + bias)` in one pass. `residual` and `bias` broadcast to `x`."""
    x, where = read_array("x", x, as_floats), {"noise_shape": noise_shape, "shard": shard}
    addends = [_read_addend("residual", residual, x), None if bias is None else _read_addend("bias", bias, x)]
    where["residual"], where["bias"] = map(zeros_like, addends)
    _, draws, operands = read_draws(functions.dropout_add, x, p, seed, sample_ids, **where)
    operands += [
        jnp.expand_dims(addend, range(x.ndim - addend.ndim)) for addend in addends if addend is not None
    ]
    return run(Dropout(draws, x.dtype, ADD), x, *operands)[0]
