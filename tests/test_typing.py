"""A user's program gets precise types."""

import os
from pathlib import Path

import pytest
from mypy import api

import blockops as bo

PROGRAM = """
from typing import Any
import numpy as np
from numpy.typing import NDArray
from typing_extensions import assert_type
import blockops as bo

Array = NDArray[Any]


def program(x: NDArray[np.float32], blocks: bo.SparseBlocks, wanted: bool) -> None:
    assert_type(bo.max_pool(x, 2), Array)
    assert_type(bo.max_pool(x, 2, return_argmax=wanted), Array | tuple[Array, bo.Argmax])
    assert_type(bo.adaptive_max_pool(x, 2, return_argmax=True), tuple[Array, bo.Argmax])
    assert_type(bo.global_max_pool(x), Array)
    y, argmax = bo.max_pool(x, 2, return_argmax=True)
    assert_type(argmax, bo.Argmax)
    assert_type(bo.max_pool_backward(y, argmax), Array)
    assert_type(bo.temporal_max_pool(x, 2), Array)
    pooled, sparse_argmax = bo.temporal_max_pool(blocks, 2, return_argmax=True)
    assert_type(bo.max_pool_backward(pooled, sparse_argmax), bo.SparseBlocks)

    assert_type(bo.min_pool(x, 2, return_argmax=True), tuple[Array, bo.Argmax])
    assert_type(bo.sequence_pool(x, "max", mask=x, return_argmax=True), tuple[Array, bo.SequenceArgmax])

    assert_type(bo.SequencePool()(x, lengths=[1]), Array)
    assert_type(bo.MaxPool(2)(x), Array)
    assert_type(bo.MaxPool(2).argmax, bo.Argmax)
    assert_type(bo.AvgPool(2).backward(x), Array)
    assert_type(bo.Dropout().eval(), bo.Dropout)
    assert_type(bo.Dropout()(x), Array)
    assert_type(bo.Dropout().forward(blocks), bo.SparseBlocks)
    assert_type(bo.TemporalMaxPooling(2)(blocks), bo.SparseBlocks)

    bo.max_pool(x, 2).flat_indices()  # type: ignore[attr-defined]
    bo.dropout(x, 0.1)  # type: ignore[call-overload]
"""
# These functions take their signatures from the NumPy ones.
DASK_PROGRAM = """
import dask.array as da
from typing_extensions import assert_type
import blockops.dask as bd


def program(x: da.Array) -> None:
    assert_type(bd.dropout(x, 0.1, seed=1, noise_shape=(1, None)), da.Array)
    assert_type(bd.lp_pool(x=x, p=2, kernel_size=2), da.Array)
    bd.max_pool(x, 2)
    bd.max_pool(x, 2, return_argmax=True)
    bd.temporal_max_pool(x, 2, relax=True, return_argmax=True)

    bd.dropout(x, 0.1)  # type: ignore[call-arg]
    bd.max_pool(x, 2, ceil_mode="yes")  # type: ignore[arg-type]
"""


@pytest.mark.parametrize("name", ["numpy", "dask"])
def test_a_strictly_checked_program(name, tmp_path, monkeypatch):
    pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    # An editable install hides the package from mypy, so a link stands for site-packages.
    (tmp_path / "site").mkdir()
    (tmp_path / "site/blockops").symlink_to(Path(bo.__file__).parent)
    monkeypatch.setenv("MYPYPATH", os.fspath(tmp_path / "site"))
    report, errors, status = api.run(
        ["--strict", "--follow-imports=silent", "-c", DASK_PROGRAM if name == "dask" else PROGRAM]
    )
    assert status == 0, report + errors
