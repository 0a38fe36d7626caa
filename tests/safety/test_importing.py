"""What happens at import: the choice of kernels, the version, and the OpenMP runtime."""

import shutil
from pathlib import Path

import pytest
from isolation import linux_only, run_python

import blockops as bo
from blockops._core.version import VERSION

REPORT = """
    try:
        import blockops as bo
        print(bo.isa())
    except ImportError as error:
        print(error)
"""


@pytest.mark.parametrize("name", ["", *bo.available_isas()])
def test_blockops_isa_chooses_the_kernels(name):
    assert run_python(REPORT, BLOCKOPS_ISA=name) == (name or bo.available_isas()[-1])


@pytest.mark.parametrize("name", sorted({"avx2", "avx512", "fastest"} - set(bo.available_isas())))
def test_an_instruction_set_that_the_cpu_lacks_is_an_import_error(name):
    message = run_python(REPORT, BLOCKOPS_ISA=name)
    assert f"BLOCKOPS_ISA is {name!r}" in message
    assert ", ".join(bo.available_isas()) in message


def test_a_package_without_its_metadata_works():
    output = run_python(
        """
        import importlib.metadata
        importlib.metadata.Distribution.discover = lambda **_: iter(())
        import blockops, threadpoolctl
        print(*(pool["version"] for pool in threadpoolctl.threadpool_info() if pool["prefix"] == "_kernels"))
        blockops.show_config()
        """
    )
    assert output.splitlines()[:2] == [VERSION, f"blockops {VERSION}"]


@linux_only
def test_importing_leaves_every_cpu_to_a_runtime_that_is_loaded_later():
    run_python(
        """
        import os
        cpus = os.sched_getaffinity(0)
        import blockops
        assert os.sched_getaffinity(0) == cpus
        """,
        OMP_PROC_BIND="true",
    )


@linux_only
@pytest.mark.parametrize("has_run_before", [False, True])
def test_regions_move_to_a_runtime_that_is_loaded_later(tmp_path, has_run_before):
    """A copy of our runtime stands for PyTorch's, which is loaded as this one is."""
    ours = run_python(
        """
        import blockops, threadpoolctl
        print(*(pool["filepath"] for pool in threadpoolctl.threadpool_info() if "omp" in pool["prefix"]))
        """
    )
    other = shutil.copy(ours, tmp_path / Path(ours).name)
    run_python(
        f"""
        import ctypes, os, time, numpy as np, blockops as bo
        from blockops import reference
        bo._kernels.set_backing_off(False)
        x = np.arange(1 << 20, dtype=np.float32)
        expected = reference.dropout(x, seed=0)
        if {has_run_before}:
            bo.dropout(x, seed=0)
        runtime = ctypes.CDLL({str(other)!r}, ctypes.RTLD_GLOBAL)
        time.sleep(0.02)  # the rest of PyTorch's import; blockops searches every 10 ms
        runtime.omp_set_num_threads(3)
        assert bo.get_num_threads() == 3
        runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 3, 0)
        threads = set(os.listdir("/proc/self/task"))
        assert np.array_equal(bo.dropout(x, seed=0), expected)
        assert bo._kernels.take_trace()["shares"] == 3
        assert set(os.listdir("/proc/self/task")) == threads
        # With more shares than threads, each thread takes several.
        bo._kernels.set_work_per_share(1)
        bo.set_num_threads(1000)
        assert np.array_equal(bo.dropout(x, seed=0), expected)
        """,
        OMP_NUM_THREADS="2",
        KMP_DUPLICATE_LIB_OK="TRUE",
    )


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("modules", ["blockops, torch", "torch, blockops"])
def test_one_team_of_threads_is_shared_with_torch(modules):
    """Two teams that spin in turn slow each other a hundredfold."""
    pytest.importorskip("torch")
    run_python(
        f"""
        import os
        import {modules}
        torch.set_num_threads(1)
        assert blockops.get_num_threads() == 1
        torch.set_num_threads(3)
        blockops.set_num_threads(3)
        x = torch.ones(1 << 22).exp()
        threads = set(os.listdir("/proc/self/task"))
        blockops.dropout(x.numpy(), seed=0)
        assert blockops._kernels.take_trace()["shares"] == 3
        assert set(os.listdir("/proc/self/task")) == threads
        """
    )
