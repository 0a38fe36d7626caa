"""What an operation says of itself. From that follow its gradient, its batching and its sharding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
from jax import Array, ShapeDtypeStruct

from .._core.arguments import Shape

# For each axis of an array: a name that it shares with the axes that are cut alike, or None to keep it whole.
Labels = tuple[int | None, ...]
Layout = tuple[list[Labels], list[Labels]]  # of the operands, and of the results
# For each vmap, from the outermost: whether it maps each operand. All results are mapped.
Levels = tuple[tuple[bool, ...], ...]


@dataclass(frozen=True)
class Operation:
    """The static arguments of one call. The methods see a single item of any vmap."""

    # Whether `plain` is traced with 64-bit types on. It is lowered without them, which a gather cannot bear.
    needs_64_bits: ClassVar[bool] = False
    # Whether `shift` is told where a device's part of the first operand starts, not that of the first result.
    is_placed_by_input: ClassVar[bool] = False

    @property
    def folds_batch(self) -> bool:
        """Whether the handler takes the axes of vmap as any others, and so needs them on every operand."""
        return False

    @property
    def handler(self) -> str | None:
        """Its name in native/module.c, or None where plain JAX serves the CPU too."""
        raise NotImplementedError

    def attributes(self) -> dict[str, Any]:
        """The handler's static arguments: see native/call.h."""
        raise NotImplementedError

    def results(self) -> list[ShapeDtypeStruct]:
        raise NotImplementedError

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        raise NotImplementedError

    def plain(self, *operands: Array) -> list[Array]:
        """The results by JAX's own operations."""
        raise NotImplementedError

    def jvp(
        self, operands: Sequence[Array], tangents: dict[int, Array]
    ) -> tuple[list[Array], Array | list[Array]]:
        """The results, and the tangent of the first or of each. Operands whose tangent is zero have none."""
        raise NotImplementedError

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        """For an operation that is linear in its first operand."""
        raise NotImplementedError(f"{self} is not linear")

    def pull_back(self, cotangents: dict[int, Array], known: dict[int, Array]) -> dict[int, Array]:
        """The cotangents of the operands that are not `known`, from those of the results that have one."""
        if list(known) != list(range(1, 1 + len(known))):
            raise NotImplementedError(f"{self} is linear in its first operand at most")
        return {0: self.transpose(cotangents[0], *known.values())}

    def checked_operands(self) -> slice:
        """Those whose values the handler may refuse."""
        raise NotImplementedError

    def validity(self, *operands: Array) -> Array | None:
        """In plain JAX, whether the handler would accept them: one bool, or one for each row of a result."""
        raise NotImplementedError

    def shift(self, operands: Sequence[Array], starts: Sequence[Any]) -> Sequence[Array]:
        """One device's operands, with any axes of vmap, where its part of an item begins at `starts`."""
        return operands

    def for_part(self, shape: Shape, starts: Sequence[Any]) -> Callable[..., list[Array]] | None:
        """What works out a part of this shape, if the handler cannot."""
        return None


def over_levels(function: Callable[..., Any], levels: Levels) -> Callable[..., Any]:
    for level in reversed(levels):
        function = jax.vmap(function, tuple(0 if is_mapped else None for is_mapped in level))
    return function


def batch_shape(shapes: Sequence[Shape], levels: Levels) -> Shape:
    sizes = [iter(shape) for shape in shapes]
    return tuple(
        max(next(size) for size, is_mapped in zip(sizes, level, strict=True) if is_mapped) for level in levels
    )


def batched_layout(operation: Operation, shapes: Sequence[Shape], levels: Levels) -> Layout:
    """The axes of vmap get negative labels."""
    labels = range(-len(levels), 0)
    leading = [
        tuple(label for label, level in zip(labels, levels, strict=True) if level[i])
        for i in range(len(shapes))
    ]
    operands, results = operation.layout(
        [shape[len(added) :] for shape, added in zip(shapes, leading, strict=True)]
    )
    return (
        [(*added, *own) for added, own in zip(leading, operands, strict=True)],
        [(*labels, *own) for own in results],
    )
