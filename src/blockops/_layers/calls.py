"""The forward calls that a layer has still to differentiate."""

from collections import deque
from typing import Any, NamedTuple

from .._core.arguments import Shape

_RECORD_BYTES = 1024


class Call(NamedTuple):
    """One forward call: the shape of its result, and the arguments of its backward pass."""

    shape: Shape
    saved: dict[str, Any]
    layer_type: type

    @property
    def nbytes(self) -> int:
        return _RECORD_BYTES + sum([getattr(value, "nbytes", 0) for value in self.saved.values()])


class PendingCalls:
    """A stack that forgets its oldest calls, so that a loop with no backward pass does not leak."""

    def __init__(self) -> None:
        self.calls: deque[Call] = deque()
        self.nbytes = 0
        self.has_forgotten = False

    def push(self, call: Call, limit: int) -> None:
        self.calls.append(call)
        self.nbytes += call.nbytes
        while self.nbytes > limit and len(self.calls) > 1:
            self.nbytes -= self.calls.popleft().nbytes
            self.has_forgotten = True

    def latest(self, layer: object) -> Call:
        if self.calls:
            return self.calls[-1]
        advice = "; older calls were forgotten, so raise its pending_limit" if self.has_forgotten else ""
        raise RuntimeError(
            f"backward before forward: {layer} has no forward call left to differentiate{advice}"
        )

    def discard(self, call: Call) -> None:
        for age, pending in enumerate(reversed(self.calls)):
            if pending is call:
                del self.calls[-1 - age]
                self.nbytes -= call.nbytes
                return
