"""The switch: which families of PyTorch's operators are ours.

Each thread has at most one choice, and the newest of all holds for the process. A block ends by putting its
own thread's earlier choice back, so blocks in several threads may overlap in any way.
"""

from collections.abc import Callable
from functools import wraps
from itertools import count
from threading import RLock, get_ident
from typing import Any, TypeVar, cast, overload

from .._api.arguments import flag, show
from ._glue import get_switch, set_switch
from ._overrides import install

Function = TypeVar("Function", bound=Callable[..., Any])
# When it was made, and the bits of native/draws.h.
Choice = tuple[int, int]

_DROPOUT, _POOLING, _ATTENTION = 1, 2, 4

_lock, _clock = RLock(), count(1)
# No thread has the number 0, so its choice is never removed.
_choices: dict[int, Choice] = {0: (0, 0)}


def _choose(thread: int, choice: Choice | None) -> Choice | None:
    """Returns the thread's choice before."""
    with _lock:
        before = _choices.pop(thread, None)
        if choice is not None:
            _choices[thread] = choice
        set_switch(max(_choices.values())[1])
    return before


def _decorate(function: Function, bits: int) -> Function:
    if not callable(function):
        raise TypeError(f"only a function can be decorated, and options are keywords, got {show(function)}")

    @wraps(function)
    def switched(*arguments: Any, **keywords: Any) -> Any:
        thread = get_ident()
        before = _choose(thread, (next(_clock), bits))
        try:
            return function(*arguments, **keywords)
        finally:
            _choose(thread, before)

    return cast(Function, switched)


class _Switch:
    """It takes effect when it is made, as it cannot know whether it will be used in a `with` statement."""

    __slots__ = "_before", "_bits", "_is_in_effect", "_thread"

    def __init__(self, bits: int) -> None:
        self._bits, self._thread, self._is_in_effect = bits, get_ident(), True
        self._before = _choose(self._thread, (next(_clock), bits))

    def __enter__(self) -> None:
        if not self._is_in_effect:
            _Switch.__init__(self, self._bits)
        elif get_switch() != self._bits:
            _choose(self._thread, (next(_clock), self._bits))

    def __exit__(self, *exception: object) -> None:
        self._is_in_effect = False
        _choose(self._thread, self._before)

    def __call__(self, function: Function) -> Function:
        if self._is_in_effect:
            self.__exit__()
        return _decorate(function, self._bits)


@overload
def enable(*, dropout: bool = ..., pooling: bool = ..., attention: bool = ...) -> _Switch: ...
@overload
def enable(function: Function, /) -> Function: ...
def enable(
    function: Any = None, /, *, dropout: bool = True, pooling: bool = True, attention: bool = True
) -> Any:
    """Sends PyTorch's own CPU operators to blockops, from now on and in every thread.

    The keywords choose which; the others are PyTorch's. In a `with` statement, the state before comes
    back at the end of the block. As a decorator, it holds during each call of the function.
    """
    bits = (
        _DROPOUT * flag("dropout", dropout)
        | _POOLING * flag("pooling", pooling)
        | _ATTENTION * flag("attention", attention)
    )
    with _lock:
        install()
    return _Switch(bits) if function is None else _decorate(function, bits)


@overload
def disable() -> _Switch: ...
@overload
def disable(function: Function, /) -> Function: ...
def disable(function: Any = None, /) -> Any:
    """Sends PyTorch's operators back to its own kernels: for good, for a `with` block, or as a decorator."""
    return _Switch(0) if function is None else _decorate(function, 0)


def is_enabled() -> bool:
    """Whether any of PyTorch's own operators goes to blockops now."""
    return get_switch() != 0
