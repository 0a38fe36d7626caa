/* Turns a problem into a plan. */
#ifndef BO_POOL_PLANNER_H
#define BO_POOL_PLANNER_H

#include "pool/plan.h"

const bo_reduction_kernels *bo_kernels_for(bo_dtype dtype, bo_reduction reduction);

/* For windows of up to `most_taps`, which with `has_one_divisor` all have that many. Returns their reducer.
 */
const bo_reducer *bo_set_arithmetic(bo_arithmetic *arithmetic, const bo_problem *problem, int64_t most_taps,
                                    bool has_one_divisor);

/* What decides the order of a sum depends on one image's windows and layout alone, never on the batch, the
   threads or the CPU. `access` is NULL for contiguous arrays. */
void bo_make_plan(bo_plan *plan, const bo_problem *problem, const bo_access *access,
                  const bo_executor *executor);

/* The scratch of every share, and after it what they all see. */
char *bo_allocate_scratch(const bo_plan *plan, int64_t share_bytes, int32_t shares, char **shared);

/* Whether a pass over so many bytes should prefetch. */
bool bo_is_out_of_cache(double bytes, int32_t threads, bool is_backward);

#endif
