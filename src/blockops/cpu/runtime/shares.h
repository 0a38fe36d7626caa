/* Cuts work into shares, and hands them to the caller's executor. Work is counted in bytes moved, or
   their equivalent in arithmetic. */
#ifndef BO_RUNTIME_SHARES_H
#define BO_RUNTIME_SHARES_H

#include "base/common.h"

/* Does units `begin` to `end` of a job. Scratch goes by share, as shares may run on any thread. */
typedef void (*bo_worker)(void *job, int64_t begin, int64_t end, int32_t share);

int32_t bo_threads_for(const bo_executor *executor, double work);
int32_t bo_shares_for(int32_t threads, double work, int64_t units);
/* Calls `worker` once a share, in the default floating-point mode. Returns false if it was interrupted. */
bool bo_run_shares(const bo_executor *executor, int32_t shares, int64_t units, bo_worker worker, void *job);
/* The same, but a long share goes to `worker` in slices, between which it can be interrupted. */
void bo_run_slices(const bo_executor *executor, int32_t shares, double work, int64_t units, bo_worker worker,
                   void *job);
/* All three steps, for a job that needs no scratch. */
void bo_run(const bo_executor *executor, double work, int64_t units, bo_worker worker, void *job);

/* For a worker whose single unit may take long. It tells of the work that it is about to do, and leaves the
   rest undone if the call is interrupted. */
bool bo_should_stop(double work);

#endif
