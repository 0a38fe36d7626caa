"""How a task runs on a worker."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


@cache
def _openmp() -> ThreadpoolController:
    # OpenMP's limit holds for the calling thread alone; that of blockops' own controller is process-wide.
    return ThreadpoolController().select(internal_api="openmp")


def run_task(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls `function` on one thread, as Dask already runs a task on each core.

    The kernels are silent about NaN and overflow, so the NumPy steps between them are too.
    """
    with _openmp().limit(limits=1), np.errstate(all="ignore"):
        return function(*arguments, **keywords)
