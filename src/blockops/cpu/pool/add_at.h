/* The gradient of max pooling from flat indices, which is all that PyTorch's own operators save. */
#ifndef BO_POOL_ADD_AT_H
#define BO_POOL_ADD_AT_H

#include "pool/scatter/sums.h"

/* Sums are cleared only a little ahead of the indices, so that they are still in cache when they are hit. */
enum { CLEARED_AHEAD = 2048, DECODED = 512 };

BO_INLINE void add_row_at(char *restrict sums, const bool is_long, const element *values,
                          const int64_t *indices, int64_t count, int64_t many, const int64_t inner)
{
    const int64_t ahead = bo_ceil_div(CLEARED_AHEAD, inner);
    const int64_t position = inner * sum_bytes(is_long);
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
                    memset(sums + cleared * position, 0, (size_t)((reach - cleared) * position));
                    cleared = reach;
                }
                add_to_sum(sums, is_long, index * (uint64_t)inner + (uint64_t)channel, terms[i]);
            }
            if (channel == inner) channel = 0;
        }
    }
    if (cleared < many) memset(sums + cleared * position, 0, (size_t)((many - cleared) * position));
}

/* One row of (few, inner) values into (many, inner). Sums wider than an element go to `scratch`. */
static void add_at(void *result, const void *values, const int64_t *indices, int64_t few, int64_t many,
                   int64_t inner, bool is_long, void *scratch)
{
    const bool is_widened = ELEMENT_BYTES < sum_bytes(is_long);
    char *sums = is_widened ? scratch : result;
    if (ELEMENT_BYTES < 8 && is_long) add_row_at(sums, true, values, indices, few * inner, many, inner);
    else if (inner == 1) add_row_at(sums, false, values, indices, few, many, 1);
    else add_row_at(sums, false, values, indices, few * inner, many, inner);
    if (is_widened) store_sums(result, sums, is_long, many * inner);
}

#endif
