"""Builds floor.c for this CPU and calls it."""

import ctypes
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import blockops as bo

from .timing import Call

# Below this a second thread costs the floor more than it saves.
THREADED_BYTES = 256 << 10


@cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "floor.so")
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


def _threads(size: int) -> int:
    return bo.get_num_threads() if size >= THREADED_BYTES else 1


def multiply(x: np.ndarray, out: np.ndarray) -> Call:
    return partial(_library().multiply, x.ctypes, out.ctypes, ctypes.c_int64(x.size), _threads(2 * x.nbytes))


def stream(*passes: tuple[np.ndarray, np.ndarray]) -> Call:
    """Reads the first array and overwrites the second, of each pair in turn. Both must be dense."""
    calls = [
        partial(
            _library().stream,
            *(source.ctypes, ctypes.c_int64(source.nbytes)),
            *(target.ctypes, ctypes.c_int64(target.nbytes)),
            _threads(source.nbytes + target.nbytes),
        )
        for source, target in passes
    ]
    return lambda: [call() for call in calls]
