/* The direct method's loops for small windows. These do so little for each vector that counting
   taps and checking bounds would take most of the time. They add in the order that sweep.h does. */
#ifndef BO_POOL_FIXED_H
#define BO_POOL_FIXED_H

#include "sweep.h"

enum { MOST_FIXED_ROWS = 4, NO_TAPS = -1, STORE_AHEAD = 1024 };

typedef struct {
    row top;                         /* all the rows so far, if they are in registers */
    vec columns[BO_MOST_FIXED_TAPS]; /* or else the same, tap by tap */
    partial result;
    /* NaN if the item needs `any_row`: a maximum met a NaN, or Lp a value that it must scale.
       Adding finds NaNs faster than comparing does, and errs on the safe side. */
    vec checksum;
    vec input;
} progress;

BO_INLINE int known_rows(const variant v) { return v.taps == NO_TAPS ? 0 : v.rows ? v.depths * v.rows : 1; }

BO_INLINE vec tap_of(const windows *w, const variant v, const row *r, const int tap, const int size,
                     const bool is_element)
{
    if (v.fetch == BO_SHUFFLED) return shuffle(r->low, ints_of(&w->taps[tap].index));
    if (v.fetch == BO_PERMUTED) return permute(r->low, r->high, ints_of(&w->taps[tap].index));
    const char *start = r->start + tap * w->steps[2] * size;
    if (is_element) bo_prefetch(start, w->ahead * size);
    return decode_as(w, load_low(start, LANES * size), size, is_element);
}

BO_INLINE vec join(const reduction kind, vec so_far, vec later)
{
    return kind == SUM ? so_far + later : hasty_maximum(so_far, later);
}

BO_INLINE void add_to_checksum(progress *p, const reduction kind, vec value, const bool is_first)
{
#if IS_FLOAT
    if (kind == POWER_SUM)
        p->checksum =
            (vec)((ivec)p->checksum | int_select(equal(value, splat(0)) | squares_safely(magnitude(value)),
                                                 int_splat(0), int_splat(-1)));
    else p->checksum = is_first ? value : p->checksum + value;
#else
    (void)p, (void)kind, (void)value, (void)is_first;
#endif
}

/* Lp has p = 2 here. `extra` is the argmax, or the norm, and `input` is a magnitude. */
BO_INLINE vec term_of(const windows *w, const variant v, const int tap, vec value, vec extra, ivec label,
                      vec input)
{
    const ivec own_label = ints_of(&w->taps[tap].label);
    if (v.kind == ROUTED_SUM) return zero_unless(int_equal((ivec)extra - label, own_label), value);
    return if_live(w, v, tap,
                   value * (v.kind == POWER_SUM     ? value
                            : v.kind == LP_GRAD_SUM ? input / extra
                                                    : (vec)own_label * (vec)label));
}

BO_INLINE void take_row(const windows *w, const variant v, int64_t at, ivec label, const bool is_first,
                        progress *p)
{
    const row r = open_row(w, v, w->src, at, ELEMENT_BYTES, true);
    if (v.fetch != BO_ADJACENT) add_to_checksum(p, v.kind, r.low, is_first);
    if (v.fetch == BO_PERMUTED) add_to_checksum(p, v.kind, r.high, false);
    if ((v.kind == MAX || v.kind == SUM) && v.fetch != BO_ADJACENT) {
        p->top.low = is_first ? r.low : join(v.kind, p->top.low, r.low);
        p->top.high = is_first ? r.high : join(v.kind, p->top.high, r.high);
        return;
    }
    const int extra_bytes = v.kind == ROUTED_SUM ? 1 : REAL_BYTES;
    const row extras = v.kind == ROUTED_SUM || v.kind == LP_GRAD_SUM
                           ? open_row(w, v, v.kind == ROUTED_SUM ? (const void *)w->argmax : w->norms, at,
                                      extra_bytes, false)
                           : r;
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const vec value = tap_of(w, v, &r, tap, ELEMENT_BYTES, true);
        partial *const result = &p->result;
        if (v.fetch == BO_ADJACENT) add_to_checksum(p, v.kind, value, is_first && tap == 0);
        if (v.kind == MAX || v.kind == SUM) {
            p->columns[tap] = is_first ? value : join(v.kind, p->columns[tap], value);
        } else if (v.kind == ARGMAX && is_first && tap == 0) {
            result->value = value;
        } else if (v.kind == ARGMAX) {
            result->tap = int_select(less(result->value, value), add_taps(label, tap), result->tap);
            result->value = hasty_maximum(result->value, value);
        } else {
            result->value +=
                term_of(w, v, tap, value, tap_of(w, v, &extras, tap, extra_bytes, false), label, p->input);
        }
    }
}

