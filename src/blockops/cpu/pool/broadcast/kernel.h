/* The loop of the broadcast. */
#ifndef BO_POOL_BROADCAST_KERNEL_H
#define BO_POOL_BROADCAST_KERNEL_H

#include "pool/broadcast/broadcast.h"
#include "pool/fold/taps.h"

enum { TAPS_AT_ONCE = 8 };

/* With `is_short`, a load makes one store. With `is_at_end`, vectors may reach past the sources or the tile.
 */
BO_INLINE void broadcast_lines(const reducer *r, const bool is_short, const bool is_at_end,
                               const bo_broadcasting *job)
{
    const bo_tile *tile = job->tile;
    context c = tile_context(tile);
    const element *src = (const element *)tile->arrays[BO_SRC];
    const char *saved = tile->arrays[BO_SAVED];
    const int64_t sources = job->sources_per_load, results = job->results_per_load,
                  step = job->results_per_store, ahead = tile->ahead, covered = job->covered,
                  line_size = job->line_size;
    const ivec index = ints_of(&job->index), first_labels = ints_of(&job->taps) + (lane_int)job->first_tap,
               label_step = int_splat(job->taps_per_store);
    const bo_line *const lines_end = tile->lines + tile->line_count;
    const bo_line *line = tile->lines + job->lines.begin % tile->line_count;
    int64_t image = job->lines.begin / tile->line_count * tile->src_pitch[BO_OUTER];
    for (int64_t to = job->lines.begin * line_size, last = job->lines.end * line_size; to < last;) {
        const int64_t line_end = to + line_size;
        if (!BO_RARELY(!line->row_count || !covered)) {
            const ivec labels = first_labels + (lane_int)line->rows->label;
            const int64_t end = to + covered;
            int64_t from = image + line->src;
            do {
                const int64_t next = bo_min(to + results, end);
                tap t = shuffled_tap(r, &c, src, saved, from,
                                     is_at_end ? bo_min(LANES, tile->src_room - from) : LANES, index);
                t.label = labels;
                do {
                    const int64_t lanes = is_at_end ? bo_min(LANES, job->dst_size - to) : LANES;
                    t.input = load_input(r, &c, to, lanes);
                    r->store(&c, to, r->lift(&c, &t), NULL, lanes);
                    if (BO_RARELY(ahead)) bo_prefetch((const element *)c.dst + to, ahead);
                    t.label += label_step;
                    to = opaque(to + step);
                } while (!is_short && to < next);
                if (!is_short) to = next;
                from = opaque(from + sources);
            } while (to < end);
            to = end;
        }
        for (; BO_RARELY(to < line_end); to += LANES)
            r->store(&c, to, r->identity(), NULL, is_at_end ? bo_min(LANES, job->dst_size - to) : LANES);
        to = line_end;
        if (BO_RARELY(++line == lines_end)) line = tile->lines, image += tile->src_pitch[BO_OUTER];
    }
}

/* One step of `count` patterns, from the offsets `from` and `to`. */
BO_INLINE void broadcast_step(const reducer *r, context *c, const bo_broadcasting *job,
                              const bo_pattern_step *step, int64_t from, int64_t to, int64_t count,
                              int64_t loaded, int64_t stored)
{
    const element *src = (const element *)job->tile->arrays[BO_SRC];
    const char *saved = job->tile->arrays[BO_SAVED];
    const int64_t sources = job->pattern->sources, results = job->pattern->results;
    const int64_t ahead = job->tile->ahead ? job->pattern->at_once * results * ELEMENT_BYTES : 0;
    const ivec index = ints_of(&step->index), labels = ints_of(&step->labels);
    for (const int64_t end = to + count * results; to < end; from += sources, to += results) {
        tap t = shuffled_tap(r, c, src, saved, from, loaded, index);
        t.label = labels;
        t.input = load_input(r, c, to, stored);
        const state own = r->lift(c, &t);
        r->store(c, to, r->traits.labels == BO_ROUTE ? own : if_live(r, labels, own), NULL, stored);
        if (BO_RARELY(ahead)) bo_prefetch((const element *)c->dst + to, ahead);
    }
}

/* A step goes through a few patterns at a time, so that its tables stay in registers. */
BO_INLINE void broadcast_pattern(const reducer *r, const bo_broadcasting *job)
{
    context c = tile_context(job->tile);
    const bo_pattern *pattern = job->pattern;
    const int64_t size = job->dst_size, room = job->tile->src_room;
    for (int64_t from = 0, to = 0, count; to < size;
         from += count * pattern->sources, to += count * pattern->results) {
        const int64_t whole = bo_min(bo_div(size - to, pattern->results),
                                     bo_div(bo_max(0, room - from - LANES), pattern->sources));
        count = bo_max(1, bo_min(whole, pattern->at_once));
        for (const bo_pattern_step *step = pattern->steps;
             step < pattern->steps + pattern->step_count && to + step->dst < size; step++) {
            /* The last results may lie in no window, and their step's sources past the end. */
            const int64_t src = bo_min(from + step->src, room - 1), dst = to + step->dst;
            /* Spare lanes may be stored only over the results of later steps. */
            const int64_t stored = bo_min(LANES, bo_min(pattern->results - step->dst, size - dst));
            if (whole && stored == LANES) broadcast_step(r, &c, job, step, src, dst, count, LANES, LANES);
            else broadcast_step(r, &c, job, step, src, dst, count, bo_min(LANES, room - src), stored);
        }
    }
}

