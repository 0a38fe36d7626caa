/* The direct method's stores, and its loop over the items of any row. */
#ifndef BO_POOL_SWEEP_H
#define BO_POOL_SWEEP_H

#include "wide_sum.h"

typedef struct {
    const bo_pool *job;
    const element *input;
    element *dst;
    void *taps;
    int tap_bytes;
    bool streams;
    real exact_inverse;
    /* Of the current row. Nothing is stored at or past `limit`. */
    int64_t limit, skipped;
    real divisor;
} outputs;

BO_INLINE void store_result(const windows *w, const outputs *out, const reduction kind, const bo_strip *strip,
                            int64_t to, partial result, int64_t lanes)
{
    if (kind == ARGMAX)
        store_taps(out->taps, out->tap_bytes, to,
                   result.tap + add_taps(ints_of(&strip->skipped), out->skipped), lanes);
    if (!is_sum(kind)) store_maximum(out->dst, to, result.value, w->sign_flip, lanes);
#if IS_FLOAT
    vec value = result.value;
    if (kind == SUM) value = divide(value, (vec)ints_of(&strip->divisors) * out->divisor, out->exact_inverse);
    if (out->streams) store_streaming(out->dst + to, (bytes)value);
    else if (is_sum(kind)) store(out->dst + to, value, lanes);
#endif
}

/* `extra` is Lp's largest magnitude, or in backward its input. */
BO_INLINE void finish_result(const windows *w, const outputs *out, const reduction kind,
                             const bo_strip *strip, int64_t to, partial result, vec extra, int64_t lanes)
{
#if IS_FLOAT
    if (kind == LP_GRAD_SUM) result.value = lp_slope(result.value, extra);
    if (kind == POWER_SUM) store_norm(out->job, to, extra, result.value, lanes);
#else
    (void)extra;
#endif
    if (kind != POWER_SUM) store_result(w, out, kind, strip, to, result, lanes);
}

BO_INLINE void pool_vectors(const windows *w, const outputs *out, const variant v, const bo_strip *strip,
                            int64_t at, int64_t to, int64_t lanes)
{
    partial results[BLOCK];
    vec given = splat(0), extra = given;
#if IS_FLOAT
    if (v.kind == LP_GRAD_SUM)
        given = extra = load(out->input + to, to + LANES <= out->limit ? LANES : lanes);
    if (v.kind == POWER_SUM) {
        reduce_windows(w, (variant){.kind = MAX_MAGNITUDE, .fetch = v.fetch, .vectors = 1}, at, given,
                       results);
        given = lp_scale(extra = results[0].value, w->power);
    }
#endif
    reduce_windows(w, v, at, given, results);
    if (v.vectors == 1 && BO_RARELY(to + LANES > out->limit)) {
        finish_result(w, out, v.kind, strip, to, results[0], extra, lanes);
        return;
    }
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++)
        finish_result(w, out, v.kind, strip, to + i * LANES, results[i], extra, LANES);
}

#if IS_FLOAT
BO_INLINE void pool_wide_sums(const windows *w, const outputs *out, const bo_strip *strip, int64_t at,
                              int64_t to, int64_t channels)
{
    vec sums[WIDE_SUM_VECTORS];
    for (int64_t done = 0; done < channels; done += WIDE_SUM_VECTORS * LANES) {
        const int64_t first = bo_min(done, channels - LANES);
        const int64_t count = bo_min(WIDE_SUM_VECTORS * LANES, channels - first);
        wide_sum(w, at + first, count, sums);
        for (int64_t v = 0; v * LANES < count; v++)
            store_result(w, out, SUM, strip, to + first + first_channel(v, count),
                         (partial){.value = sums[v]}, LANES);
    }
}
#endif

BO_INLINE windows windows_of(const bo_sweep *sweep)
{
    const bo_pool *job = sweep->job;
    return (windows){
        .src = job->src,
        .argmax = job->taps,
        .norms = job->norms,
        .steps = {sweep->steps[0], sweep->steps[1], sweep->steps[2]},
        .kernel = {job->axes[0].kernel, job->axes[1].kernel, job->axes[2].kernel},
        .ahead = sweep->ahead,
        .rows_per_sum = job->rows_per_sum,
        .sign_flip = job->sign_flip,
        .power = (real)job->power,
        .is_shared = sweep->is_shared,
        .counts = {sweep->depth->taps},
        .labels = {sweep->depth->band->labels},
    };
}

