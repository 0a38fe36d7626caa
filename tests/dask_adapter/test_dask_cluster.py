"""Two real worker processes on loopback."""

import pytest
from support import run_example

pytest.importorskip("distributed")


@pytest.mark.slow
def test_an_array_larger_than_the_workers_survives_the_loss_of_one():
    output = run_example("dask_cluster.py")
    assert "3.00 GiB in 288 chunks, on 2 workers of 384.00 MiB each" in output
    assert "has the bits of one process: True" in output
    assert "Same bits with a worker killed: True" in output
