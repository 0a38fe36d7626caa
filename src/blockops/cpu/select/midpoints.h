/* The last step of a median of floats. */
#ifndef BO_SELECT_MIDPOINTS_H
#define BO_SELECT_MIDPOINTS_H

#include "simd/elements.h"

/* Replaces `lower`, in whole vectors. Halving first would round tiny values, so it is only for huge ones. */
static void midpoints(void *lower, const void *upper, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vec a = load((element *)lower + i, LANES), b = load((const element *)upper + i, LANES),
                  sum = a + b;
        const mask is_finite = equal(sum - sum, splat(0));
        store((element *)lower + i, with_plain_nans(choose(is_finite, sum / 2, a / 2 + b / 2)), LANES);
    }
}

#endif
