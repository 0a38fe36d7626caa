"""The switch: which families of PyTorch's operators are ours."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, wraps
from typing import Any, TypeVar, cast

from .._api.arguments import flag
from . import _overrides
from ._checkpoints import watch_checkpoints
from ._native import require_support

Function = TypeVar("Function", bound=Callable[..., Any])
Setting = frozenset[str]

_lock = threading.RLock()
_installed: dict[str, ExitStack] = {}


@cache
def _prepare() -> list[object]:
    """What stays after the first `enable()`. None of it changes a result."""
    require_support()
    lasting = _overrides.install_lasting()
    watch_checkpoints(lambda: _installed.keys() - {"pooling"})
    return lasting


def _apply(setting: Setting) -> Setting:
    """Returns the setting before. If it fails, that setting stays."""
    with _lock, ExitStack() as undo:
        before = frozenset(_installed)
        added = {}
        for family in setting - before:
            _prepare()
            added[family] = undo.enter_context(_overrides.install(family))
        undo.pop_all()
        _installed.update(added)
        for family in before - setting:
            _installed.pop(family).close()
        return before


class _Switch:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._before = setting, _apply(setting)

    def __enter__(self) -> None:
        _apply(self._setting)

    def __exit__(self, *exception: object) -> None:
        _apply(self._before)

    def __call__(self, function: Function) -> Function:
        _apply(self._before)

        @wraps(function)
        def switched(*arguments: Any, **keywords: Any) -> Any:
            with _Switch(self._setting):
                return function(*arguments, **keywords)

        return cast(Function, switched)


def enable(*, dropout: bool = True, pooling: bool = True, attention: bool = True) -> _Switch:
    """Sends PyTorch's own CPU operators to blockops, from now on and in every thread.

    The keywords choose which; the others are PyTorch's. In a `with` statement, the state before comes
    back at the end of the block. As a decorator, it holds during each call of the function.
    """
    chosen = {"dropout": dropout, "pooling": pooling, "attention": attention}
    return _Switch(frozenset(family for family, is_chosen in chosen.items() if flag(family, is_chosen)))


def disable() -> _Switch:
    """Gives PyTorch its own operators back: for good, for a `with` block, or as a decorator."""
    return _Switch(frozenset())
