"""Where the number of threads comes from."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from isolation import linux_only, run_python
from threadpoolctl import threadpool_limits

import blockops as bo
from blockops import _kernels
from blockops._core.process import cpu_quota

REPORT = "import blockops as bo; print(bo.get_num_threads())"


def count_in_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(bo.get_num_threads).result()


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpool_limits_reach_worker_threads_and_are_restored(user_api):
    bo.set_num_threads(5)
    with threadpool_limits(3, user_api):
        with threadpool_limits(1, user_api):
            assert bo.get_num_threads() == count_in_a_new_thread() == 1
        assert bo.get_num_threads() == count_in_a_new_thread() == 3
    assert bo.get_num_threads() == count_in_a_new_thread() == 5


def test_threadpool_limits_set_in_a_worker_thread_are_restored():
    def limited():
        with threadpool_limits(1):
            return bo.get_num_threads(), count_in_a_new_thread()

    bo.set_num_threads(5)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == (1, 1)
    assert bo.get_num_threads() == 5


def test_threadpool_limits_do_not_pin_the_default():
    bo.set_num_threads(None)
    before = bo.get_num_threads()
    with threadpool_limits(before + 1):
        assert count_in_a_new_thread() == before + 1
    assert (bo.get_num_threads(), _kernels.thread_request()) == (before, 0)


@pytest.mark.parametrize("count", [0, -1, 1025, 1.5, "2"])
def test_a_bad_count_changes_nothing(count):
    bo.set_num_threads(3)
    with pytest.raises((ValueError, TypeError), match="n must"):
        bo.set_num_threads(count)
    assert bo.get_num_threads() == 3


def test_set_num_threads_overrides_omp_num_threads_until_it_is_reset():
    counts = run_python(
        REPORT, "bo.set_num_threads(2)", REPORT, "bo.set_num_threads(None)", REPORT, OMP_NUM_THREADS="37"
    )
    assert counts.split() == ["37", "2", "37"]


@linux_only
def test_the_count_is_the_number_of_threads_that_run():
    started = run_python(
        """
        import os, numpy as np, blockops as bo
        x = np.ones(1 << 22, np.float32)
        before = len(os.listdir("/proc/self/task"))
        for count in (1, 4):
            bo.set_num_threads(count)
            bo.dropout(x, seed=0)
            print(len(os.listdir("/proc/self/task")) - before)
        """
    )
    assert started.split() == ["0", "3"]


@linux_only
def test_the_default_respects_affinity():
    assert run_python("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", REPORT) == "1"


def test_the_default_respects_the_quota():
    count = run_python(
        """
        import pathlib
        files = {"/proc/self/cgroup": "0::/", "/sys/fs/cgroup/cpu.max": "50000 100000"}
        read = pathlib.Path.read_text
        pathlib.Path.read_text = lambda path, *args, **kw: files.get(str(path)) or read(path, *args, **kw)
        """,
        REPORT,
    )
    assert count == "1"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000"}, 4),
        ("0::/only/on/the/host", {"cpu.max": "200000 100000"}, 2),
        ("5:cpuset:/\n4:cpu,cpuacct:/job", version_1("cpu,cpuacct/job", "250000"), 3),
        ("4:cpu:/", version_1("cpu", "-1"), None),
        ("", {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, groups, files, expected):
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    assert cpu_quota(tmp_path) == expected
