# The default executor: the one parallel loop that every call from Python goes through.

cdef extern from "native/threads.h" nogil:
    int BO_OPENMP, BO_MAX_THREADS
    int bo_requested_threads, bo_default_cap, bo_team_size
    bint bo_is_forked, bo_backs_off
    void bo_watch_forks()
    int bo_thread_count()
    int32_t bo_threads_to_lend(void *context, double work) noexcept
    int32_t bo_own_limit(void *context, double work) noexcept
    int bo_team_for(int shares)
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


cdef void run_share(bo_task task, void *job, int32_t share, double *seconds) noexcept nogil:
    """Times the first two."""
    cdef double start = bo_seconds() if share < 2 else 0
    task(job, share)
    if share < 2:
        seconds[share] = bo_seconds() - start


cdef void parallel_for(void *context, int32_t shares, bo_task task, void *job) noexcept nogil:
    global bo_team_size
    cdef int32_t share
    cdef int threads = bo_team_for(shares)
    cdef double start = bo_seconds()
    cdef double[2] seconds = [0, 0]
    for share in prange(shares, num_threads=threads, schedule="static", chunksize=1):
        run_share(task, job, share, &seconds[0])
    # Starting threads takes as long as a stall, but says nothing of the machine.
    if threads <= bo_team_size:
        bo_note_region(start, bo_seconds(), seconds[0] * shares, seconds[1] * shares)
    bo_team_size = threads


cdef bo_executor openmp = bo_executor(context=NULL, threads=bo_threads_to_lend, parallel_for=parallel_for,
                                      is_interrupted=bo_has_handler_raised)
# For an adapter, which runs shares on its framework's threads.
cdef bo_executor limits = bo_executor(context=NULL, threads=bo_own_limit, parallel_for=NULL,
                                      is_interrupted=bo_has_handler_raised)
bo_main_thread = main_thread().ident
bo_watch_forks()

OPENMP_VERSION, MAX_THREADS = BO_OPENMP, BO_MAX_THREADS
EXECUTOR = PyCapsule_New(&openmp, "blockops._kernels.EXECUTOR", NULL)
LIMITS = PyCapsule_New(&limits, "blockops._kernels.LIMITS", NULL)


cdef inline PyThreadState *leave_python(int64_t elements) noexcept:
    """The smallest calls keep the GIL, as letting go of it invites a long wait to get it back."""
    return PyEval_SaveThread() if elements > FEW_ELEMENTS else NULL


cdef inline int come_back(PyThreadState *state, bo_status status) except -1:
    if state != NULL:
        PyEval_RestoreThread(state)
    return check(status)


def configure_threads(int cap, bint forked):
    global bo_default_cap, bo_is_forked
    bo_default_cap = cap
    if forked:
        bo_is_forked = True


def request_threads(int count):
    global bo_requested_threads
    bo_requested_threads = max(count, 0)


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
