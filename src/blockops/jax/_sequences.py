"""Pooling of padded or ragged sequences."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._api import sequences
from .._core.arguments import Shape, flag
from .._core.arrays import as_column, as_comparables, as_floats
from .._kernels import FIRST, LAST, MAX, MEAN
from .._operations.front_ends import NumPyFunction, offer_extremum
from .._operations.operation import describe
from .._operations.pooling import WITH_ARGMAX
from .._operations.sequences import given_form, sequence_reduction
from ._operands import are_below, as_words, is_unknown, read_array, stand_in, zeros_and_ones
from ._operation import Labels
from ._reductions import Pool, pool
from ._refusal import refused_unless
from ._symbolic import fixed, is_symbolic

_FORMS = "lengths", "mask", "offsets"  # in the order of native/pooling.h
_RULES = {
    "lengths": "lengths must be whole numbers, from 0 to the length of the time axis",
    "mask": "each entry of mask must be 0 or 1",
    "offsets": "offsets must be whole numbers that rise from 0 to the number of steps",
}
_WRONG = 2  # in a mask that was not bools, each entry but 0 and 1


@dataclass(frozen=True)
class Sequences:
    """Sequences as groups. Their steps are a mask, or the words of lengths or offsets."""

    input_shape: Shape
    count: int
    form: str

    handler: ClassVar[str] = "pool_sequences"
    folds_batch: ClassVar[bool] = False

    @property
    def output_shape(self) -> Shape:
        return self.count, self.input_shape[-1]

    @property
    def argmax_dtype(self) -> np.dtype[Any]:
        """Offsets may be traced, so one sequence may have all the steps."""
        length = self.input_shape[-2]
        return np.dtype(np.uint32) if is_symbolic([length]) else np.min_scalar_type(max(0, length - 1))

    def attributes(self) -> dict[str, Any]:
        return {"form": _FORMS.index(self.form)}

    def labels(self) -> tuple[Labels, Labels, list[Labels]]:
        if self.form == "offsets":
            return (None, 1), (None, 1), [(None, None)]
        return (0, None, 1), (0, 1), [(0, None)]

    def validity(self, *steps: Array) -> Array:
        if self.form == "mask":
            return (steps[0].astype(jnp.uint8) != _WRONG).all(-1)
        length = self.input_shape[-2]
        in_range = are_below(steps[0], length + 1)
        if self.form == "lengths":
            return in_range
        offsets = steps[0][:, 0]
        are_ends = (offsets[0] == 0) & (offsets[-1] == jnp.asarray(length).astype(jnp.uint32))
        return in_range.all() & are_ends & (offsets[:-1] <= offsets[1:]).all()

    def _counts(self, steps: Array) -> Array:
        if self.form == "mask":
            return zeros_and_ones(steps).sum(-1, int, keepdims=True)
        low_words = jnp.asarray(steps)[..., :1].astype(int)
        return jnp.diff(low_words, axis=-2) if self.form == "offsets" else low_words

    def _owners(self, steps: Array) -> Array:
        """With offsets, each step's sequence."""
        return jnp.zeros(self.input_shape[0], int).at[steps[1:, 0]].add(1, mode="drop").cumsum()

    def _reduce(self, name: str, x: Array, steps: Array, identity: Any) -> Array:
        if self.form == "offsets":
            return getattr(jax.ops, f"segment_{name}")(x, self._owners(steps), self.count, True)
        belongs = steps != 0 if self.form == "mask" else jnp.arange(self.input_shape[1]) < steps[:, :1]
        return getattr(jnp, name)(jnp.where(belongs[..., None], x, identity), axis=1, initial=identity)

    def sums(self, x: Array, *steps: Array, pooling: Pool) -> Array:
        totals = self._reduce("sum", x, steps[0], 0)
        if pooling.reduction != MEAN:
            return totals
        return totals / jnp.maximum(self._counts(steps[0]), 1).astype(x.dtype)

    def norms(self, x: Array, tangent: Array, power: float) -> tuple[Array, Array]:
        raise NotImplementedError("sequences have no norms")

    def extrema(self, x: Array, *steps: Array, pooling: Pool) -> tuple[Array, Array]:
        argmax = self._winners(x, *steps, pooling=pooling)
        return self.pick(x, self.indices(argmax, *steps)), argmax

    def _winners(self, x: Array, *steps: Array, pooling: Pool) -> Array:
        if 0 in (*x.shape, self.count):
            return jnp.zeros(self.output_shape, int)
        length, is_max = x.shape[-2], pooling.reduction == MAX
        numbers = jnp.arange(length)[:, None]
        if self.form == "offsets":
            numbers -= steps[0][self._owners(steps[0]), :1]
        if pooling.reduction in (FIRST, LAST):
            name, identity = ("min", length) if pooling.reduction == FIRST else ("max", 0)
            ends = self._reduce(name, jnp.broadcast_to(numbers, (*x.shape[:-1], 1)), steps[0], identity)
            return jnp.broadcast_to(ends % length, self.output_shape)
        x = x.astype(jnp.uint8) if x.dtype == bool else x
        best = self._reduce("max" if is_max else "min", x, steps[0], x.dtype.type(pooling.identity))
        best = best[self._owners(steps[0])] if self.form == "offsets" else best[:, None]
        # A NaN ranks before any extremum, and that before any other step.
        ranks = jnp.where(jnp.isnan(x), 0, jnp.where(x == best, 1, 2)) * length + numbers
        return self._reduce("min", ranks, steps[0], jnp.iinfo(ranks.dtype).max) % length

    def indices(self, argmax: Array, *steps: Array) -> Array:
        starts = jnp.asarray(steps[0])[..., :-1, :1].astype(int) if self.form == "offsets" else 0
        indices = jnp.where(self._counts(steps[0]) > 0, argmax.astype(int) + starts, -1)
        if steps[0].dtype == bool:
            return indices
        # See `_marked`. No array has such an index.
        is_marked = steps[0][..., :1] == _WRONG if self.form == "mask" else steps[0][..., :1, 1:] != 0
        return jnp.where(is_marked.any(-1, keepdims=True), np.iinfo(np.int32).min, indices)

    def pick(self, x: Array, indices: Array) -> Array:
        if 0 in x.shape:
            return jnp.zeros(self.output_shape, x.dtype)
        places = indices if self.form == "offsets" else indices[:, None]
        picked = jnp.take_along_axis(x, places, -2, mode="clip").reshape(indices.shape)
        return jnp.where(indices < 0, jnp.zeros((), x.dtype), picked)


