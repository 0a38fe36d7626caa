/* Converts between this float type and float32, through which every other conversion goes. */
#ifndef BO_STAGING_CONVERT_H
#define BO_STAGING_CONVERT_H

#include "simd/elements.h"

typedef float singles __attribute__((vector_size(LANES * sizeof(float))));

/* Both take whole vectors, so the buffers need room for `count` rounded up to BO_MAX_LANES. */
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

#endif
