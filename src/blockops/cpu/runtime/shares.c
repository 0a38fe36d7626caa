#include "runtime/shares.h"

typedef struct {
    bo_worker worker;
    void *job;
    int64_t units;
    int32_t shares;
} division;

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

static void run_share(void *untyped, int32_t share)
{
    const division *d = untyped;
    d->worker(d->job, share_start(d, share), share_start(d, share + 1), share);
}

void bo_run_shares(const bo_executor *executor, int32_t shares, int64_t units, bo_worker worker, void *job)
{
    if (units == 0) return;
    if (shares == 1) worker(job, 0, units, 0);
    else
        executor->parallel_for(executor->context, shares, run_share, &(division){worker, job, units, shares});
}

void bo_run(const bo_executor *executor, double work, int64_t units, bo_worker worker, void *job)
{
    bo_run_shares(executor, bo_shares_for(bo_threads_for(executor, work), work, units), units, worker, job);
}
