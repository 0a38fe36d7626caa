/* The checks that the pooling functions share. */
#ifndef BO_POOL_CHECKS_H
#define BO_POOL_CHECKS_H

#include "base/tensor.h"
#include "pool/problem.h"

bo_status bo_check_pooling(const bo_pooling *pooling, bool is_double);
bo_status bo_check_argmax(const bo_geometry *geometry, const bo_tensor *argmax);
/* Checks a forward call's dtypes, and sets all of `problem` but its shape. */
bo_status bo_start_problem(bo_problem *problem, const bo_pooling *pooling, bo_masked x, bo_masked y,
                           const bo_tensor *argmax);
/* For a variance whose axes are set. Over long windows, rounding would build up in float32, and narrow
   integers would overflow their sums. */
void bo_widen_long_variance(bo_problem *problem);

#endif
