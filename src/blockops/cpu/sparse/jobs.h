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

enum { BO_MOST_TILED_TAPS = 4 };

/* Whole windows of one row of a block, of 2 to BO_MOST_TILED_TAPS taps and as long a stride. */
typedef struct {
    void *inputs, *outputs; /* in backward, their gradients */
    uint8_t *argmax;        /* may be NULL in forward */
    int64_t windows, features, taps;
    bool is_backward;
} bo_tiled_row;

#endif
