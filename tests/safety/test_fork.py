"""OpenMP's threads do not survive a fork. A child must still finish, with the right result."""

import pytest
from isolation import linux_only, run_python

pytestmark = linux_only

WORK = """
    import multiprocessing, os, zlib
    import numpy as np

    def work(seed):
        import blockops as bo
        bo.set_num_threads(2)
        x = bo.dropout(np.ones((8, 8, 128, 128), np.float32), seed=seed)
        return zlib.crc32(bo.avg_pool(x, 3))

    def in_children():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(work, range(4))

    def here():
        return [work(seed) for seed in range(4)]
"""
TORCH_THREADS = """
    import sys, torch
    torch.set_num_threads(2)
    torch.ones(1 << 22).exp().sum()
"""


def test_multiprocessing_after_the_parent_ran_threads():
    run_python(
        WORK,
        """
        import blockops as bo
        expected = here()
        assert in_children() == expected
        assert here() == expected and bo.get_num_threads() == 2
        """,
    )


def test_a_fork_while_another_thread_is_in_a_kernel():
    run_python(
        WORK,
        """
        import threading
        expected, done = here(), threading.Event()

        def keep_working():
            while not done.is_set():
                work(0)

        threading.Thread(target=keep_working).start()
        try:
            assert all(in_children() == expected for _ in range(3))
        finally:
            done.set()
        """,
    )


def test_only_a_fork_without_exec_is_serial():
    counts = run_python(
        """
        import os, sys
        import blockops as bo
        report = "import blockops as bo; bo.set_num_threads(2); print(bo.get_num_threads(), flush=True)"
        if os.fork() == 0:
            exec(report)
            os.execv(sys.executable, [sys.executable, "-c", report])
        os.wait()
        """
    )
    assert counts.split() == ["1", "2"]


@pytest.mark.slow
def test_torch_dataloader_workers_with_an_explicit_thread_count():
    pytest.importorskip("torch")
    run_python(
        WORK,
        TORCH_THREADS,
        """
        expected = here()
        loader = torch.utils.data.DataLoader(
            range(4), batch_size=None, collate_fn=work, num_workers=2, multiprocessing_context="fork"
        )
        assert list(loader) == expected
        """,
    )


@pytest.mark.slow
def test_a_first_import_in_the_child_after_torch_ran_threads():
    pytest.importorskip("torch")
    run_python(
        WORK,
        TORCH_THREADS,
        """
        results = in_children()
        assert "blockops" not in sys.modules
        assert results == here()
        """,
    )
