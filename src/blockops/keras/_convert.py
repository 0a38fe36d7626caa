"""Copies a model, with our layers in the place of Keras's.

`keras.models.clone_model` cannot enter a subclassed model or a custom layer, and gives a new layer new
weights. So a layer is copied attribute by attribute, which needs two of Keras's private names:
`_flatten_layers`, which lists the layers inside one, and `_tracker`, which holds its lists of state.
"""

from types import MethodType
from typing import Any, TypeVar

import keras

from .._core.arguments import show
from ._backend import REPLACEMENTS

_Layer = TypeVar("_Layer")
# A model compiles these when it first needs them.
_COMPILED_STEPS = "train_function", "test_function", "predict_function"


def convert(model: _Layer) -> _Layer:
    """The same model on blockops' layers. It shares its weights with `model`, which stays on Keras's.

    Parameters
    ----------
    model : keras.Model or keras.layers.Layer
        A built model of any kind, or a built layer. The layers to replace may lie at any depth in it, also
        inside your own layers.

    Returns
    -------
    keras.Model or keras.layers.Layer
        If `model` is compiled, the result is too, and shares its optimizer and metrics. If `model` holds no
        layer to replace, the result is `model` itself.

    Notes
    -----
    The two models also share their seed generators, and every layer that holds nothing to replace. The
    `output` of such a layer still belongs to the original's graph, so cut out a part of a model before you
    convert it.

    Your own subclass of one of Keras's layers is not replaced, so derive it from blockops' layer instead. A
    layer that the model reaches through a closure, and not through an attribute, is not replaced either.
    """
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(f"model must be a Keras model or layer, got {show(model)}")
    if not model.built:
        raise ValueError(f"{model.name} has no weights to share yet; give it an Input, or call it once")
    return _Conversion().of(model)


class _Conversion:
    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}  # by the original's id, so that what was shared stays shared

    def of(self, value: Any) -> Any:
        """What stands for an attribute in the converted model."""
        if id(value) in self.copies:
            return self.copies[id(value)]
        if isinstance(value, keras.layers.Layer):
            needs_copy = any(type(layer) in REPLACEMENTS for layer in value._flatten_layers())
            return self.copy_layer(value) if needs_copy else value
        if isinstance(value, MethodType):
            return MethodType(value.__func__, self.of(value.__self__))
        if isinstance(value, dict):
            return type(value)({self.of(name): self.of(entry) for name, entry in value.items()})
        if isinstance(value, list | tuple | set):
            entries = list(map(self.of, value))
            return type(value)(*entries) if hasattr(value, "_fields") else type(value)(entries)
        return value

    def copy_layer(self, layer: Any) -> Any:
        kind: Any = REPLACEMENTS.get(type(layer), type(layer))
        copy = self.copies[id(layer)] = kind.__new__(kind)
        if kind is not type(layer):  # the Dropout inside attention stays Keras's, as in a layer made anew
            self.copies |= {id(inner): inner for inner in layer._flatten_layers(include_self=False)}
        for store, (_, members) in layer._tracker.config.items():
            self.copies[id(members)] = copy._tracker.config[store][1]
            for member in members:
                copy._tracker.add_to_store(store, self.of(member))

        # Keras has bound `build` and the tracker to the copy, which is in no graph yet.
        own = {"build": copy.build, "_tracker": copy._tracker, "_inbound_nodes": [], "_outbound_nodes": []}
        if isinstance(layer, keras.Model):
            own |= dict.fromkeys(_COMPILED_STEPS)
        if isinstance(layer, keras.Function):
            own |= self.copy_graph(layer)
        vars(copy).update(
            {name: self.of(value) for name, value in vars(layer).items() if name not in own} | own
        )
        return copy

    def copy_graph(self, model: Any) -> dict[str, Any]:
        """The attributes in which a functional model keeps its graph, for the graph of the new layers."""
        # Keras would compile the clone of a compiled model from a config, which fails for a custom loss.
        bare = keras.Model(model.input, model.output, name=model.name)
        clone = keras.models.clone_model(bare, input_tensors=model.input, clone_function=self.of)
        graph = vars(keras.Function(clone.input, clone.output, name=model.name))
        return {name: graph[name] for name in graph.keys() - vars(keras.Operation(name=model.name)).keys()}
