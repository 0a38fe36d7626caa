"""The switch: which families of PyTorch's operators are ours.

Each open block has a choice, and so has each thread that has switched for good. The newest of all holds for
the process, so blocks in several threads or tasks may overlap in any way.
"""

from collections.abc import Callable
from functools import wraps
from itertools import count
from threading import RLock, get_ident
from typing import Any, TypeVar, cast, overload

from .._core.arguments import flag, show
from ._glue import get_switch, set_switch
from ._overrides import ATTENTION, DROPOUT, POOLING, install

Function = TypeVar("Function", bound=Callable[..., Any])
# When it was made, and the bits of native/draws.h.
Choice = tuple[int, int]

_lock, _clock = RLock(), count(1)
# By thread, or for a block by minus the time of its choice. Nothing owns the first, so it stays.
_choices: dict[int, Choice] = {0: (0, 0)}


def _open_block(bits: int) -> int:
    with _lock:
        now = next(_clock)
        _choices[-now] = now, bits
        set_switch(bits)
    return -now


def _put_back(thread: int, choice: Choice | None) -> None:
    if choice is None:
        _choices.pop(thread, None)
    else:
        _choices[thread] = choice


def _close_block(block: int, thread: int, before: Choice | None) -> None:
    """It also undoes any switch for good that the thread made inside the block."""
    with _lock:
        del _choices[block]
        _put_back(thread, before)
        set_switch(max(_choices.values())[1])


def _decorate(function: Function, bits: int) -> Function:
    if not callable(function):
        raise TypeError(f"only a function can be decorated, and options are keywords, got {show(function)}")

    @wraps(function)
    def switched(*arguments: Any, **keywords: Any) -> Any:
        thread = get_ident()
        before, block = _choices.get(thread), _open_block(bits)
        try:
            return function(*arguments, **keywords)
        finally:
            _close_block(block, thread, before)

    return cast(Function, switched)


class _Switch:
    """It switches for good when it is made, and takes that back if it is used as a block or a decorator."""

    __slots__ = "_before", "_bits", "_blocks", "_is_unused", "_thread"

    def __init__(self, bits: int) -> None:
        self._bits, self._thread, self._is_unused = bits, get_ident(), True
        self._blocks: list[tuple[int, int, Choice | None]] = []
        with _lock:
            self._before = _choices.get(self._thread)
            _choices[self._thread] = next(_clock), bits
            set_switch(bits)

    def __enter__(self) -> None:
        thread = get_ident()
        with _lock:
            if self._is_unused:
                self._is_unused = False
                _put_back(self._thread, self._before)
            self._blocks.append((_open_block(self._bits), thread, _choices.get(thread)))

    def __exit__(self, *exception: object) -> None:
        _close_block(*self._blocks.pop())

    def __call__(self, function: Function) -> Function:
        with self:
            return _decorate(function, self._bits)


@overload
def enable(*, dropout: bool = ..., pooling: bool = ..., attention: bool = ...) -> _Switch: ...
@overload
def enable(function: Function, /) -> Function: ...
def enable(
    function: Any = None, /, *, dropout: bool = True, pooling: bool = True, attention: bool = True
) -> Any:
    """Sends PyTorch's own CPU operators to blockops, from now on and in every thread.

    In a `with` statement, the earlier state comes back at the end of the block, so blocks nest. As a
    decorator, with or without parentheses, it holds during each call of the function.

    Parameters
    ----------
    dropout : bool
        Whether blockops takes `bernoulli_`, which draws the masks of all of PyTorch's dropout, of stochastic
        depth and of Keras's seeded dropout. PyTorch still multiplies by the mask and saves it, so the
        rounding is PyTorch's, and a dropped infinity gives NaN.
    pooling : bool
        Whether blockops takes max, average and adaptive pooling, forward and backward.
    attention : bool
        Whether blockops takes attention with dropout, and attention without dropout where it is faster.
        PyTorch's private `_scaled_dot_product_attention_math` returns None for the weights of such a call.

    Notes
    -----
    The kernels run on PyTorch's threads. A mask depends on the generator and the shape alone, so
    checkpoints, dispatch modes, `torch.func`, forward-mode AD and `no_grad` do not change it.
    `vmap(randomness="different")` gives each sample its own mask.

    Any thread may flip the switch at any time. If blocks in several threads overlap, the newest open block
    decides, and the last to end brings back the state before the first. A seeded run repeats only if no
    other thread flips the switch during it.

    The first call registers blockops' kernels with PyTorch for good. While the switch is off, they call
    PyTorch's own kernels. PyTorch lets a registered kernel raise only `RuntimeError`, so that type replaces
    a pooling kernel's `IndexError` and `NotImplementedError`.
    """
    bits = (
        DROPOUT * flag("dropout", dropout)
        | POOLING * flag("pooling", pooling)
        | ATTENTION * flag("attention", attention)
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
