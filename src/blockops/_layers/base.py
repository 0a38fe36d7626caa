"""What every layer does: modes, backward in any order, configs and saved state."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._core.arguments import Ints, Shape, flag, show
from .._core.formats import FORMAT_VERSION, check_format
from .calls import Call, PendingCalls

_Layer = TypeVar("_Layer", bound="Layer")
_EVALUATION_SHARE = 16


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


class RecordingLayer(Layer):
    """A layer that records each forward call until backward has used it."""

    #: Bytes of calls kept for backward, a sixteenth of it in evaluation. The latest is always kept.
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
        self.last_call = Call(y.shape, saved, type(self))
        self._pending.push(self.last_call, self.pending_limit // (1 if self.training else _EVALUATION_SHARE))
        return y

    def _backward(self, grad: Any, **saved: Any) -> Any:
        raise NotImplementedError

    def backward(self, grad: Any, call: Call | None = None) -> Any:
        """The gradient of the latest forward call that has not had one, or else that of `call`."""
        if call is None:
            call = self._pending.latest(self)
        elif not isinstance(call, Call):
            raise TypeError(f"call must be a value of the layer's last_call, got {show(call)}")
        elif call.layer_type is not type(self):
            raise ValueError(f"call is that of a {call.layer_type.__name__} layer, not of {self}")
        if np.shape(grad) != call.shape:
            raise ValueError(f"grad has shape {np.shape(grad)}, but its forward call gave {call.shape}")
        result = self._backward(grad, **call.saved)
        self._pending.discard(call)
        return result

    def __getstate__(self) -> dict[str, Any]:
        attributes = {
            name: value for name, value in vars(self).items() if name not in ("_pending", "last_call")
        }
        return {
            "format_version": FORMAT_VERSION,
            "attributes": attributes,
            "pending": [call[:2] for call in self._pending.calls],
            "last_call": self.last_call and self.last_call[:2],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])
        self.clear_state()
        last = self.last_call = state["last_call"] and Call._make((*state["last_call"], type(self)))
        for shape, saved in state["pending"]:
            call = last if last and saved is last.saved else Call(shape, saved, type(self))
            self._pending.push(call, self.pending_limit)
