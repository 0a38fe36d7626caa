/* The kernels for long windows. */
#ifndef BO_POOL_REDUCE_KERNEL_H
#define BO_POOL_REDUCE_KERNEL_H

#include "pool/fold/taps.h"
#include "simd/transpose.h"

/* `first_label` wins if no tap beats the identity. There is room for whole vectors. */
BO_INLINE void clear(const reducer *r, char *states, int64_t word, int64_t lanes, int64_t first_label)
{
    const state identity = r->traits.labels == BO_TAP_NUMBER
                               ? labelled(r, r->identity(), int_splat(first_label))
                               : r->identity();
    for (int64_t at = 0; at < lanes; at += lanes_of(r))
        store_state(r, states, word, at, identity, lanes_of(r));
}

/* `count` elements from offset `at`, and the identity after them. Nothing from offset `room` on is read. */
BO_INLINE state read_some(const reducer *r, context *c, const source *s, int64_t at, int64_t count,
                          int64_t room, ivec label)
{
    const ivec is_live = first_lanes(r, count);
    const int64_t lanes = BO_RARELY(room - at < lanes_of(r)) ? room - at : lanes_of(r);
    const tap some = {(vec)((ivec)load_values(r, (const element *)s->src + at, lanes) & is_live),
                      .saved = load_saved(r, c, s->saved, at, lanes)};
    look_for_nan(r, c, &some.value, 1);
    return labelled(r, if_live(r, is_live, r->lift(c, &some)), label);
}

BO_INLINE void accumulate_vectors(const loop_kind kind, context *c, const bo_rows *rows, const source *s,
                                  const tap_row *taps, int64_t from, int64_t at)
{
    const reducer *r = kind.r;
    state so_far[BO_MOST_ABREAST];
    int64_t offsets[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(kind, i)
    offsets[i] = i * lanes_of(r),
    so_far[i] = load_state(r, rows->states, rows->word, at + offsets[i], lanes_of(r));
    fold_taps(kind, c, s, taps, 0, from + at, offsets, lanes_of(r), NULL, so_far);
    FOR_EACH_VECTOR(kind, i)
    store_state(r, rows->states, rows->word, at + offsets[i], so_far[i], lanes_of(r));
}

BO_INLINE bool accumulate(const reducer *r, const bo_rows *given)
{
    /* Long rows are taken a few at a time, so that memory is read nearly front to back. */
    enum { LONG_ROW_BYTES = 256, ROWS_AT_ONCE = 8 };
    const bo_rows rows = *given;
    context c = context_of(rows.arithmetic, NULL, NULL, NULL);
    const int64_t lanes = lanes_of(r),
                  at_once = rows.lanes * ELEMENT_BYTES > LONG_ROW_BYTES ? ROWS_AT_ONCE : rows.rows;
    const int64_t next_rows = at_once * rows.pitch * ELEMENT_BYTES;
    const source s = {rows.src, rows.mask, rows.src_word_pitch,
                      rows.ahead && at_once == ROWS_AT_ONCE && next_rows > rows.ahead ? next_rows
                                                                                      : rows.ahead};
    if (rows.src_word_pitch) {
        /* One row of states, with room for whole vectors. */
        const tap_row one = {1, 0, rows.label, 0, NULL, 0};
        for (int64_t at = 0; at < rows.lanes; at += lanes)
            accumulate_vectors((loop_kind){r, 1, true}, &c, &rows, &s, &one, 0, at);
        return true;
    }
    for (int64_t first = 0; first < rows.rows; first += at_once) {
        const tap_row taps = {bo_min(at_once, rows.rows - first),
                              rows.pitch,
                              rows.label + first * rows.label_step,
                              rows.label_step,
                              NULL,
                              0};
        const int64_t from = first * rows.pitch;
        int64_t at = 0;
        for (; abreast(r) > 1 && at + abreast(r) * lanes <= rows.lanes; at += abreast(r) * lanes)
            accumulate_vectors((loop_kind){r, abreast(r), false}, &c, &rows, &s, &taps, from, at);
        for (; at + lanes <= rows.lanes; at += lanes)
            accumulate_vectors((loop_kind){r, 1, false}, &c, &rows, &s, &taps, from, at);
        if (at == rows.lanes) continue;
        state so_far = load_state(r, rows.states, rows.word, at, lanes);
        for (int64_t i = 0, offset = from + at; i < taps.count; i++, offset += rows.pitch)
            so_far = r->combine(
                &c, so_far,
                read_some(r, &c, &s, offset, rows.lanes - at, rows.src_room, label_of(r, &taps, i)));
        store_state(r, rows.states, rows.word, at, so_far, lanes);
    }
    return !any(c.needs_fallback);
}

/* A segment has BO_MAX_LANES partial results on every target, so that all add in one order. */
enum {
    VECTORS_PER_SEGMENT = BO_MAX_LANES / LANES,
    SEGMENTS_ABREAST = VECTORS_PER_SEGMENT < BO_MOST_ABREAST ? BO_MOST_ABREAST / VECTORS_PER_SEGMENT : 1
};

/* Reduces `count` segments of one length to a vector each. */
BO_INLINE void reduce_to_vectors(const reducer *r, context *c, const source *s, const int64_t starts[],
                                 const int count, int64_t length, int64_t room, vec words[][LANES],
                                 int64_t first_segment)
{
    enum { VECTORS = VECTORS_PER_SEGMENT };
    const loop_kind kind = {r, (int)bo_min(count * VECTORS, BO_MOST_ABREAST), false};
    const tap_row steps = {(uint64_t)length / BO_MAX_LANES, BO_MAX_LANES, 0, BO_MAX_LANES, NULL, 0};
    const int64_t whole = steps.count * BO_MAX_LANES;
    state parts[SEGMENTS_ABREAST * VECTORS] = {0};
    BO_UNROLL
    for (int v = 0; v < count * VECTORS; v += kind.width) {
        /* GCC keeps these in registers only in an array of their own. */
        state some[BO_MOST_ABREAST];
        int64_t offsets[BO_MOST_ABREAST];
        FOR_EACH_VECTOR(kind, i)
        some[i] = r->identity(),
        offsets[i] = starts[(v + i) / VECTORS] - starts[0] + (v + i) % VECTORS * LANES;
        fold_taps(kind, c, s, &steps, 0, starts[0], offsets, LANES, NULL, some);
        FOR_EACH_VECTOR(kind, i) FOR_EACH_WORD(r, w) parts[v + i].word[w] = some[i].word[w];
    }
    BO_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        const int64_t first = whole + v * LANES;
        if (first >= length) break;
        BO_UNROLL
        for (int i = 0; i < count; i++)
            parts[i * VECTORS + v] = r->combine(
                c, parts[i * VECTORS + v],
                read_some(r, c, s, starts[i] + first, bo_min(LANES, length - first), room, int_splat(whole)));
    }
    BO_UNROLL
    for (int i = 0; i < count; i++) {
        state *const own = parts + i * VECTORS;
        BO_UNROLL
        for (int v = 0; v < VECTORS; v++) own[v] = labelled(r, own[v], lane_numbers() + v * LANES);
        BO_UNROLL
        for (int half = VECTORS / 2; half > 0; half /= 2) {
            BO_UNROLL
            for (int v = 0; v < half; v++) own[v] = merge(r, c, own[v], own[v + half]);
        }
        FOR_EACH_WORD(r, w) words[w][first_segment + i] = own[0].word[w];
    }
}

