"""Refuses a checkpoint's recomputation that would draw other masks than its forward pass drew."""

from collections.abc import Callable
from typing import Any

from torch.utils.checkpoint import CheckpointFunction

from ._glue import masks_drawn
from ._private import FORWARD_HAS_ENDED, CheckpointFrame


class _Guard:
    """Stands for a checkpoint's function. Only the masks that `enable()` draws depend on the setting."""

    def __init__(self, function: Callable[..., Any], setting: Callable[[], object]) -> None:
        self._function, self._setting = function, setting
        self._original, self._count, self._has_drawn = setting(), masks_drawn(), False

    def end_forward(self) -> None:
        self._has_drawn = masks_drawn() != self._count

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        is_switched, count = self._setting() != self._original, masks_drawn()
        try:
            return self._function(*arguments, **keywords)
        finally:  # a recomputation that has all it needs ends with an exception
            if is_switched and (self._has_drawn or masks_drawn() != count):
                raise RuntimeError(
                    "blockops.torch was switched on or off between a checkpoint's forward and backward "
                    "passes, so its dropout masks would differ. Run both under the same setting."
                )


def watch_checkpoints(setting: Callable[[], object]) -> None:
    """From now on each checkpoint remembers `setting()`. PyTorch has no hook for this."""
    stock_forward, stock_start = CheckpointFunction.forward, CheckpointFrame.__init__

    def forward(ctx: Any, function: Callable[..., Any], *rest: Any) -> Any:
        guard = _Guard(function, setting)
        result = stock_forward(ctx, guard, *rest)
        guard.end_forward()
        return result

    def start(frame: Any, function: Callable[..., Any], *rest: Any, **keywords: Any) -> None:
        frame.blockops_guard = _Guard(function, setting)
        stock_start(frame, frame.blockops_guard, *rest, **keywords)

    def set_attribute(frame: Any, name: str, value: Any) -> None:
        object.__setattr__(frame, name, value)
        if name == FORWARD_HAS_ENDED and value and hasattr(frame, "blockops_guard"):
            frame.blockops_guard.end_forward()

    CheckpointFunction.forward = staticmethod(forward)  # type: ignore[method-assign]
    CheckpointFrame.__init__, CheckpointFrame.__setattr__ = start, set_attribute
