"""Loads the native module, and leaves the importing thread on the CPUs that it had.

Under OMP_PROC_BIND, libgomp binds the thread that loads it to one CPU. An OpenMP runtime that was loaded
later, such as PyTorch's, would take that for the whole machine and run on one thread.
"""

import os
import sys

if sys.platform == "linux":
    _cpus = os.sched_getaffinity(0)
    from . import _kernels as _kernels

    if os.sched_getaffinity(0) != _cpus:
        os.sched_setaffinity(0, _cpus)
