"""How many threads the kernels use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import threadpoolctl

from .. import _kernels
from .._core.arguments import integer
from .._core.process import cpu_quota, was_forked
from .._core.version import VERSION
from .._kernels import MAX_THREADS


def set_num_threads(n: int | None) -> None:
    """Sets the thread count for the whole process. None goes back to the default.

    Results do not depend on it. A forked process always runs on one thread.
    """
    _kernels.request_threads(0 if n is None else integer("n", n, 1, MAX_THREADS + 1))


def get_num_threads() -> int:
    """The number of threads that a large call from this thread would use."""
    return _kernels.thread_count()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Calls from this thread take no others, unless a count has been set. Other threads are not limited."""
    before = _kernels.work_alone(True)
    try:
        yield
    finally:
        _kernels.work_alone(before)


class _Controller(threadpoolctl.LibController):
    """OpenMP's own limit holds for one calling thread only, and ours for all of them."""

    user_api = "openmp"
    internal_api = "blockops"
    filename_prefixes = ("_kernels",)
    check_symbols = ("blockops_kernels",)

    def get_num_threads(self) -> int:
        return _kernels.thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        _kernels.limit_threads(min(num_threads, MAX_THREADS))

    def get_version(self) -> str:
        return VERSION


def _threads_from_environment() -> int:
    """The count in OMP_NUM_THREADS, or 0. It may list further counts, which are for nested regions."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(count), MAX_THREADS) if count.isdecimal() else 0


threadpoolctl.register(_Controller)
_kernels.configure_threads(_threads_from_environment(), cpu_quota() or 0, was_forked())
