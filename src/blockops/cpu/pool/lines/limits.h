/* What planning needs to know of the lines method. */
#ifndef BO_POOL_LINES_LIMITS_H
#define BO_POOL_LINES_LIMITS_H

#include "pool/windows.h"

enum { BO_LINE_BYTES = 8 << 10, BO_TALL_LINE_BYTES = 2 << 10, BO_LINE_SPARE = 512, BO_LINE_MOST_TAPS = 256 };
enum { BO_COLUMNS_LINE, BO_WINDOWS_LINE, BO_PICKED_LINE, BO_PREFIX_LINE, BO_SUFFIX_LINES };

/* A sum has lanes twice as wide as its elements, with room for so many taps. */
BO_INLINE int64_t line_sum_taps(const bo_plan *plan) { return plan->itemsize == 1 ? 1 << 8 : 1 << 14; }

BO_INLINE int64_t position_bytes(const bo_plan *plan)
{
    return plan->inner * plan->itemsize * (plan->traits.is_sum ? 2 : 1);
}

/* Whether windows share so many rows that it pays to keep what those come to. */
BO_INLINE bool is_tall(const bo_plan *plan)
{
    return plan->axes[1].dilation == 1 && plan->most_taps[1] / 8 >= plan->axes[1].stride;
}

BO_INLINE int64_t line_count(const bo_plan *plan)
{
    return BO_SUFFIX_LINES + (is_tall(plan) ? plan->most_taps[1] : 0);
}

BO_INLINE int64_t line_bytes(const bo_plan *plan)
{
    const int64_t window = window_extent(&plan->axes[2]) * position_bytes(plan);
    return is_tall(plan) ? bo_min(BO_LINE_BYTES, BO_TALL_LINE_BYTES + 2 * window) : BO_LINE_BYTES;
}

BO_INLINE int64_t line_pitch(const bo_plan *plan)
{
    return (line_bytes(plan) + BO_LINE_SPARE + BO_CACHE_LINE - 1) & -BO_CACHE_LINE;
}

#endif
