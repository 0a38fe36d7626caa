/* What the kernels of sparse blocks are given. */
#ifndef BO_SPARSE_JOBS_H
#define BO_SPARSE_JOBS_H

#include "base/common.h"

/* One block's part of bo_sum_block_rows. */
typedef struct {
    const void *values;
    void *totals;
    double *absent;
    int64_t rows, pitch;
    bool finds_absent; /* from the totals; or else the totals from it */
} bo_columns;

#endif
