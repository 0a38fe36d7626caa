"""The base of all layers, and their two modes."""

from typing import Any, TypeVar

from .._core.arguments import Ints, Shape, flag
from .states import Resumable

_Layer = TypeVar("_Layer", bound="Layer")


class Layer(Resumable):
    """The base of all layers.

    A subclass defines `forward`, `backward` and `output_shape`. It keeps each argument of its
    constructor in an attribute of that name, where `get_config` finds it.
    """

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
