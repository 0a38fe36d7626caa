/* Lends XLA's thread pool to the library. A handler may itself be running on that pool, so it takes shares
   too, and waits only for those that another thread has begun. */
#ifndef BO_JAX_THREADS_H
#define BO_JAX_THREADS_H

#include "blockops.h"
#include "xla.h"

#include <stdatomic.h>
#include <stdlib.h>

/* XLA's threads sleep between tasks, and less work than this, in bytes moved, does not repay waking one. */
enum { WORK_PER_SHARE = 1 << 20, SHARES_PER_THREAD = 4, SPINS_BEFORE_SLEEP = 1 << 16 };

/* A helper may start after the call has returned, so whoever leaves last frees this. */
typedef struct {
    bo_task task;
    void *job;
    int32_t shares;
    atomic_int next, unfinished, members;
    PyThread_type_lock finished; /* needs no GIL, and exists on every system */
} team;

static bool has_failed(const xla_CallFrame *frame, xla_Error *error)
{
    if (error)
        frame->api->XLA_FFI_Error_Destroy(
            &(xla_Error_Destroy_Args){sizeof(xla_Error_Destroy_Args), NULL, error});
    return error;
}

static int64_t pool_size(const xla_CallFrame *frame)
{
    int64_t threads = 1;
    xla_ThreadPool_NumThreads_Args question = {sizeof question, NULL, frame->ctx, &threads};
    return has_failed(frame, frame->api->XLA_FFI_ThreadPool_NumThreads(&question)) ? 1 : threads;
}

/* A thread may come late, or be busy with another operation. Several shares a thread even that out. */
static int32_t count_shares(void *frame, double work)
{
    const double repaid = work / WORK_PER_SHARE;
    const int64_t threads = repaid < 2 ? 1 : pool_size(frame), most = threads * SHARES_PER_THREAD;
    return threads < 2 ? 1 : repaid < (double)most ? (int32_t)repaid : (int32_t)most;
}

static void take_shares(team *t)
{
    for (int32_t share; (share = atomic_fetch_add(&t->next, 1)) < t->shares;) {
        t->task(t->job, share);
        if (atomic_fetch_sub(&t->unfinished, 1) == 1) PyThread_release_lock(t->finished);
    }
}

static void leave(team *t)
{
    if (atomic_fetch_sub(&t->members, 1) > 1) return;
    PyThread_free_lock(t->finished);
    free(t);
}

static void help(void *t) { take_shares(t), leave(t); }

static void run_on_pool(void *context, int32_t shares, bo_task task, void *job)
{
    const xla_CallFrame *frame = context;
    team *t = malloc(sizeof *t);
    PyThread_type_lock finished = t ? PyThread_allocate_lock() : NULL;
    if (!finished) {
        for (int32_t share = 0; share < shares; share++) task(job, share);
        free(t);
        return;
    }
    const int64_t threads = pool_size(frame);
    const int32_t members = threads < shares ? (int32_t)threads : shares;
    *t = (team){task, job, shares, 0, shares, members, finished};
    PyThread_acquire_lock(finished, WAIT_LOCK);
    for (int32_t helper = 1; helper < members; helper++) {
        xla_ThreadPool_Schedule_Args request = {sizeof request, NULL, frame->ctx, help, t};
        if (has_failed(frame, frame->api->XLA_FFI_ThreadPool_Schedule(&request)))
            atomic_fetch_sub(&t->members, 1);
    }
    take_shares(t);
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP && atomic_load(&t->unfinished); spin++) continue;
    PyThread_acquire_lock(finished, WAIT_LOCK);
    PyThread_release_lock(finished);
    leave(t);
}

#endif
