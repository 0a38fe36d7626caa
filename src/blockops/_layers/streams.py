"""Hands each layer without a seed a stream of the run's seed."""

import os
import secrets
import threading

import numpy as np

from .._core.keys import Key


class _Run:
    def __init__(self, seed: int | None) -> None:
        self.is_manual = seed is not None
        self.seed = secrets.randbits(64) if seed is None else seed
        self.next_stream = 0
        self.claimed: set[int] = set()
        self.lock = threading.Lock()


_run = _Run(None)


def manual_seed(seed: int | np.integer | np.random.SeedSequence) -> None:
    """Seeds the layers that are made from now on with `seed=None`. They take streams 0, 1, 2, ...

    >>> import blockops as bo
    >>> manual_seed(7)
    >>> bo.Dropout().key, bo.Dropout().key
    (Key(seed=7, stream=0, step=0), Key(seed=7, stream=1, step=0))
    """
    global _run
    _run = _Run(Key(seed).seed)  # type: ignore[arg-type]


def unused_key() -> Key:
    run = _run
    with run.lock:
        while run.next_stream in run.claimed:
            run.next_stream += 1
        run.next_stream += 1
        return Key(run.seed, run.next_stream - 1)


def claim(key: Key) -> None:
    """Keeps later layers off the stream of a layer that was given its key, or loaded it."""
    if key.seed == _run.seed:
        _run.claimed.add(key.stream)


def _after_fork() -> None:
    global _run
    if _run.is_manual:
        _run.lock = threading.Lock()
    else:
        _run = _Run(None)


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_after_fork)
