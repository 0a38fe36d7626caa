/* Keeps to one team of OpenMP threads in a process, as two teams that spin in turn slow each other.

   A Linux wheel bundles libgomp under a name of its own, and PyTorch loads its copy with RTLD_GLOBAL. If
   PyTorch is imported first, the loader binds our `prange` to that copy. If it comes later, we find the copy
   here and run our regions on it. */
#ifndef BO_NATIVE_OPENMP_THREADS_H
#define BO_NATIVE_OPENMP_THREADS_H

#include "cpu/blockops.h"
#include "native/contention.h"

#ifdef _OPENMP
#include <omp.h>
#define BO_OPENMP _OPENMP
#else
#define BO_OPENMP 0
static inline int omp_get_max_threads(void) { return 1; }
static inline int omp_get_num_procs(void) { return 1; }
static inline int omp_get_thread_limit(void) { return 1; }
#endif

typedef struct {
    /* GCC compiles a parallel region into a call of this. LLVM's and Intel's runtimes have it too. */
    void (*GOMP_parallel)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
    int (*omp_get_max_threads)(void), (*omp_get_num_threads)(void), (*omp_get_thread_num)(void);
} bo_openmp_runtime;

/* All NULL unless the process has a global runtime that we are not bound to. Each thread looks for itself,
   so none needs a lock. */
static _Thread_local bo_openmp_runtime bo_other_runtime;

#if BO_OPENMP && defined(__linux__)

#include <dlfcn.h>

/* A search takes some microseconds, and importing PyTorch far longer than this. */
#define BO_SECONDS_BETWEEN_SEARCHES 0.01

/* dl_iterate_phdr would tell more cheaply that nothing new is loaded, but it can deadlock: threadpoolctl
   holds its lock while waiting for the GIL, which our caller may have. */
static inline void bo_look_for_other_runtime(void)
{
    static _Thread_local double next_search;
    if (bo_other_runtime.GOMP_parallel || bo_seconds() < next_search) return;
    next_search = bo_seconds() + BO_SECONDS_BETWEEN_SEARCHES;
    void *const first = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
    Dl_info owner;
    if (first == (void *)omp_get_max_threads || !dladdr(first, &owner)) return;
    /* All four must come from one library. It is never closed, so they stay valid. */
    void *const library = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    const bo_openmp_runtime found = {dlsym(library, "GOMP_parallel"), first,
                                     dlsym(library, "omp_get_num_threads"),
                                     dlsym(library, "omp_get_thread_num")};
    if (found.GOMP_parallel && found.omp_get_num_threads && found.omp_get_thread_num)
        bo_other_runtime = found;
}

#else
static inline void bo_look_for_other_runtime(void) {}
#endif

/* How many threads another library's region would have, if the calling thread started it. */
static inline int bo_usual_team(void)
{
    return bo_other_runtime.GOMP_parallel ? bo_other_runtime.omp_get_max_threads() : omp_get_max_threads();
}

typedef struct {
    bo_openmp_runtime runtime;
    int32_t shares;
    bo_task task;
    void *job;
} bo_region;

static void bo_run_own_shares(void *argument)
{
    const bo_region *region = argument;
    const int threads = region->runtime.omp_get_num_threads();
    for (int32_t share = region->runtime.omp_get_thread_num(); share < region->shares; share += threads)
        region->task(region->job, share);
}

/* Deals out the shares as our `prange` does. Returns false, with none run, if there is no other runtime. */
static inline bool bo_run_on_other_runtime(int threads, int32_t shares, bo_task task, void *job)
{
    bo_region region = {bo_other_runtime, shares, task, job};
    if (!region.runtime.GOMP_parallel) return false;
    region.runtime.GOMP_parallel(bo_run_own_shares, &region, (unsigned)threads, 0);
    return true;
}

#endif
