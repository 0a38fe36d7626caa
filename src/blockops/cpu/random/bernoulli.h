/* Draws the keep bits of a range of elements, and hands them on while the data is in cache. */
#ifndef BO_RANDOM_BERNOULLI_H
#define BO_RANDOM_BERNOULLI_H

#include "random/bits.h"
#include "random/blocks.h"
#include "random/cursor.h"
#include "random/short_runs.h"

/* Lists the blocks under all the runs first, so that short runs still fill the vectors. */
BO_NOINLINE void draw_runs(const generator *gen, run_cursor *cursor, int64_t count, uint64_t *bits,
                           const bo_bit_sink *sink, int64_t first)
{
    /* A run never lies in more blocks than it has elements. */
    uint64_t blocks[BO_MASK_CHUNK + GROUP_BLOCKS], drawn[(BO_MASK_CHUNK + GROUP_BLOCKS) / 8 + 2];
    struct {
        uint16_t at, count;
    } pieces[BO_MASK_CHUNK];
    int64_t listed = 0, piece_count = 0;
    bool is_seamless = true;
    for (int64_t left = count; left > 0;) {
        while (cursor->left == 0) next_run(cursor);
        int64_t length = bo_min(left, cursor->left), lane = cursor->index & 7;
        int64_t spanned = (lane + length + 7) >> 3;
        list_blocks(blocks + listed, (uint64_t)cursor->index >> 3, spanned);
        is_seamless &= 8 * listed + lane == count - left;
        pieces[piece_count].at = (uint16_t)(8 * listed + lane);
        pieces[piece_count++].count = (uint16_t)length;
        listed += spanned;
        left -= length;
        advance(cursor, length);
    }
    draw_blocks(gen, blocks, listed, (uint8_t *)(is_seamless ? bits : drawn), sink, first, count);
    if (is_seamless) return;
    bit_writer writer = {bits, 0, 0};
    for (int64_t i = 0; i < piece_count; i++) append_string(&writer, drawn, pieces[i].at, pieces[i].count);
    finish_bits(&writer);
}

static void draw(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                 const bo_bit_sink *sink)
{
    uint64_t bits[BO_MASK_CHUNK / 64 + 2];
    generator gen;
    run_cursor cursor;
    start_generator(&gen, stream);
    seek(&cursor, map, begin);
    const bool has_short_runs = !map->runs && map->steps.ndim > 0 && map->run <= SHORT_RUN;
    for (int64_t first = begin; first < end; first += BO_MASK_CHUNK) {
        int64_t count = bo_min(BO_MASK_CHUNK, end - first);
        uint64_t index = (uint64_t)cursor.index;
        if (stream->threshold == 0 || stream->threshold >> 32) {
            memset(bits, stream->threshold ? 0 : 0xff, sizeof bits);
        } else if (has_short_runs) {
            draw_whole_runs(&gen, map, count, bits, sink, first);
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
