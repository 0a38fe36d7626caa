/* Flat indices from an argmax of one byte, where they fit 32 bits. */
#ifndef BO_POOL_INDEX_TAPS_H
#define BO_POOL_INDEX_TAPS_H

#include "simd/elements.h"

BO_INLINE void store_indices(int64_t *indices, ivec narrow, int64_t lanes)
{
    enum { HALF = LANES / 2 };
    store_lanes(indices, widen_lanes((bytes)narrow, 4, 8), 2 * bo_min(lanes, HALF), 4);
    if (lanes <= HALF) return;
    const vec upper = shuffle((vec)narrow, lane_numbers() | HALF);
    store_lanes(indices + HALF, widen_lanes((bytes)upper, 4, 8), 2 * (lanes - HALF), 4);
}

/* `offsets` has 256 entries, of which `tap_count` are in use. Each of `starts` serves `inner` elements. */
static void index_taps(int64_t *indices, const uint8_t *taps, const int32_t *offsets, int64_t tap_count,
                       const int32_t *starts, int64_t count, int64_t inner)
{
    const vec low = (vec)load_ints(offsets), high = (vec)load_ints(offsets + LANES);
    const int64_t runs = inner == 1 ? 1 : count, length = inner == 1 ? count : inner;
    for (int64_t run = 0; run < runs; run++, indices += length, taps += length)
        for (int64_t i = 0; i < length; i += LANES) {
            const int64_t lanes = bo_min(LANES, length - i);
            const ivec tap = (ivec)widen_lanes(load_lanes(taps + i, lanes, 1), 1, 4);
            const ivec offset = HAS_PERMUTE && tap_count <= 2 * LANES ? (ivec)permute(low, high, tap)
                                                                      : (ivec)gather(offsets, tap, 4);
            const ivec start = inner == 1 ? (ivec)load_lanes(starts + i, lanes, 4) : int_splat(starts[run]);
            store_indices(indices + i, (ivec)((uvec)offset + (uvec)start), lanes);
        }
}

#endif
