/* Compiled once for each instruction set (BO_ISA) and dtype (BO_DTYPE). */
#include "kernels.h"
#include "pool/dense.h"
#include "pool/runs.h"
#include "pool/sweepers.h"
#if IS_FLOAT
#include "add_rows.h"
#include "mask/apply.h"
#include "pool/scatter.h"
#endif

static void pool(const bo_pool *job, int64_t begin, int64_t end, void *scratch)
{
    if (job->method == BO_DIRECT) bo_pool_direct(job, sweeper_for(job), begin, end, scratch);
    if (job->streams) finish_streaming();
    if (job->method == BO_RUNS) pool_runs(job, begin, end);
    if (job->method == BO_DENSE) pool_dense(job, begin, end, scratch);
#if IS_FLOAT
    if (job->method == BO_SCATTER) pool_scatter(job, begin, end, scratch);
#endif
}

const bo_typed_kernels BO_PASTE(BO_PASTE(bo, BO_ISA), BO_DTYPE) = {
#if IS_FLOAT
    .apply_bits = apply_bits,
    .add_rows = add_rows,
#endif
    .pool = pool,
};
