/* How many OpenMP threads a call may use. */
#ifndef BO_NATIVE_THREADS_H
#define BO_NATIVE_THREADS_H

#include "native/contention.h"

#include <pthread.h>

#ifdef _OPENMP
#include <omp.h>
#define BO_OPENMP _OPENMP
#else
#define BO_OPENMP 0
static inline int omp_get_max_threads(void) { return 1; }
static inline int omp_get_num_procs(void) { return 1; }
static inline int omp_get_thread_limit(void) { return 1; }
#endif

/* threadpoolctl tells this module from others of the same file name by this symbol. */
Py_EXPORTED_SYMBOL const char blockops_kernels = 1;

/* A team outgrows the CPUs only up to BO_SMALL_TEAM, as libgomp ends the process if a thread cannot start. */
enum { BO_MAX_THREADS = 1024, BO_SMALL_TEAM = 16 };

static _Atomic int bo_requested_threads; /* 0 follows OpenMP */
static _Atomic int bo_default_cap;       /* of what OpenMP says; 0 takes it as it is */
static _Atomic bool bo_is_forked;

/* OpenMP keeps a team for each calling thread. This is the size of its latest region. */
static _Thread_local int bo_team_size = 1;

/* libgomp's threads do not survive a fork, and it waits for them for ever. */
static inline void bo_note_fork(void) { bo_is_forked = true; }
static inline void bo_watch_forks(void) { pthread_atfork(NULL, NULL, bo_note_fork); }

static inline int bo_fewer(int a, int b) { return a < b ? a : b; }

static inline int bo_default_threads(void)
{
    const int cap = bo_default_cap, most = omp_get_max_threads();
    return cap ? bo_fewer(bo_fewer(most, cap), omp_get_num_procs()) : most;
}

static inline int bo_thread_count(void)
{
    const int requested = bo_requested_threads;
    if (bo_is_forked || !BO_OPENMP) return 1;
    const int limit = bo_fewer(omp_get_thread_limit(), BO_MAX_THREADS);
    return bo_fewer(requested ? requested : bo_default_threads(), limit);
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
    const int usual = omp_get_max_threads(), kept = bo_team_size > usual ? bo_team_size : usual;
    const int team = bo_fewer(shares > kept ? shares : kept, bo_threads_lent);
    if (team <= BO_SMALL_TEAM) return team;
    const int cpus = omp_get_num_procs();
    return bo_fewer(team, cpus > BO_SMALL_TEAM ? cpus : BO_SMALL_TEAM);
}

#endif
