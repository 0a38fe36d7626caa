/* One long window of few channels. Vectors lie along it, and reduce into BO_MAX_LANES partial results a
   channel whatever the vector width, so that every CPU adds in the same order. */
#ifndef BO_POOL_LONG_WINDOW_WINDOW_H
#define BO_POOL_LONG_WINDOW_WINDOW_H

#include "pool/long_window/limits.h"
#include "pool/reducers/store.h"

enum {
    PERIOD_VECTORS = BO_MAX_LANES / LANES,
    MAX_PERIOD = BO_MAX_LANES * BO_LONG_WINDOW_MOST_INNER,
    WINDOW_AHEAD = 2048
};

typedef struct {
    const element *start, *array_end;
    int64_t rows[2], steps[2], length; /* of a row, in elements */
    int64_t kernel[3], rows_per_sum;
    bool prefetches;
    constants c;
    destination to;
    result_context result;
} long_window;

/* Lane i of a period belongs to channel i % inner and to position i / inner. */
typedef struct {
    real values[MAX_PERIOD + LANES];
    lane_int tags[MAX_PERIOD + LANES];
} period;

/* Takes in the first `lanes` of `values`, whose taps count from `tap`. */
BO_INLINE partial take_values(const long_window *w, const reducer *r, partial so_far, vec values,
                              int64_t lanes, int64_t tap, vec given)
{
    partial term = r->load(&w->c, values);
    if (r->weigh) term.value = r->weigh(&w->c, term.value, &(tap_context){.given = given});
    if (lanes != LANES)
        term = choose_partial(int_less(lane_numbers(), int_splat(lanes)), term, identity_of(r));
    return r->combine(so_far, moved(r, term, int_splat(tap)));
}

BO_INLINE partial take_vector(const long_window *w, const reducer *r, partial so_far, const element *src,
                              int64_t lanes, int64_t tap, vec given)
{
    const vec values = lanes == LANES || w->array_end - src >= LANES ? load(src, LANES) : load(src, lanes);
    return take_values(w, r, so_far, values, lanes, tap, given);
}

BO_INLINE void prefetch_period(const long_window *w, const element *src)
{
    if (!w->prefetches) return;
    bo_prefetch(src, WINDOW_AHEAD);
    if (BO_MAX_LANES * ELEMENT_BYTES > BO_CACHE_LINE) bo_prefetch(src, WINDOW_AHEAD + BO_CACHE_LINE);
}

/* BO_MAX_LANES of every `step` elements, of which there are `left`. */
BO_INLINE void take_periods(const long_window *w, const reducer *r, partial *state, const element *src,
                            int64_t left, int64_t step, int64_t tap, const real *givens)
{
    partial so_far[PERIOD_VECTORS];
    vec given[PERIOD_VECTORS];
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) {
        so_far[v] = state[v];
        given[v] = load_reals(givens + v * LANES);
    }
    for (; left >= BO_MAX_LANES; left -= step, src += step, tap += BO_MAX_LANES) {
        prefetch_period(w, src);
        BO_UNROLL
        for (int v = 0; v < PERIOD_VECTORS; v++)
            so_far[v] = take_vector(w, r, so_far[v], src + v * LANES, LANES, tap, given[v]);
    }
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) state[v] = so_far[v];
    for (int v = 0; v * LANES < left; v++)
        state[v] = take_vector(w, r, state[v], src + v * LANES, bo_min(LANES, left - v * LANES), tap,
                               load_reals(givens + v * LANES));
}

BO_INLINE partial period_at(const period *p, int64_t at)
{
    return (partial){load_reals(p->values + at), load_ints(p->tags + at)};
}

BO_INLINE void set_period(const reducer *r, period *p, int64_t at, partial value)
{
    store_reals(p->values + at, value.value);
    if (has_tag(r)) store_ints(p->tags + at, value.tag);
}

BO_INLINE partial fold_vectors(const reducer *r, partial state[PERIOD_VECTORS])
{
    BO_UNROLL
    for (int half = PERIOD_VECTORS / 2; half > 0; half /= 2) {
        BO_UNROLL
        for (int v = 0; v < half; v++) state[v] = merge(r, state[v], state[v + half]);
    }
    return state[0];
}

/* Halves the period until one result a channel is left at its start. */
BO_INLINE void fold_period(const reducer *r, const int64_t inner, const bool is_single, partial *state,
                           period *result)
{
    if (is_single) {
        partial all = fold_vectors(r, state);
        BO_UNROLL
        for (int half = LANES / 2; half > 0; half /= 2)
            all = merge(r, all, pick(all, all, lane_numbers() ^ half));
        set_period(r, result, 0, all);
        return;
    }
    for (int64_t v = 0; v < inner * PERIOD_VECTORS; v++) set_period(r, result, v * LANES, state[v]);
    for (int64_t half = inner * BO_MAX_LANES / 2; half >= inner; half /= 2)
        for (int64_t at = 0; at < half; at += LANES)
            set_period(r, result, at, merge(r, period_at(result, at), period_at(result, at + half)));
}

/* `layout` holds each lane's position in its tags, and what it is given in its values. */
BO_INLINE void reduce_window(const long_window *w, const reducer *r, const int64_t inner,
                             const bool is_single, const period *layout, period *result)
{
    const int64_t vectors = inner * PERIOD_VECTORS, length = inner * BO_MAX_LANES,
                  block = length * BO_SUM_BLOCK;
    partial few[PERIOD_VECTORS], many[MAX_PERIOD / LANES], *state = is_single ? few : many;
    for (int64_t v = 0; v < vectors; v++) state[v] = identity_of(r);
    total totals[MAX_PERIOD / LANES];
    int64_t rows = 0;
    const bool is_long = IS_FLOAT && r->traits.is_sum && w->rows_per_sum;
    if (is_long) memset(totals, 0, (size_t)vectors * sizeof(total));
    for (int64_t depth = 0; depth < w->rows[0]; depth++)
        for (int64_t height = 0; height < w->rows[1]; height++) {
            const element *src = w->start + depth * w->steps[0] + height * w->steps[1];
            int64_t first_tap = (depth * w->kernel[1] + height) * w->kernel[2];
            for (int64_t begin = 0; begin < w->length;
                 begin += block, first_tap += BO_MAX_LANES * BO_SUM_BLOCK) {
                const int64_t end = bo_min(w->length, begin + block);
                for (int64_t v = 0; v < vectors; v += PERIOD_VECTORS)
                    take_periods(w, r, state + v, src + begin + v * LANES, end - begin - v * LANES, length,
                                 first_tap, layout->values + v * LANES);
                if (!is_long || ++rows < w->rows_per_sum) continue;
                rows = 0;
                for (int64_t v = 0; v < vectors; v++) flush_sum(&totals[v], &state[v].value);
            }
        }
    for (int64_t v = 0; v < vectors; v++) {
        state[v] = moved(r, state[v], load_ints(layout->tags + v * LANES));
        if (is_long) state[v].value = finish_sum(&totals[v], state[v].value);
    }
    fold_period(r, inner, is_single, state, result);
}

#endif
