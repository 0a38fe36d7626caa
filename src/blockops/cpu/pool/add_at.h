/* The gradient of max pooling from flat indices, which is all that PyTorch's own operators save. */
#ifndef BO_POOL_ADD_AT_H
#define BO_POOL_ADD_AT_H

#include "simd/elements.h"

/* Sums are cleared only a little ahead of the indices, so that they are still in cache when they are hit. */
enum { CLEARED_AHEAD = 2048, DECODED = 512 };

BO_INLINE void add_row_at(real *restrict sums, const element *values, const int64_t *indices, int64_t count,
                          int64_t many, const int64_t inner)
{
    const int64_t ahead = bo_ceil_div(CLEARED_AHEAD, inner);
    int64_t cleared = 0, channel = 0;
    for (int64_t first = 0; first < count; first += DECODED) {
        const int64_t length = bo_min(DECODED, count - first);
        real decoded[DECODED];
        for (int64_t i = 0; ELEMENT_BYTES < REAL_BYTES && i < length; i += LANES)
            store_reals(decoded + i, load(values + first + i, bo_min(LANES, length - i)));
        const real *terms = ELEMENT_BYTES < REAL_BYTES ? decoded : (const real *)values + first;
        for (int64_t i = 0; i < length;) {
            const int64_t end = inner == 1 ? length : bo_min(length, i + inner - channel);
            for (; i < end; i++, channel += inner != 1) {
                const uint64_t index = (uint64_t)indices[first + i];
                if (BO_RARELY(index >= (uint64_t)cleared)) {
                    if (index >= (uint64_t)many) continue;
                    const int64_t reach = bo_min(many, (int64_t)index + ahead);
                    memset(sums + cleared * inner, 0, (size_t)((reach - cleared) * inner) * REAL_BYTES);
                    cleared = reach;
                }
                sums[(int64_t)index * inner + channel] += terms[i];
            }
            if (channel == inner) channel = 0;
        }
    }
    if (cleared < many) memset(sums + cleared * inner, 0, (size_t)((many - cleared) * inner) * REAL_BYTES);
}

/* One row of (few, inner) values into (many, inner). A 16-bit type sums in `scratch`, which is that large. */
static void add_at(void *result, const void *values, const int64_t *indices, int64_t few, int64_t many,
                   int64_t inner, void *scratch)
{
    real *sums = ELEMENT_BYTES < REAL_BYTES ? scratch : result;
    if (inner == 1) add_row_at(sums, values, indices, few, many, 1);
    else add_row_at(sums, values, indices, few * inner, many, inner);
    for (int64_t i = 0; ELEMENT_BYTES < REAL_BYTES && i < many * inner; i += LANES) {
        const int64_t lanes = bo_min(LANES, many * inner - i);
        store((element *)result + i, (vec)load_lanes(sums + i, lanes, REAL_BYTES), lanes);
    }
}

#endif
