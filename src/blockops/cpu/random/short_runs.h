/* The keep bits of a box whose runs are too short to be worth a step of the cursor each. */
#ifndef BO_RANDOM_SHORT_RUNS_H
#define BO_RANDOM_SHORT_RUNS_H

#include "random/bits.h"
#include "random/blocks.h"
#include "random/cursor.h"

enum {
    TINY_RUN = 8,
    SHORT_RUN = 57, /* with the bits before it in its first block, it fits a word */
    MOST_IN_RUNS = BO_MASK_CHUNK + 2 * SHORT_RUN, /* the elements of the runs under a chunk */
};

typedef struct {
    const bo_index_map *map;
    const bo_bit_sink *sink;
    int64_t first, count;
} run_range;

/* Joins `runs` strings of `length` bits, of which `at` gives the places. */
BO_INLINE void join_short_runs(const uint8_t *drawn, const uint64_t *at, int64_t runs, const int64_t length,
                               const int at_once, uint64_t *joined)
{
    bit_writer writer = {joined, 0, 0};
    for (int64_t run = 0; run < runs; run += at_once) {
        uint64_t word = 0;
        BO_UNROLL
        for (int i = 0; i < at_once; i++)
            word |= (load_word(drawn + at[run + i] / 8, 8) >> at[run + i] % 8 & low_bits(length))
                    << i * length;
        append_bits(&writer, word, at_once * length);
    }
    finish_bits(&writer);
}

/* As draw_runs for a box, with no branch that depends on where a run lies. */
BO_NOINLINE void draw_short_runs(const generator *gen, const run_range *range, uint64_t *joined)
{
    const int64_t length = range->map->run, runs = range->count;
    /* Runs of 10 lie in the most blocks for their length: up to 3. */
    enum { ROOM = MOST_IN_RUNS / 3 + GROUP_BLOCKS + 8 };
    uint64_t at[MOST_IN_RUNS / TINY_RUN]; /* a run's place in the stream, and then in `drawn` */
    uint64_t blocks[ROOM], listed = 0;
    uint8_t drawn[ROOM];
    list_runs(range->map, range->map->steps.ndim - 1, range->first, runs, at);
    for (int64_t run = 0; run < runs; run++) {
        const uint64_t start = at[run];
        list_blocks(blocks + listed, start / 8, (length + 14) / 8);
        at[run] = 8 * listed + start % 8;
        listed += (start % 8 + (uint64_t)length + 7) / 8;
    }
    at[runs] = at[runs + 1] = 0;
    draw_blocks(gen, blocks, (int64_t)listed, drawn, range->sink, range->first * length, runs * length);
    if (3 * length <= 64) join_short_runs(drawn, at, runs, length, 3, joined);
    else join_short_runs(drawn, at, runs, length, 1, joined);
}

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

/* Draws the first block of every run, and then the second of those that cross into one. */
BO_NOINLINE void draw_tiny_runs(const generator *gen, const run_range *range, uint64_t *joined)
{
    /* Runs of one element never cross, and there are half as many of any others. */
    enum { WORDS = VECTOR_BYTES / 8, ROOM = BO_MASK_CHUNK + 2 * 64 };
    const int64_t length = range->map->run, runs = range->count;
    _Alignas(VECTOR_BYTES) uint64_t blocks[ROOM];
    uint64_t crosses[ROOM / 64];
    uint8_t offsets[ROOM], drawn[ROOM], seconds[ROOM];
    uint16_t picked[ROOM / 2];
    list_runs(range->map, range->map->steps.ndim - 1, range->first, runs, blocks);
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
    draw_blocks(gen, blocks, runs + count, drawn, range->sink, range->first * length, runs * length);
    if (picks) {
        memset(seconds, 0, sizeof seconds);
        for (int64_t i = 0; i < count; i++) seconds[picked[i]] = drawn[runs + i];
    }
    join_tiny_runs(drawn, picks ? seconds : drawn + runs, offsets, runs, (int)length, (uint8_t *)joined);
}

/* Draws the whole runs under a chunk of a box, and keeps the chunk's part. */
static void draw_whole_runs(const generator *gen, const bo_index_map *map, int64_t count, uint64_t *bits,
                            const bo_bit_sink *sink, int64_t first)
{
    const int64_t first_run = bo_div(first, map->run), skipped = first - first_run * map->run;
    const run_range range = {map, sink, first_run, bo_ceil_div(skipped + count, map->run)};
    uint64_t joined[(MOST_IN_RUNS + TINY_RUN * VECTOR_BYTES) / 64];
    if (map->run <= TINY_RUN) draw_tiny_runs(gen, &range, joined);
    else draw_short_runs(gen, &range, joined);
    bit_writer writer = {bits, 0, 0};
    append_string(&writer, joined, skipped, count);
    finish_bits(&writer);
}

#endif
