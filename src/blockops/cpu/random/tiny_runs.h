/* The keep bits of a box whose runs are no longer than a block, which vectors join many at a time. */
#ifndef BO_RANDOM_TINY_RUNS_H
#define BO_RANDOM_TINY_RUNS_H

#include "random/bits.h"
#include "random/blocks.h"
#include "random/runs.h"

enum { TINY_RUN = 8 };

/* Joins the runs that start `offsets` bits into the bytes of `firsts`, and may end in those of `seconds`. */
BO_INLINE void join_tiny_runs(const uint8_t *firsts, const uint8_t *seconds, const uint8_t *offsets,
                              int64_t runs, int length, uint8_t *joined)
{
    enum { HALF = VECTOR_BYTES / 2 };
    for (int64_t run = 0; run < runs; run += HALF) {
        const vec_u16 offset = (vec_u16)widen_lanes(load_low(offsets + run, HALF), 1, 2);
        vec_u16 own = (vec_u16)widen_lanes(load_low(firsts + run, HALF), 1, 2) |
                      (vec_u16)widen_lanes(load_low(seconds + run, HALF), 1, 2) << 8;
        BO_UNROLL
        for (uint16_t step = 1; step < 8; step *= 2)
            own ^= (own ^ own >> step) & (vec_u16)((offset & step) == step);
        const vec_u32 twos = (vec_u32)(own & (uint16_t)low_bits(length));
        const vec_u64 pairs = (vec_u64)((twos & 0xffff) | twos >> 16 << length);
        const vec_u64 fours = (pairs & 0xffffffff) | pairs >> 32 << 2 * length;
        /* Eight runs fill whole bytes. */
        BO_UNROLL
        for (int i = 0; i < HALF / 8; i++, joined += length)
            memcpy(joined, &(uint64_t){fours[2 * i] | fours[2 * i + 1] << 4 * length}, 8);
    }
}

/* Sets a bit for each run that crosses into a second block, and returns how many do. */
BO_INLINE int64_t find_crossings(uint8_t *offsets, int64_t runs, int length, uint64_t *crosses)
{
    int64_t count = 0;
    memset(offsets + runs, 0, 64);
    for (int64_t first = 0; first < runs; first += 64) {
        uint64_t word = 0;
        BO_UNROLL
        for (int i = 0; i < 64; i += VECTOR_BYTES)
            word |= nonzero_bytes((load_low(offsets + first + i, VECTOR_BYTES) + (uint8_t)(length - 1)) & 8)
                    << i;
        crosses[first / 64] = word;
        count += __builtin_popcountll(word);
    }
    return count;
}

/* For the whole runs under a chunk, it draws the first block of each, and then the second of those that cross
   into one. */
BO_NOINLINE void draw_tiny_runs(const generator *gen, const bo_index_map *map, int64_t element,
                                int64_t elements, uint64_t *bits, const bo_sink *sink)
{
    /* Runs of one element never cross, and there are half as many of any others. */
    enum { WORDS = VECTOR_BYTES / 8, ROOM = BO_MASK_CHUNK + 2 * 64 };
    const int64_t length = map->run, skipped = element % length,
                  runs = bo_ceil_div(skipped + elements, length);
    _Alignas(VECTOR_BYTES) uint64_t blocks[ROOM];
    uint64_t crosses[ROOM / 64], joined[(ROOM + TINY_RUN * VECTOR_BYTES) / 64];
    uint8_t offsets[ROOM], drawn[ROOM], seconds[ROOM];
    uint16_t picked[ROOM / 2];
    list_starts(map, map->steps.ndim - 1, element / length, runs, blocks);
    memset(blocks + runs, 0, VECTOR_BYTES);
    for (int64_t run = 0; run < runs; run += WORDS) {
        const vec_u64 starts = (vec_u64)load_low(blocks + run, VECTOR_BYTES);
        store_low(blocks + run, (bytes)(starts >> 3), VECTOR_BYTES);
        store_low(offsets + run, narrow_lanes((bytes)(starts & 7), 8, 1), WORDS);
    }
    /* If most runs cross, picking them out costs more than the draws that it saves. */
    const bool picks = 3 * find_crossings(offsets, runs, (int)length, crosses) < 2 * runs;
    int64_t count = 0;
    if (picks) {
        for (int64_t first = 0; first < runs; first += 64)
            for (uint64_t left = crosses[first / 64]; left; left &= left - 1)
                picked[count++] = (uint16_t)(first + __builtin_ctzll(left));
        for (int64_t i = 0; i < count; i++) blocks[runs + i] = blocks[picked[i]] + 1;
    } else {
        for (; count < runs; count++) blocks[runs + count] = blocks[count] + 1;
    }
    draw_blocks(gen, blocks, runs + count, drawn, sink, element, elements);
    if (picks) {
        memset(seconds, 0, sizeof seconds);
        for (int64_t i = 0; i < count; i++) seconds[picked[i]] = drawn[runs + i];
    }
    join_tiny_runs(drawn, picks ? seconds : drawn + runs, offsets, runs, (int)length, (uint8_t *)joined);
    bit_writer writer = {bits, 0, 0};
    append_string(&writer, joined, skipped, elements);
    finish_bits(&writer);
}

#endif
