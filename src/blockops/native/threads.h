/* How many threads a call may use. */
#ifndef BO_NATIVE_THREADS_H
#define BO_NATIVE_THREADS_H

#include "native/contention.h"
#include "native/dispatch_threads.h"
#include "native/openmp_threads.h"

#include <pthread.h>

/* threadpoolctl tells this module from others of the same file name by this symbol. */
Py_EXPORTED_SYMBOL const char blockops_kernels = 1;

/* A team outgrows the CPUs only up to BO_SMALL_TEAM, as libgomp ends the process if a thread cannot start. */
enum { BO_MAX_THREADS = 1024, BO_SMALL_TEAM = 16 };

/* Each is 0 if it was not given. */
static _Atomic int bo_chosen_threads;      /* by set_num_threads */
static _Atomic int bo_requested_threads;   /* by that or by threadpoolctl, whichever came last */
static _Atomic int bo_environment_threads; /* by OMP_NUM_THREADS */
static _Atomic int bo_cpu_quota;
static _Atomic bool bo_is_forked;
/* This thread is one of a scheduler's, which has one for each core. Only a request overrides that. */
static _Thread_local bool bo_works_alone;

/* OpenMP keeps a team for each calling thread. This is the size of its latest region. */
static _Thread_local int bo_team_size = 1;

/* Threads do not survive a fork. libgomp then waits for them for ever, and libdispatch ends the process. */
static inline void bo_note_fork(void) { bo_is_forked = true; }

static inline void bo_watch_forks(void)
{
    bo_is_forked = bo_is_forked_on_macos();
    pthread_atfork(NULL, NULL, bo_note_fork);
}

static inline int bo_fewer(int a, int b) { return a < b ? a : b; }

static inline int bo_most_threads(void)
{
    if (bo_is_forked) return 1;
    return BO_DISPATCH ? BO_MAX_THREADS : bo_fewer(omp_get_thread_limit(), BO_MAX_THREADS);
}

/* The count that follows from a request, or from none, whichever thread asks. */
static inline int bo_process_threads(int requested)
{
    const int given = requested ? requested : bo_environment_threads, quota = bo_cpu_quota;
    if (given) return bo_fewer(given, bo_most_threads());
    const int cpus = BO_DISPATCH ? bo_dispatch_cpus() : omp_get_num_procs();
    return bo_fewer(quota ? bo_fewer(cpus, quota) : cpus, bo_most_threads());
}

/* Without a request it follows OpenMP's count for the calling thread, which torch.set_num_threads sets. */
static inline int bo_thread_count(void)
{
    const int requested = bo_requested_threads;
    if (requested == 1 || bo_is_forked || (bo_works_alone && !requested)) return 1;
    bo_look_for_other_runtime();
    if (requested || !BO_OPENMP) return bo_process_threads(requested);
    return bo_fewer(bo_usual_team(), bo_environment_threads ? bo_most_threads() : bo_process_threads(0));
}

/* For callers that bring threads of their own. It never calls OpenMP. */
static int32_t bo_own_limit(void *context, double work)
{
    (void)context, (void)work;
    const int requested = bo_requested_threads;
    return bo_is_forked ? 1 : requested ? requested : BO_MAX_THREADS;
}

static _Thread_local int bo_threads_lent = 1;

static int32_t bo_threads_to_lend(void *context, double work)
{
    (void)context;
    return bo_is_contended(work) ? 1 : (bo_threads_lent = bo_thread_count());
}

/* libgomp ends the threads that a region leaves out. So a team keeps its size, and that of other libraries'
   regions, even with fewer shares. Beyond that, only shares start threads. */
static inline int bo_team_for(int shares)
{
    const int usual = bo_usual_team(), kept = bo_team_size > usual ? bo_team_size : usual;
    const int team = bo_fewer(shares > kept ? shares : kept, bo_threads_lent);
    if (team <= BO_SMALL_TEAM) return team;
    const int cpus = omp_get_num_procs();
    return bo_fewer(team, cpus > BO_SMALL_TEAM ? cpus : BO_SMALL_TEAM);
}

#endif
