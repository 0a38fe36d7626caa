/* A vector's worth of short windows of one channel, with one tree of moves between lanes for them all. They
   add in the order of window.h. */
#ifndef BO_POOL_LONG_WINDOW_BATCH_H
#define BO_POOL_LONG_WINDOW_BATCH_H

#include "pool/long_window/window.h"
#include "simd/transpose.h"

/* One vector of each window, whose first `lanes` are taps from `tap` on. */
BO_INLINE void take_from_each(const long_window *w, const reducer *r, partial states[LANES],
                              const element *src, int64_t pitch, int64_t lanes, int64_t tap,
                              const bool is_first)
{
    const mask is_tap = int_less(lane_numbers(), int_splat(lanes));
    const ivec taps = add_tags(lane_numbers(), int_splat(tap));
    BO_UNROLL
    for (int i = 0; i < LANES; i++, src += pitch) {
        __asm__("" : "+r"(src)); /* or the compiler keeps a pointer for each window */
        const partial term =
            moved(r, choose_partial(is_tap, r->load(&w->c, load(src, LANES)), identity_of(r)), taps);
        states[i] = is_first ? term : r->combine(states[i], term);
    }
}

/* The front or back `half` lanes of each group of twice as many, from two vectors. */
BO_INLINE vec halves_of(vec a, vec b, const int half, const bool is_back)
{
    if (half < PIECE_LANES) return interleave_in_pieces(a, b, is_back);
    if (half == PIECE_LANES) return every_other_piece(a, b, is_back);
    return permute(a, b, lane_numbers() + (lane_numbers() & -half) + (is_back ? half : 0));
}

BO_INLINE partial merge_halves(const reducer *r, partial a, partial b, const int half)
{
    return merge(r,
                 (partial){halves_of(a.value, b.value, half, false),
                           (ivec)halves_of((vec)a.tag, (vec)b.tag, half, false)},
                 (partial){halves_of(a.value, b.value, half, true),
                           (ivec)halves_of((vec)a.tag, (vec)b.tag, half, true)});
}

/* Lane i of the result is all the lanes of states[i]. */
BO_INLINE partial fold_each(const reducer *r, const partial states[LANES])
{
    partial tree[LANES];
    BO_UNROLL
    for (int i = 0; i < LANES; i++) tree[i] = states[i % PIECES * PIECE_LANES + i / PIECES];
    BO_UNROLL
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        const int half = LANES >> round;
        BO_UNROLL
        for (int i = 0; i < half; i++)
            tree[i] = merge_halves(r, tree[half < PIECE_LANES ? i : 2 * i],
                                   tree[half < PIECE_LANES ? i + half : 2 * i + 1], half);
    }
    return tree[0];
}

typedef partial batch_states[PERIOD_VECTORS][LANES];

BO_INLINE void set_state(const reducer *r, partial *place, partial state)
{
    place->value = state.value;
    if (has_tag(r)) place->tag = state.tag;
}

/* Short windows go side by side, which shares the cost of the loops. */
BO_INLINE void take_side_by_side(const long_window *w, const reducer *r, int64_t pitch, int vectors,
                                 batch_states all)
{
    for (int i = 0; w->prefetches && i < LANES; i++) {
        bo_prefetch(w->start + i * pitch, bo_max(WINDOW_AHEAD, LANES * pitch * ELEMENT_BYTES));
        if (w->length * ELEMENT_BYTES > BO_CACHE_LINE)
            bo_prefetch(w->start + i * pitch,
                        bo_max(WINDOW_AHEAD, LANES * pitch * ELEMENT_BYTES) + BO_CACHE_LINE);
    }
    for (int v = 0; v < vectors; v++) {
        partial states[LANES];
        const element *row = w->start;
        take_from_each(w, r, states, row + v * LANES, pitch, w->length - v * LANES, v * LANES, true);
        for (int64_t height = 0, at = v * LANES + BO_MAX_LANES; height < w->rows[1];
             height++, row += w->steps[1], at = v * LANES)
            for (; at < w->length; at += BO_MAX_LANES)
                take_from_each(w, r, states, row + at, pitch, w->length - at, height * w->kernel[2] + at,
                               false);
        BO_UNROLL
        for (int i = 0; i < LANES; i++) set_state(r, &all[v][i], states[i]);
    }
}

