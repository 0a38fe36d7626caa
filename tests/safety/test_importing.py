"""What happens at import: the choice of kernels, and the OpenMP runtime."""

import pytest
from isolation import linux_only, run_python

import blockops as bo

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


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("modules", ["blockops, torch", "torch, blockops"])
def test_one_openmp_runtime_is_shared_with_torch(modules):
    """Two runtimes keep two teams, whose spinning threads slow each other a hundredfold."""
    pytest.importorskip("torch")
    run_python(
        f"""
        import os, re
        import {modules}
        torch.set_num_threads(3)
        blockops.set_num_threads(3)
        x = torch.ones(1 << 22).exp()
        threads = set(os.listdir("/proc/self/task"))
        blockops.dropout(x.numpy(), seed=0)
        assert set(os.listdir("/proc/self/task")) == threads
        runtimes = set(re.findall(r"/\\S*/lib[gi]?omp[^/\\s]*", open("/proc/self/maps").read()))
        assert len(runtimes) == 1, runtimes
        """
    )
