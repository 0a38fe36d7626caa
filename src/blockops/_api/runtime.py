"""The instruction set in use, the memory that is kept, and a description of the build."""

import os
import platform

import numpy as np

from .. import _kernels
from .._core.arguments import integer
from .._core.version import VERSION
from .threads import get_num_threads


def isa() -> str:
    """The instruction set in use: "portable", "avx2" or "avx512".

    It is the CPU's best, unless the environment variable `BLOCKOPS_ISA` named another at import.
    """
    return _kernels.isa()


def available_isas() -> tuple[str, ...]:
    """The instruction sets that this CPU can run, slowest first."""
    return _kernels.ISAS


def limit_spare_memory(nbytes: int) -> int:
    """Sets how much memory of freed results is kept for new ones, and returns the old limit.

    What is kept now goes back to the system. The limit starts at 128 MiB, and 0 keeps nothing.
    """
    return _kernels.limit_spare_memory(integer("nbytes", nbytes, 0, 2**62))


def show_config() -> None:
    """Prints the version, the compiler, the instruction set, the OpenMP version and the thread count."""
    openmp = _kernels.OPENMP_VERSION or "not available, so this build is single-threaded"
    if _kernels.USES_DISPATCH:
        openmp = "not used, as the threads come from dispatch_apply"
    forked = " (a forked process)" if _kernels.in_forked_process() else ""
    print(f"blockops {VERSION}")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")
    print(f"compiler: {_kernels.COMPILER}")
    print(f"instruction set: {isa()} (available: {', '.join(available_isas())})")
    print(f"OpenMP: {openmp}")
    print(f"threads: {get_num_threads()}{forked}")


def _select_isa() -> None:
    available = available_isas()
    wanted = os.environ.get("BLOCKOPS_ISA", "").strip().lower() or available[-1]
    if wanted not in available:
        raise ImportError(f"BLOCKOPS_ISA is {wanted!r}, but this CPU runs only: {', '.join(available)}")
    _kernels.select_isa(wanted)


_select_isa()
