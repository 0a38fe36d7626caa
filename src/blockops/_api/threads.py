"""How many threads the kernels use."""

import os
import sys
from importlib.metadata import version

import threadpoolctl

from .. import _kernels
from .._core.arguments import integer
from .._core.process import cpu_quota, was_forked
from .._kernels import MAX_THREADS
from .thread_limits import close_limit, open_limit


def set_num_threads(n: int | None) -> None:
    """Sets the thread count for the whole process. None goes back to following OpenMP.

    Results do not depend on it. A forked process always runs on one thread.
    """
    _kernels.request_threads(0 if n is None else integer("n", n, 1, MAX_THREADS + 1))


def get_num_threads() -> int:
    """The number of threads that a large call from this thread would use."""
    return _kernels.thread_count()


class _Controller(threadpoolctl.LibController):
    """OpenMP's own limit holds for one calling thread only, and ours for all of them."""

    user_api = "openmp"
    internal_api = "blockops"
    filename_prefixes = ("_kernels",)
    check_symbols = ("blockops_kernels",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl ends a block by setting the count that it saw at the start. That may have been the
        # default, or the limit of another thread's block. Only the caller tells which block is meant.
        caller = sys._getframe(1)
        count = min(num_threads, MAX_THREADS)
        if caller.f_code.co_name == "_set_threadpool_limits":
            open_limit(caller.f_locals["self"], count)
        elif caller.f_code.co_name == "restore_original_limits":
            close_limit(caller.f_locals["self"])
        else:
            _kernels.request_threads(0)
            if get_num_threads() != count:
                _kernels.request_threads(count)

    def get_version(self) -> str:
        return version("blockops")


threadpoolctl.register(_Controller)
_kernels.configure_threads(
    0 if os.environ.get("OMP_NUM_THREADS") else cpu_quota() or MAX_THREADS, was_forked()
)
