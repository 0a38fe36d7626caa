/* The normal stream of docs/masks.md. Its bits are promised for ever, so no step may be fused or reordered.
 */
#ifndef BO_RANDOM_NORMAL_H
#define BO_RANDOM_NORMAL_H

#include "noise/job.h"
#include "random/cursor.h"
#include "random/philox.h"
#include "simd/elements.h"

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
enum { NORMAL_SETS = SETS / 2, NORMAL_GROUP = NORMAL_SETS * SET_BLOCKS, NORMAL_BATCH = 128 };

BO_INLINE void draw_planes(const generator *gen, const uint64_t *blocks, uint32_t *draws)
{
    vec_u64 word[SETS][4];
    BO_UNROLL
    for (int set = 0; set < 2 * NORMAL_SETS; set++) {
        word[set][0] = block_words(blocks + set / 2 * SET_BLOCKS, false);
        word[set][1] = block_words(blocks + set / 2 * SET_BLOCKS, true) | splat_word((2u + set % 2) << 28);
    }
    run_rounds(gen, 2 * NORMAL_SETS, word);
    BO_UNROLL
    for (int set = 0; set < NORMAL_SETS; set++) {
        vec_u32 joined[2 * DRAW_VECTORS];
        join_planes(word[2 * set], word[2 * set + 1], joined);
        BO_UNROLL
        for (int i = 0; i < 2 * DRAW_VECTORS; i++)
            store_low(draws + 8 * SET_BLOCKS * set + i * LANES, (bytes)joined[i], VECTOR_BYTES);
    }
}

/* Memory would sit idle while the generator runs, so each group fetches its own data. */
BO_NOINLINE void draw_listed(const generator *restrict gen, const uint64_t *blocks, int64_t count,
                             uint32_t *restrict draws, const bo_normal_sink *sink, int64_t first,
                             int64_t elements)
{
    const int64_t itemsize = sink->itemsize;
    const void *const x = sink->x, *const out = sink->out;
    for (int64_t done = 0, at = first * itemsize; done < count; done += NORMAL_GROUP) {
        for (const int64_t end = (first + bo_min(elements, 8 * (done + NORMAL_GROUP))) * itemsize; at < end;
             at += BO_CACHE_LINE) {
            bo_prefetch(x, at);
            bo_prefetch(out, at);
        }
        draw_planes(gen, blocks + done, draws + 8 * done);
    }
}

/* Draws up to `most` elements, from one batch of blocks. Returns how many, and writes whole vectors. */
BO_INLINE int64_t draw_batch(const generator *gen, run_cursor *cursor, int64_t most, float *normals,
                             const bo_normal_sink *sink, int64_t first)
{
    _Alignas(BO_CACHE_LINE) uint64_t blocks[NORMAL_BATCH + NORMAL_GROUP];
    _Alignas(BO_CACHE_LINE) uint32_t drawn[8 * NORMAL_BATCH + LANES];
    struct {
        uint16_t at, count;
    } pieces[NORMAL_BATCH];
    int64_t listed = 0, piece_count = 0, count = 0;

    /* The blocks under all the runs are listed first, so that short runs still fill the vectors. */
    while (count < most && listed < NORMAL_BATCH) {
        while (cursor->left == 0) next_run(cursor);
        const int64_t lane = cursor->index & 7;
        const int64_t length = bo_min(bo_min(most - count, cursor->left), 8 * (NORMAL_BATCH - listed) - lane);
        const int64_t spanned = (lane + length + 7) >> 3;
        list_blocks(blocks + listed, (uint64_t)cursor->index >> 3, spanned);
        pieces[piece_count].at = (uint16_t)(8 * listed + lane);
        pieces[piece_count++].count = (uint16_t)length;
        listed += spanned;
        count += length;
        advance(cursor, length);
    }
    memset(blocks + listed, 0, NORMAL_GROUP * sizeof *blocks);
    draw_listed(gen, blocks, listed, drawn, sink, first, sink->x ? count : 0);
    memset(drawn + 8 * listed, 0x80, VECTOR_BYTES);

    const uint32_t *draws = drawn + pieces[0].at;
    if (pieces[piece_count - 1].at + pieces[piece_count - 1].count - pieces[0].at != count) {
        draws = (const uint32_t *)normals;
        for (int64_t i = 0, done = 0; i < piece_count; done += pieces[i++].count)
            for (int64_t at = 0; at < pieces[i].count; at += LANES)
                memcpy(normals + done + at, drawn + pieces[i].at + at, VECTOR_BYTES);
    }
    for (int64_t i = 0; i < count; i += LANES)
        store_reals(normals + i, normal_quantile((uvec)load_low(draws + i, VECTOR_BYTES)));
    return count;
}

static void draw_normals(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                         const bo_normal_sink *sink)
{
    _Static_assert(8 * NORMAL_BATCH <= BO_MASK_CHUNK, "a sink takes a chunk at most");
    _Alignas(BO_CACHE_LINE) float batch[8 * NORMAL_BATCH + LANES];
    generator gen;
    run_cursor cursor;
    start_generator(&gen, stream);
    seek(&cursor, map, begin);
    for (int64_t first = begin, count; first < end; first += count) {
        count =
            draw_batch(&gen, &cursor, end - first, sink->take ? batch : sink->normals + first, sink, first);
        if (sink->take) sink->take(sink, first, count, batch);
    }
}

#endif
