/* The arithmetic of DropBlock where neighbours in memory belong to different samples. */
#ifndef BO_DROP_BLOCK_APPLY_H
#define BO_DROP_BLOCK_APPLY_H

#include "drop_block/job.h"
#include "random/stream.h"
#include "simd/elements.h"

/* The scales of `count` elements from `first`. It writes up to a vector more. */
BO_INLINE void spread_scales(const bo_sample_scales *samples, int64_t first, int64_t count, real *each)
{
    const real *scales = samples->scales;
    const int64_t pitch = samples->pitch, sample_count = samples->count;
    int64_t sample = first / pitch % sample_count;
    for (int64_t at = 0; pitch == 1 && at < count; sample = 0) {
        const int64_t length = bo_min(count - at, sample_count - sample);
        for (int64_t i = 0; i < length; i += LANES)
            store_reals(each + at + i, load_reals(scales + sample + i));
        at += length;
    }
    for (int64_t at = 0, end = pitch - first % pitch; pitch > 1 && at < count; at = end, end += pitch) {
        for (; at < bo_min(end, count); at += LANES) store_reals(each + at, splat(scales[sample]));
        if (++sample == sample_count) sample = 0;
    }
}

/* For a chunk at most. */
static void apply_scales(void *untyped_out, const void *untyped_x, int64_t first, int64_t count,
                         const uint64_t *bits, const bo_sample_scales *samples)
{
    _Alignas(BO_CACHE_LINE) real each[BO_MASK_CHUNK + LANES];
    element *out = untyped_out;
    const element *x = untyped_x;
    spread_scales(samples, first, count, each);
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t lanes = bo_min(LANES, count - i);
        const vec scaled = load(x + i, lanes) * load_reals(each + i);
        store(out + i, zero_unless(mask_from_bits((const uint8_t *)bits, i / LANES), scaled), lanes);
    }
}

#endif
