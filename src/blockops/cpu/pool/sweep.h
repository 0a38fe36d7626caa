/* The arithmetic of the direct method: every tap of several items at once. */
#ifndef BO_POOL_SWEEP_H
#define BO_POOL_SWEEP_H

#include "direct.h"
#include "reduce.h"

/* A copy of what the loops read, which the compiler can see that no store changes. */
typedef struct {
    const element *src;
    const uint8_t *argmax;
    const real *norms;
    const bo_lanes *labels;
    const double *row_labels[2];
    int64_t taps[3], steps[3], kernel[3], high, ahead, rows_per_sum;
    /* In a ragged strip the lane indices step from tap to tap; otherwise the pointer can. */
    int64_t pointer_step;
    ivec first, count, index_step, count_step;
    uint64_t sign_flip;
    real power;
} windows;

/* One row of one array, for one item. */
typedef struct {
    const char *start;
    vec low, high;
} row;

BO_INLINE vec decode_as(bytes raw, const int size, const bool is_element)
{
    return is_element ? decode(raw) : (vec)widen_lanes(raw, size, REAL_BYTES);
}

BO_INLINE row open_row(const windows *w, const bo_fetch fetch, const void *array, int64_t at, const int size,
                       const bool is_element)
{
    row r = {.start = (const char *)array + at * size};
    if (fetch == BO_PERMUTED) {
        r.low = decode_as(load_low(r.start, LANES * size), size, is_element);
        r.high = decode_as(load_low(r.start + w->high * size, LANES * size), size, is_element);
        bo_prefetch_far(r.start, w->ahead * size);
        if (2 * LANES * size > BO_CACHE_LINE) bo_prefetch_far(r.start, (w->ahead + w->high) * size);
    }
    return r;
}

BO_INLINE vec read_tap(const windows *w, const bo_fetch fetch, const row *r, int64_t at, ivec index, const int size,
                       const bool is_element)
{
    if (fetch == BO_PERMUTED) return permute(r->low, r->high, index);
    const char *start = r->start + at * size;
    bo_prefetch_far(start, w->ahead * size);
    return decode_as(fetch == BO_ADJACENT ? load_low(start, LANES * size) : gather(start, index, size), size, is_element);
}

/* Adds taps `begin` to `end` of one row to each item. `given` is Lp's scale, or in backward its input. */
BO_INLINE void reduce_row(const windows *w, const reduction kind, const bo_fetch fetch, const int64_t at[BO_ITEMS],
                          int64_t offset, int64_t begin, int64_t end, int64_t row_tap, real row_weight,
                          const vec given[BO_ITEMS], partial results[BO_ITEMS])
{
    row values[BO_ITEMS], extras[BO_ITEMS];
    const int extra_size = kind == ROUTED_SUM ? 1 : REAL_BYTES;
    BO_UNROLL
    for (int i = 0; i < BO_ITEMS; i++) {
        extras[i] = values[i] = open_row(w, fetch, w->src, at[i] + offset, ELEMENT_BYTES, true);
        if (kind == ROUTED_SUM || kind == LP_GRAD_SUM)
            extras[i] = open_row(w, fetch, kind == ROUTED_SUM ? (const void *)w->argmax : w->norms, at[i] + offset,
                                 extra_size, false);
    }
    ivec index = w->first, left = w->count;
    const int64_t step = fetch == BO_ADJACENT ? w->steps[2] : w->pointer_step;
    for (int64_t tap = begin, column = begin * step; tap < end; tap++, column += step) {
        const mask is_live = int_less(int_splat(0), left);
        const ivec number = int_splat(row_tap + (kind == ARGMAX ? tap : 0));
        BO_UNROLL
        for (int i = 0; i < BO_ITEMS; i++) {
            vec value = reorder(read_tap(w, fetch, &values[i], column, index, ELEMENT_BYTES, true), w->sign_flip);
#if IS_FLOAT
            if (kind == MAX_MAGNITUDE) value = magnitude(value);
            if (kind == POWER_SUM) value = lp_term(value, given[i], w->power);
            if (kind == WEIGHTED_SUM) value *= load_reals((const real *)&w->labels[tap]) * row_weight;
            if (kind == ROUTED_SUM || kind == LP_GRAD_SUM) {
                vec extra = read_tap(w, fetch, &extras[i], column, index, extra_size, false);
                if (kind == LP_GRAD_SUM) value *= lp_term(given[i], extra, w->power - 1);
                else value = zero_unless(int_equal((ivec)extra, load_ints((const lane_int *)&w->labels[tap]) + number), value);
            }
#else
            (void)given, (void)row_weight, (void)extras;
#endif
            if (is_sum(kind) && fetch != BO_ADJACENT) value = zero_unless(is_live, value);
            results[i] = combine(kind, results[i], (partial){value, number});
        }
        left -= w->count_step;
        index += (ivec)zero_unless(int_less(int_splat(0), left), (vec)w->index_step);
    }
}

