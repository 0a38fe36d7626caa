/* The arithmetic of DropBlock where neighbours in memory belong to different samples. */
#ifndef BO_DROP_BLOCK_APPLY_H
#define BO_DROP_BLOCK_APPLY_H

#include "simd/elements.h"

/* `scales` has one of the compute type for each element. */
static void apply_scales(void *untyped_out, const void *untyped_x, int64_t count, const uint64_t *bits,
                         const void *scales)
{
    element *out = untyped_out;
    const element *x = untyped_x;
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t lanes = bo_min(LANES, count - i);
        const vec scaled = load(x + i, lanes) * (vec)load_lanes((const real *)scales + i, lanes, REAL_BYTES);
        store(out + i, zero_unless(mask_from_bits((const uint8_t *)bits, i / LANES), scaled), lanes);
    }
}

#endif
