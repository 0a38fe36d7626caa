"""How many threads the kernels use."""

import os
from importlib.metadata import version
from typing import Any

import threadpoolctl

from .. import _kernels
from .._core.arguments import integer
from .._core.process import cpu_quota, was_forked

MAX_THREADS = 1024


def set_num_threads(n: int | None) -> None:
    """Sets the thread count for the whole process. None goes back to following OpenMP.

    Results do not depend on it. A forked process always runs on one thread.
    """
    _kernels.request_threads(0 if n is None else integer("n", n, 1, MAX_THREADS + 1))


def get_num_threads() -> int:
    """The number of threads that a large call from this thread would use."""
    return _kernels.thread_count()


class _Count(int):
    """A thread count that remembers whether it was asked for, so that restoring it is exact."""

    request: int

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _Controller(threadpoolctl.LibController):
    """OpenMP's own limit holds for one calling thread only, and ours for all of them."""

    user_api = "openmp"
    internal_api = "blockops"
    filename_prefixes = ("_kernels",)
    check_symbols = ("blockops_kernels",)

    def get_num_threads(self) -> int:
        count = _Count(get_num_threads())
        count.request = _kernels.thread_request()
        return count

    def set_num_threads(self, num_threads: int) -> None:
        _kernels.request_threads(getattr(num_threads, "request", min(num_threads, MAX_THREADS)))

    def get_version(self) -> str:
        return version("blockops")


threadpoolctl.register(_Controller)
_kernels.configure_threads(
    0 if os.environ.get("OMP_NUM_THREADS") else cpu_quota() or MAX_THREADS, was_forked()
)
