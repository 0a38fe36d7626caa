"""The layer that pools sequences."""

from typing import Any

from numpy.typing import ArrayLike

from .._api.extrema import max_pool_backward
from .._api.sequences import Steps, sequence_pool, sequence_pool_backward
from .._core.arguments import Ints, Shape, as_shape
from .._core.arrays import Array, as_floats
from .._core.lazy import unread
from .._dense.reductions import EXTREMA, Reduction, reduction_code
from .._dense.sequences import read_sequences
from .base import RecordingLayer
from .context import context
from .registry import built_in
from .signatures import PoolsArrays


@built_in
class SequencePool(PoolsArrays, RecordingLayer):
    """`sequence_pool` as a layer. Each call says which steps belong to its sequences.

    >>> layer = SequencePool("max")
    >>> layer([[[1.0], [5.0], [9.0]]], lengths=[2]), layer.backward([[1.0]]).ravel()
    (array([[5.]]), array([0., 1., 0.]))
    """

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__()
        reduction_code(reduction)
        self.reduction = reduction

    def forward(
        self, x: ArrayLike, *, lengths: Steps = None, mask: Steps = None, offsets: Steps = None
    ) -> Array:
        if reduction_code(self.reduction) in EXTREMA:
            if not context.records:
                return self._record(
                    sequence_pool(x, self.reduction, lengths=lengths, mask=mask, offsets=offsets)
                )
            y, argmax = sequence_pool(
                x, self.reduction, lengths=lengths, mask=mask, offsets=offsets, return_argmax=True
            )
            return self._record(y, argmax=argmax)
        array = unread("x", x, as_floats)
        sequences = read_sequences(array.shape, lengths, mask, offsets)
        y, _ = sequences.pool(reduction_code(self.reduction), as_floats("x", array), False)
        return self._record(
            y, input_shape=array.shape, reduction=self.reduction, **{sequences.form: sequences.steps}
        )

    def output_shape(self, shape: Ints, *, offsets: Steps = None) -> Shape:
        shape = as_shape("shape", shape)
        if offsets is not None:
            return read_sequences(shape, offsets=offsets).output_shape
        if len(shape) != 3:
            raise ValueError(f"without offsets=, shape must be (batch, time, features), got {shape}")
        return shape[0], shape[2]

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return (
            max_pool_backward(grad, out=out, **saved)
            if "argmax" in saved
            else sequence_pool_backward(grad, out=out, **saved)
        )
