"""What max pooling keeps for backward."""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape
from .._core.arrays import Array
from .._core.formats import FORMAT_VERSION, check_format


def _check_taps(geometry: _kernels.Geometry, taps: Array) -> None:
    """A tap outside its window, or in the padding, would lose its gradient."""
    rest = taps.astype(np.uint32)
    for dim, axis in reversed(list(zip(geometry.pooled, geometry.axes, strict=True))):
        rest, own = (rest, rest) if dim == geometry.first_axis else np.divmod(rest, np.uint32(axis.kernel))
        others = tuple(other for other in range(taps.ndim) if other != dim)
        starts, stops = geometry.window_spans(dim, range(axis.outputs))
        # A tap past the kernel is outside in any case, and its product might wrap.
        first, last = (
            starts + np.minimum(end.astype(np.int64), axis.kernel) * axis.dilation
            for end in (own.min(others), own.max(others))
        )
        is_outside = (first < 0) | (last >= np.minimum(stops, axis.size))
        if is_outside.any():
            raise ValueError(
                f"an Argmax has taps outside the inputs of window {is_outside.argmax()} of axis {dim}"
            )


class Argmax:
    """Records which element of each window won. Max and min pooling return one with `return_argmax=True`.

    It takes one byte for each output, two if a window has over 256 elements, and four if over 65,536.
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
        """The shape of the array that was pooled."""
        return self._geometry.input_shape

    @property
    def nbytes(self) -> int:
        """The memory that the record takes."""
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
        winners = stored.transpose(np.argsort(order))
        if winners.size:
            _check_taps(geometry, winners)
        Argmax.__init__(self, geometry, state["ranking"], winners)
