#include "pool/overflow.h"
#include "runtime/kernels.h"

#include <float.h>
#include <math.h>

/* More than any window has taps. */
#define SCALE 0x1p64

enum { CONVERTED_AT_ONCE = 1024 };

void bo_convert_floats(void *dst, bo_dtype to, const void *src, bo_dtype from, int64_t count)
{
    const bo_typed_kernels *const *typed = bo_current_kernels()->typed;
    if (to == from) memmove(dst, src, (size_t)(count * bo_itemsize(to)));
    else if (to == BO_FLOAT32) typed[from]->to_float32(dst, src, count);
    else if (from == BO_FLOAT32) typed[to]->from_float32(dst, src, count);
    else
        for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
            float singles[CONVERTED_AT_ONCE];
            const int64_t part = bo_min(CONVERTED_AT_ONCE, count - done);
            typed[from]->to_float32(singles, (const char *)src + done * bo_itemsize(from), part);
            typed[to]->from_float32((char *)dst + done * bo_itemsize(to), singles, part);
        }
}

void bo_scale_down(double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) values[i] *= 1 / SCALE;
}

void bo_restore_means(double *means, const double *earlier, int64_t count, bool is_bounded)
{
    for (int64_t i = 0; i < count; i++) {
        const double mean = means[i] * SCALE;
        if (isfinite(earlier[i])) means[i] = earlier[i];
        else means[i] = is_bounded && isfinite(means[i]) && isinf(mean) ? copysign(DBL_MAX, mean) : mean;
    }
}