BO_INLINE void reduce_windows(const windows *w, const reduction kind, const bool is_long, const bo_fetch fetch,
                              const int64_t at[BO_ITEMS], const vec given[BO_ITEMS], partial results[BO_ITEMS])
{
    BO_UNROLL
    for (int i = 0; i < BO_ITEMS; i++) results[i] = (partial){neutral(kind), int_splat(0)};
#if IS_FLOAT
    total totals[BO_ITEMS];
    int64_t rows = 0;
    if (is_long) memset(totals, 0, sizeof totals);
#endif
    for (int64_t depth = 0; depth < w->taps[0]; depth++)
        for (int64_t height = 0; height < w->taps[1]; height++) {
            int64_t offset = depth * w->steps[0] + height * w->steps[1];
            int64_t row_tap = kind == ROUTED_SUM ? (int64_t)(w->row_labels[0][depth] + w->row_labels[1][height])
                                                 : (depth * w->kernel[1] + height) * w->kernel[2];
            real weight = kind == WEIGHTED_SUM ? (real)(w->row_labels[0][depth] * w->row_labels[1][height]) : 1;
            if (!is_long) reduce_row(w, kind, fetch, at, offset, 0, w->taps[2], row_tap, weight, given, results);
#if IS_FLOAT
            for (int64_t tap = 0; is_long && tap < w->taps[2]; tap += BO_SUM_BLOCK) {
                reduce_row(w, kind, fetch, at, offset, tap, bo_min(tap + BO_SUM_BLOCK, w->taps[2]), 0, 1, given, results);
                if (++rows != w->rows_per_sum) continue;
                rows = 0;
                BO_UNROLL
                for (int i = 0; i < BO_ITEMS; i++) flush_sum(&totals[i], &results[i].value);
            }
#endif
        }
#if IS_FLOAT
    if (is_long && w->rows_per_sum) {
        BO_UNROLL
        for (int i = 0; i < BO_ITEMS; i++) results[i].value = finish_sum(&totals[i], results[i].value);
    }
#endif
}

BO_INLINE windows windows_of(const bo_pool *job, const bo_sweep *sweep, const bo_fetch fetch)
{
    const bo_strip *strip = sweep->strip;
    const bool steps_index = fetch == BO_PERMUTED || (fetch == BO_GATHERED && strip->is_ragged);
    /* The last slice of `inner` may have fewer lanes than its strip. */
    const mask is_stored = int_less(lane_numbers(), int_splat(sweep->lanes));
    return (windows){
        .src = job->src,
        .argmax = job->taps,
        .norms = job->norms,
        .labels = strip->labels,
        .row_labels = {sweep->labels[0], sweep->labels[1]},
        .taps = {sweep->taps[0], sweep->taps[1], strip->segment.taps},
        .steps = {sweep->steps[0], sweep->steps[1], sweep->steps[2]},
        .kernel = {job->axes[0].kernel, job->axes[1].kernel, job->axes[2].kernel},
        .high = strip->span > LANES ? LANES : 0,
        .ahead = sweep->src_ahead,
        .rows_per_sum = job->rows_per_sum,
        .pointer_step = steps_index ? 0 : sweep->steps[2],
        .first = int_select(is_stored, load_ints((const lane_int *)&strip->first), int_splat(0)),
        .count = load_ints((const lane_int *)&strip->count),
        .index_step = int_splat(steps_index ? sweep->steps[2] : 0),
        .count_step = int_splat(steps_index),
        .sign_flip = job->sign_flip,
        .power = (real)job->power,
    };
}

