/* A vector's worth of short windows of one channel, with one tree of moves between lanes for them all. They
   add in the order of window.h. */
#ifndef BO_POOL_LONG_WINDOW_BATCH_H
#define BO_POOL_LONG_WINDOW_BATCH_H

#include "pool/long_window/window.h"

enum { PIECE_LANES = sizeof(piece) / REAL_BYTES, PIECES = LANES / PIECE_LANES };

/* One vector of each window, whose first `lanes` are taps from `tap` on. */
BO_INLINE void take_from_each(const long_window *w, const reducer *r, partial states[LANES],
                              const element *src, int64_t pitch, int64_t lanes, int64_t tap,
                              const bool is_first)
{
    const mask is_tap = int_less(lane_numbers(), int_splat(lanes));
    const ivec taps = add_tags(lane_numbers(), int_splat(tap));
    for (int i = 0; w->prefetches && i < LANES; i++)
        bo_prefetch(src + i * pitch, bo_max(WINDOW_AHEAD, LANES * pitch * ELEMENT_BYTES));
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

/* The windows lie `pitch` apart, and their results `to_pitch`. It loads whole vectors past the last. */
BO_INLINE void pool_batch(const long_window *w, const reducer *r, int64_t pitch, int64_t to, int64_t to_pitch)
{
    partial all[PERIOD_VECTORS][LANES], states[LANES];
    const int vectors = (int)bo_max(1, bo_min(PERIOD_VECTORS, (w->length + LANES - 1) / LANES));
    for (int v = 0; v < vectors; v++) {
        const element *row = w->start;
        take_from_each(w, r, states, row + v * LANES, pitch, w->length - v * LANES, v * LANES, true);
        for (int64_t height = 0, at = v * LANES + BO_MAX_LANES; height < w->rows[1];
             height++, row += w->steps[1], at = v * LANES)
            for (; at < w->length; at += BO_MAX_LANES)
                take_from_each(w, r, states, row + at, pitch, w->length - at, height * w->kernel[2] + at,
                               false);
        BO_UNROLL
        for (int i = 0; i < (PERIOD_VECTORS > 1) * LANES; i++) {
            all[v][i].value = states[i].value;
            if (has_tag(r)) all[v][i].tag = states[i].tag;
        }
    }
    for (int half = PERIOD_VECTORS / 2; half > 0; half /= 2)
        for (int v = 0; v < half && v + half < vectors; v++)
            for (int i = 0; i < LANES; i++) {
                const partial merged = merge(r, all[v][i], all[v + half][i]);
                all[v][i].value = merged.value;
                if (has_tag(r)) all[v][i].tag = merged.tag;
            }
    partial results = fold_each(r, PERIOD_VECTORS > 1 ? all[0] : states);
    if (r->traits.is_sum) results = r->combine(identity_of(r), results);
    if (to_pitch == 1) store_result(r, &w->c, &w->to, to, results, &w->result, LANES);
    for (int i = 0; to_pitch > 1 && i < LANES; i++)
        store_result(r, &w->c, &w->to, to + i * to_pitch, pick(results, results, int_splat(i)), &w->result,
                     1);
}

#endif
