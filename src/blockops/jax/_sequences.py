"""Pooling of padded or ragged sequences."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._api.arguments import (
    EXTREMA,
    Reduction,
    Shape,
    as_column,
    as_comparables,
    as_floats,
    flag,
    given_form,
    read_sequences,
    reduction_code,
)
from .._kernels import MAX, MEAN
from ._operands import as_words, is_unknown, read_array, stand_in
from ._operation import Labels
from ._reductions import Pool, pool

_FORMS = "lengths", "mask", "offsets"  # in the order of native/pooling.h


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
        return np.min_scalar_type(max(0, self.input_shape[-2] - 1))

    def attributes(self) -> dict[str, Any]:
        return {"form": _FORMS.index(self.form)}

    def labels(self) -> tuple[Labels, Labels, list[Labels]]:
        if self.form == "offsets":
            return (None, 1), (None, 1), [(None, None)]
        return (0, None, 1), (0, 1), [(0, None)]

    def _counts(self, steps: Array) -> Array:
        if self.form == "mask":
            return jnp.count_nonzero(steps, axis=-1)[..., None]
        low_words = jnp.asarray(steps)[..., :1].astype(int)
        return jnp.diff(low_words, axis=-2) if self.form == "offsets" else low_words

    def _owners(self, steps: Array) -> Array:
        """With offsets, each step's sequence."""
        return jnp.searchsorted(steps[:, 0], jnp.arange(self.input_shape[0], dtype=jnp.uint32), "right") - 1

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

    def winners(self, x: Array, *steps: Array, pooling: Pool) -> Array:
        if not x.size or not self.count:
            return jnp.zeros(self.output_shape, int)
        length, is_max = x.shape[-2], pooling.reduction == MAX
        x = x.astype(jnp.uint8) if x.dtype == bool else x
        is_float = jnp.issubdtype(x.dtype, jnp.floating)
        ends = (-np.inf, np.inf) if is_float else (jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max)
        best = self._reduce("max" if is_max else "min", x, steps[0], x.dtype.type(ends[not is_max]))
        numbers = jnp.arange(length)[:, None]
        if self.form == "offsets":
            owners = self._owners(steps[0])
            best, numbers = best[owners], numbers - steps[0][owners, :1]
        else:
            best = best[:, None]
        # A NaN ranks before any extremum, and that before any other step.
        ranks = jnp.where(jnp.isnan(x), 0, jnp.where(x == best, 1, 2)) * length + numbers
        return self._reduce("min", ranks, steps[0], 3 * length) % length

    def indices(self, argmax: Array, *steps: Array) -> Array:
        starts = jnp.asarray(steps[0])[..., :-1, :1].astype(int) if self.form == "offsets" else 0
        return jnp.where(self._counts(steps[0]) > 0, argmax.astype(int) + starts, -1)

    def pick(self, x: Array, indices: Array) -> Array:
        if not x.size:
            return jnp.zeros(self.output_shape, x.dtype)
        places = indices if self.form == "offsets" else indices[:, None]
        picked = jnp.take_along_axis(x, places, -2, mode="clip").reshape(indices.shape)
        return jnp.where(indices < 0, jnp.zeros((), x.dtype), picked)


def _traced_steps(form: str, steps: Array) -> Any:
    """Values that the NumPy function refuses become ones that the handler refuses."""
    if form == "mask":
        return steps if steps.dtype == bool else jnp.where((steps == 0) | (steps == 1), steps, 2).astype("u1")
    if jnp.issubdtype(steps.dtype, jnp.floating):
        steps = jnp.where(jnp.floor(steps) == steps, steps, -1).astype(int)
    return as_words(steps)


def sequence_pool(
    x: ArrayLike,
    reduction: Reduction = "mean",
    *,
    lengths: Any = None,
    mask: Any = None,
    offsets: Any = None,
    return_argmax: bool = False,
) -> Any:
    """`blockops.sequence_pool` of a JAX array. `lengths`, `mask` and `offsets` may be traced.

    >>> sequence_pool(jnp.array([[[9.0], [-2.0], [-4.0]]]), mask=[[0, 1, 1]])
    Array([[-3.]], dtype=float32)
    """
    code, with_argmax = reduction_code(reduction), flag("return_argmax", return_argmax)
    x = read_array("x", x, as_comparables if code in EXTREMA else as_floats)
    if with_argmax and code not in EXTREMA:
        raise ValueError(f"return_argmax is for 'max' and 'min', got reduction {reduction!r}")
    forms = {"lengths": lengths, "mask": mask, "offsets": offsets}
    form = given_form(forms)
    given, known = forms[form], stand_in(forms[form])
    if is_unknown(given) and form == "offsets" and known.ndim == 1 and known.dtype != bool and x.ndim:
        known = np.linspace(0, x.shape[0], len(as_column(form, known))).astype(np.int64)
    checked = read_sequences(x.shape, **{form: known})
    if is_unknown(given):
        steps = _traced_steps(form, given)
    else:
        steps = checked.steps if form == "mask" else as_words(checked.steps)
    groups = Sequences(x.shape, checked.output_shape[0], form)
    return pool(Pool(groups, x.dtype, code, x.dtype, with_argmax=with_argmax), x, steps)
