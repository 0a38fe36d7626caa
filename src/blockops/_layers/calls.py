"""The forward calls that a layer has still to differentiate."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.arguments import Shape
from .._core.arrays import Array
from .._dense.argmax import Argmax
from .._sparse.pooling import SparseArgmax

# Python's objects, beside the arrays.
RECORD_BYTES = 1024
_GEOMETRY_BYTES = 1536
_STRUCTURE_BYTES = 4096


class Call(NamedTuple):
    """One forward call: the shape of its result, and the arguments of its backward pass."""

    shape: Shape
    saved: dict[str, Any]
    layer_type: type


def _array_bytes(values: Iterable[Any]) -> int:
    return sum(value.nbytes for value in values if isinstance(value, np.ndarray))


def _argmax_bytes(argmax: Argmax) -> int:
    if not isinstance(argmax, SparseArgmax):
        return _GEOMETRY_BYTES + argmax.nbytes
    parts = argmax._inputs.rows, argmax._inputs, argmax._outputs
    # The binding has copies of these tables.
    tables = 2 * sum(_array_bytes(vars(part).values()) for part in parts)
    return _STRUCTURE_BYTES + tables + _array_bytes([argmax._winners, argmax._default_winners])


def held_bytes(saved: dict[str, Any]) -> int:
    """The memory that a call keeps alive."""
    nbytes = RECORD_BYTES
    for value in saved.values():
        if isinstance(value, np.ndarray):
            nbytes += value.nbytes
        elif isinstance(value, Argmax):
            nbytes += _argmax_bytes(value)
    return nbytes


def detached(array: Array) -> Array:
    """The array, or a copy if it may keep more memory alive than its own."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return array if isinstance(owner, np.ndarray) and owner.nbytes <= array.nbytes else array.copy("K")


# A call's place in time, the call, its bytes, and whether it was made in training.
Entry = tuple[int, Call, int, bool]


class PendingCalls:
    """A stack that forgets its oldest calls, so that a loop with no backward pass does not leak.

    A call is known by its `saved`, which it still shares with the layer after both are copied together.
    """

    __slots__ = ("count", "entries", "has_forgotten", "nbytes")

    def __init__(self) -> None:
        self.entries: OrderedDict[int, Entry] = OrderedDict()
        self.nbytes = [0, 0]  # in evaluation and in training
        self.count = 0
        self.has_forgotten = False

    def push(self, call: Call, nbytes: int, training: bool, limit: float) -> tuple[Entry, ...]:
        """Returns what it forgot to keep the calls of this mode within `limit`."""
        self.count += 1
        self.entries[id(call[1])] = self.count, call, nbytes, training
        self.nbytes[training] += nbytes
        return () if self.nbytes[training] <= limit else self._forget(training, max(limit, nbytes))

    def _forget(self, training: bool, limit: float) -> tuple[Entry, ...]:
        # Older calls of the other mode go too: past a gap, backward would pair them with other gradients.
        forgotten: list[Entry] = []
        while self.nbytes[training] > limit:
            forgotten += self.discard(next(iter(self.entries.values()))[1])
            self.has_forgotten = True
        return tuple(forgotten)

    def latest(self, layer: object) -> Call:
        for entry in reversed(self.entries.values()):
            return entry[1]
        advice = "; older calls were forgotten, so raise its pending_limit" if self.has_forgotten else ""
        raise RuntimeError(
            f"backward before forward: {layer} has no forward call left to differentiate{advice}"
        )

    def discard(self, call: Call) -> tuple[Entry, ...]:
        """Returns its entry, if it was pending."""
        entry = self.entries.pop(id(call[1]), None)
        if entry is None:
            return ()
        self.nbytes[entry[3]] -= entry[2]
        return (entry,)

    def restore(self, removed: tuple[Entry, ...]) -> None:
        """Puts entries back in their places."""
        for _, _, nbytes, training in removed:
            self.nbytes[training] += nbytes
        if removed:
            entries = sorted([*self.entries.values(), *removed], key=lambda entry: entry[0])
            self.entries = OrderedDict((id(entry[1].saved), entry) for entry in entries)
