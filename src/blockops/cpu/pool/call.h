/* The tensors of one pass. */
#ifndef BO_POOL_CALL_H
#define BO_POOL_CALL_H

#include "pool/problem.h"
#include "staging/staging.h"

/* With their axes in `order`, the tensors reshape to the problem's. Those that it has no use for are NULL.
   Floats are converted where the problem has another dtype than a tensor. */
typedef struct {
    const bo_tensor *tensors[BO_ARRAYS];
    const bo_order *order;
    const bo_executor *executor;
    /* For overflow.h, and set by bo_run_problem: where a mean's shares tell of an overflow, and whether this
       is the second pass. */
    _Atomic bool *has_overflowed;
    bool mends_overflow;
} bo_pool_call;

#endif
