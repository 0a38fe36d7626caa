/* What planning needs to know of the scatter method. */
#ifndef BO_POOL_SCATTER_LIMITS_H
#define BO_POOL_SCATTER_LIMITS_H

#include "pool/plan.h"

enum {
    BO_SCATTER_TILE = 128 << 10,     /* elements */
    BO_SCATTER_IMAGES = 8,           /* taken together if there is one channel, so that additions overlap */
    BO_SCATTER_MOST_REACH = 1 << 28, /* of offsets that lanes work out */
};

BO_INLINE bool scatters_long_sums(const bo_plan *plan)
{
    return plan->itemsize < 8 &&
           plan->most_taps[0] * plan->most_taps[1] * plan->most_taps[2] > BO_SHORT_COVER;
}

#endif