BO_INLINE void sweep_items(const bo_pool *job, const bo_sweep *sweep, const reduction kind, const bool is_long,
                           const bo_fetch fetch, int64_t count)
{
    const windows w = windows_of(job, sweep, fetch);
    const int64_t *src_items = sweep->src_items, *dst_items = sweep->dst_items;
    const int64_t src = sweep->src, dst = sweep->dst, lanes = sweep->lanes, ahead = sweep->dst_ahead;
    element *const out = job->dst;
    void *const taps = job->taps;
    const int tap_bytes = job->tap_bytes;
    const ivec skipped = add_taps(load_ints((const lane_int *)&sweep->strip->skipped), sweep->skipped);
#if IS_FLOAT
    const vec divisor = load_reals((const real *)&sweep->strip->divisors) * (real)sweep->divisor;
    const real exact_inverse = (real)job->exact_inverse;
#endif
    for (int64_t item = 0; item < count; item += BO_ITEMS) {
        int64_t at[BO_ITEMS];
        vec given[BO_ITEMS];
        partial results[BO_ITEMS], largest[BO_ITEMS];
        BO_UNROLL
        for (int i = 0; i < BO_ITEMS; i++) {
            at[i] = src + src_items[item + i];
            given[i] = splat(0);
            if (kind == LP_GRAD_SUM) given[i] = load((const element *)job->input + dst + dst_items[item + i], lanes);
        }
        if (kind == POWER_SUM) reduce_windows(&w, MAX_MAGNITUDE, false, fetch, at, given, largest);
#if IS_FLOAT
        for (int i = 0; kind == POWER_SUM && i < BO_ITEMS; i++) given[i] = lp_scale(largest[i].value, w.power);
#endif
        reduce_windows(&w, kind, is_long, fetch, at, given, results);
        BO_UNROLL
        for (int i = 0; i < BO_ITEMS; i++) {
            const int64_t to = dst + dst_items[item + i];
            vec value = results[i].value;
            bo_prefetch_far(out, (to + ahead) * ELEMENT_BYTES);
            if (kind == ARGMAX) store_taps(taps, tap_bytes, to, results[i].tap + skipped, lanes);
            if (kind == MAX || kind == ARGMAX) store_maximum(out, to, value, w.sign_flip, lanes);
#if IS_FLOAT
            if (kind == SUM) value = divide(value, divisor, exact_inverse);
            if (kind == LP_GRAD_SUM) value = choose(equal(given[i], splat(0)), splat(0), with_sign_of(value, given[i]));
            if (kind == POWER_SUM) store_norm(job, to, largest[i].value, value, lanes);
            else if (is_sum(kind)) store(out + to, value, lanes);
#endif
        }
    }
}

/* A function for each case keeps the register allocator's problem small. */
#define DEFINE_SWEEP(name, kind, is_long, fetch)                                                  \
    BO_NOINLINE void name(const bo_pool *job, const bo_sweep *sweep, int64_t count)                \
    {                                                                                             \
        sweep_items(job, sweep, kind, is_long, fetch, count);                                     \
    }
#define DEFINE_SWEEPS(name, kind, is_long)                                                        \
    DEFINE_SWEEP(name##_adjacent, kind, is_long, BO_ADJACENT)                                     \
    DEFINE_SWEEP(name##_permuted, kind, is_long, BO_PERMUTED)                                     \
    DEFINE_SWEEP(name##_gathered, kind, is_long, BO_GATHERED)                                     \
    static const bo_sweeper name = {{name##_adjacent, HAS_PERMUTE ? name##_permuted : NULL, name##_gathered}, LANES};

DEFINE_SWEEPS(max_sweeps, MAX, false)
DEFINE_SWEEPS(argmax_sweeps, ARGMAX, false)
#if IS_FLOAT
DEFINE_SWEEPS(sum_sweeps, SUM, false)
DEFINE_SWEEPS(long_sum_sweeps, SUM, true)
DEFINE_SWEEPS(lp_sweeps, POWER_SUM, true)
DEFINE_SWEEPS(routed_sweeps, ROUTED_SUM, false)
DEFINE_SWEEPS(weighted_sweeps, WEIGHTED_SUM, false)
DEFINE_SWEEPS(lp_grad_sweeps, LP_GRAD_SUM, false)
#endif

static const bo_sweeper *sweeper_for(const bo_pool *job)
{
#if IS_FLOAT
    if (job->op == BO_LP) return &lp_sweeps;
    if (job->op == BO_LP_GRAD) return &lp_grad_sweeps;
    if (job->op == BO_MAX_GRAD) return &routed_sweeps;
    if (job->op == BO_AVERAGE_GRAD && job->divisor == 0) return &weighted_sweeps;
    if (job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD) return job->rows_per_sum ? &long_sum_sweeps : &sum_sweeps;
#endif
    return job->op == BO_MAX ? &max_sweeps : &argmax_sweeps;
}

#endif
