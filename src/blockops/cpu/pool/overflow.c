#include "pool/overflow.h"

#include <float.h>
#include <math.h>

/* More than any window has taps. */
#define SCALE 0x1p64

void bo_scale_down(double *values, int64_t count, const bo_gaps *gaps)
{
    const double nodata = gaps->has_nodata ? gaps->nodata : NAN;
    for (int64_t i = 0; i < count; i++) {
        const double scaled = values[i] * (1 / SCALE);
        if (values[i] != nodata) values[i] = scaled == nodata ? nextafter(scaled, values[i]) : scaled;
    }
}

void bo_restore_means(double *means, const double *earlier, int64_t count, bool is_bounded)
{
    for (int64_t i = 0; i < count; i++) {
        const double mean = means[i] * SCALE;
        if (isfinite(earlier[i])) means[i] = earlier[i];
        else means[i] = is_bounded && isfinite(means[i]) && isinf(mean) ? copysign(DBL_MAX, mean) : mean;
    }
}
