"""Two real worker processes on loopback."""

import numpy as np
import pytest
from support import assert_same, run_example, sample

import blockops as bo

pytest.importorskip("distributed")


@pytest.mark.slow
def test_an_array_larger_than_the_workers_survives_the_loss_of_one():
    output = run_example("dask_cluster.py")
    assert "3.00 GiB in 288 chunks, on 2 workers of 384.00 MiB each" in output
    assert "has the bits of one process: True" in output
    assert "Same bits with a worker killed: True" in output


@pytest.mark.slow
def test_the_pyramid_of_a_volume_larger_than_the_workers():
    output = run_example("dask_pyramid.py")
    assert "2.00 GiB of uint16, on 2 workers of 384.00 MiB each" in output
    assert "100% Completed" in output
    assert "level_1.npy: (259, 725, 717)" in output and "level_6.npy: (9, 23, 23)" in output
    assert "Equal to one process: True" in output


@pytest.mark.slow
def test_the_pyramid_of_a_file(tmp_path):
    volume = sample((70, 401, 199), "i2").astype(">i2")
    np.save(tmp_path / "volume.npy", volume)
    run_example("dask_pyramid.py", "--volume", tmp_path / "volume.npy", "--output", tmp_path / "levels")
    assert_same(np.load(tmp_path / "levels/level_1.npy"), bo.block_reduce(volume, 2))


@pytest.mark.slow
def test_the_pyramid_of_labels_in_zarr(tmp_path):
    zarr, labels = pytest.importorskip("zarr"), sample((70, 401, 199), "u8") % 3 + 2**63
    zarr.create_array(tmp_path / "cells.zarr", data=labels, chunks=(50, 100, 100))
    run_example(
        "dask_pyramid.py",
        "--volume",
        tmp_path / "cells.zarr",
        "--labels",
        "--output",
        tmp_path / "levels.zarr",
    )
    expected = bo.block_reduce(bo.block_reduce(labels, 2, "mode"), 2, "mode")
    assert_same(zarr.open_group(tmp_path / "levels.zarr")["level_2"][...], expected)