BO_INLINE progress reduce_fixed(const windows *w, const variant v, const ivec labels[MOST_FIXED_ROWS],
                                int64_t at, vec input)
{
    progress p = {.input = input};
    if (v.taps == NO_TAPS) return p;
    const int rows = known_rows(v);
    BO_UNROLL
    for (int i = 0; i < rows; i++)
        take_row(w, v, at + (i ? i / v.rows * w->steps[0] + i % v.rows * w->steps[1] : 0), labels[i], i == 0,
                 &p);
    for (int64_t depth = 0, height = 1; !v.rows && depth < w->counts[0]; depth++, height = 0)
        for (; height < w->counts[1]; height++)
            take_row(w, v, at + depth * w->steps[0] + height * w->steps[1],
                     row_label(w, v.kind, depth, height), false, &p);
    if (v.kind != MAX && v.kind != SUM) return p;
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const vec column =
            v.fetch == BO_ADJACENT ? p.columns[tap] : tap_of(w, v, &p.top, tap, ELEMENT_BYTES, true);
        if (v.kind == SUM) p.result.value += if_live(w, v, tap, column);
        else p.result.value = tap ? hasty_maximum(p.result.value, column) : column;
    }
    return p;
}

/* Returns false if it leaves the item to `any_row`. */
BO_INLINE bool pool_item(const windows *w, const outputs *out, const variant v,
                         const ivec labels[MOST_FIXED_ROWS], const bo_strip *strip, int64_t at, int64_t to,
                         int64_t last_channel)
{
    for (int64_t channel = 0;; channel = bo_min(channel + LANES, last_channel)) {
        vec input = splat(0), size = input;
#if IS_FLOAT
        if (v.kind == LP_GRAD_SUM) size = magnitude(input = load(out->input + to + channel, LANES));
#endif
        progress p = reduce_fixed(w, v, labels, at + channel, size);
        if ((!is_sum(v.kind) || v.kind == POWER_SUM) && BO_RARELY(has_nan(p.checksum))) return false;
        if (!out->streams) bo_prefetch(out->dst, (to + channel) * ELEMENT_BYTES + STORE_AHEAD);
#if IS_FLOAT
        if (v.kind == POWER_SUM) p.result.value = square_root(p.result.value);
        if (v.kind == LP_GRAD_SUM) p.result.value = lp_slope(p.result.value, input);
#endif
        if (v.kind == POWER_SUM && !out->dst) store_reals((real *)w->norms + to + channel, p.result.value);
        else store_result(w, out, v.kind, strip, to + channel, p.result, LANES);
        if (v.fetch != BO_ADJACENT || channel >= last_channel) return true;
    }
}

BO_INLINE variant with_taps(variant v, const int rows, const int taps)
{
    v.taps = (rows || !v.rows) && taps ? taps : NO_TAPS;
    v.rows = rows;
    return v;
}

/* Returns the first item that it leaves to `any_row`, or `end`. */
BO_INLINE const bo_item *pool_items(windows *w, const outputs *out, const variant v, const bo_item *item,
                                    const bo_item *end, int64_t src, int64_t dst, int64_t last_channel)
{
    ivec labels[MOST_FIXED_ROWS] = {0};
    const int rows = known_rows(v);
    BO_UNROLL
    for (int i = 0; i < rows; i++) labels[i] = row_label(w, v.kind, i ? i / v.rows : 0, i ? i % v.rows : 0);
    do {
        const bo_strip *strip = item->strip;
        const int64_t at = src + item->src, to = dst + item->dst;
        w->taps = strip->taps;
        if (v.fetch != BO_ADJACENT || v.taps == NO_TAPS || !BO_RARELY(item->adjacent_taps != v.taps)) {
            if (!pool_item(w, out, v, labels, strip, at, to, last_channel)) break;
        } else if (item->adjacent_taps != v.taps - 1 || !pool_item(w, out, with_taps(v, v.rows, v.taps - 1),
                                                                   labels, strip, at, to, last_channel)) {
            break;
        }
    } while (++item != end);
    return item;
}

BO_INLINE void sweep_fixed(const bo_sweep *sweep, const variant v, const bo_any_row any_row)
{
    const bo_pool *job = sweep->job;
    windows w = windows_of(sweep);
    outputs out = outputs_of(job, 1, ELEMENT_BYTES == REAL_BYTES && is_sum(v.kind) && sweep->streams, 0);
    const bo_band depth = *sweep->depth->band;
    const bo_item *const columns = sweep->columns, *const end = sweep->columns_end;
    const int64_t last_channel = sweep->channels - LANES;
    int64_t plane_src = sweep->src, plane_dst = sweep->dst;
    for (int64_t left = sweep->planes; left > 0; left--) {
        for (const bo_item *row = sweep->rows; row != sweep->rows_end; row++) {
            const int64_t src = plane_src + row->src, dst = plane_dst + row->dst;
            const bo_item *item = columns;
            enter_row(&w, &out, &depth, row);
            do {
                if (!BO_RARELY(v.rows ? row->taps != v.rows : row->taps == 0))
                    item = pool_items(&w, &out, v, item, end, src, dst, last_channel);
                else if (v.rows && row->taps == v.rows - 1)
                    item = pool_items(&w, &out, with_taps(v, v.rows - 1, v.taps), item, end, src, dst,
                                      last_channel);
                if (!BO_RARELY(item != end)) break;
                const bo_item *const next = row->taps < bo_max(1, v.rows - 1) ? end : item + 1;
                any_row(sweep, row, item, next, src, dst, INT64_MAX);
                item = next;
            } while (item != end);
        }
        plane_src += sweep->src_pitch;
        plane_dst += sweep->dst_pitch;
    }
}

