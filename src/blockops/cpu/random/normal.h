/* The normal stream of docs/masks.md. Its bits are promised, so no step may be fused or reordered. */
#ifndef BO_RANDOM_NORMAL_H
#define BO_RANDOM_NORMAL_H

#include "random/blocks.h"
#include "random/runs.h"
#include "simd/elements.h"
#include "simd/transpose.h"

/* ---- From 32 random bits to a normal number ---- */

/* Coefficients from the highest power. They are minimax fits, within 3e-6 of the quantile after rounding. */
static const float MIDDLE_ABOVE[] = {1.0123856f,   1.7402804f,     0.2669998f,
                                     0.007222295f, 3.6686728e-05f, 2.445844e-08f};
static const float MIDDLE_BELOW[] = {
    1, 0.70491266f, 0.07224861f, 0.0015024148f, 6.1938053e-06f, 3.3187473e-09f};
static const float TAIL_ABOVE[] = {-3.823024f, 8.919381f, -2.2425325f, -2.75228f, 0.03171419f};
static const float TAIL_BELOW[] = {1, -0.96191907f, -0.27178964f, 0.0045684422f};

BO_INLINE vec polynomial(vec t, const float *coefficients, const int count)
{
    vec sum = splat(coefficients[0]);
    BO_UNROLL
    for (int i = 1; i < count; i++) sum = sum * t + coefficients[i];
    return sum;
}
#define POLYNOMIAL(t, coefficients) polynomial(t, coefficients, sizeof coefficients / sizeof *coefficients)

BO_INLINE vec normal_quantile(uvec draws)
{
    /* The two halves of the distribution mirror each other, and q is the probability beyond z. */
    const ivec from_end = (ivec)draws ^ (ivec)draws >> 31;
    const vec q = (__builtin_convertvector(from_end, vec) + 0.5f) * 0x1p-32f, s = q * (1 - q);
    vec size = (0.5f - q) * POLYNOMIAL(s, MIDDLE_ABOVE) / POLYNOMIAL(s, MIDDLE_BELOW);
    const mask is_tail = int_less(from_end, int_splat(1 << 23));
    if (BO_RARELY(any(is_tail))) {
        const vec t = square_root(square_root(square_root(square_root(q))));
        size = choose(is_tail, POLYNOMIAL(t, TAIL_ABOVE) / POLYNOMIAL(t, TAIL_BELOW), size);
    }
    return (vec)((uvec)size ^ (~draws & 0x80000000u));
}

/* ---- From blocks to 32 random bits an element ---- */

/* Planes 2 and 3 take a set each. */
enum { NORMAL_SETS = SETS / 2, NORMAL_GROUP = NORMAL_SETS * SET_BLOCKS };
/* A batch has at most so many elements, and the length of so many runs. A run spans up to two blocks more. */
enum { BATCH = 1024, BATCH_RUNS = 64, BATCH_BLOCKS = BATCH / 8 + 2 * (BATCH_RUNS + 1) };

/* Stores each element's halves from two planes of a set as one word, in order. */
BO_INLINE void join_planes(const vec_u64 upper_words[4], const vec_u64 lower_words[4], uint32_t *draws)
{
    vec_u16 upper[DRAW_VECTORS], lower[DRAW_VECTORS];
    vec joined[2 * DRAW_VECTORS];
    join_words(upper_words, upper), join_words(lower_words, lower);
    BO_UNROLL
    for (int i = 0; i < DRAW_VECTORS; i++) {
        joined[2 * i] = (vec)((uvec)upper[i] << 16 | ((uvec)lower[i] & 0xffff));
        joined[2 * i + 1] = (vec)(((uvec)upper[i] & 0xffff0000u) | (uvec)lower[i] >> 16);
    }
    BO_UNROLL
    for (int i = 0; i < 2 * DRAW_VECTORS; i++) {
#if FILLS_LANES
        if (i % LANES == 0) transpose_lanes(joined + i);
        store_reals((real *)draws + 8 * ((uvec)block_words(IN_ORDER, false))[i % LANES] + i / LANES * LANES,
                    joined[i]);
#else
        const ivec lanes = lane_numbers();
        const ivec in_turn = (lanes >> 1) + (lanes & 1) * (lane_int)LANES + i % 2 * LANES / 2;
        store_reals((real *)draws + i * LANES, permute(joined[i & ~1], joined[i | 1], in_turn));
#endif
    }
}

/* The blocks stand for `count` elements from `first`. */
BO_NOINLINE void draw_listed(const generator *restrict gen, const uint64_t *blocks, int64_t listed,
                             uint32_t *restrict draws, const bo_sink *sink, int64_t first, int64_t count)
{
    for (int64_t done = 0; done < listed; done += NORMAL_GROUP) {
        if (8 * done < count) prefetch_blocks(sink, first + 8 * done, NORMAL_GROUP);
        vec_u64 word[SETS][4];
        BO_UNROLL
        for (int set = 0; set < 2 * NORMAL_SETS; set++)
            count_listed(blocks + done + set / 2 * SET_BLOCKS, 2 + set % 2, word[set]);
        run_rounds(gen, 0, ROUNDS, 2 * NORMAL_SETS, word);
        BO_UNROLL
        for (int set = 0; set < NORMAL_SETS; set++)
            join_planes(word[2 * set], word[2 * set + 1], draws + 8 * (done + set * SET_BLOCKS));
    }
}

/* The map is a box. It writes whole vectors. */
static void draw_normals(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                         const bo_sink *sink)
{
    _Alignas(BO_CACHE_LINE) uint64_t blocks[BATCH_BLOCKS + NORMAL_GROUP];
    _Alignas(BO_CACHE_LINE) uint32_t drawn[8 * (BATCH_BLOCKS + NORMAL_GROUP)];
    _Alignas(BO_CACHE_LINE) float batch[BATCH + LANES];
    listed_run runs[BATCH_RUNS + 1];
    generator gen;
    start_generator(&gen, stream);
    for (int64_t first = begin, count; first < end; first += count) {
        const position from = locate(map, first);
        count = bo_min(bo_min(end - first, BATCH - from.index % 8), BATCH_RUNS * bo_min(map->run, BATCH));
        const listing listed = list_blocks(map, from, count, blocks, runs);
        memset(blocks + listed.blocks, 0, NORMAL_GROUP * sizeof *blocks);
        draw_listed(&gen, blocks, listed.blocks, drawn, sink, first, count);
        memset(drawn + 8 * listed.blocks, 0x80, VECTOR_BYTES);

        float *normals = sink->take ? batch : (float *)sink->memory + first;
        for (int64_t i = 0, done = 0; !listed.is_seamless && i < listed.runs; done += runs[i++].count)
            for (int64_t at = 0; at < runs[i].count; at += LANES)
                memcpy(normals + done + at, drawn + runs[i].at + at, VECTOR_BYTES);
        const uint32_t *draws = listed.is_seamless ? drawn + runs[0].at : (const uint32_t *)normals;
        for (int64_t i = 0; i < count; i += LANES)
            store_reals(normals + i, normal_quantile((uvec)load_low(draws + i, VECTOR_BYTES)));
        if (sink->take) sink->take(sink, first, count, batch);
    }
}

#endif
