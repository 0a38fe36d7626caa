"""Blocks that limit the threads of the whole process, and may end in any order."""

import threading
import weakref
from dataclasses import dataclass

from .. import _kernels


@dataclass(eq=False)
class _Limit:
    block: weakref.ref[object]
    thread: int
    request_before: int


_limits: list[_Limit] = []  # oldest first
_lock = threading.RLock()


def _forget_abandoned() -> None:
    _limits[:] = [limit for limit in _limits if limit.block() is not None]


def open_limit(block: object, count: int) -> None:
    # A forked process has one thread anyway, and its lock may be held for ever.
    if _kernels.in_forked_process():
        return
    with _lock:
        _forget_abandoned()
        _limits.append(_Limit(weakref.ref(block), threading.get_ident(), _kernels.thread_request()))
        _kernels.request_threads(count)


def close_limit(block: object) -> None:
    """Also ends what its thread has opened since. A later block of another thread stays in force."""
    if _kernels.in_forked_process():
        return
    with _lock:
        _forget_abandoned()
        places = [place for place, limit in enumerate(_limits) if limit.block() is block]
        if not places:
            return
        # One decorator may be open in several threads.
        place = max(places, key=lambda place: (_limits[place].thread == threading.get_ident(), place))
        closed = _limits[place]
        _limits[place:] = later = [limit for limit in _limits[place:] if limit.thread != closed.thread]
        if later:
            later[0].request_before = closed.request_before
        else:
            _kernels.request_threads(closed.request_before)
