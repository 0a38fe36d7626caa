"""How a task runs on a worker."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.threads import on_one_thread


def run_task(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls `function` on one thread, as Dask already runs a task on each core.

    The kernels are silent about NaN and overflow, so the NumPy steps between them are too.
    """
    with on_one_thread(), np.errstate(all="ignore"):
        return function(*arguments, **keywords)
