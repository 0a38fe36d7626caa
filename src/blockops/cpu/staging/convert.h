/* Converts this type to floats. Float types convert to one another through float32. */
#ifndef BO_STAGING_CONVERT_H
#define BO_STAGING_CONVERT_H

#include "simd/elements.h"

typedef float singles __attribute__((vector_size(LANES * sizeof(float))));

/* All take whole vectors, so the buffers need room for `count` rounded up to BO_MAX_LANES. */
#if IS_FLOAT
static void to_float32(void *dst, const void *src, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const singles values = __builtin_convertvector(load((const element *)src + i, LANES), singles);
        memcpy((float *)dst + i, &values, sizeof values);
    }
}

static void from_float32(void *dst, const void *src, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        singles loaded;
        memcpy(&loaded, (const float *)src + i, sizeof loaded);
        const vec values = __builtin_convertvector(loaded, vec);
        store((element *)dst + i, with_plain_nans(values), LANES);
    }
}
#else
static void to_floats(void *dst, bool is_double, const void *src, bool is_signed, int64_t count)
{
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
    /* Narrow integers are loaded without their sign, and fit a signed lane either way. */
    const bool is_narrow = ELEMENT_BYTES < REAL_BYTES;
    const lane_int sign = is_narrow && is_signed ? (element)-1 / 2 + 1 : 0;
    for (int64_t i = 0; i < count; i += LANES) {
        const vec values = (load((const element *)src + i, LANES) ^ sign) - sign;
        if (is_double) {
            const doubles wide = is_narrow || is_signed ? __builtin_convertvector(values, doubles)
                                                        : __builtin_convertvector((uvec)values, doubles);
            memcpy((double *)dst + i, &wide, sizeof wide);
        } else {
            const singles narrow = is_narrow || is_signed ? __builtin_convertvector(values, singles)
                                                          : __builtin_convertvector((uvec)values, singles);
            memcpy((float *)dst + i, &narrow, sizeof narrow);
        }
    }
}
#endif

#endif