BO_INLINE void take_period(const long_window *w, const reducer *r, partial states[PERIOD_VECTORS],
                           const element *src, ivec taps, int64_t lanes, vec *doubt)
{
    vec seen = splat(0);
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) {
        partial term = r->load(&w->c, load(src + v * LANES, LANES));
        if (r->doubt) seen = r->doubt(seen, term.value, v == 0);
        if (lanes != BO_MAX_LANES)
            term =
                choose_partial(int_less(lane_numbers() + v * LANES, int_splat(lanes)), term, identity_of(r));
        states[v] = r->combine(states[v], moved(r, term, taps));
    }
    if (r->doubt) *doubt = r->doubt(*doubt, seen, false);
}

/* Longer ones go one after the other, in the order of memory. */
BO_INLINE void take_in_turn(const long_window *w, const reducer *r, int64_t pitch, batch_states all,
                            vec *doubt)
{
    const int64_t whole = w->length & -BO_MAX_LANES, rest = w->length % BO_MAX_LANES;
    for (int i = 0; i < LANES; i++) {
        partial states[PERIOD_VECTORS];
        vec seen = splat(0);
        BO_UNROLL
        for (int v = 0; v < PERIOD_VECTORS; v++) states[v] = identity_of(r);
        for (int64_t height = 0; height < w->rows[1]; height++) {
            const element *src = w->start + i * pitch + height * w->steps[1], *const end = src + whole;
            ivec taps = int_splat(height * w->kernel[2]);
            for (; src != end; src += BO_MAX_LANES, taps += BO_MAX_LANES) {
                prefetch_period(w, src);
                take_period(w, r, states, src, taps, BO_MAX_LANES, &seen);
            }
            if (rest) take_period(w, r, states, src, taps, rest, &seen);
        }
        if (r->doubt) *doubt = r->doubt(*doubt, seen, false);
        BO_UNROLL
        for (int v = 0; v < PERIOD_VECTORS; v++)
            set_state(r, &all[v][i], moved(r, states[v], lane_numbers() + v * LANES));
    }
}

/* The windows lie `pitch` apart, and their results `to_pitch`. It loads whole vectors past the last. Returns
   false if it took a shortcut that may have gone wrong. */
BO_INLINE bool pool_batch(const long_window *w, const reducer *r, const bool goes_in_turn, int64_t pitch,
                          int64_t to, int64_t to_pitch)
{
    batch_states all;
    vec doubt = splat(0);
    const int vectors = (int)bo_max(1, bo_min(PERIOD_VECTORS, (w->length + LANES - 1) / LANES));
    if (goes_in_turn) take_in_turn(w, r, pitch, all, &doubt);
    else take_side_by_side(w, r, pitch, vectors, all);
    if (r->doubt && has_nan(doubt)) return false;
    for (int half = PERIOD_VECTORS / 2; half > 0; half /= 2)
        for (int v = 0; v < half && v + half < vectors; v++)
            for (int i = 0; i < LANES; i++) set_state(r, &all[v][i], merge(r, all[v][i], all[v + half][i]));
    partial results = fold_each(r, all[0]);
    if (r->traits.is_sum) results = r->combine(identity_of(r), results);
    if (to_pitch == 1) store_result(r, &w->c, &w->to, to, results, &w->result, LANES);
    for (int i = 0; to_pitch > 1 && i < LANES; i++)
        store_result(r, &w->c, &w->to, to + i * to_pitch, pick(results, results, int_splat(i)), &w->result,
                     1);
    return true;
}

#endif
