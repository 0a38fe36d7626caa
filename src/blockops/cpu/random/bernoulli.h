/* Draws the keep bits of a range of elements, and hands them on while the data is in cache. */
#ifndef BO_RANDOM_BERNOULLI_H
#define BO_RANDOM_BERNOULLI_H

#include "random/bits.h"
#include "random/cursor.h"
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

BO_NOINLINE void draw_aligned(const generator *restrict gen, uint64_t block, int64_t count,
                              uint8_t *restrict bits, const bo_bit_sink *sink, int64_t first)
{
    for (int64_t done = 0; 8 * done < count; done += GROUP_BLOCKS) {
        prefetch_group(sink, first + 8 * done);
        draw_group(gen, SETS, false, NULL, block + done, block >> 32, bits + done);
    }
}

/* Lists the blocks under all the runs first, so that short runs still fill the vectors. */
BO_NOINLINE void draw_runs(const generator *restrict gen, run_cursor *cursor, int64_t count, uint64_t *bits,
                           const bo_bit_sink *sink, int64_t first)
{
    /* A run never lies in more blocks than it has elements. */
    uint64_t blocks[BO_MASK_CHUNK + GROUP_BLOCKS], drawn[(BO_MASK_CHUNK + GROUP_BLOCKS) / 8 + 1];
    struct {
        uint16_t at, count;
    } pieces[BO_MASK_CHUNK];
    int64_t listed = 0, piece_count = 0;
    bool is_seamless = true;
    vec_u64 ramp;
    for (int i = 0; i < SET_BLOCKS; i++) ramp[i] = (uint64_t)i;

    for (int64_t left = count; left > 0;) {
        while (cursor->left == 0) next_run(cursor);
        int64_t length = bo_min(left, cursor->left), lane = cursor->index & 7;
        int64_t spanned = (lane + length + 7) >> 3;
        for (int64_t i = 0; i < spanned; i += SET_BLOCKS)
            store_low(blocks + listed + i, (bytes)(ramp + (uint64_t)((cursor->index >> 3) + i)),
                      VECTOR_BYTES);
        is_seamless &= 8 * listed + lane == count - left;
        pieces[piece_count].at = (uint16_t)(8 * listed + lane);
        pieces[piece_count++].count = (uint16_t)length;
        listed += spanned;
        left -= length;
        advance(cursor, length);
    }
    memset(blocks + listed, 0, GROUP_BLOCKS * sizeof *blocks);
    uint8_t *target = (uint8_t *)(is_seamless ? bits : drawn);
    for (int64_t done = 0; done < listed; done += GROUP_BLOCKS) {
        if (8 * done < count) prefetch_group(sink, first + 8 * done);
        /* A chunk whose runs start inside blocks spills a few blocks past its last group. */
        if (listed - done <= SET_BLOCKS) draw_group(gen, 1, true, blocks + done, 0, 0, target + done);
        else draw_group(gen, SETS, true, blocks + done, 0, 0, target + done);
    }
    if (is_seamless) return;
    bit_writer writer = {bits, 0, 0};
    for (int64_t i = 0; i < piece_count; i++) append_string(&writer, drawn, pieces[i].at, pieces[i].count);
    finish_bits(&writer);
}

static void draw(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                 const bo_bit_sink *sink)
{
    uint64_t bits[BO_MASK_CHUNK / 64];
    generator gen;
    run_cursor cursor;
    start_generator(&gen, stream);
    seek(&cursor, map, begin);
    for (int64_t first = begin; first < end; first += BO_MASK_CHUNK) {
        int64_t count = bo_min(BO_MASK_CHUNK, end - first);
        uint64_t index = (uint64_t)cursor.index;
        if (stream->threshold == 0 || stream->threshold >> 32) {
            memset(bits, stream->threshold ? 0 : 0xff, sizeof bits);
        } else if (cursor.left >= count && index % 8 == 0 && index >> 35 == (index + count - 1) >> 35) {
            draw_aligned(&gen, index / 8, count, (uint8_t *)bits, sink, first);
            advance(&cursor, count);
        } else {
            draw_runs(&gen, &cursor, count, bits, sink, first);
        }
        sink->take(sink, first, count, bits);
    }
    if (sink->stores_uncached) finish_uncached_stores();
}

#endif
