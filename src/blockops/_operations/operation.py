"""What an operation says of itself, and how a front end gets that description."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arguments import Shape
from .._core.arrays import FLOATS, Array, as_floats
from .._core.lazy import check_out, unread


@dataclass(frozen=True)
class Placeholder:
    """Stands for an input of which only the shape is known."""

    shape: Shape


class Operation:
    """One call's checked arguments, without its input. A NumPy function makes one and applies it.

    An operation that has a gradient also has an `adjoint`, which is the operation that gives it.
    """

    __slots__ = ()

    def read(self, name: str, x: Any) -> Array:
        """The input as an array, if its dtype suits."""
        return as_floats(name, x)

    def result_shape(self, shape: Shape) -> Shape:
        """Raises unless the arguments suit an input of this shape."""
        raise NotImplementedError

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Raises unless the arguments suit an input of this dtype."""
        return dtype

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        """Those along which a result depends on several inputs. The input may be cut along any other."""
        return ()

    def run(self, x: Array, out: Any) -> Any:
        """Calls the kernel."""
        raise NotImplementedError

    def apply(self, x: Any, out: Any = None, name: str = "x") -> Any:
        """Runs on anything that a user may pass. A lazy input is read last, as that may take long."""
        if type(x) is not np.ndarray or x.dtype not in FLOATS:
            x = unread(name, x, self.read)
            if type(x) is not np.ndarray:
                check_out(out, self.result_shape(x.shape))
                if type(x) is Placeholder:
                    return self
                x = self.read(name, x)
        return self.run(x, out)


def describe(function: Callable[..., Any], shape: Shape, /, *arguments: Any, **keywords: Any) -> Any:
    """The Operation that a NumPy function would run on an input of `shape`, or else that function's error."""
    return function(Placeholder(shape), *arguments, **keywords)
