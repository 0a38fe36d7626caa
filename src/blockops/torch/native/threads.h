/* Lends the library PyTorch's threads. */
#ifndef BO_TORCH_THREADS_H
#define BO_TORCH_THREADS_H

#include "blockops.h"
#include "shim.h"

static const bo_executor *own_limits;

/* Asking PyTorch first also applies its limit to a thread that has not yet run one of its operators. */
static int32_t count_threads(void *context, double work)
{
    uint32_t limit = 1;
    torch_get_num_threads(&limit);
    const int32_t ours = own_limits->threads(own_limits->context, work);
    return (void)context, ours < (int32_t)limit ? ours : (int32_t)limit;
}

typedef struct {
    bo_task task;
    void *job;
} region;

static void run_shares(int64_t begin, int64_t end, void *context)
{
    const region *shared = context;
    while (begin < end) shared->task(shared->job, (int32_t)begin++);
}

static void run_region(void *context, int32_t shares, bo_task task, void *job)
{
    (void)context, torch_parallel_for(0, shares, 1, run_shares, &(region){task, job});
}

/* A signal's handler has raised during this thread's call. */
static _Thread_local bool was_interrupted;

static bool is_interrupted(void *context)
{
    return (void)context, was_interrupted = own_limits->is_interrupted(own_limits->context);
}

static const bo_executor torch_threads = {NULL, count_threads, run_region, is_interrupted};
/* For PyTorch's own operators. No Python of ours stands above them to raise a handler's exception. */
static const bo_executor uninterrupted_threads = {NULL, count_threads, run_region, NULL};

#endif
