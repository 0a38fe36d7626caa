"""Shapes with symbolic sizes, which `jax.export` traces and the NumPy functions' readers cannot take."""

from collections.abc import Iterable
from typing import Any

from jax.export import is_symbolic_dim

from .._core.arguments import Shape

# Any size but 0 and 1 would do: those two have rules of their own.
_STAND_IN = 1009


def is_symbolic(sizes: Iterable[Any]) -> bool:
    return any(map(is_symbolic_dim, sizes))


def fixed(sizes: Any) -> Any:
    """A shape argument with a number in place of each symbolic size. Any other argument stays as it is."""
    if isinstance(sizes, tuple | list) and is_symbolic(sizes):
        return tuple(map(fixed, sizes))
    return _STAND_IN if is_symbolic_dim(sizes) else sizes


def restored(found: Shape, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """Puts the symbolic sizes of `shape` back into what a reader made of `fixed(shape)`."""
    return tuple(own if is_symbolic_dim(own) else size for size, own in zip(found, shape, strict=True))


def require_fixed(shape: Shape, first_axis: int, count: int) -> None:
    if is_symbolic(shape[first_axis : first_axis + count]):
        axes = tuple(range(first_axis, first_axis + count))
        raise TypeError(f"windows and blocks need fixed sizes on their axes {axes}, got shape {shape}")
