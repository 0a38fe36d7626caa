/* What the dropout functions hand to their kernels. */
#ifndef BO_DROPOUT_JOB_H
#define BO_DROPOUT_JOB_H

#include "random/stream.h"

/* Contiguous elements of each operand. `residual` and `bias` may be NULL. */
typedef struct {
    const bo_rule *rule;
    const void *x, *residual, *bias;
    void *out;
    bool stores_uncached; /* allowed, if `out` is of the compute type and on a cache line */
} bo_stretch;

typedef void (*bo_apply_kernel)(const bo_stretch *stretch, int64_t count, const uint64_t *bits);

/* A string of bits seen as an array in the data's memory order, broadcast or permuted. */
typedef struct {
    const uint64_t *bits; /* with one spare word at the end */
    bo_steps steps;       /* two or more, in bits */
    /* Set by plan_view. */
    int64_t tile[BO_MAX_DIMS], tiles;
    int row_axis; /* the only axis but the last that a tile spans, or -1 for a tile that goes by cells */
} bo_bit_view;

#endif
