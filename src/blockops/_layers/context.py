"""What the layers of one thread are asked to keep."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Context(threading.local):
    records = True
    #: While a network runs: how to undo what each layer has done, should a later one fail.
    undoings: list[Callable[[], None]] | None = None


context = _Context()


class _NoGrad:
    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(context.records)
        context.records = False

    def __exit__(self, *_: object) -> None:
        context.records = self._before.pop()

    def __call__(self, function: _Function) -> _Function:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("no_grad cannot decorate an async function; use `with` between its awaits")

        def call(*args: Any, **kwargs: Any) -> Any:
            with _NoGrad():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _resumed_without_grad(function(*args, **kwargs)))

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))


def _resumed_without_grad(generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The caller's code between two items records as usual."""
    resume: Callable[[Any], Any] = generator.send
    given: Any = None
    while True:
        try:
            with _NoGrad():
                item = resume(given)
        except StopIteration as stop:
            return stop.value
        try:
            resume, given = generator.send, (yield item)
        except BaseException as error:
            resume, given = generator.throw, error


def no_grad() -> _NoGrad:
    """A context and decorator in which this thread's layers keep nothing for backward.

    It does not change their mode: dropout in training still drops.

    >>> import blockops as bo
    >>> layer = bo.MaxPool(2)
    >>> with no_grad():
    ...     layer([[[1.0, 5.0]]]), layer.last_call
    (array([[[5.]]]), None)
    """
    return _NoGrad()


def is_grad_enabled() -> bool:
    """False inside `no_grad`, where a layer of your own should keep nothing for backward."""
    return context.records


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """If the block raises, every call that blockops' layers made in it is undone."""
    outer = context.undoings
    undoings = context.undoings = []
    try:
        yield
    except BaseException:
        for undo in reversed(undoings):
            undo()
        raise
    else:
        if outer is not None:
            outer += undoings
    finally:
        context.undoings = outer