/* Each loop is (fetch, depths, rows, taps). Every one adds to the time that a build takes. */
// clang-format off
#if HAS_PERMUTE
#define IF_PERMUTE(loops) loops
#else
#define IF_PERMUTE(loops)
#endif
#define COMMON_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 1, 2, 2) X(__VA_ARGS__, ADJACENT, 1, 3, 3) X(__VA_ARGS__, ADJACENT, 1, 1, 4) \
    IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 2, 2) X(__VA_ARGS__, SHUFFLED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 1, 3))
#define FORWARD_ONLY(X, ...) \
    X(__VA_ARGS__, ADJACENT, 2, 2, 2) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 2, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 1, 4))
#define WIDE_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 5) X(__VA_ARGS__, ADJACENT, 0, 0, 7) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 4) X(__VA_ARGS__, PERMUTED, 0, 0, 5) \
               X(__VA_ARGS__, PERMUTED, 0, 0, 7))
#define BACKWARD_ONLY(X, ...) X(__VA_ARGS__, ADJACENT, 1, 1, 1) IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 1, 1))
#define LAST_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 3) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 2) X(__VA_ARGS__, PERMUTED, 0, 0, 3))

#define FORWARD_LOOPS(...) COMMON_LOOPS(__VA_ARGS__) FORWARD_ONLY(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__) WIDE_LOOPS(__VA_ARGS__)
#define BACKWARD_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) COMMON_LOOPS(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__)
#define FEW_FORWARD_LOOPS(...) LAST_LOOPS(__VA_ARGS__) WIDE_LOOPS(__VA_ARGS__)
#define FEW_BACKWARD_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__)
#define ALL_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) FORWARD_LOOPS(__VA_ARGS__)

#define DEFINE_LOOP(name, kind, fetch, depths, rows, taps) \
    static void name##_##fetch##_##depths##rows##taps(const bo_sweep *sweep) \
    { \
        sweep_fixed(sweep, (variant){kind, false, BO_##fetch, 1, depths, rows, taps}, name##_row); \
    }
#define LIST_LOOP(name, kind, fetch, depths, rows, taps) \
    {name##_##fetch##_##depths##rows##taps, BO_##fetch, depths, rows, taps},
#define DEFINE_LOOPS(LOOPS, name, kind) \
    LOOPS(DEFINE_LOOP, name, kind) static const bo_fixed_loop name##_loops[] = {LOOPS(LIST_LOOP, name, kind){0}};

DEFINE_LOOPS(FORWARD_LOOPS, max, MAX)
#if !IS_FLOAT
DEFINE_LOOPS(FEW_FORWARD_LOOPS, argmax, ARGMAX)
#else
DEFINE_LOOPS(FORWARD_LOOPS, argmax, ARGMAX)
DEFINE_LOOPS(ALL_LOOPS, sum, SUM)
DEFINE_LOOPS(BACKWARD_LOOPS, routed, ROUTED_SUM)
DEFINE_LOOPS(FEW_BACKWARD_LOOPS, weighted, WEIGHTED_SUM)
DEFINE_LOOPS(FEW_FORWARD_LOOPS, lp, POWER_SUM)
DEFINE_LOOPS(FEW_BACKWARD_LOOPS, lp_grad, LP_GRAD_SUM)
#endif
// clang-format on

static bo_sweeper sweeper_for(const bo_pool *job)
{
#define SWEEPER(any_row, loops) \
    (bo_sweeper) { any_row, loops, LANES, HAS_PERMUTE }
#if IS_FLOAT
    if (job->op == BO_AVERAGE_GRAD && job->divisor == 0) return SWEEPER(weighted_row, weighted_loops);
    if (job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD)
        return job->rows_per_sum ? SWEEPER(long_sum_row, NULL) : SWEEPER(sum_row, sum_loops);
    if (job->op == BO_MAX_GRAD) return SWEEPER(routed_row, routed_loops);
    if (job->op == BO_LP) return SWEEPER(lp_row, job->power == 2 && !job->rows_per_sum ? lp_loops : NULL);
    if (job->op == BO_LP_GRAD) return SWEEPER(lp_grad_row, job->power == 2 ? lp_grad_loops : NULL);
#endif
    return job->op == BO_MAX ? SWEEPER(max_row, max_loops) : SWEEPER(argmax_row, argmax_loops);
#undef SWEEPER
}

#endif
