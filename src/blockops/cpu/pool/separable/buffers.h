/* The size of the separable method's buffers, in elements. */
#ifndef BO_POOL_SEPARABLE_BUFFERS_H
#define BO_POOL_SEPARABLE_BUFFERS_H

#include "pool/windows.h"

enum { BO_BUFFERS = 3, BO_BUFFER_VECTORS = 4, BO_SMALL_BUFFER = 4 << 10, BO_LARGE_BUFFER = 64 << 10 };

/* Up to so many taps along an axis are added one by one, which is the order of the direct method. */
enum { BO_CHAINED_SUM_TAPS = 16 };

/* Positions along an axis of a buffer, for a tile of `results` positions. */
BO_INLINE int64_t buffer_extent(const bo_plan *plan, int axis, int64_t results)
{
    return (results - 1) * (plan->is_backward ? 1 : plan->axes[axis].stride) +
           window_extent(&plan->axes[axis]);
}

BO_INLINE double buffer_volume(const bo_plan *plan, const int64_t tile[BO_POOL_DIMS])
{
    double volume = (double)tile[BO_INNER];
    for (int i = 0; i < 3; i++) volume *= (double)buffer_extent(plan, i, tile[BO_DEPTH + i]);
    return volume;
}

BO_INLINE int64_t buffer_capacity(const bo_plan *plan)
{
    return bo_round_up((int64_t)buffer_volume(plan, plan->tile), BO_MAX_LANES) +
           (BO_BUFFER_VECTORS + 1) * BO_MAX_LANES;
}

/* The tile of one image. It decides the order of sums, so it depends on the geometry alone. */
void bo_separable_tile(const bo_plan *plan, int64_t tile[BO_POOL_DIMS]);

#endif