BO_INLINE void broadcast_vectors(const loop_kind kind, context *c, const bo_tile *tile, bool is_uncached,
                                 int64_t from, int64_t to, int64_t end, int64_t step, ivec label)
{
    const reducer *r = kind.r;
    const int64_t offsets[BO_MOST_ABREAST] = {0, LANES, 2 * LANES, 3 * LANES}, ahead = tile->ahead;
    const element *src = (const element *)tile->arrays[BO_SRC] + from;
    tap t[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(kind, i)
    t[i] = (tap){load(src + offsets[i], LANES),
                 .saved = load_saved(r, c, tile->arrays[BO_SAVED], from + offsets[i], LANES)};
    do {
        element *const dst = (element *)c->dst + (to = opaque(to));
        FOR_EACH_VECTOR(kind, i) t[i].label = label, t[i].input = load_input(r, c, to + offsets[i], LANES);
        if (ELEMENT_BYTES == REAL_BYTES && !r->traits.reads_input && BO_RARELY(is_uncached)) {
            FOR_EACH_VECTOR(kind, i)
            {
                bytes result;
                context into_result = *c;
                into_result.dst = (char *)&result;
                r->store(&into_result, 0, r->lift(c, &t[i]), NULL, LANES);
                store_uncached(dst + offsets[i], result);
            }
        } else {
            if (BO_RARELY(ahead)) prefetch_vectors(kind, dst, offsets, ahead);
            FOR_EACH_VECTOR(kind, i) r->store(c, to + offsets[i], r->lift(c, &t[i]), NULL, LANES);
        }
        label += 1;
    } while ((to += step) < end);
}

/* Many channels need no shuffle. A few vectors of a source are loaded once, and stored at each of its taps. A
   last vector that would be partial steps back. */
BO_INLINE void broadcast_channels(const reducer *r, const int width, const bo_broadcasting *job)
{
    const loop_kind kind = {r, width, false};
    const bo_tile copy = *job->tile, *tile = &copy;
    context c = tile_context(tile);
    const int64_t channels = job->sources_per_load, results = job->results_per_load,
                  last_channel = channels - width * LANES;
    for (int64_t index = job->lines.begin; index < job->lines.end; index++) {
        const int64_t image = bo_div(index, tile->line_count);
        const bo_line *line = tile->lines + index - image * tile->line_count;
        const int64_t start = index * job->line_size, end = start + (line->row_count ? job->covered : 0);
        const ivec first_label = int_splat(line->row_count ? line->rows->label + job->first_tap : 0);
        int64_t from = image * tile->src_pitch[BO_OUTER] + line->src;
        /* A long window goes a few taps at a time, so that memory is written nearly front to back. */
        for (int64_t first = start, tap = 0, window_end = start + results; first < end;) {
            const int64_t last = bo_min(bo_min(first + TAPS_AT_ONCE * channels, window_end), end);
            for (int64_t channel = 0;; channel = bo_min(channel + width * LANES, last_channel)) {
                broadcast_vectors(kind, &c, tile, job->is_uncached, from + channel, first + channel, last,
                                  channels, first_label + (lane_int)tap);
                if (channel == last_channel) break;
            }
            first = last;
            tap += TAPS_AT_ONCE;
            if (last == window_end) tap = 0, from += channels, window_end += results;
        }
        for (int64_t to = end, line_end = start + job->line_size; to < line_end; to += LANES)
            r->store(&c, bo_min(to, line_end - LANES), r->identity(), NULL, LANES);
    }
    if (job->is_uncached) finish_uncached_stores();
}

BO_INLINE void broadcast(const reducer *r, const bo_broadcasting *job)
{
    const int64_t channels = job->tile->dst_shape[BO_INNER];
    if (job->pattern) broadcast_pattern(r, job);
    else if (channels >= abreast(r) * LANES && 2 * (-channels & (abreast(r) * LANES - 1)) < channels)
        broadcast_channels(r, abreast(r), job);
    else if (channels >= LANES) broadcast_channels(r, 1, job);
    else if (job->is_at_end) broadcast_lines(r, false, true, job);
    else if (job->results_per_load <= LANES) broadcast_lines(r, true, false, job);
    else broadcast_lines(r, false, false, job);
}

#endif
