"""What the layers of one thread are asked to keep."""

import contextlib
import threading
from collections.abc import Callable, Iterator


class _Context(threading.local):
    records = True
    #: While a network runs: how to undo what each layer has done, should a later one fail.
    undoings: list[Callable[[], None]] | None = None


context = _Context()


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """A context and decorator in which this thread's layers keep nothing for backward.

    It does not change their mode: dropout in training still drops.

    >>> import blockops as bo
    >>> layer = bo.MaxPool(2)
    >>> with no_grad():
    ...     layer([[[1.0, 5.0]]]), layer.last_call
    (array([[[5.]]]), None)
    """
    before, context.records = context.records, False
    try:
        yield
    finally:
        context.records = before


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
