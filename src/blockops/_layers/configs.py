"""A layer's constructor arguments, as a config and as its repr."""

import inspect
from typing import Any, ClassVar


class Configured:
    _type_name: ClassVar[str]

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

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name)!r}"
            for place, (name, default) in enumerate(self._defaults().items())
            if place == 0 or repr(getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
