"""Layers that record their forward calls, for backward in any order."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._core.arguments import Shape, show
from .._core.arrays import as_array
from .._core.formats import FORMAT_VERSION, check_format
from .._core.lazy import unread
from .._sparse.blocks import SparseBlocks
from .base import Layer
from .calls import Call, Entry, PendingCalls, held_bytes, lock
from .context import context

_Layer = TypeVar("_Layer", bound=Layer)
_EVALUATION_SHARE = 16
_NONE: tuple[Entry, ...] = ()


def check_call(layer: Layer, call: Any) -> None:
    if not isinstance(call, Call):
        raise TypeError(f"call must be a value of the layer's last_call, got {show(call)}")
    if call.layer_type is not type(layer):
        raise ValueError(f"call is that of a {call.layer_type.__name__} layer, not of {layer}")


class RecordingLayer(Layer):
    """A layer that records each forward call until backward has used it."""

    #: Bytes of training calls kept for backward. Evaluation has a sixteenth. The latest is always kept.
    pending_limit = 256 << 20

    def __init__(self) -> None:
        self.clear_state()

    def clear_state(self: _Layer) -> _Layer:
        vars(self).update(_pending=PendingCalls(), last_call=None)
        return self

    _pending: PendingCalls
    #: Stands for the latest forward call in `backward(grad, call)`.
    last_call: Call | None

    def _record(self, y: Any, **saved: Any) -> Any:
        self._keep_call(y.shape, saved, held_bytes(saved))
        return y

    def _record_extrema(self, function: Callable[..., Any], x: Any, **options: Any) -> Any:
        """The argmax is worked out only if the call is kept."""
        if not context.records:
            return self._record(function(x, **options))
        y, argmax = function(x, return_argmax=True, **options)
        return self._record(y, argmax=argmax)

    def _keep_call(self, shape: Shape, saved: dict[str, Any], nbytes: int) -> None:
        """It changes the layer, so it comes after all that can fail."""
        call, forgotten, undoings = None, _NONE, context.undoings
        if context.records:
            # The constructor of a named tuple takes twice as long.
            call, training = tuple.__new__(Call, (shape, saved, type(self))), bool(self.training)
            limit = self.pending_limit if training else self.pending_limit / _EVALUATION_SHARE
            forgotten = self._pending.push(call, nbytes, training, limit)
        if undoings is not None:
            undoings.append(partial(self._undo_forward, self.last_call, call, forgotten))
        self.last_call = call

    def _undo_forward(self, last_call: Call | None, call: Call | None, forgotten: tuple[Entry, ...]) -> None:
        self.last_call = last_call
        if call is not None:
            self._pending.discard(call)
            self._pending.restore(forgotten)

    def _latest_call(self, wanted: str) -> Call:
        if self.last_call is None:
            raise RuntimeError(
                f"{self} has no {wanted} before its first forward call, or after one under no_grad"
            )
        return self.last_call

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        raise NotImplementedError

    def backward(self, grad: Any, call: Call | None = None, *, out: Any = None) -> Any:
        """The gradient of the latest forward call that has not had one, or else that of `call`.

        `out` receives it, and may be `grad`.
        """
        pending = self._pending
        if call is None:
            call = pending.latest(self, bool(self.training))
        else:
            check_call(self, call)
        shape, saved, _ = call
        if type(grad) is not np.ndarray and not isinstance(grad, SparseBlocks):
            grad = unread("grad", grad, as_array)
        if grad.shape != shape:
            raise ValueError(f"grad has shape {grad.shape}, but its forward call gave {shape}")
        result = self._backward(grad, saved, out)
        removed = pending.discard(call)
        if context.undoings is not None:
            context.undoings.append(partial(pending.restore, removed))
        return result

    def __getstate__(self) -> dict[str, Any]:
        attributes = {
            name: value for name, value in vars(self).items() if name not in ("_pending", "last_call")
        }
        with lock:
            entries = list(self._pending.entries.values())
        return {
            "format_version": FORMAT_VERSION,
            "attributes": attributes,
            "pending": [call[:2] for _, call, *_ in entries],
            "modes": [training for *_, training, _ in entries],
            "has_forgotten": list(self._pending.has_forgotten),
            "last_call": self.last_call and self.last_call[:2],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])
        self.clear_state()
        self.last_call = state["last_call"] and Call._make((*state["last_call"], type(self)))
        self._pending.has_forgotten = list(state.get("has_forgotten", (False, False)))
        modes = state.get("modes") or [True] * len(state["pending"])
        for (shape, saved), training in zip(state["pending"], modes, strict=True):
            self._pending.push(Call(shape, saved, type(self)), held_bytes(saved), training, math.inf)
