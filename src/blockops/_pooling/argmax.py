"""What max pooling keeps for backward."""

from typing import Any

import numpy as np

from .. import _kernels
from .._arguments import Shape
from .._arrays import Array, in_memory_order
from .._formats import FORMAT_VERSION, check_format
from .geometry import Axis, Geometry
from .plan import Plan


class Argmax:
    """Which tap of each window won: one byte an output, or two past 256 taps and four past 65,536.

    Max pooling returns one when asked with `return_argmax=True`.
    """

    __module__ = "blockops"
    __slots__ = ("_plan", "_taps")

    def __init__(self, plan: Plan, taps: Array) -> None:
        self._plan, self._taps = plan, taps

    @property
    def shape(self) -> Shape:
        """The shape of the pooled output."""
        return self._plan.output_shape

    @property
    def input_shape(self) -> Shape:
        return self._plan.input_shape

    @property
    def nbytes(self) -> int:
        return self._taps.nbytes

    def flat_indices(self) -> Array:
        """Each maximum's int64 index, in C order within the pooled axes, as PyTorch gives them."""
        plan = self._plan
        axes = plan.geometry.axes
        height, width = (1, 1, *(axis.size for axis in axes))[-2:]
        indices = _kernels.empty(in_memory_order(plan.output_shape, plan.layout), np.dtype(np.int64))
        pooling = _kernels.Pooling(plan.outer, plan.inner, axes)
        _kernels.flat_indices(pooling, self._taps, indices, (height * width, width, 1))
        return plan.deliver(indices, plan.output_shape, None)

    def __repr__(self) -> str:
        return f"Argmax(shape={self.shape}, input_shape={self.input_shape})"

    def __getstate__(self) -> dict[str, Any]:
        geometry = self._plan.geometry
        return {
            "format_version": FORMAT_VERSION,
            "input_shape": geometry.input_shape,
            "first_axis": geometry.first_axis,
            "axes": [tuple(axis) for axis in geometry.axes],
            "ranking": self._plan.ranking,
            "taps": self._taps,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        geometry = Geometry(
            state["input_shape"], state["first_axis"], tuple(Axis(*axis) for axis in state["axes"])
        )
        self._plan, self._taps = (
            Plan(geometry, state["ranking"]),
            np.require(state["taps"], requirements=["C", "A"]),
        )
