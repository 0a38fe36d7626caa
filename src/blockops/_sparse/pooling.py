"""Relaxed temporal max pooling of sparse blocks, and its gradient."""

from typing import Any

import numpy as np

from .. import _kernels
from .._arguments import Shape, flag
from .._arrays import Array, as_floats
from .._formats import FORMAT_VERSION, check_format
from .._pooling.argmax import Argmax
from .._pooling.geometry import temporal_window
from .._pooling.plan import tap_dtype
from .blocks import RowPerBlock, SparseBlocks
from .results import deliver_blocks, values_buffer
from .structure import Rows, Structure
from .sums import add_stored_rows, sum_of_absent_rows


def _pooled(structure: Structure, kernel: int, stride: int) -> Structure:
    lengths = structure.lengths
    return structure.with_lengths(np.where(lengths > 0, np.maximum(lengths - kernel, 0) // stride + 1, 0))


class SparseArgmax(Argmax):
    """The Argmax of sparse blocks: that of the stored rows, and that of the defaults."""

    __module__ = "blockops"
    __slots__ = ("_default_taps", "_inputs", "_outputs", "_window")

    def __init__(
        self,
        inputs: Structure,
        outputs: Structure,
        window: tuple[int, int],
        taps: Array,
        default_taps: Array | None,
    ) -> None:
        self._inputs, self._outputs, self._window = inputs, outputs, window
        self._taps, self._default_taps = taps, default_taps

    @property
    def shape(self) -> Shape:
        return self._outputs.rows.batch_size, self._outputs.width

    @property
    def input_shape(self) -> Shape:
        return self._inputs.rows.batch_size, self._inputs.width

    def flat_indices(self) -> Any:
        """Each maximum's time step, as int64 SparseBlocks on the same rows."""
        outputs, stride = self._outputs, self._window[1]
        indices = SparseBlocks._assemble(outputs, self._taps.astype(np.int64), None, None)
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
            "taps": self._taps,
            "default_taps": self._default_taps,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        inputs = Structure.of_shapes(Rows(state["batch_size"], state["rows"]), state["row_shapes"])
        window = temporal_window(*state["window"])
        SparseArgmax.__init__(
            self, inputs, _pooled(inputs, *window), window, state["taps"], state["default_taps"]
        )


def pool_blocks(x: SparseBlocks, kernel_size: Any, stride: Any, relax: Any, return_argmax: Any) -> Any:
    (kernel, stride), inputs = temporal_window(kernel_size, stride), x._structure
    return_argmax = flag("return_argmax", return_argmax)
    if not flag("relax", relax) and inputs.lengths.min(initial=kernel) < kernel:
        j = inputs.lengths.argmin()
        raise ValueError(
            f"kernel_size {kernel} is longer than block {j}, {inputs.lengths[j]}; relax=True shrinks it"
        )
    kernel = min(kernel, int(inputs.lengths.max(initial=1)))
    outputs = _pooled(inputs, kernel, stride)
    op = _kernels.ARGMAX if return_argmax else _kernels.MAX

    def pool(blocks: _kernels.Blocks, source: Array, size: int) -> tuple[Array, Any]:
        taps = _kernels.empty((size,), tap_dtype(kernel)) if return_argmax else None
        pooled = _kernels.empty((size,), source.dtype)
        _kernels.pool_blocks(blocks, op, kernel, stride, source, pooled, taps)
        return pooled, taps

    values, taps = pool(inputs.native, x._values, outputs.size)
    defaults = default_taps = None
    if x._defaults is not None:
        packed, default_taps = pool(inputs.one_row_each, x._defaults.packed, outputs.width)
        defaults = RowPerBlock(packed, x._defaults.is_given)
    y = SparseBlocks._assemble(outputs, values, defaults, None)
    return (y, SparseArgmax(inputs, outputs, (kernel, stride), taps, default_taps)) if return_argmax else y


def pool_blocks_backward(grad: SparseBlocks, argmax: SparseArgmax, out: Any) -> SparseBlocks:
    inputs, values = argmax._inputs, as_floats("the values of grad", grad._values)
    if not grad._structure.matches(argmax._outputs):
        raise ValueError(
            f"grad must have the rows and block shapes of the pooled output of {argmax}, got {grad}"
        )
    routed = values_buffer(out, inputs, grad.dtype)
    if out is grad:
        values = values.copy()

    def route_row(row: Array) -> Array:
        # Absent rows all have the default's argmax. In a default of zeros, each first tap wins.
        taps = (
            np.zeros(row.size, argmax._taps.dtype) if argmax._default_taps is None else argmax._default_taps
        )
        result = _kernels.empty((inputs.width,), row.dtype)
        _kernels.pool_blocks(inputs.one_row_each, _kernels.MAX_GRAD, *argmax._window, row, result, taps)
        return result

    defaults = grad._defaults and grad._defaults._replace(packed=route_row(grad._defaults.packed))
    grad_sums = grad._grad_sums
    absent = grad_sums and route_row(sum_of_absent_rows(grad, grad_sums.packed))
    _kernels.pool_blocks(inputs.native, _kernels.MAX_GRAD, *argmax._window, values, routed, argmax._taps)
    if grad_sums is not None and absent is not None:
        grad_sums = RowPerBlock(add_stored_rows(absent, inputs, routed), grad_sums.is_given)
    return deliver_blocks(out, inputs, routed, defaults, grad_sums)
