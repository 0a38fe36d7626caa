#include "runtime/shares.h"
#include "base/status.h"
#include "runtime/float_mode.h"

#include <stdatomic.h>

/* A few milliseconds. */
#define SLICE_WORK 0x1p26

typedef struct {
    const bo_executor *executor;
    bo_worker worker;
    void *job;
    int64_t units;
    int32_t shares;
    double unit_work; /* 0 leaves shares whole */
    _Atomic bool is_stopped;
} division;

typedef struct {
    division *division;
    double unasked_work;
} progress;

/* That of the share which this thread is running. */
static _Thread_local progress *running;

int32_t bo_threads_for(const bo_executor *executor, double work)
{
    if (!executor || work < 2 * (double)bo_get_setting(BO_WORK_PER_SHARE)) return 1;
    return (int32_t)bo_max(1, executor->threads(executor->context, work));
}

int32_t bo_shares_for(int32_t threads, double work, int64_t units)
{
    if (threads == 1) return 1;
    const double repaid = work / (double)bo_get_setting(BO_WORK_PER_SHARE);
    return (int32_t)bo_max(1, bo_min(units, repaid < threads ? (int64_t)repaid : threads));
}

static int64_t share_start(const division *d, int64_t share)
{
    return d->units / d->shares * share + d->units % d->shares * share / d->shares;
}

bool bo_should_stop(double work)
{
    progress *share = running;
    if (!share) return false;
    division *d = share->division;
    if (!d->is_stopped && (share->unasked_work += work) >= SLICE_WORK) {
        const bo_executor *executor = d->executor;
        share->unasked_work = 0;
        if (executor && executor->is_interrupted && executor->is_interrupted(executor->context))
            d->is_stopped = true;
    }
    return d->is_stopped;
}

static void work_in_slices(const division *d, int64_t begin, int64_t end, int32_t share)
{
    const int64_t slice = (int64_t)(SLICE_WORK / d->unit_work) + 1;
    for (; begin < end && !bo_should_stop(SLICE_WORK); begin += slice)
        d->worker(d->job, begin, bo_min(begin + slice, end), share);
}

static void run_range(division *d, int64_t begin, int64_t end, int32_t share)
{
    /* A signal's handler may call the library while the executor is being asked. */
    progress own = {d, 0}, *const outer = running;
    const bo_float_mode mode = bo_enter_default_mode();
    running = &own;
    if (d->unit_work > 0) work_in_slices(d, begin, end, share);
    else d->worker(d->job, begin, end, share);
    running = outer;
    bo_leave_default_mode(mode);
}

static void run_share(void *d, int32_t share)
{
    run_range(d, share_start(d, share), share_start(d, share + 1), share);
}

static bool run_division(division *d)
{
    bo_thread_trace.shares = (int32_t)bo_max(bo_thread_trace.shares, d->shares);
    if (d->units == 0) return true;
    if (d->shares == 1) run_range(d, 0, d->units, 0);
    else d->executor->parallel_for(d->executor->context, d->shares, run_share, d);
    return !d->is_stopped;
}

bool bo_run_shares(const bo_executor *executor, int32_t shares, int64_t units, bo_worker worker, void *job)
{
    return run_division(&(division){executor, worker, job, units, shares, 0, false});
}

void bo_run_slices(const bo_executor *executor, int32_t shares, double work, int64_t units, bo_worker worker,
                   void *job)
{
    const double unit_work = work > SLICE_WORK && units ? work / (double)units : 0;
    run_division(&(division){executor, worker, job, units, shares, unit_work, false});
}

void bo_run(const bo_executor *executor, double work, int64_t units, bo_worker worker, void *job)
{
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, units);
    bo_run_slices(executor, shares, work, units, worker, job);
}
