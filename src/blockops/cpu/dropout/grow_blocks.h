/* Grows the starts of blocks into blocks, on strings of bits. */
#ifndef BO_DROPOUT_GROW_BLOCKS_H
#define BO_DROPOUT_GROW_BLOCKS_H

#include "dropout/job.h"
#include "random/bits.h"

enum { VECTOR_WORDS = VECTOR_BYTES / 8 };

/* Puts each start at its block's first element. All the other elements are kept. */
static void place_starts(const bo_block_mask *m, int64_t first_slab, int64_t end_slab)
{
    const int32_t last = m->rank - 1;
    int64_t margins[BO_MAX_POOLED_AXES] = {0}, places[BO_MAX_POOLED_AXES] = {1, 1, 1};
    for (int32_t i = 0; i <= last; i++) {
        margins[last - i] = (m->blocks[i] - 1) * m->pitches[i];
        places[last - i] = m->places[i];
    }
    const int64_t row = places[0] * m->pitches[last], padded_row = row + margins[0];
    const uint64_t *const starts = m->starts;
    bit_writer writer = {m->kept + first_slab * m->slab / 64, 0, 0};
    for (int64_t slab = first_slab, at = slab * m->starts_a_slab; slab < end_slab; slab++) {
        for (int64_t plane = 0; plane < places[2]; plane++) {
            for (int64_t left = places[1]; left > 0; left--, at += row) {
                if (padded_row <= 64) {
                    append_bits(&writer, get_bits(starts, at) | ~low_bits(row), padded_row);
                } else {
                    append_string(&writer, starts, at, row);
                    append_copies(&writer, true, margins[0]);
                }
            }
            append_copies(&writer, true, margins[1]);
        }
        append_copies(&writer, true, margins[2]);
    }
    finish_bits(&writer);
}

/* Clears each bit that lies `distance` after a clear one. It goes backwards, so it reads none that it wrote.
 */
static void spread_drops(uint64_t *words, int64_t count, int64_t distance)
{
    const int64_t back = distance / 64, shift = distance % 64;
    int64_t i = count;
    while (i - VECTOR_WORDS > back) {
        i -= VECTOR_WORDS;
        const vec_u64 high = (vec_u64)load_low(words + i - back, VECTOR_BYTES);
        const vec_u64 low = (vec_u64)load_low(words + i - back - 1, VECTOR_BYTES);
        const vec_u64 earlier = high << shift | low >> 1 >> (63 - shift);
        store_low(words + i, load_low(words + i, VECTOR_BYTES) & (bytes)earlier, VECTOR_BYTES);
    }
    while (--i >= back)
        words[i] &= words[i - back] << shift | (i > back ? words[i - back - 1] : ~0ull) >> 1 >> (63 - shift);
}

/* The slabs start on a word. No block passes an edge, so they can all be shifted as one string. */
static void grow_blocks(const bo_block_mask *m, int64_t first_slab, int64_t end_slab)
{
    uint64_t *words = m->kept + first_slab * m->slab / 64;
    const int64_t count = bo_ceil_div((end_slab - first_slab) * m->slab, 64);
    place_starts(m, first_slab, end_slab);
    for (int32_t i = 0; i < m->rank; i++)
        for (int64_t grown = 1; grown < m->blocks[i]; grown *= 2)
            spread_drops(words, count, bo_min(grown, m->blocks[i] - grown) * m->pitches[i]);
}

static int64_t count_bits(const uint64_t *words, int64_t at, int64_t count)
{
    const int64_t first = at >> 6, end = (at + count) >> 6;
    int64_t total = __builtin_popcountll(words[end] & ((1ull << ((at + count) & 63)) - 1)) -
                    __builtin_popcountll(words[first] & ((1ull << (at & 63)) - 1));
    for (int64_t i = first; i < end; i++) total += __builtin_popcountll(words[i]);
    return total;
}

#endif
