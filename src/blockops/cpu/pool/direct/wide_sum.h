/* The sum of a long window over many channels, as in a global average of channels-last memory. It adds
   in the order of window.h, but keeps the sums in a buffer so that it reads the input front to back. */
#ifndef BO_POOL_DIRECT_WIDE_SUM_H
#define BO_POOL_DIRECT_WIDE_SUM_H

#include "pool/direct/window.h"

enum { WIDE_SUM_VECTORS = 8192 / VECTOR_BYTES, TAPS_A_PASS = 4 };

BO_INLINE bool takes_wide_sums(const reducer *r) { return IS_FLOAT && r->traits.is_sum && !r->weigh; }

/* These are too rare to repay a second loop. The long sums of extrema's gradients go to the scatter method.
 */
BO_INLINE bool always_sums_in_blocks(const reducer *r) { return r->weigh && r->traits.labels != BO_ROUTES; }

/* Short sums of several rows go down the columns first, which is another order. */
BO_INLINE bool suits_wide_sum(const windows *w, int64_t channels)
{
    return channels > BLOCK * LANES && w->counts[2] >= BO_LEAST_WIDE_SUM &&
           (w->rows_per_sum || w->counts[0] * w->counts[1] == 1);
}

/* A last vector that would be partial steps back. */
BO_INLINE int64_t first_channel(int64_t vector, int64_t channels)
{
    return bo_min(vector * LANES, channels - LANES);
}

BO_INLINE void add_to_sum_of(const windows *w, const reducer *r, partial *place, const element *src,
                             const int taps)
{
    const int64_t step = w->steps[2];
    partial sum = *place;
    __asm__("" : "+r"(src)); /* or the compiler steps a pointer for each tap */
    BO_UNROLL
    for (int tap = 0; tap < taps; tap++) sum = r->combine(sum, r->load(&w->c, load(src + tap * step, LANES)));
    place->value = sum.value;
    if (has_tag(r)) place->tag = sum.tag;
}

BO_INLINE void add_to_sums(const windows *w, const reducer *r, partial *sums, const element *src,
                           const int taps, int64_t channels)
{
    const int64_t step = w->steps[2];
    for (int64_t channel = 0; channel < channels - LANES; channel += LANES) {
        for (int tap = 0; BO_RARELY(w->ahead) && tap < taps; tap++)
            bo_prefetch(src + channel, (tap + TAPS_A_PASS) * step * ELEMENT_BYTES);
        add_to_sum_of(w, r, sums++, src + channel, taps);
    }
    add_to_sum_of(w, r, sums, src + channels - LANES, taps);
}

BO_INLINE void wide_sum(const windows *w, const reducer *r, int64_t at, int64_t channels,
                        partial sums[WIDE_SUM_VECTORS])
{
    const int64_t vectors = (channels + LANES - 1) / LANES, step = w->steps[2];
    total totals[WIDE_SUM_VECTORS];
    int64_t blocks = 0;
    for (int64_t v = 0; v < vectors; v++) sums[v] = identity_of(r);
    if (w->rows_per_sum) memset(totals, 0, (size_t)vectors * sizeof(total));
    for (int64_t depth = 0; depth < w->counts[0]; depth++)
        for (int64_t height = 0; height < w->counts[1]; height++) {
            const element *src = w->src + at + depth * w->steps[0] + height * w->steps[1];
            for (int64_t tap = 0; tap < w->counts[2];) {
                const int64_t end = bo_min(tap + BO_SUM_BLOCK, w->counts[2]);
                for (; tap + TAPS_A_PASS <= end; tap += TAPS_A_PASS)
                    add_to_sums(w, r, sums, src + tap * step, TAPS_A_PASS, channels);
                for (; tap < end; tap++) add_to_sums(w, r, sums, src + tap * step, 1, channels);
                if (++blocks != w->rows_per_sum) continue;
                blocks = 0;
                for (int64_t v = 0; v < vectors; v++) flush_sum(&totals[v], &sums[v].value);
            }
        }
    for (int64_t v = 0; w->rows_per_sum && v < vectors; v++)
        sums[v].value = finish_sum(&totals[v], sums[v].value);
}

#endif
