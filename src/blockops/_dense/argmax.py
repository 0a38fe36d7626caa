"""What max pooling keeps for backward."""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape
from .._core.arrays import Array
from .._core.formats import FORMAT_VERSION, check_format


class Argmax:
    """Which tap of each window won: one byte an output, or two past 256 taps and four past 65,536.

    Max pooling returns one when asked with `return_argmax=True`.
    """

    __slots__ = ("_geometry", "_ranking", "_winners")

    def __init__(self, geometry: _kernels.Geometry, ranking: Shape | None, winners: Array) -> None:
        self._geometry, self._ranking, self._winners = geometry, ranking, winners

    @property
    def shape(self) -> Shape:
        """The shape of the pooled output."""
        return self._geometry.output_shape

    @property
    def input_shape(self) -> Shape:
        return self._geometry.input_shape

    @property
    def nbytes(self) -> int:
        return self._winners.nbytes

    def flat_indices(self) -> Array:
        """Each maximum's int64 index, in C order within the pooled axes, as PyTorch gives them."""
        return _kernels.flat_indices(self._geometry, self._winners, self._ranking)

    def __repr__(self) -> str:
        return f"Argmax(shape={self.shape}, input_shape={self.input_shape})"

    def __getstate__(self) -> dict[str, Any]:
        geometry = self._geometry
        return {
            "format_version": FORMAT_VERSION,
            "input_shape": geometry.input_shape,
            "first_axis": geometry.first_axis,
            "axes": [tuple(axis) for axis in geometry.axes],
            "ranking": self._ranking,
            "taps": np.ascontiguousarray(self._winners.transpose(geometry.stored_order(self._ranking))),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        geometry = _kernels.Geometry(tuple(state["input_shape"]), state["first_axis"], state["axes"])
        order, stored = geometry.stored_order(state["ranking"]), np.asarray(state["taps"])
        shape = tuple(geometry.output_shape[axis] for axis in order)
        if (stored.shape, stored.dtype.newbyteorder("=")) != (shape, geometry.argmax_dtype):
            raise ValueError(
                f"an Argmax of these windows stores {geometry.argmax_dtype} of shape {shape}, "
                f"got {stored.dtype} of shape {stored.shape}"
            )
        Argmax.__init__(self, geometry, state["ranking"], stored.transpose(np.argsort(order)))
