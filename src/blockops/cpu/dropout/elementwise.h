/* The sink that applies a rule to tensors of any strides, a chunk at a time. */
#ifndef BO_DROPOUT_ELEMENTWISE_H
#define BO_DROPOUT_ELEMENTWISE_H

#include "runtime/kernels.h"
#include "staging/staging.h"

/* How a chunk of one tensor is reached. A tensor that is absent has no `memory` and is not staged. */
typedef struct {
    char *memory;   /* the contiguous tensor, or its pattern */
    int64_t period; /* of a broadcast tensor whose pattern, with a chunk to spare, is in `memory` */
    bool is_staged;
    void *temporary;
    bo_view view;
} bo_access;

typedef struct {
    bo_bit_sink sink;
    const bo_kernels *kernels;
    const bo_rule *rule;
    bo_apply_kernel apply;
    bo_order order;
    int64_t size;
    bool goes_by_chunks;
    bo_access x, residual, bias, y, kept;
} bo_elementwise;

/* Checks the tensors. With no `rule`, there is only `kept`. After a failure there is nothing to close. */
bo_status bo_open_elementwise(bo_elementwise *job, const bo_rule *rule, const bo_tensor *x,
                              const bo_tensor *y, const bo_tensor *kept);
BO_INLINE bool bo_has_temporary_result(const bo_elementwise *job)
{
    return job->y.temporary || job->kept.temporary;
}
/* Delivers the results if `status` is BO_OK, and returns it. */
bo_status bo_close_elementwise(bo_status status, bo_elementwise *job);

#endif
