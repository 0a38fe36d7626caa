"""Chooses the kernels for Keras's back end, and keeps the list of the layers that replace Keras's."""

import importlib
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

import keras

_Class = TypeVar("_Class", bound=type)


class Backend(Protocol):
    """What each of the `_on_*` modules has. Names of functions are those of the NumPy ones."""

    def takes(self, x: Any) -> bool:
        """Whether it is a dense tensor of floats on a CPU."""

    def key_of(self, layer: Any) -> Any:
        """`Key(seed, step=count)` from a layer's seed generator, or None to use the back end's generator."""

    def perturb(self, name: str, x: Any, rate: float, key: Any, noise_shape: Any) -> Any:
        """Runs a function of the dropout family."""

    def pool(self, name: str, x: Any, channels_last: bool, *arguments: Any, **options: Any) -> Any:
        """Pools all axes but the batch and the channels."""

    def attend(
        self, query: Any, key: Any, value: Any, mask: Any, is_causal: bool, rate: float, seed: Any
    ) -> Any:
        """Attention of (batch, tokens, heads, width). Back ends differ on a query that sees no key."""


_NAME = keras.config.backend()
_IS_SUPPORTED = _NAME in ("jax", "torch", "numpy")
# On another back end no layer of ours is handed out, so nothing calls it.
backend = cast(Backend, importlib.import_module(f"._on_{_NAME}", __package__) if _IS_SUPPORTED else None)

REPLACEMENTS: dict[type, type] = {}  # for each of Keras's classes, ours


def replacement(ours: _Class) -> _Class:
    """A decorator for a subclass with the name of Keras's layer, by which a file of weights finds it.

    On another back end it gives Keras's layer, also to a saved model that asks for ours.
    """
    stock = getattr(keras.layers, ours.__name__)
    if not _IS_SUPPORTED:
        keras.saving.get_custom_objects()[f"blockops>{ours.__name__}"] = stock
        return stock
    REPLACEMENTS[stock] = ours
    return keras.saving.register_keras_serializable("blockops")(ours)


def with_next_key(layer: Any, function: Callable[[Any], Any]) -> Any:
    """Calls `function` with a key from the layer's generator, which moves on only if the call succeeds."""
    key = backend.key_of(layer)
    result = function(key)
    if key is not None:
        layer.seed_generator.next()
    return result
