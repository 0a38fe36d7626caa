"""Pooling of sequences: which steps belong to each, and the winners of their extrema."""

from typing import Any, Literal

import numpy as np

from .. import _kernels
from .._core.arguments import Shape
from .._core.arrays import Array, as_bools, as_column, as_comparables, refuse_entry
from .._core.formats import FORMAT_VERSION, check_format
from .._kernels import FIRST, LAST, MAX, MEAN, MIN, SUM
from .argmax import Argmax
from .pooling import Pooling, float_result, reduction_code

Reduction = Literal["mean", "sum", "max", "min", "first", "last"]
_CODES = {"mean": MEAN, "sum": SUM, "max": MAX, "min": MIN, "first": FIRST, "last": LAST}


def sequence_reduction(reduction: Any) -> int:
    return reduction_code(reduction, _CODES)


def _as_mask(value: Any, shape: Shape) -> Array:
    mask = as_comparables("mask", value)
    if mask.ndim != 2:
        raise ValueError(f"mask must have shape (batch, time), got {mask.shape}")
    if len(shape) == 3 and mask.shape != shape[:2]:
        raise ValueError(f"mask must have shape {shape[:2]}, got {mask.shape}")
    return as_bools("mask", mask)


def _as_steps(name: str, value: Any) -> Array:
    steps = as_comparables(name, as_column(name, value))
    if steps.ndim != 1:
        raise ValueError(f"{name} must have one axis, got shape {steps.shape}")
    if steps.dtype.kind == "b":
        raise TypeError(f"{name} must hold integers, got bool")
    if steps.dtype.kind == "i":
        return steps
    # The sum of a float mask is a float.
    with np.errstate(invalid="ignore"):
        whole = steps.astype(np.int64)
    refuse_entry(name, steps, (whole < 0) | (whole != steps), "a whole number of steps")
    return whole


def given_form(forms: dict[str, Any]) -> str:
    given = [form for form, steps in forms.items() if steps is not None]
    if len(given) != 1:
        raise TypeError(f"give one of lengths=, mask= and offsets=, got {' and '.join(given) or 'none'}")
    return given[0]


def read_sequences(
    shape: Shape, lengths: Any = None, mask: Any = None, offsets: Any = None
) -> _kernels.Sequences:
    forms = {"lengths": lengths, "mask": mask, "offsets": offsets}
    form = given_form(forms)
    return _kernels.Sequences(
        shape, form, _as_mask(mask, shape) if form == "mask" else _as_steps(form, forms[form])
    )


class SequencePooling(Pooling):
    """Its geometry is a Sequences."""

    __slots__ = ()

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        return (len(shape) - 2,)

    def run(self, x: Array, out: Any) -> Any:
        dtype = float_result(self.dtype, self.reduction, x.dtype)
        y, winners = self.geometry.pool(self.reduction, x, self.with_argmax, self.skips_nan, dtype)
        return (y, SequenceArgmax(self.geometry, winners)) if self.with_argmax else y

    def spread(self, grad: Array, saved: Any, out: Any) -> Array:
        return self.geometry.pool_backward(self.reduction, grad, saved and saved._winners, out)


class SequenceArgmax(Argmax):
    """The Argmax of `sequence_pool`: the step at which each extremum, or the first or last value, lies."""

    __slots__ = ()
    _geometry: Any  # a Sequences

    def __init__(self, sequences: _kernels.Sequences, winners: Array) -> None:
        self._geometry, self._winners = sequences, winners

    @property
    def nbytes(self) -> int:
        return self._winners.nbytes + self._geometry.nbytes

    def flat_indices(self) -> Array:
        """Each winner's int64 index along the input's axis of steps, or -1 for an empty sequence."""
        form, steps, indices = self._geometry.form, self._geometry.steps, self._winners.astype(np.int64)
        if form == "offsets":
            indices += steps[:-1, None]
        counts = np.diff(steps) if form == "offsets" else steps.any(axis=1) if form == "mask" else steps
        indices[counts == 0] = -1
        return indices

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "input_shape": self.input_shape,
            "steps": {self._geometry.form: self._geometry.steps},
            "taps": self._winners,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        sequences, winners = (
            read_sequences(tuple(state["input_shape"]), **state["steps"]),
            np.asarray(state["taps"]),
        )
        if (winners.shape, winners.dtype.newbyteorder("=")) != (
            sequences.output_shape,
            sequences.argmax_dtype,
        ):
            raise ValueError(
                f"an Argmax of these sequences stores {sequences.argmax_dtype} "
                f"of shape {sequences.output_shape}, got {winners.dtype} of shape {winners.shape}"
            )
        steps = sequences.steps
        if sequences.form == "mask":
            counts = steps.sum(axis=1)
            is_step = winners < steps.shape[1]
            is_step[is_step] = steps[is_step.nonzero()[0], winners[is_step]]
        else:
            counts = np.diff(steps) if sequences.form == "offsets" else steps
            is_step = winners < counts[:, None]
        refuse_entry("taps", winners, ~is_step & (counts[:, None] > 0), "a step of its sequence")
        SequenceArgmax.__init__(self, sequences, winners)
