/* The fold itself: the taps of a few vectors of windows into their states. */
#ifndef BO_POOL_FOLD_TAPS_H
#define BO_POOL_FOLD_TAPS_H

#include "pool/reducers/reducer.h"

/* Elements, or states if `word` is not 0. */
typedef struct {
    const char *src, *saved;
    int64_t word, ahead;
} source;

/* Constants that specialise a loop: it takes `width` vectors abreast, from states or from elements. */
typedef struct {
    const reducer *r;
    int width;
    bool from_states;
} loop_kind;

#define FOR_EACH_VECTOR(kind, i) \
    BO_UNROLL                    \
    for (int i = 0; i < (kind).width; i++)

/* Vectors abreast are mostly adjacent, so one prefetch serves as many as fill a cache line. */
BO_INLINE void prefetch_vectors(const loop_kind kind, const element *base, const int64_t offsets[],
                                int64_t ahead)
{
    FOR_EACH_VECTOR(kind, i)
    if (i * lanes_of(kind.r) * ELEMENT_BYTES % BO_CACHE_LINE == 0) bo_prefetch(base + offsets[i], ahead);
}

/* Stores each vector at `at` plus its offset. `channels` has the channel of its first lane. */
BO_INLINE void emit_vectors(const loop_kind kind, context *c, const sink *to, int64_t at,
                            const int64_t offsets[], const int64_t channels[], const state all[],
                            int64_t lanes)
{
    const reducer *r = kind.r;
    if (r->traits.is_separable && to->word) {
        FOR_EACH_VECTOR(kind, i) store_state(r, c->dst, to->word, at + offsets[i], all[i], lanes);
    } else if (!r->traits.divides || !BO_RARELY(!c->has_divisor)) {
        FOR_EACH_VECTOR(kind, i) r->store(c, at + offsets[i], all[i], &(window_sizes){0}, lanes);
    } else {
        FOR_EACH_VECTOR(kind, i)
        {
            window_sizes sizes = to->sizes;
            if (sizes.lane_divisors) sizes.lane_divisors += channels[i], sizes.lane_inputs += channels[i];
            r->store(c, at + offsets[i], all[i], &sizes, lanes);
        }
    }
}

/* One tap of each vector, at `at` plus each of `offsets`. `inputs` may be NULL. */
BO_INLINE void read_taps(const loop_kind kind, context *c, const source *s, int64_t at,
                         const int64_t offsets[], int64_t lanes, ivec label, const vec *inputs, state taps[])
{
    const reducer *r = kind.r;
    if (kind.from_states) {
        const char *src = s->src + at * r->traits.lane_bytes;
        FOR_EACH_VECTOR(kind, i) taps[i] = labelled(r, load_state(r, src, s->word, offsets[i], lanes), label);
        return;
    }
    vec values[BO_MOST_ABREAST];
    const element *src = (const element *)s->src + at;
    if (kind.width > 1 && BO_RARELY(s->ahead)) prefetch_vectors(kind, src, offsets, s->ahead);
    if (reads_mask(r, c)) bo_prefetch(s->saved + at + offsets[0], s->ahead / ELEMENT_BYTES);
    FOR_EACH_VECTOR(kind, i) values[i] = load_values(r, src + offsets[i], lanes);
    look_for_nan(r, c, values, kind.width);
    FOR_EACH_VECTOR(kind, i)
    taps[i] = lifted(r, c,
                     (tap){values[i], load_saved(r, c, s->saved, at + offsets[i], lanes),
                           inputs ? inputs[i] : splat(0), label});
}

/* States come from an earlier axis, so their taps interleave in C order. */
BO_INLINE state join(const loop_kind kind, const context *c, state earlier, state later)
{
    return kind.from_states ? merge(kind.r, c, earlier, later) : kind.r->combine(c, earlier, later);
}

/* Evenly spaced taps. */
typedef struct {
    int64_t count, step;
    int64_t label, label_step;
    const double *weights; /* `weight_step` apart */
    int64_t weight_step;
} tap_row;

BO_INLINE ivec label_of(const reducer *r, const tap_row *row, int64_t index)
{
    return r->traits.labels == BO_WEIGHT ? weight_label(row->weights[index * row->weight_step])
                                         : int_splat(row->label + index * row->label_step);
}

/* Combines the taps of a row, from number `first` on, into `so_far`. */
BO_INLINE void fold_taps(const loop_kind kind, context *c, const source *s, const tap_row *row, int64_t first,
                         int64_t at, const int64_t offsets[], int64_t lanes, const vec *inputs,
                         state so_far[])
{
    at += first * row->step;
    for (int64_t index = first; index < row->count; index++, at += row->step) {
        at = opaque(at);
        state taps[BO_MOST_ABREAST];
        read_taps(kind, c, s, at, offsets, lanes, label_of(kind.r, row, index), inputs, taps);
        FOR_EACH_VECTOR(kind, i) so_far[i] = join(kind, c, so_far[i], taps[i]);
    }
}

BO_INLINE void fold_row(const loop_kind kind, context *c, const source *s, tap_row taps, const bo_row *row,
                        int64_t at, const int64_t offsets[], int64_t lanes, const vec *inputs, state sums[])
{
    const reducer *r = kind.r;
    taps.label += row->label;
    read_taps(kind, c, s, at + row->offset, offsets, lanes, label_of(r, &taps, 0), inputs, sums);
    fold_taps(kind, c, s, &taps, 1, at + row->offset, offsets, lanes, inputs, sums);
    if (r->traits.labels == BO_WEIGHT)
        FOR_EACH_VECTOR(kind, i) sums[i] = labelled(r, sums[i], weight_label(row->weight));
}

/* Whole windows, which have some taps. A sum adds each row by itself, and then the rows, as the march does.
 */
BO_INLINE void fold_windows(const loop_kind kind, context *c, const source *s, const bo_line *line,
                            const tap_row *across, int64_t at, const int64_t offsets[], int64_t lanes,
                            const vec *inputs, state all[])
{
    const reducer *r = kind.r;
    const bo_row *row = line->rows, *end = row + (kind.from_states ? 1 : line->row_count);
    tap_row taps = *across;
    if (kind.from_states || !r->traits.rounds) {
        read_taps(kind, c, s, at + row->offset, offsets, lanes,
                  r->traits.labels == BO_WEIGHT ? label_of(r, &taps, 0) : int_splat(taps.label + row->label),
                  inputs, all);
        int64_t first = 1;
        do {
            taps.label = across->label + row->label;
            fold_taps(kind, c, s, &taps, first, at + row->offset, offsets, lanes, inputs, all);
            first = 0;
        } while (++row < end);
        return;
    }
    fold_row(kind, c, s, taps, row, at, offsets, lanes, inputs, all);
    while (++row < end) {
        state sums[BO_MOST_ABREAST];
        fold_row(kind, c, s, taps, row, at, offsets, lanes, inputs, sums);
        FOR_EACH_VECTOR(kind, i) all[i] = r->combine(c, all[i], sums[i]);
    }
}

#endif
