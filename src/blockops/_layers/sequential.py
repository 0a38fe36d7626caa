"""A network of layers, one after another."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, overload

from .._core.arguments import Ints, Shape, as_shape, integer, show
from .._core.arrays import as_array
from .._core.formats import FORMAT_VERSION, check_format
from .._core.keys import Shard
from .._sparse.dropout import scale_either
from .base import Layer
from .calls import Call
from .context import all_or_nothing, context
from .recording import RecordingLayer, check_call
from .registry import build_layer, built_in

_Network = TypeVar("_Network", bound="Sequential")


@functools.lru_cache(256)
def _has_keyword(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _takes(layer: Layer, method: str, name: str) -> bool:
    function = getattr(type(layer), method)
    if isinstance(layer, Sequential) and function is getattr(Sequential, method):
        return any(_takes(inner, method, name) for inner in layer)
    return _has_keyword(function, name)


def _taken(layer: Layer, method: str, keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if _takes(layer, method, name)}


def _shard_for(shape: Shape, shard: Any, first_shape: Any) -> Any:
    """Where a layer's input lies, given where the network's does."""
    if not isinstance(shard, Shard) or shape == tuple(first_shape):
        return shard
    if shape[:1] != tuple(first_shape[:1]) or shard.shape[1:] != tuple(first_shape[1:]):
        raise ValueError(
            f"only a shard of whole samples can follow shape {tuple(first_shape)} to {shape}, got {shard}"
        )
    return Shard((shard.shape[0], *shape[1:]), (shard.origin[0],) + (0,) * (len(shape) - 1))


def _is_plain(kind: Any) -> bool:
    """A subclass with a constructor of its own is described by that one's arguments."""
    return kind.__init__ is Sequential.__init__


