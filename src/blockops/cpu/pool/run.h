/* Runs a problem on tensors of any strides: where they lie if kernels can, and else a tile at a time. */
#ifndef BO_POOL_RUN_H
#define BO_POOL_RUN_H

#include "pool/plan.h"
#include "staging/staging.h"

/* The arrays of a bo_pass. Those before BO_INPUT have the shape of the source. */
enum { BO_SRC, BO_EXTRAS, BO_INPUT, BO_DST, BO_ARGMAX, BO_ARRAYS };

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

const bo_reduction_kernels *bo_kernels_for(bo_dtype dtype, bo_reduction reduction);
/* Checks a forward call's dtypes, and sets all of `problem` but its shape. */
bo_status bo_start_problem(bo_problem *problem, const bo_pooling *pooling, const bo_tensor *x,
                           const bo_tensor *y, const bo_tensor *argmax);
bo_status bo_run_problem(const bo_problem *problem, bo_pool_call call);
/* As that, for the gradient of Lp. It works out the extras itself. */
bo_status bo_run_lp_backward(const bo_problem *problem, bo_pool_call call);

/* The scratch of every share, and after it what they all see. */
char *bo_allocate_scratch(const bo_plan *plan, int64_t share_bytes, int32_t shares, char **shared);

/* The part of bo_run_problem that is in staged.c. `views` has one for each of the call's tensors. */
bo_status bo_run_staged(const bo_plan *plan, const bo_pool_call *call, const bo_view views[BO_ARRAYS]);

#endif
