/* Draws the keep bits of a range of elements, and hands them on while the data is in cache. */
#ifndef BO_RANDOM_BERNOULLI_H
#define BO_RANDOM_BERNOULLI_H

#include "random/tiny_runs.h"

/* The loop that draws and applies wastes a group of draws on each run. */
enum { LEAST_FUSED_RUN = 16 * FUSED_GROUP };

BO_NOINLINE void draw_runs(const generator *gen, const bo_index_map *map, position from, int64_t count,
                           uint64_t *bits, const bo_sink *sink, int64_t first)
{
    /* A run never lies in more blocks than it has elements. */
    uint64_t blocks[BO_MASK_CHUNK + GROUP_BLOCKS], drawn[(BO_MASK_CHUNK + GROUP_BLOCKS) / 8 + 2];
    listed_run runs[BO_MASK_CHUNK];
    const listing listed = list_blocks(map, from, count, blocks, runs);
    const bool is_in_place = listed.is_seamless && runs[0].at == 0;
    draw_blocks(gen, blocks, listed.blocks, (uint8_t *)(is_in_place ? bits : drawn), sink, first, count);
    if (is_in_place) return;
    bit_writer writer = {bits, 0, 0};
    int64_t i = 0;
    /* Two short runs go as one, and each takes a single load. */
    for (; !map->runs && map->run <= 32 && i + 1 < listed.runs; i += 2) {
        const listed_run a = runs[i], b = runs[i + 1];
        const uint64_t front = load_word((uint8_t *)drawn + a.at / 8, 8) >> a.at % 8 & low_bits(a.count);
        append_bits(&writer, front | load_word((uint8_t *)drawn + b.at / 8, 8) >> b.at % 8 << a.count,
                    a.count + b.count);
    }
    for (; i < listed.runs; i++) append_string(&writer, drawn, runs[i].at, runs[i].count);
    finish_bits(&writer);
}

static void draw_bits(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                      const bo_sink *sink)
{
    uint64_t bits[BO_MASK_CHUNK / 64 + 2];
    generator gen;
    start_generator(&gen, stream);
    for (int64_t first = begin, count; first < end; first += count) {
        count = bo_min(BO_MASK_CHUNK, end - first);
        const position from = locate(map, first);
        /* The elements of this run whose blocks share their upper word. */
        const int64_t span = INT64_C(1) << 35;
        const int64_t aligned =
            from.index % 8 ? 0 : bo_min(bo_min(from.left, end - first), span - from.index % span);
        if (stream->threshold == 0 || stream->threshold >> 32) {
            memset(bits, stream->threshold ? 0 : 0xff, sizeof bits);
        } else if (sink->take_run && aligned >= LEAST_FUSED_RUN) {
            sink->take_run(sink, first, count = aligned / FUSED_GROUP * FUSED_GROUP, from.index);
            continue;
        } else if (aligned >= count || (aligned && aligned % (8 * GROUP_BLOCKS) == 0)) {
            count = bo_min(count, aligned);
            draw_aligned(&gen, (uint64_t)from.index / 8, count, (uint8_t *)bits, sink, first);
        } else if (!map->runs && map->steps.ndim && map->run <= TINY_RUN) {
            draw_tiny_runs(&gen, map, first, count, bits, sink);
        } else {
            draw_runs(&gen, map, from, count, bits, sink, first);
        }
        if (sink->take) sink->take(sink, first, count, bits);
        else memcpy((uint8_t *)sink->memory + first / 8, bits, (size_t)(count + 7) / 8);
    }
}

#endif
