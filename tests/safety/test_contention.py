"""Calls leave their threads idle for a while after threads have cost time."""

import pytest
from isolation import linux_only, run_python

# All threads share one core, so a parallel region cannot save time. Only a region wakes a worker.
COUNT_WAKINGS = """
    import glob, os, re, numpy as np, blockops as bo
    from blockops import _kernels
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    bo.set_num_threads(2)
    _kernels.set_backing_off({backs_off})
    x, before = np.ones(2**16, np.float32), set(glob.glob("/proc/self/task/*"))
    results = {{bo.dropout(x, seed=1).tobytes() for _ in range(200)}}
    (worker,) = set(glob.glob("/proc/self/task/*")) - before
    assert len(results) == 1
    print(re.search(r"^voluntary_ctxt_switches:\\s*(\\d+)", open(worker + "/status").read(), re.M)[1])
"""


@linux_only
@pytest.mark.parametrize("backs_off", [True, False])
def test_a_worker_that_only_costs_time_is_woken_less(backs_off):
    wakings = int(run_python(COUNT_WAKINGS.format(backs_off=backs_off), OMP_WAIT_POLICY="passive"))
    assert (wakings < 150) == backs_off
