# How many threads run, and the one parallel loop that every operation goes through.

cdef extern from "native/openmp.h" nogil:
    int BO_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()

cdef extern from "native/contention.h" nogil:
    bint bo_backs_off
    double bo_seconds()
    bint bo_is_contended(double work)
    void bo_note_region(double now, double seconds_saved)

cdef extern from "<pthread.h>" nogil:
    int pthread_atfork(void (*)() noexcept, void (*)() noexcept, void (*)() noexcept)

# Does units `begin` to `end` of a task. Shares that run at once have different numbers.
ctypedef void (*worker)(void *task, int64_t begin, int64_t end, int share) noexcept nogil

OPENMP_VERSION = BO_OPENMP

cdef int requested_threads = 0  # 0 follows OpenMP
cdef int default_cap = 0  # of what OpenMP says; 0 takes it as it is
cdef bint is_forked = False
# Work is counted in bytes moved, or their equivalent in arithmetic. Less does not repay a thread.
cdef double work_per_thread = 96 << 10


cdef void note_fork() noexcept nogil:
    # libgomp's threads do not survive a fork, and it waits for them for ever.
    global is_forked
    is_forked = True


pthread_atfork(NULL, NULL, note_fork)


def configure_threads(int cap, bint forked):
    global default_cap, is_forked
    default_cap = cap
    is_forked |= forked


def request_threads(int count):
    global requested_threads
    requested_threads = max(count, 0)


def thread_request():
    return requested_threads


def in_forked_process():
    return is_forked


def set_work_per_thread(double work):
    """Returns the old value. Tests lower it, to split small arrays."""
    global work_per_thread
    old, work_per_thread = work_per_thread, max(work, 1)
    return old


def set_backing_off(bint backs_off):
    """Tests turn it off, so that they run on as many threads as they ask for."""
    global bo_backs_off
    bo_backs_off = backs_off


def note_seconds_saved(double seconds):
    """Tests book a saving or a stall with it, as a parallel region would."""
    bo_note_region(bo_seconds(), seconds)


cpdef int thread_count() noexcept nogil:
    if is_forked or not BO_OPENMP:
        return 1
    if requested_threads:
        return requested_threads
    if default_cap:
        return min(omp_get_max_threads(), omp_get_num_procs(), default_cap)
    return omp_get_max_threads()


cdef int threads_for(double work) noexcept nogil:
    return thread_count() if work >= 2 * work_per_thread else 1


cdef inline int64_t share_start(int64_t units, int share, int shares) noexcept nogil:
    return units // shares * share + units % shares * share // shares


cdef void run_share(worker work, void *task, int64_t units, int share, int shares,
                    double *first_share_seconds) noexcept nogil:
    cdef double start = bo_seconds() if share == 0 else 0
    work(task, share_start(units, share, shares), share_start(units, share + 1, shares), share)
    if share == 0:
        first_share_seconds[0] = bo_seconds() - start


cdef void run_shares(worker work, void *task, int64_t units, int threads, double cost) noexcept:
    cdef int share, shares = <int>min(<double>threads, <double>units, cost / work_per_thread)
    cdef double start, end, first_share_seconds = 0
    if units == 0:
        return
    # Releasing the GIL costs more than the smallest calls take, and invites a long wait for it.
    if shares < 2 and cost < 4096:
        work(task, 0, units, 0)
        return
    if shares < 2 or bo_is_contended(cost):
        with nogil:
            work(task, 0, units, 0)
        return
    with nogil:
        start = bo_seconds()
        # The team keeps its size even with fewer shares, as libgomp ends threads left out.
        for share in prange(shares, num_threads=threads, schedule="static", chunksize=1):
            run_share(work, task, units, share, shares, &first_share_seconds)
        end = bo_seconds()
    bo_note_region(end, first_share_seconds * shares - (end - start))


cdef inline void run(worker work, void *task, int64_t units, double cost) noexcept:
    run_shares(work, task, units, threads_for(cost), cost)
