/* Draws the keep bits of whole blocks, a byte each, while the data that they are for is fetched. */
#ifndef BO_RANDOM_BLOCKS_H
#define BO_RANDOM_BLOCKS_H

#include "random/philox.h"

/* Memory would sit idle while the generator runs, so each group fetches its own data. */
BO_INLINE void prefetch_group(const bo_bit_sink *sink, int64_t first)
{
    if (!sink->x) return;
    int64_t begin = first * sink->itemsize, end = begin + 8 * GROUP_BLOCKS * sink->itemsize;
    for (int64_t at = begin; at < end; at += 2 * BO_CACHE_LINE) {
        bo_prefetch(sink->x, at);
        bo_prefetch(sink->x, at + BO_CACHE_LINE);
        if (sink->stores_uncached || !sink->out) continue;
        bo_prefetch(sink->out, at);
        bo_prefetch(sink->out, at + BO_CACHE_LINE);
    }
    if (sink->residual)
        for (int64_t at = begin; at < end; at += BO_CACHE_LINE) bo_prefetch(sink->residual, at);
}

/* For `count` elements from `first`, whose blocks share their upper word. `bits` has room for a group more.
 */
BO_NOINLINE void draw_aligned(const generator *restrict gen, uint64_t block, int64_t count,
                              uint8_t *restrict bits, const bo_bit_sink *sink, int64_t first)
{
    for (int64_t done = 0; 8 * done < count; done += GROUP_BLOCKS) {
        prefetch_group(sink, first + 8 * done);
        draw_group(gen, SETS, false, NULL, block + done, block >> 32, bits + done);
    }
}

/* `blocks` and `bits` have room for a group more. They stand for `count` elements from `first`. */
BO_NOINLINE void draw_blocks(const generator *restrict gen, uint64_t *blocks, int64_t listed,
                             uint8_t *restrict bits, const bo_bit_sink *sink, int64_t first, int64_t count)
{
    memset(blocks + listed, 0, GROUP_BLOCKS * sizeof *blocks);
    for (int64_t done = 0; done < listed; done += GROUP_BLOCKS) {
        if (8 * done < count) prefetch_group(sink, first + 8 * done);
        /* A chunk whose runs start inside blocks spills a few blocks past its last group. */
        if (listed - done <= SET_BLOCKS) draw_group(gen, 1, true, blocks + done, 0, 0, bits + done);
        else draw_group(gen, SETS, true, blocks + done, 0, 0, bits + done);
    }
}

#endif
