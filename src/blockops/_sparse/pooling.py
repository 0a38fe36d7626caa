"""Relaxed temporal max pooling of sparse blocks, and its gradient."""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.arguments import Shape, flag
from .._core.arrays import Array, as_floats, refuse_entry
from .._core.formats import FORMAT_VERSION, check_format
from .._core.windows import temporal_window
from .._operations.argmax import Argmax
from .blocks import RowPerBlock, SparseBlocks
from .results import deliver_blocks, values_buffer
from .structure import Rows, Structure
from .sums import add_stored_rows, sum_of_absent_rows


class SparseArgmax(Argmax):
    """The Argmax of sparse blocks: that of the stored rows, and that of the defaults."""

    __slots__ = ("_default_winners", "_inputs", "_outputs", "_window")

    def __init__(
        self,
        inputs: Structure,
        outputs: Structure,
        window: tuple[int, int],
        winners: Array,
        default_winners: Array | None,
    ) -> None:
        self._inputs, self._outputs, self._window = inputs, outputs, window
        self._winners, self._default_winners = winners, default_winners

    @property
    def shape(self) -> Shape:
        return self._outputs.rows.batch_size, self._outputs.width

    @property
    def input_shape(self) -> Shape:
        return self._inputs.rows.batch_size, self._inputs.width

    def flat_indices(self) -> Any:
        """Each maximum's time step, as int64 SparseBlocks on the same rows."""
        outputs, stride = self._outputs, self._window[1]
        indices = SparseBlocks._assemble(outputs, self._winners.astype(np.int64), None, None)
        for block in indices:
            block.values.swapaxes(1, -1)[...] += np.arange(block.values.shape[1]) * stride
        return indices

    def __getstate__(self) -> dict[str, Any]:
        rows = self._inputs.rows
        return {
            "format_version": FORMAT_VERSION,
            "batch_size": rows.batch_size,
            "rows": [rows.of_block(j) for j in range(len(rows))],
            "row_shapes": [self._inputs.row_shape(j) for j in range(len(rows))],
            "window": self._window,
            "taps": self._winners,
            "default_taps": self._default_winners,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        inputs = Structure.of_shapes(Rows(state["batch_size"], state["rows"]), state["row_shapes"])
        window = temporal_window(*state["window"])
        outputs, taps = inputs.pooled(*window), np.minimum(inputs.lengths, window[0])
        _check_taps("taps", state["taps"], taps, outputs.starts)
        if state["default_taps"] is not None:
            _check_taps("default_taps", state["default_taps"], taps, outputs.columns)
        SparseArgmax.__init__(self, inputs, outputs, window, state["taps"], state["default_taps"])


def _check_taps(name: str, winners: Any, taps: Array, offsets: Array) -> None:
    """`taps` has the length of each block's window, and `offsets` where its winners lie."""
    if np.shape(winners) != (offsets[-1],):
        raise ValueError(f"{name} must have shape ({offsets[-1]},), got {np.shape(winners)}")
    refuse_entry(name, winners, winners >= np.repeat(taps, np.diff(offsets)), "inside its window")


def pool_blocks(x: SparseBlocks, kernel_size: Any, stride: Any, relax: Any, return_argmax: Any) -> Any:
    (kernel, stride), inputs = temporal_window(kernel_size, stride), x._structure
    return_argmax = flag("return_argmax", return_argmax)
    if not flag("relax", relax) and inputs.lengths.min(initial=kernel) < kernel:
        j = inputs.lengths.argmin()
        raise ValueError(
            f"kernel_size {kernel} is longer than block {j}, {inputs.lengths[j]}; relax=True shrinks it"
        )
    kernel = min(kernel, int(inputs.lengths.max(initial=1)))
    outputs = inputs.pooled(kernel, stride)

    def pool(blocks: _kernels.Blocks, source: Array, size: int) -> tuple[Array, Any]:
        return blocks.pool(kernel, stride, source, size, return_argmax)

    values, winners = pool(inputs.native, x._values, outputs.size)
    defaults = default_winners = None
    if x._defaults is not None:
        packed, default_winners = pool(inputs.one_row_each, x._defaults.packed, outputs.width)
        defaults = RowPerBlock(packed, x._defaults.is_given)
    y = SparseBlocks._assemble(outputs, values, defaults, None)
    return (
        (y, SparseArgmax(inputs, outputs, (kernel, stride), winners, default_winners)) if return_argmax else y
    )


def pool_blocks_backward(grad: SparseBlocks, argmax: SparseArgmax, out: Any) -> SparseBlocks:
    inputs, values = argmax._inputs, as_floats("the values of grad", grad._values)
    if not grad._structure.matches(argmax._outputs):
        raise ValueError(
            f"grad must have the rows and block shapes of the pooled output of {argmax}, got {grad}"
        )
    routed = values_buffer(out, inputs, grad.dtype)

    def route_row(row: Array) -> Array:
        # Absent rows all have the default's argmax. In a default of zeros, each first tap wins.
        winners = (
            np.zeros(row.size, argmax._winners.dtype)
            if argmax._default_winners is None
            else argmax._default_winners
        )
        result = _kernels.empty((inputs.width,), row.dtype)
        return inputs.one_row_each.pool_backward(*argmax._window, row, winners, result)

    defaults = grad._defaults and grad._defaults._replace(packed=route_row(grad._defaults.packed))
    grad_sums = grad._grad_sums
    absent = grad_sums and route_row(sum_of_absent_rows(grad, grad_sums.packed))
    inputs.native.pool_backward(*argmax._window, values, argmax._winners, routed)
    if grad_sums is not None and absent is not None:
        grad_sums = RowPerBlock(add_stored_rows(absent, inputs, routed), grad_sums.is_given)
    return deliver_blocks(out, inputs, routed, defaults, grad_sums)
