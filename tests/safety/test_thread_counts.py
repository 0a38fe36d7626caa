"""Where the number of threads comes from."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from isolation import linux_only, run_python
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import blockops as bo
from blockops import _kernels
from blockops._api.threads import _threads_from_environment, on_one_thread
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


@pytest.mark.parametrize("user_api", [None, "openmp", "blas"])
@pytest.mark.parametrize("chosen", [None, 1, 2, 5])
def test_nested_limits_bring_back_the_very_setting_that_held_before(chosen, user_api):
    bo.set_num_threads(chosen)
    before = bo.get_num_threads()
    for outer, inner in product([1, 2, 5], repeat=2):
        with threadpool_limits(outer, "openmp"):
            with threadpool_limits(inner, user_api):
                assert bo.get_num_threads() == (outer if user_api == "blas" else inner)
            assert bo.get_num_threads() == count_in_a_new_thread() == outer
        assert (bo.get_num_threads(), _kernels.thread_request()) == (before, chosen or 0)


@linux_only
@pytest.mark.parametrize("user_api", ["openmp", "blas"])
def test_a_block_does_not_pin_the_count_that_openmp_has_for_one_thread(user_api):
    """`torch.set_num_threads` sets that count."""
    counts = run_python(
        f"""
        import ctypes, threadpoolctl, blockops as bo
        set_openmp = ctypes.CDLL(bo._kernels.__file__).omp_set_num_threads
        set_openmp(1)
        with threadpoolctl.threadpool_limits(2, {user_api!r}):
            pass
        print(bo.get_num_threads())
        set_openmp(3)
        print(bo.get_num_threads())
        """,
        OMP_NUM_THREADS="4",
    )
    assert counts.split() == ["1", "3"]


def test_the_end_of_a_block_undoes_what_was_set_inside_it():
    before = bo.get_num_threads()
    with threadpool_limits(before + 1, "openmp"):
        bo.set_num_threads(before + 2)
        assert bo.get_num_threads() == before + 2
    assert bo.get_num_threads() == before


def test_a_controller_can_be_set_and_set_back():
    (ours,) = ThreadpoolController().select(internal_api="blockops").lib_controllers
    before = ours.get_num_threads()
    ours.set_num_threads(before + 1)
    assert count_in_a_new_thread() == before + 1
    ours.set_num_threads(before)
    assert _kernels.thread_request() == 0


def test_a_schedulers_task_takes_one_thread_unless_a_count_is_set():
    default = bo.get_num_threads()
    with on_one_thread():
        with on_one_thread():
            assert (bo.get_num_threads(), count_in_a_new_thread()) == (1, default)
        assert bo.get_num_threads() == 1
        with threadpool_limits(default + 1):
            assert bo.get_num_threads() == default + 1
    assert bo.get_num_threads() == default


def test_threadpool_info_is_plain_data():
    (ours,) = [info for info in threadpool_info() if info["internal_api"] == "blockops"]
    # yaml.safe_dump refuses a subclass.
    assert {type(value) for value in ours.values()} == {str, int}
    assert ours["num_threads"] == bo.get_num_threads()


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


@pytest.mark.parametrize(
    ("text", "count"), [("7", 7), (" 7, 2", 7), ("9" * 30, 1024), ("", 0), ("0", 0), ("-3", 0), ("many", 0)]
)
def test_omp_num_threads_may_be_a_list_or_no_count(monkeypatch, text, count):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert _threads_from_environment() == count


@linux_only
def test_adapters_are_limited_only_by_a_request_or_a_fork():
    counts = run_python(
        """
        import ctypes as c, os, blockops as bo
        address = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
        _, threads = (c.c_void_p * 2).from_address(address(bo._kernels.LIMITS, b"blockops._kernels.LIMITS"))
        limit = c.CFUNCTYPE(c.c_int32, c.c_void_p, c.c_double)(threads)
        print(limit(None, 1e6))
        bo.set_num_threads(5)
        print(limit(None, 1e6), flush=True)
        os.wait() if os.fork() else print(limit(None, 1e6))
        """,
        OMP_NUM_THREADS="2",
        OMP_THREAD_LIMIT="3",
    )
    assert counts.split() == ["1024", "5", "1"]


def test_omp_num_threads_is_held_to_our_limit():
    assert run_python(REPORT, OMP_NUM_THREADS="2000") == "1024"


def test_omp_thread_limit_caps_every_count():
    counts = run_python(REPORT, "bo.set_num_threads(5)", REPORT, OMP_NUM_THREADS="4", OMP_THREAD_LIMIT="3")
    assert counts.split() == ["3", "3"]


@linux_only
def test_no_more_threads_start_than_the_work_and_the_cpus_can_use():
    started = run_python(
        """
        import os, resource, numpy as np, blockops as bo
        bo._kernels.set_backing_off(False)
        before, cpus = len(os.listdir("/proc/self/task")), len(os.sched_getaffinity(0))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, resource.RLIM_INFINITY))
        bo.set_num_threads(1024)
        for size, most in (10**5, 8), (10**7, 16):
            assert np.array_equal(bo.dropout(np.ones(size, "f"), seed=0) > 0, bo.dropout_mask(size, seed=0))
            print(0 < len(os.listdir("/proc/self/task")) - before < max(most, cpus))
        """
    )
    assert started.split() == ["True", "True"]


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


@linux_only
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
        ("4:cpuacct,cpu:/job", version_1("cpu,cpuacct/job", "250000"), 3),
        ("4:cpu,cpuacct:/", version_1("cpu", "100000"), 1),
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
