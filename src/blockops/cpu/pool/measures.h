/* The sizes of a plan by which its method is chosen. They are doubles, as their products may be huge. */
#ifndef BO_POOL_MEASURES_H
#define BO_POOL_MEASURES_H

#include "pool/plan.h"

BO_INLINE double positions(const int64_t shape[BO_POOL_DIMS])
{
    return (double)shape[BO_DEPTH] * (double)shape[BO_HEIGHT] * (double)shape[BO_WIDTH];
}

BO_INLINE double taps_read(const bo_plan *plan)
{
    return (double)plan->most_taps[0] * (double)plan->most_taps[1] * (double)plan->most_taps[2];
}

/* How many windows an input lies in. */
BO_INLINE double overlap_of(const bo_plan *plan)
{
    return positions(plan->dst_shape) * taps_read(plan) / positions(plan->src_shape);
}

BO_INLINE bool is_sequence(const bo_plan *plan)
{
    return plan->axes[0].size * plan->axes[0].outputs * plan->axes[1].size * plan->axes[1].outputs == 1;
}

#endif
