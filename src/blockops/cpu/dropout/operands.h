/* A rule's tensors, with any strides, taken a stretch at a time in one memory order. */
#ifndef BO_DROPOUT_OPERANDS_H
#define BO_DROPOUT_OPERANDS_H

#include "dropout/job.h"
#include "staging/staging.h"

/* How a stretch of one tensor is reached. A tensor that is absent has no `memory` and is not staged. */
typedef struct {
    char *memory;   /* the contiguous tensor, or its pattern */
    int64_t period; /* of a broadcast tensor whose pattern, with a chunk to spare, is in `memory` */
    bool is_staged;
    bo_view view;
} bo_access;

enum { BO_X, BO_RESIDUAL, BO_ADDED_BIAS, BO_Y, BO_RULE_OPERANDS };

typedef struct {
    const bo_random_rule *rule;
    bo_order order;
    int64_t size, itemsize, pitches[BO_MAX_DIMS]; /* in elements, as if it were contiguous in that order */
    bool goes_by_chunks, stores_uncached;
    bo_access accesses[BO_RULE_OPERANDS];
    const bo_tensor *result; /* set if it goes through the stand-in */
    bo_temporary stand_in;
} bo_rule_operands;

/* The tensors are checked, and not empty. After a failure there is nothing to close. */
bo_status bo_open_rule(bo_rule_operands *operands, const bo_random_rule *rule, const bo_tensor *x,
                       const bo_tensor *y);
/* Delivers the result if `status` is BO_OK, and returns it. */
bo_status bo_close_rule(bo_status status, bo_rule_operands *operands, const bo_executor *executor);

/* Runs `kernel` on `count` elements from `first`. `ahead` is as in a bo_stretch. */
void bo_apply_to_stretch(const bo_rule_operands *operands, int64_t first, int64_t count, int64_t ahead,
                         bo_rule_kernel kernel, const void *draws, int64_t at);

#endif