/* The vectors of LANES segments are transposed, so that each segment's lanes are then combined side by side.
 */
BO_INLINE bool reduce_segments(const reducer *r, const bo_segments *job)
{
    context c = context_of(job->arithmetic, job->dst, job->argmax, NULL);
    const source s = {job->src, job->mask, 0, job->ahead};
    for (int64_t first = 0; first < job->count; first += LANES) {
        const int64_t count = bo_min(LANES, job->count - first);
        vec words[MOST_WORDS][LANES];
        real divisors[LANES], inputs[LANES];
        lane_int labels[LANES];
        const int64_t *starts = job->starts + first;
        const int32_t *lengths = job->lengths + first;
        int64_t done = 0;
        /* Short segments share the cost of their loops. */
        for (; SEGMENTS_ABREAST > 1 && r->traits.cost == 1 && job->have_one_length &&
               done + SEGMENTS_ABREAST <= count;
             done += SEGMENTS_ABREAST)
            reduce_to_vectors(r, &c, &s, starts + done, SEGMENTS_ABREAST, lengths[0], job->src_room, words,
                              done);
        for (; done < count; done++)
            reduce_to_vectors(r, &c, &s, starts + done, 1, lengths[done], job->src_room, words, done);
        for (; done < LANES; done++) FOR_EACH_WORD(r, w) words[w][done] = splat(0);
        for (int64_t i = 0; (r->traits.labels || (r->traits.divides && !c.divisor)) && i < LANES; i++) {
            const int64_t own = first + bo_min(i, count - 1);
            if (r->traits.labels) labels[i] = job->labels[own];
            if (r->traits.divides)
                divisors[i] = as_lane(job->divisors[own]), inputs[i] = (real)job->lengths[own];
        }
        state parts[LANES];
        FOR_EACH_WORD(r, w)
        {
            vec rows[LANES];
            BO_UNROLL
            for (int i = 0; i < LANES; i++) rows[i] = words[w][i];
            transpose_lanes(rows);
            BO_UNROLL
            for (int i = 0; i < LANES; i++) parts[i].word[w] = rows[i];
        }
        BO_UNROLL
        for (int round = 1; round <= __builtin_ctz(LANES); round++) {
            BO_UNROLL
            for (int i = 0; i < LANES >> round; i++)
                parts[i] = merge(r, &c, parts[i], parts[i + (LANES >> round)]);
        }
        r->store(&c, first, r->traits.labels ? labelled(r, parts[0], load_ints(labels)) : parts[0],
                 &(window_sizes){1, 1, divisors, inputs}, count);
    }
    return !any(c.needs_fallback);
}

#endif
