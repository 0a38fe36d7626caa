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
#endif

/* threadpoolctl tells this module from others of the same file name by this symbol. */
__attribute__((visibility("default"))) const char blockops_kernels = 1;

static _Atomic int bo_requested_threads; /* 0 follows OpenMP */
static _Atomic int bo_default_cap;       /* of what OpenMP says; 0 takes it as it is */
static _Atomic bool bo_is_forked;

/* The team keeps its size even with fewer shares, as libgomp ends threads left out. */
static _Thread_local int bo_team_size = 1;

/* libgomp's threads do not survive a fork, and it waits for them for ever. */
static void bo_note_fork(void) { bo_is_forked = true; }
static inline void bo_watch_forks(void) { pthread_atfork(NULL, NULL, bo_note_fork); }

static inline int bo_thread_count(void)
{
    const int requested = bo_requested_threads, cap = bo_default_cap;
    if (bo_is_forked || !BO_OPENMP) return 1;
    if (requested) return requested;
    const int most = omp_get_max_threads(), cpus = cap ? omp_get_num_procs() : most;
    const int count = most < cpus ? most : cpus;
    return cap && cap < count ? cap : count;
}

static int32_t bo_threads_to_lend(void *context, double work)
{
    (void)context;
    return bo_team_size = bo_is_contended(work) ? 1 : bo_thread_count();
}

#endif
