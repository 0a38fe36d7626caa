/* The fold's loop over a tile, which follows a schedule. */
#ifndef BO_POOL_FOLD_KERNEL_H
#define BO_POOL_FOLD_KERNEL_H

#include "pool/fold/schedule.h"
#include "pool/fold/taps.h"
#include "simd/transpose.h"

/* One step of one line, at the offsets `from` and `to`. */
typedef struct {
    const bo_tile *tile;
    const bo_schedule *schedule;
    const bo_line *line;
    const bo_fold_step *step;
    int64_t from, to;
} fold_place;

BO_INLINE state packed(const reducer *r, state s, const bo_lanes *packing)
{
    FOR_EACH_WORD(r, w)
    {
        piece low;
        memcpy(&low, &s.word[w], sizeof low);
        low = pick_bytes(low, load_piece(packing));
        s.word[w] = r->traits.lane_bytes == REAL_BYTES ? shuffle(s.word[w], ints_of(packing))
                                                       : (vec)load_low(&low, sizeof low);
    }
    return s;
}

/* Takes `width` of the step's vectors, from number `first`. It loads and stores so many lanes of each. */
BO_INLINE void fold_vectors(const reducer *r, const int width, context *c, const fold_place at, int first,
                            int64_t loaded, int64_t stored)
{
    const loop_kind elements = {r, width, false}, states = {r, width, true};
    const bo_tile *tile = at.tile;
    const bo_window_run *run = at.step->windows;
    const int64_t *dst = at.step->dst + first;
    const source s = {tile->arrays[BO_SRC], tile->arrays[BO_SAVED], tile->src_word_pitch, tile->ahead};
    const tap_row across = {run->taps,
                            at.schedule->tap_pitch,
                            run->label,
                            run->label_step,
                            r->traits.labels == BO_WEIGHT ? tile->windows->weights + run->source : NULL,
                            tile->windows->tap_step};
    int64_t src[BO_MOST_ABREAST];
    vec inputs[BO_MOST_ABREAST];
    state all[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(elements, i)
    {
        src[i] = at.step->src[first + i];
        inputs[i] = load_input(r, c, at.to + dst[i], stored);
    }
    if (BO_RARELY(across.count == 0 || at.line->row_count == 0)) {
        FOR_EACH_VECTOR(elements, i) all[i] = r->identity();
    } else if (r->traits.is_separable && s.word) {
        fold_windows(states, c, &s, at.line, &across, at.from, src, loaded, inputs, all);
    } else {
        fold_windows(elements, c, &s, at.line, &across, at.from, src, loaded, inputs, all);
    }
    if (HAS_PERMUTE && r->traits.is_separable && at.step->is_packed) {
        FOR_EACH_VECTOR(elements, i) all[i] = packed(r, all[i], &at.schedule->packing);
    }
    sink to = sink_of(r, tile);
    size_windows(r, c, &to, at.line, run);
    emit_vectors(elements, c, &to, at.to, dst, at.step->channel + first, all, stored);
    if (BO_RARELY(s.ahead)) prefetch_vectors(elements, (const element *)c->dst + at.to, dst, s.ahead);
}

/* For a step whose whole vectors would reach past the sources, or over results that are not still to come. */
BO_INLINE bool fold_carefully(const reducer *r, const fold_place at, int64_t src_end, int64_t dst_end)
{
    context c = tile_context(at.tile);
    const int64_t whole = lanes_of(r), least = bo_min(whole, at.tile->dst_shape[BO_INNER]);
    const int64_t *src = at.step->src, reach = at.step->last_load - src[abreast(r) - 1];
    for (int i = 0; i < abreast(r) && (i == 0 || at.step->dst[i] > at.step->dst[i - 1]); i++)
        fold_vectors(r, 1, &c, at, i, bo_max(least, bo_min(whole, src_end - at.from - src[i] - reach)),
                     bo_max(least, bo_min(whole, dst_end - at.to - at.step->dst[i])));
    return !any(c.needs_fallback);
}

/* For a schedule whose steps are adjacent vectors. Their offsets are then constants, and nothing needs care,
   which leaves about half of the instructions. */
BO_INLINE void fold_adjacent_as(const loop_kind kind, context *c, const bo_tile *tile,
                                const bo_schedule *schedule)
{
    const reducer *r = kind.r;
    const int64_t lanes = lanes_of(r), offsets[BO_MOST_ABREAST] = {0, lanes, 2 * lanes, 3 * lanes};
    const source s = {tile->arrays[BO_SRC], tile->arrays[BO_SAVED], tile->src_word_pitch, tile->ahead};
    const int64_t tap_pitch = schedule->tap_pitch;
    sink sink = {.word = tile->dst_word_pitch};
    for (int64_t image = 0; image < tile->dst_shape[BO_OUTER]; image++)
        for (const bo_line *next = tile->lines; next < tile->lines + tile->line_count; next++) {
            const bo_line line = *next;
            for (const bo_fold_loop *loop = schedule->loops + schedule->first_adjacent;
                 loop < schedule->loops + schedule->loop_count; loop++) {
                int64_t from = image * tile->src_pitch[BO_OUTER] + line.src,
                        to = image * tile->dst_pitch[BO_OUTER] + line.dst;
                const bo_fold_step *step = loop->first;
                for (int64_t left = loop->count; left > 0; left--) {
                    const bo_window_run *run = step->windows;
                    const tap_row across = {
                        run->taps,
                        tap_pitch,
                        run->label,
                        run->label_step,
                        r->traits.labels == BO_WEIGHT ? tile->windows->weights + run->source : NULL,
                        tile->windows->tap_step};
                    const int64_t at = to + step->dst[0];
                    state all[BO_MOST_ABREAST];
                    if (BO_RARELY(!line.row_count || !across.count)) {
                        FOR_EACH_VECTOR(kind, i) all[i] = r->identity();
                    } else {
                        fold_windows(kind, c, &s, &line, &across, from + step->src[0], offsets, lanes, NULL,
                                     all);
                    }
                    size_windows(r, c, &sink, &line, run);
                    emit_vectors(kind, c, &sink, at, offsets, offsets, all, lanes);
                    if (BO_RARELY(s.ahead))
                        prefetch_vectors(kind, (const element *)c->dst + at, offsets, s.ahead);
                    from += step->src_advance;
                    to += step->dst_advance;
                    step = step->next;
                }
            }
        }
}

BO_INLINE bool fold_adjacent(const reducer *r, const bo_tile *tile, const bo_schedule *schedule)
{
    context c = tile_context(tile);
    if (r->traits.is_separable && tile->src_word_pitch)
        fold_adjacent_as((loop_kind){r, abreast(r), true}, &c, tile, schedule);
    else fold_adjacent_as((loop_kind){r, abreast(r), false}, &c, tile, schedule);
    return !any(c.needs_fallback);
}

typedef bool (*careful_fold)(const fold_place *at, int64_t src_end, int64_t dst_end);

BO_INLINE bool fold(const reducer *r, const careful_fold carefully, const bo_tile *tile,
                    const bo_schedule *schedule)
{
    context c = tile_context(tile);
    const int64_t lanes = lanes_of(r), channels = tile->dst_shape[BO_INNER],
                  images = tile->dst_shape[BO_OUTER];
    /* Where stores can be masked at no cost, results that do not come in order need no other care. */
    const bool is_masked = HAS_MASKED_STORES && r->traits.rounds && channels < lanes && !schedule->adjacent;
    const int64_t stored = is_masked ? channels : lanes, far = INT64_MAX / 2;
    const bo_fold_loop *end = schedule->loops + bo_min(schedule->loop_count, schedule->first_adjacent);
    bool is_right = true;
    for (int64_t next = 0; next < images; next += schedule->images) {
        const int64_t image = bo_min(next, images - schedule->images);
        for (const bo_line *line = tile->lines; line < tile->lines + tile->line_count; line++) {
            const int64_t src = image * tile->src_pitch[BO_OUTER] + line->src,
                          dst = image * tile->dst_pitch[BO_OUTER] + line->dst;
            const int64_t src_end = channels >= lanes || !line->row_count
                                        ? far
                                        : tile->src_room - line->rows[line->row_count - 1].offset;
            const int64_t dst_end =
                channels >= lanes ? far : schedule->adjacent + (schedule->spans_lines ? 0 : dst);
            const int64_t last_load = src_end - lanes, last_store = is_masked ? far : dst_end - lanes;
            for (const bo_fold_loop *loop = schedule->loops; loop < end; loop++) {
                fold_place at = {tile, schedule, line, loop->first, src, dst};
                for (int64_t left = loop->count; left > 0; left--) {
                    if (BO_RARELY(at.from + at.step->last_load > last_load ||
                                  at.to + at.step->dst[abreast(r) - 1] > last_store)) {
                        const fold_place copy = at;
                        is_right &= carefully(&copy, src_end, dst_end);
                    } else {
                        fold_vectors(r, abreast(r), &c, at, 0, lanes, stored);
                    }
                    at.from += at.step->src_advance;
                    at.to += at.step->dst_advance;
                    at.step = at.step->next;
                }
            }
        }
    }
    return is_right && !any(c.needs_fallback);
}

#endif
