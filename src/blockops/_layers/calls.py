"""The forward calls that a layer has still to differentiate."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.arguments import Shape
from .._operations.argmax import Argmax
from .._sparse.pooling import SparseArgmax

# Python's objects, beside the arrays.
RECORD_BYTES = 1024
_GEOMETRY_BYTES = 1536
_STRUCTURE_BYTES = 4096

_MODES = "evaluation", "training"

#: Guards every layer's calls and step. It is never held while a kernel runs.
lock = threading.RLock()
if hasattr(os, "fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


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


# A call's place in time, the call, its bytes, whether it was made in training, and its thread.
Entry = tuple[int, Call, int, bool, int]


class PendingCalls:
    """A stack that forgets its oldest calls, so that a loop with no backward pass does not leak.

    A call is known by its `saved`, which it still shares with the layer after both are copied together.
    """

    __slots__ = ("count", "entries", "has_forgotten", "nbytes")

    def __init__(self) -> None:
        self.entries: OrderedDict[int, Entry] = OrderedDict()
        self.count = 0
        # Both are for evaluation and for training.
        self.nbytes = [0, 0]
        self.has_forgotten = [False, False]

    def push(self, call: Call, nbytes: int, training: bool, limit: float) -> tuple[Entry, ...]:
        """Returns what it forgot to keep the calls of this mode within `limit`."""
        with lock:
            self.count += 1
            self.entries[id(call[1])] = self.count, call, nbytes, training, threading.get_ident()
            self.nbytes[training] += nbytes
            return () if self.nbytes[training] <= limit else self._forget(training, max(limit, nbytes))

    def _forget(self, training: bool, limit: float) -> tuple[Entry, ...]:
        # Older calls of the other mode go too: past a gap, backward would pair them with other gradients.
        forgotten: list[Entry] = []
        while self.nbytes[training] > limit:
            _, call, _, mode, _ = next(iter(self.entries.values()))
            forgotten += self.discard(call)
            self.has_forgotten[mode] = True
        return tuple(forgotten)

    def latest(self, layer: object, training: bool) -> Call:
        """Refuses it if an earlier call, of the layer's present mode or of this thread, may be meant."""
        with lock:
            for _, call, _, mode, thread in reversed(self.entries.values()):
                if mode != training and (self.nbytes[training] or self.has_forgotten[training]):
                    raise RuntimeError(
                        f"{layer} cannot tell which call to differentiate: the latest was in {_MODES[mode]}, "
                        f"but one in {_MODES[training]} waits too. Make calls that need no gradient under "
                        "no_grad(), or keep the layer's last_call and pass it to backward. clear_state() "
                        "drops the calls that wait"
                    )
                if thread != threading.get_ident() and self._has_own_call(mode):
                    raise RuntimeError(
                        f"{layer} cannot tell which call to differentiate: the latest was another thread's, "
                        "but one of this thread waits too. Give each thread its own copy of the layer"
                    )
                return call
        advice = "; older calls were forgotten, so raise its pending_limit" if any(self.has_forgotten) else ""
        raise RuntimeError(
            f"backward before forward: {layer} has no forward call left to differentiate{advice}"
        )

    def _has_own_call(self, training: bool) -> bool:
        """Calls that are left from an earlier validation do not count beside one in training."""
        own = threading.get_ident()
        return any(thread == own and (mode or not training) for *_, mode, thread in self.entries.values())

    def discard(self, call: Call) -> tuple[Entry, ...]:
        """Returns its entry, if it was pending."""
        with lock:
            entry = self.entries.pop(id(call[1]), None)
            if entry is None:
                return ()
            self.nbytes[entry[3]] -= entry[2]
            return (entry,)

    def restore(self, removed: tuple[Entry, ...]) -> None:
        """Puts entries back in their places."""
        with lock:
            for _, _, nbytes, training, _ in removed:
                self.nbytes[training] += nbytes
            if removed:
                entries = sorted([*self.entries.values(), *removed], key=lambda entry: entry[0])
                self.entries = OrderedDict((id(entry[1].saved), entry) for entry in entries)
