/* A mean of finite values is finite, though their sum may overflow. Kernels pay nothing for that: the CPU's
   overflow flag tells of it, and a second pass then works in doubles that are scaled down. That pass replaces
   only the results that are not finite, so the others keep their bits. */
#ifndef BO_POOL_OVERFLOW_H
#define BO_POOL_OVERFLOW_H

#include "base/tensor.h"

#include <fenv.h>

/* Whether this thread's arithmetic has overflowed since it last asked. */
BO_INLINE bool bo_take_overflow(void)
{
    if (!fetestexcept(FE_OVERFLOW)) return false;
    feclearexcept(FE_OVERFLOW);
    return true;
}

/* By so much that no sum of them overflows. Those that are nodata stay so, and no other becomes it. */
void bo_scale_down(double *values, int64_t count, const bo_gaps *gaps);
/* Scales `means` back up, and puts in their place those of `earlier` that are finite. With `is_bounded`, a
   mean is known to lie between its values, so only rounding can take it out of range. */
void bo_restore_means(double *means, const double *earlier, int64_t count, bool is_bounded);

#endif
