"""What every layer does: modes, backward in any order, configs and saved state."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._core.arguments import Ints, Shape, flag, show
from .._core.arrays import as_array, as_floats
from .._core.formats import FORMAT_VERSION, check_format
from .._core.lazy import unread
from .._dense.rules import scale_array
from .._sparse.blocks import SparseBlocks
from .._sparse.dropout import scale_blocks
from .calls import Call, Entry, PendingCalls, held_bytes, lock
from .context import context

_Layer = TypeVar("_Layer", bound="Layer")
_EVALUATION_SHARE = 16
_NONE: tuple[Entry, ...] = ()


class Layer:
    """The base of all layers.

    A subclass defines `forward`, `backward` and `output_shape`. It keeps each argument of its
    constructor in an attribute of that name, where `get_config` finds it.
    """

    _type_name: ClassVar[str]

    training = True

    def forward(self, x: Any) -> Any:
        raise NotImplementedError

    def backward(self, grad: Any) -> Any:
        raise NotImplementedError

    def output_shape(self, shape: Ints) -> Shape:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def train(self: _Layer, mode: bool = True) -> _Layer:
        self.training = flag("mode", mode)
        return self

    def eval(self: _Layer) -> _Layer:
        return self.train(False)

    def clear_state(self: _Layer) -> _Layer:
        """Forgets what was kept for backward."""
        return self

    def _defaults(self) -> dict[str, Any]:
        variadic = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
        parameters = inspect.signature(type(self)).parameters.values()
        return {
            parameter.name: parameter.default for parameter in parameters if parameter.kind not in variadic
        }

    def _name(self) -> str:
        return vars(type(self)).get("_type_name", type(self).__name__)

    def get_config(self) -> dict[str, Any]:
        """A JSON-able dict from which `create_layer` makes a layer with the same arguments."""
        return {"type": self._name(), **{name: getattr(self, name) for name in self._defaults()}}

    def state_dict(self) -> dict[str, Any]:
        """A JSON-able dict from which `load_state_dict` resumes a run between two steps."""
        return {"format_version": FORMAT_VERSION, "type": self._name(), "training": self.training}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._check_state(state)
        self.train(state["training"]).clear_state()

    def _check_state(self, state: Any, *names: str) -> None:
        check_format(state)
        if state.get("type") != self._name():
            raise ValueError(f"state is that of a {show(state.get('type'))} layer, not of {self._name()!r}")
        if missing := [name for name in ("training", *names) if name not in state]:
            raise ValueError(f"state lacks {', '.join(missing)}")
        flag("training", state["training"])

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name)!r}"
            for place, (name, default) in enumerate(self._defaults().items())
            if place == 0 or repr(getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def scaled(name: str, x: Any, factor: float, out: Any) -> Any:
    if type(x) is SparseBlocks:
        return scale_blocks(x, factor, out)
    return scale_array(as_floats(name, x), factor, out)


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
