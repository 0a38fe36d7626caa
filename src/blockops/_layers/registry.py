"""Makes layers from configs."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._core.arguments import show
from .._core.keys import Key
from .base import Layer

_Factory = TypeVar("_Factory", bound=Callable[..., Any])
_factories: dict[str, Callable[..., Any]] = {}


def register_layer(name: str) -> Callable[[_Factory], _Factory]:
    """A decorator that lets `create_layer` call a class or function for configs of type `name`."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a string, as in @register_layer('MyLayer'), got {show(name)}")

    def register(factory: _Factory) -> _Factory:
        # Running the same definition again, as notebooks do, replaces it.
        if name in _factories and _origin(_factories[name]) != _origin(factory):
            raise ValueError(f"the layer name {name!r} is taken by {_factories[name]}")
        _factories[name] = factory
        if isinstance(factory, type) and issubclass(factory, Layer) and "_type_name" not in vars(factory):
            factory._type_name = name
        return factory

    return register


def _origin(factory: Any) -> Any:
    return factory.__module__, getattr(factory, "__qualname__", factory)


def built_in(cls: _Factory) -> _Factory:
    return register_layer(cls.__name__)(cls)


def create_layer(config: Mapping[str, Any]) -> Any:
    """Makes the layer that `config["type"]` names, with the other entries as its arguments.

    >>> create_layer({"type": "MaxPool", "kernel_size": 3, "stride": 2})
    MaxPool(kernel_size=3, stride=2)
    """
    return build_layer(config, [])


def build_layer(config: Any, made: list[Any]) -> Any:
    """`made` has the layers of a network so far, to which a later config may refer."""
    if not isinstance(config, Mapping) or "type" not in config:
        raise TypeError(f"config must be a dict with a 'type', got {show(config)}")
    arguments = dict(config)
    name = arguments.pop("type")
    if not isinstance(name, str) or name not in _factories:
        raise ValueError(
            f"unknown layer type {show(name)}; the known ones are {', '.join(sorted(_factories))}"
        )
    if isinstance(arguments.get("seed"), Mapping):
        arguments["seed"] = Key(**arguments["seed"])
    factory = _factories[name]
    assemble = getattr(factory, "_assemble_network", None)
    return assemble(arguments, made) if assemble else factory(**arguments)