BO_INLINE outputs outputs_of(const bo_pool *job, int tap_bytes, bool streams, int64_t limit)
{
    return (outputs){job,   job->input, job->dst, job->taps, tap_bytes, streams, (real)job->exact_inverse,
                     limit, 0,          0};
}

BO_INLINE void enter_row(windows *w, outputs *out, const bo_band *depth, const bo_item *row)
{
    w->counts[1] = row->taps;
    w->labels[1] = row->band->labels;
    out->skipped = depth->skipped + row->band->skipped;
    out->divisor = (real)(depth->divisor * row->band->divisor);
}

BO_INLINE void sweep_any_row(const bo_sweep *sweep, const reduction kind, const bool is_long,
                             const bo_item *row, const bo_item *item, const bo_item *end, int64_t src,
                             int64_t dst, int64_t limit)
{
    const bo_pool *job = sweep->job;
    windows w = windows_of(sweep);
    outputs out = outputs_of(job, job->tap_bytes, false, limit);
    enter_row(&w, &out, sweep->depth->band, row);
    const int64_t channels = sweep->channels;
    const int64_t room = job->src_size - (w.counts[0] - 1) * w.steps[0] - (w.counts[1] - 1) * w.steps[1];
    const bool has_blocks = kind != POWER_SUM && kind != LP_GRAD_SUM;
#define VARIANT(way, count) \
    (variant) { .kind = kind, .is_long = is_long, .fetch = way, .vectors = count }
    for (; item < end; item++) {
        const bo_strip *strip = item->strip;
        const int64_t at = src + item->src, to = dst + item->dst;
        const int64_t lanes = w.lanes = channels < LANES && !w.is_shared ? channels : strip->lanes;
        w.counts[2] = item->taps;
        w.taps = strip->taps;
#if IS_FLOAT
        if (kind == SUM && suits_wide_sum(&w, channels)) {
            pool_wide_sums(&w, &out, strip, at, to, channels);
            continue;
        }
#endif
        if (strip->fetch == BO_ADJACENT &&
            (channels >= LANES || at + (item->taps - 1) * w.steps[2] + LANES <= room)) {
            int64_t c = 0;
            for (; has_blocks && c + BLOCK * LANES <= channels; c += BLOCK * LANES)
                pool_vectors(&w, &out, VARIANT(BO_ADJACENT, BLOCK), strip, at + c, to + c, LANES);
            /* A last vector that would be partial steps back instead, and repeats some results. */
            for (; c < channels; c += LANES) {
                const int64_t first = bo_min(c, bo_max(0, channels - LANES));
                pool_vectors(&w, &out, VARIANT(BO_ADJACENT, 1), strip, at + first, to + first, lanes);
            }
        } else if (HAS_PERMUTE && (strip->fetch == BO_SHUFFLED || strip->fetch == BO_PERMUTED) &&
                   at + 2 * LANES <= room) {
            pool_vectors(&w, &out, VARIANT(BO_PERMUTED, 1), strip, at, to, lanes);
        } else {
            pool_vectors(&w, &out, VARIANT(BO_GATHERED, 1), strip, at, to, lanes);
        }
    }
#undef VARIANT
}

#define DEFINE_ANY_ROW(name, kind, is_long)                                                    \
    BO_NOINLINE void name(const bo_sweep *sweep, const bo_item *row, const bo_item *columns,   \
                          const bo_item *columns_end, int64_t src, int64_t dst, int64_t limit) \
    {                                                                                          \
        sweep_any_row(sweep, kind, is_long, row, columns, columns_end, src, dst, limit);       \
    }

DEFINE_ANY_ROW(max_row, MAX, false)
DEFINE_ANY_ROW(argmax_row, ARGMAX, false)
#if IS_FLOAT
DEFINE_ANY_ROW(sum_row, SUM, false)
DEFINE_ANY_ROW(long_sum_row, SUM, true)
DEFINE_ANY_ROW(lp_row, POWER_SUM, true)
DEFINE_ANY_ROW(routed_row, ROUTED_SUM, false)
DEFINE_ANY_ROW(weighted_row, WEIGHTED_SUM, false)
DEFINE_ANY_ROW(lp_grad_row, LP_GRAD_SUM, false)
#endif

#endif
