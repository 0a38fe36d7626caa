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

/* Between any two float types. Both buffers need room for `count` rounded up to BO_MAX_LANES. */
void bo_convert_floats(void *dst, bo_dtype to, const void *src, bo_dtype from, int64_t count);

/* By so much that no sum of them overflows. */
void bo_scale_down(double *values, int64_t count);
/* Scales `means` back up, and puts in their place those of `earlier` that are finite. With `is_bounded`, a
   mean is known to lie between its values, so only rounding can take it out of range. */
void bo_restore_means(double *means, const double *earlier, int64_t count, bool is_bounded);

#endif
