/* Draws the keep bits of whole blocks, a byte each, while the data that they are for is prefetched. */
#ifndef BO_RANDOM_BLOCKS_H
#define BO_RANDOM_BLOCKS_H

#include "random/philox.h"

/* Memory would sit idle while the generator runs, so each group of blocks prefetches its own data. */
BO_INLINE void prefetch_blocks(const bo_sink *sink, int64_t first, const int blocks)
{
    if (!sink->take) return;
    const int64_t begin = first * sink->itemsize, end = begin + 8 * blocks * sink->itemsize;
    BO_UNROLL
    for (int i = 0; i < 3; i++)
        for (int64_t at = begin; sink->arrays[i] && at < end; at += 2 * BO_CACHE_LINE) {
            bo_prefetch(sink->arrays[i], at);
            bo_prefetch(sink->arrays[i], at + BO_CACHE_LINE);
        }
}

/* For `count` elements from `first`, whose blocks share their upper word. It writes whole groups. */
BO_NOINLINE void draw_aligned(const generator *restrict gen, uint64_t block, int64_t count,
                              uint8_t *restrict bits, const bo_sink *sink, int64_t first)
{
    for (int64_t done = 0; 8 * done < count; done += GROUP_BLOCKS) {
        prefetch_blocks(sink, first + 8 * done, GROUP_BLOCKS);
        vec_u64 word[SETS][4];
        count_from(block + done, block >> 32, IN_ORDER, SETS, word);
        run_rounds(gen, 0, ROUNDS, SETS, word);
        store_kept(gen, SETS, word, IN_ORDER, false, block + done, false, bits + done);
    }
}

BO_INLINE void draw_sets(const generator *gen, const int sets, const uint64_t *blocks, uint8_t *bits)
{
    vec_u64 word[SETS][4];
    BO_UNROLL
    for (int set = 0; set < sets; set++) count_listed(blocks + set * SET_BLOCKS, 0, word[set]);
    run_rounds(gen, 0, ROUNDS, sets, word);
    store_kept(gen, sets, word, blocks, true, 0, false, bits);
}

/* `blocks` and `bits` have room for a group more. They stand for `count` elements from `first`. */
BO_NOINLINE void draw_blocks(const generator *restrict gen, uint64_t *blocks, int64_t listed,
                             uint8_t *restrict bits, const bo_sink *sink, int64_t first, int64_t count)
{
    memset(blocks + listed, 0, GROUP_BLOCKS * sizeof *blocks);
    for (int64_t done = 0; done < listed; done += GROUP_BLOCKS) {
        if (8 * done < count) prefetch_blocks(sink, first + 8 * done, GROUP_BLOCKS);
        /* A chunk whose runs start inside blocks spills a few blocks past its last group. */
        if (listed - done <= SET_BLOCKS) draw_sets(gen, 1, blocks + done, bits + done);
        else draw_sets(gen, SETS, blocks + done, bits + done);
    }
}

#endif
