"""Calls leave their threads idle for a while after threads have cost time."""

import pytest
from isolation import linux_only, run_python

# The first parallel region starts the worker, so a new thread shows that one ran.
CALL_AFTER_STALLS = """
    import os, time, numpy as np, blockops as bo
    from blockops import _kernels
    bo.set_num_threads(2)
    x, before = np.ones(2**18, np.float32), len(os.listdir("/proc/self/task"))
    for seconds in {saved}:
        _kernels.note_seconds_saved(seconds)
    time.sleep({wait})
    bo.dropout(x, seed=1)
    print(len(os.listdir("/proc/self/task")) > before)
"""


@linux_only
@pytest.mark.parametrize(
    ("saved", "wait", "is_threaded"),
    [
        pytest.param([-1], 0, False, id="a stall starts a pause"),
        pytest.param([-1], 0.6, True, id="the pause ends"),
        pytest.param([0.02, -0.019], 0, True, id="savings absorb a stall"),
        pytest.param([100, -1], 0, False, id="savings are capped"),
    ],
)
def test_threads_pause_after_costing_time(saved, wait, is_threaded):
    assert run_python(CALL_AFTER_STALLS.format(saved=saved, wait=wait)) == str(is_threaded)
