"""The layer that pools sequences."""

from typing import Any

from numpy.typing import ArrayLike

from .._api.extrema import max_pool_backward
from .._api.sequences import Steps, sequence_pool, sequence_pool_backward
from .._core.arguments import Ints, Shape, as_shape
from .._core.arrays import Array, as_floats
from .._core.lazy import unread
from .._operations.operation import describe
from .._operations.pooling import WITH_ARGMAX
from .._operations.sequences import Reduction, sequence_reduction
from .recording import RecordingLayer
from .registry import built_in
from .signatures import PoolsArrays


@built_in
class SequencePool(PoolsArrays, RecordingLayer):
    """`sequence_pool` as a layer. Each call takes `lengths=`, `mask=` or `offsets=`.

    >>> layer = SequencePool("max")
    >>> layer([[[1.0], [5.0], [9.0]]], lengths=[2]), layer.backward([[1.0]]).ravel()
    (array([[5.]]), array([0., 1., 0.]))
    """

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__()
        sequence_reduction(reduction)
        self.reduction = reduction

    def forward(
        self, x: ArrayLike, *, lengths: Steps = None, mask: Steps = None, offsets: Steps = None
    ) -> Array:
        steps = {"lengths": lengths, "mask": mask, "offsets": offsets}
        if sequence_reduction(self.reduction) in WITH_ARGMAX:
            return self._record_extrema(sequence_pool, x, reduction=self.reduction, **steps)
        array = unread("x", x, as_floats)
        pooling = describe(sequence_pool, array.shape, self.reduction, **steps)
        y, checked = pooling.run(as_floats("x", array), None), {pooling.geometry.form: pooling.geometry.steps}
        return self._record(y, input_shape=array.shape, reduction=self.reduction, **checked)

    def output_shape(self, shape: Ints, *, offsets: Steps = None) -> Shape:
        shape = as_shape("shape", shape)
        if offsets is not None:
            return describe(sequence_pool, shape, offsets=offsets).result_shape(shape)
        if len(shape) != 3:
            raise ValueError(f"without offsets=, shape must be (batch, time, features), got {shape}")
        return shape[0], shape[2]

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return (max_pool_backward if "argmax" in saved else sequence_pool_backward)(grad, out=out, **saved)
