"""Calls leave their threads idle for a while after threads have cost time."""

from isolation import run_python

# The default executor runs shares that sleep, and measures them as it does any others. A busy machine can
# only lengthen a sleep, so each stall is far longer than the first share could be by accident.
REGIONS = """
    import ctypes as c, threading, time
    import blockops as bo
    from blockops._kernels import EXECUTOR, latest_pause

    Task = c.CFUNCTYPE(None, c.c_void_p, c.c_int32)

    class Executor(c.Structure):
        _fields_ = [
            ("context", c.c_void_p),
            ("threads", c.CFUNCTYPE(c.c_int32, c.c_void_p, c.c_double)),
            ("parallel_for", c.CFUNCTYPE(None, c.c_void_p, c.c_int32, Task, c.c_void_p)),
        ]

    address = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
    executor = Executor.from_address(address(EXECUTOR, b"blockops._kernels.EXECUTOR"))
    bo.set_num_threads(2)

    def threads(work=2**20):
        return executor.threads(None, work)

    def region(*seconds):
        while threads() == 1:
            time.sleep(0.001)
        task = Task(lambda _, share: time.sleep(seconds[share]) if seconds[share] else None)
        executor.parallel_for(None, len(seconds), task, None)
        return round(latest_pause() * 1000)

    def stall():
        return region(0, 0.1)
"""


def test_starting_a_team_is_no_stall_and_one_stall_costs_two_milliseconds():
    run_python(
        REGIONS,
        """
        assert stall() == 0
        bo.set_num_threads(3)
        assert region(0, 0.1, 0) == 0
        other = threading.Thread(target=stall)
        other.start(), other.join()
        assert latest_pause() == 0
        assert stall() == 2
        time.sleep(0.003)
        assert threads() == 3
        """,
    )


def test_pauses_grow_while_stalls_go_on_and_start_short_after_a_calm():
    run_python(
        REGIONS,
        """
        region(0, 0)
        assert [stall() for _ in range(5)] == [2, 8, 32, 128, 500]
        assert (threads(), threads(2**28)) == (1, 2)
        time.sleep(1.05)
        assert stall() == 2
        """,
    )


def test_savings_shorten_pauses_and_absorb_only_so_much():
    run_python(
        REGIONS,
        """
        region(0, 0)
        assert [stall(), stall(), region(0.2, 0), region(0.3, 0.3), stall()] == [2, 8, 8, 0, 2]
        """,
    )


def test_a_stall_that_several_callers_feel_counts_once():
    run_python(
        REGIONS,
        """
        started = threading.Barrier(3)
        def caller():
            region(0, 0), started.wait(), region(0, 0.3)
        callers = [threading.Thread(target=caller) for _ in range(3)]
        [thread.start() for thread in callers], [thread.join() for thread in callers]
        assert latest_pause() == 0.002
        """,
    )