@built_in
class Sequential(Layer):
    """Runs layers in order, and backward in reverse. It is a layer itself, so it nests.

    >>> import blockops as bo
    >>> network = Sequential(bo.MaxPool(2), bo.Dropout(0.5, seed=42))
    >>> network([[[1.0, 5.0, 3.0, 2.0]]]), network.backward([[[1.0, 1.0]]])
    (array([[[10.,  6.]]]), array([[[0., 2., 2., 0.]]]))
    """

    #: Stands for the latest forward call in `backward(grad, call)`.
    last_call: Call | None = None

    def __init__(self, *layers: Layer) -> None:
        for place, layer in enumerate(layers):
            if not isinstance(layer, Layer):
                advice = "; write Sequential(*layers)" if isinstance(layer, list | tuple) else ""
                raise TypeError(f"layers[{place}] must be a blockops.Layer, got {show(layer)}{advice}")
        self.layers = layers

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def _walk(self) -> Iterator[Layer]:
        yield self
        for layer in self.layers:
            yield from layer._walk() if isinstance(layer, Sequential) else [layer]

    def _check_keywords(self, method: str, keywords: dict[str, Any]) -> None:
        for name, value in keywords.items():
            if value is not None and not any(_takes(layer, method, name) for layer in self.layers):
                raise TypeError(f"no layer of {self} takes {name}= in {method}")

    def forward(self, x: Any, **keywords: Any) -> Any:
        """Each keyword, such as `sample_ids` or `lengths`, goes to the layers whose `forward` takes it."""
        self._check_keywords("forward", keywords)
        first_shape, calls = getattr(x, "shape", None), []
        if first_shape is None and "shard" in keywords:
            first_shape = (x := as_array("x", x)).shape
        with all_or_nothing():
            for layer in self.layers:
                taken = _taken(layer, "forward", keywords)
                if "shard" in taken:
                    taken["shard"] = _shard_for(tuple(x.shape), taken["shard"], first_shape)
                x = layer(x, **taken)
                calls.append(layer.last_call if isinstance(layer, RecordingLayer | Sequential) else None)
        if context.undoings is not None:
            context.undoings.append(functools.partial(setattr, self, "last_call", self.last_call))
        shape = getattr(x, "shape", ())
        self.last_call = Call(shape, {"calls": calls}, type(self)) if context.records else None
        return x

    def _check_own_call(self, call: Call) -> None:
        check_call(self, call)
        if len(call.saved["calls"]) != len(self):
            raise ValueError(f"call is that of a network of {len(call.saved['calls'])} layers, not of {self}")
        own = [layer for layer in self._walk() if not isinstance(layer, RecordingLayer | Sequential)]
        if own and not (self.last_call and call.saved is self.last_call.saved):
            raise ValueError(f"call must be the latest, as {type(own[0]).__name__} cannot be given another")

    def backward(self, grad: Any, call: Call | None = None, *, out: Any = None) -> Any:
        """The gradient of the latest forward call that has not had one, or else that of `call`."""
        if call is not None:
            self._check_own_call(call)
        with all_or_nothing():
            for place in reversed(range(len(self))):
                layer, inner = self.layers[place], call and call.saved["calls"][place]
                keywords: dict[str, Any] = {} if inner is None else {"call": inner}
                if place == 0 and out is not None and _has_keyword(type(layer).backward, "out"):
                    keywords["out"] = out
                grad = layer.backward(grad, **keywords)
            return grad if out is None or grad is out else scale_either("grad", grad, 1, out)

    def output_shape(self, shape: Ints, **keywords: Any) -> Shape:
        self._check_keywords("output_shape", keywords)
        shape = as_shape("shape", shape)
        for layer in self.layers:
            shape = tuple(layer.output_shape(shape, **_taken(layer, "output_shape", keywords)))
        return shape

    def train(self: _Network, mode: bool = True) -> _Network:
        super().train(mode)
        for layer in self.layers:
            layer.train(mode)
        return self

    def clear_state(self: _Network) -> _Network:
        self.last_call = None
        for layer in self.layers:
            layer.clear_state()
        return self

    def get_config(self) -> dict[str, Any]:
        """`"layers"` has a config for each. One that appears again is the number of its first config."""
        return self._config([]) if _is_plain(type(self)) else super().get_config()

    def _config(self, seen: list[Layer]) -> dict[str, Any]:
        configs: list[Any] = []
        for layer in self.layers:
            if earlier := [number for number, other in enumerate(seen) if other is layer]:
                configs += earlier
                continue
            nests = isinstance(layer, Sequential) and _is_plain(type(layer))
            configs.append(layer._config(seen) if nests else layer.get_config())  # type: ignore[attr-defined]
            seen.append(layer)
        return {"type": self._name(), "layers": configs}

    @classmethod
    def _assemble_network(cls, arguments: dict[str, Any], made: list[Any]) -> Any:
        if not _is_plain(cls):
            return cls(**arguments)
        if list(arguments) != ["layers"] or not isinstance(arguments["layers"], list | tuple):
            raise TypeError(f"the config of a Sequential must have a list of layers, got {show(arguments)}")
        layers = []
        for config in arguments["layers"]:
            if isinstance(config, int):
                layers.append(made[integer("the number of a repeated layer", config, 0, len(made))])
            else:
                made.append(build_layer(config, made))
                layers.append(made[-1])
        return cls(*layers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"layers": [layer.state_dict() for layer in self.layers]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._check_state(state, "layers")
        states = state["layers"]
        if not isinstance(states, list | tuple) or len(states) != len(self):
            raise ValueError(f"state must have a list of {len(self)} layers, got {show(states)}")
        before = copy.deepcopy([layer.state_dict() for layer in self.layers])
        attributes = [(layer, dict(vars(layer))) for layer in self._walk()]
        try:
            self._load(states)
        except BaseException:
            # The first brings back what a layer has overwritten, and the second the calls that it forgot.
            self._load(before)
            for layer, own in attributes:
                layer.__dict__ = own
            raise
        self.training, self.last_call = bool(state["training"]), None

    def _load(self, states: Any) -> None:
        for layer, state in zip(self.layers, states, strict=True):
            layer.load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "attributes": dict(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])

    def __repr__(self) -> str:
        if not _is_plain(type(self)):
            return super().__repr__()
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"
