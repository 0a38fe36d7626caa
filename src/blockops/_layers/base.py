"""The base of all layers, and their two modes."""

from typing import Any, TypeVar

from .._core.arguments import Ints, Shape, flag
from .states import Resumable

_Layer = TypeVar("_Layer", bound="Layer")


class Layer(Resumable):
    """The base of all layers.

    A subclass defines `forward`, `backward` and `output_shape`. It keeps each argument of its
    constructor in an attribute of that name, where `get_config` finds it.

    `Dropout` shows the members that the dropout layers add, and `MaxPool` those of the pooling layers.
    """

    training = True

    def forward(self, x: Any) -> Any:
        """The layer's result. Calling the layer calls this."""
        raise NotImplementedError

    def backward(self, grad: Any) -> Any:
        """The gradient of the input, given that of the result."""
        raise NotImplementedError

    def output_shape(self, shape: Ints) -> Shape:
        """Checks an input's shape and returns the result's, without running the layer."""
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def train(self: _Layer, mode: bool = True) -> _Layer:
        """Switches to training, or with `mode=False` to evaluation, and returns the layer."""
        self.training = flag("mode", mode)
        return self

    def eval(self: _Layer) -> _Layer:
        """Switches to evaluation, and returns the layer."""
        return self.train(False)

    def clear_state(self: _Layer) -> _Layer:
        """Forgets what was kept for backward."""
        return self
