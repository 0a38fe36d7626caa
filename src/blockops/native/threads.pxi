# The default executor: the one parallel loop that every call from Python goes through.

cdef extern from "native/threads.h" nogil:
    int BO_OPENMP, BO_DISPATCH, BO_MAX_THREADS
    int bo_chosen_threads, bo_requested_threads, bo_environment_threads, bo_cpu_quota, bo_team_size
    bint bo_is_forked, bo_works_alone, bo_backs_off
    void bo_watch_forks()
    int bo_process_threads(int requested)
    int bo_thread_count()
    int32_t bo_threads_to_lend(void *context, double work) noexcept
    int32_t bo_own_limit(void *context, double work) noexcept
    int bo_team_for(int shares)
    bint bo_run_on_other_runtime(int threads, int32_t shares, bo_task task, void *job)
    void bo_dispatch_shares(void *context, int32_t shares, bo_task task, void *job) noexcept
    double bo_pause
    double bo_seconds()
    void bo_note_region(double start, double end, double by_first, double by_second)

cdef extern from "native/interrupts.h" nogil:
    unsigned long bo_main_thread
    c_bool bo_has_handler_raised(void *context) noexcept

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)

cdef enum:
    FEW_ELEMENTS = 512


ctypedef struct timed_job:
    bo_task task
    void *job
    double seconds[2]


cdef void run_share(void *job, int32_t share) noexcept nogil:
    """Times the first two."""
    cdef timed_job *timed = <timed_job *>job
    cdef double start = bo_seconds() if share < 2 else 0
    timed.task(timed.job, share)
    if share < 2:
        timed.seconds[share] = bo_seconds() - start


cdef void parallel_for(void *context, int32_t shares, bo_task task, void *job) noexcept nogil:
    global bo_team_size
    cdef int32_t share
    cdef int threads = bo_team_for(shares)
    cdef double start = bo_seconds()
    cdef timed_job timed
    timed.task, timed.job, timed.seconds[0], timed.seconds[1] = task, job, 0, 0
    if not bo_run_on_other_runtime(threads, shares, run_share, &timed):
        for share in prange(shares, num_threads=threads, schedule="static", chunksize=1):
            run_share(&timed, share)
    # Starting threads takes as long as a stall, but says nothing of the machine.
    if threads <= bo_team_size:
        bo_note_region(start, bo_seconds(), timed.seconds[0] * shares, timed.seconds[1] * shares)
    bo_team_size = threads


cdef bo_executor openmp = bo_executor(context=NULL, threads=bo_threads_to_lend, parallel_for=parallel_for,
                                      is_interrupted=bo_has_handler_raised)
if BO_DISPATCH:
    openmp.parallel_for = bo_dispatch_shares
# For an adapter, which runs shares on its framework's threads.
cdef bo_executor limits = bo_executor(context=NULL, threads=bo_own_limit, parallel_for=NULL,
                                      is_interrupted=bo_has_handler_raised)
bo_main_thread = main_thread().ident
bo_watch_forks()

OPENMP_VERSION, USES_DISPATCH, MAX_THREADS = BO_OPENMP, BO_DISPATCH != 0, BO_MAX_THREADS
EXECUTOR = PyCapsule_New(&openmp, "blockops._kernels.EXECUTOR", NULL)
LIMITS = PyCapsule_New(&limits, "blockops._kernels.LIMITS", NULL)


ctypedef struct caller_state:
    PyThreadState *thread
    bo_float_mode float_mode


cdef inline caller_state leave_python(int64_t elements) noexcept:
    """The library works out its constants on the calling thread, so that takes the default float mode.

    The smallest calls keep the GIL, as letting go of it invites a long wait to get it back.
    """
    cdef caller_state state
    state.thread = PyEval_SaveThread() if elements > FEW_ELEMENTS else NULL
    state.float_mode = bo_enter_default_mode()
    return state


cdef inline int come_back(caller_state state, bo_status status) except -1:
    bo_leave_default_mode(state.float_mode)
    if state.thread != NULL:
        PyEval_RestoreThread(state.thread)
    return check(status)


def configure_threads(int from_environment, int quota, bint forked):
    global bo_environment_threads, bo_cpu_quota, bo_is_forked
    bo_environment_threads, bo_cpu_quota = from_environment, quota
    if forked:
        bo_is_forked = True


def request_threads(int count):
    global bo_chosen_threads, bo_requested_threads
    bo_chosen_threads = max(count, 0)
    bo_requested_threads = max(count, 0)


def thread_limit():
    """The count for threadpoolctl, which is the same on every thread."""
    return bo_process_threads(bo_requested_threads)


def limit_threads(int count):
    """threadpoolctl ends a block by setting the count that it read before. That must not pin a default."""
    global bo_requested_threads
    cdef int chosen = bo_chosen_threads
    bo_requested_threads = chosen if count == bo_process_threads(chosen) else max(count, 0)


def work_alone(bint alone):
    """Returns the old value, which is the calling thread's own."""
    global bo_works_alone
    cdef bint before = bo_works_alone
    bo_works_alone = alone
    return before


def thread_request():
    return bo_requested_threads


def thread_count():
    return bo_thread_count()


def in_forked_process():
    return bo_is_forked


def set_backing_off(bint backs_off):
    """Tests turn it off, so that they run on as many threads as they ask for."""
    global bo_backs_off
    bo_backs_off = backs_off


def latest_pause():
    """The seconds for which the latest stall stopped threading. It is 0 once threads have paid again."""
    return bo_pause
