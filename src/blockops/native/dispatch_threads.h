/* The executor of macOS, which runs shares on the system's own thread pool. macOS has no OpenMP runtime, and
   one that we brought could crash beside PyTorch's. The checks also set BO_DISPATCH on Linux. */
#ifndef BO_NATIVE_DISPATCH_THREADS_H
#define BO_NATIVE_DISPATCH_THREADS_H

#include "cpu/blockops.h"

#ifdef __APPLE__

#include <sys/sysctl.h>
#include <unistd.h>

#define BO_DISPATCH 1

/* Only exec sets this flag, and a fork does not inherit it. */
static inline bool bo_is_forked_on_macos(void)
{
    int question[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID, getpid()};
    struct kinfo_proc answer;
    size_t size = sizeof answer;
    return !sysctl(question, 4, &answer, &size, NULL, 0) && size && !(answer.kp_proc.p_flag & P_EXEC);
}

#else
static inline bool bo_is_forked_on_macos(void) { return false; }
#endif

#ifdef BO_DISPATCH

#include <dispatch/dispatch.h>
#include <unistd.h>

typedef struct {
    bo_task task;
    void *job;
} bo_dispatched_job;

static void bo_run_dispatched_share(void *context, size_t share)
{
    const bo_dispatched_job *dispatched = context;
    dispatched->task(dispatched->job, (int32_t)share);
}

/* It takes at most a thread a share, the caller's among them, and returns when every share is done. */
static void bo_dispatch_shares(void *context, int32_t shares, bo_task task, void *job)
{
    (void)context;
    bo_dispatched_job dispatched = {task, job};
    dispatch_apply_f((size_t)shares, DISPATCH_APPLY_AUTO, &dispatched, bo_run_dispatched_share);
}

static inline int bo_dispatch_cpus(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }

#else
#define BO_DISPATCH 0
#define bo_dispatch_shares NULL
static inline int bo_dispatch_cpus(void) { return 1; }
#endif

#endif