def _traced_steps(form: str, steps: Array) -> Any:
    """Values that the NumPy function refuses become ones that the handler refuses."""
    if form == "mask":
        return (
            steps
            if steps.dtype == bool
            else jnp.where((steps == 0) | (steps == 1), steps, _WRONG).astype("u1")
        )
    if jnp.issubdtype(steps.dtype, jnp.floating):
        steps = jnp.where(jnp.floor(steps) == steps, steps, -1).astype(int)
    return as_words(steps)


def _marked(groups: Sequences, steps: Array) -> Array:
    """An Argmax has no NaN. So if any of its steps is bad, all become a value that `indices` looks for."""
    return jnp.where(groups.validity(steps).all(), steps, np.array(_WRONG, steps.dtype))


def _pool(
    function: NumPyFunction,
    x: Any,
    reduction: Any,
    return_argmax: Any,
    skip_nan: Any,
    dtype: Any,
    **forms: Any,
) -> Any:
    if flag("skip_nan", skip_nan) or dtype is not None:
        raise ValueError("in JAX, sequence_pool takes no skip_nan or dtype")
    x = read_array("x", x, as_comparables if sequence_reduction(reduction) in WITH_ARGMAX else as_floats)
    form = given_form(forms)
    given = forms[form]
    if form != "mask" and is_symbolic(x.shape[-2:-1]) and not is_unknown(given):
        # Only the running program can compare these with the number of steps.
        given = jax.lax.optimization_barrier(read_array(form, as_column(form, given), as_comparables))
    known = stand_in(given)
    if is_unknown(given) and form == "offsets" and known.ndim == 1 and known.dtype != bool and x.ndim:
        known = np.linspace(0, fixed(x.shape[0]), len(as_column(form, known))).astype(np.int64)
    pooling = describe(function, fixed(x.shape), reduction, return_argmax=return_argmax, **{form: known})
    if is_unknown(given):
        steps = _traced_steps(form, given)
    else:
        steps = pooling.geometry.steps if form == "mask" else as_words(pooling.geometry.steps)
    groups = Sequences(x.shape, steps.shape[0] - 1 if form == "offsets" else x.shape[0], form)
    may_be_bad = steps.dtype != bool and (is_unknown(given) or is_symbolic([x.shape[-2]]))
    if may_be_bad and not jnp.issubdtype(x.dtype, jnp.floating):
        (steps,) = refused_unless(groups.validity(steps), _RULES[form], steps)
    results = pool(Pool.of(pooling, groups, x.dtype, x.dtype), x, steps)
    if may_be_bad and pooling.with_argmax:
        return results[0], replace(results[1], _steps=(_marked(groups, steps),))
    return results


sequence_pool = offer_extremum(
    sequences.sequence_pool,
    _pool,
    """`blockops.sequence_pool` of a JAX array. `lengths`, `mask` and `offsets` may be traced.

    `skip_nan` and `dtype` are for NumPy arrays alone.

    >>> sequence_pool(jnp.array([[[9.0], [-2.0], [-4.0]]]), mask=[[0, 1, 1]])
    Array([[-3.]], dtype=float32)
    """,
)
