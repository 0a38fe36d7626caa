/* The direct method's loops over images, rows and items, and its stores. */
#ifndef BO_POOL_SWEEP_H
#define BO_POOL_SWEEP_H

#include "window.h"

typedef struct {
    element *dst;
    void *taps;
    int tap_bytes;
    real exact_inverse;
    /* Of the current row. Nothing is stored at or past `limit`. */
    int64_t limit, skipped;
    real divisor;
} outputs;

typedef void (*row_sweeper)(const bo_pool *, const bo_sweep *, const bo_item *row, int64_t src, int64_t dst,
                            int64_t limit);

BO_INLINE void store_result(const bo_pool *job, const windows *w, const outputs *out, const variant v,
                            const bo_strip *strip, int64_t to, partial result, vec extra, int64_t lanes)
{
    if (v.kind == ARGMAX)
        store_taps(out->taps, v.taps ? 1 : out->tap_bytes, to, result.tap + add_taps(ints_of(&strip->skipped), out->skipped), lanes);
    if (!is_sum(v.kind)) store_maximum(out->dst, to, result.value, w->sign_flip, lanes);
#if IS_FLOAT
    vec value = result.value;
    if (v.kind == SUM) value = divide(value, (vec)ints_of(&strip->divisors) * out->divisor, out->exact_inverse);
    if (v.kind == LP_GRAD_SUM) value = choose(equal(extra, splat(0)), splat(0), with_sign_of(value, extra));
    if (v.kind == POWER_SUM) store_norm(job, to, extra, value, lanes);
    else if (is_sum(v.kind)) store(out->dst + to, value, lanes);
#else
    (void)job, (void)extra;
#endif
}

BO_INLINE void pool_vectors(const bo_pool *job, const windows *w, const outputs *out, const variant v,
                            const bo_strip *strip, int64_t at, int64_t to, int64_t lanes)
{
    partial results[BLOCK];
    vec given = splat(0), extra = given; /* Lp's scale and largest magnitude, or in backward its input */
#if IS_FLOAT
    if (v.kind == LP_GRAD_SUM) given = extra = load((const element *)job->input + to, to + LANES <= out->limit ? LANES : lanes);
    if (v.kind == POWER_SUM) {
        reduce_windows(w, (variant){MAX_MAGNITUDE, false, v.fetch, 1, v.taps}, at, given, results);
        given = lp_scale(extra = results[0].value, w->power);
    }
#endif
    reduce_windows(w, v, at, given, results);
    if (v.vectors == 1 && BO_RARELY(to + LANES > out->limit)) {
        store_result(job, w, out, v, strip, to, results[0], extra, lanes);
        return;
    }
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) store_result(job, w, out, v, strip, to + i * LANES, results[i], extra, LANES);
}

BO_INLINE windows windows_of(const bo_pool *job, const bo_sweep *sweep)
{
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
        .is_shared = sweep->columns->width > 1,
        .counts = {sweep->depth->taps},
        .labels = {sweep->depth->band->labels},
    };
}

BO_INLINE outputs outputs_of(const bo_pool *job)
{
    return (outputs){job->dst, job->taps, job->tap_bytes, (real)job->exact_inverse, 0, 0, 0};
}

BO_INLINE void enter_row(windows *w, outputs *out, const bo_band *depth, const bo_item *row, int64_t limit)
{
    w->counts[1] = row->taps;
    w->labels[1] = row->band->labels;
    out->limit = limit;
    out->skipped = depth->skipped + row->band->skipped;
    out->divisor = (real)(depth->divisor * row->band->divisor);
}

/* Serves any row: each item is fetched in its own way, and with care at the end of the array. */
BO_INLINE void sweep_any_row(const bo_pool *job, const bo_sweep *sweep, const reduction kind, const bool is_long,
                             const bo_item *row, int64_t src, int64_t dst, int64_t limit)
{
    windows w = windows_of(job, sweep);
    outputs out = outputs_of(job);
    enter_row(&w, &out, sweep->depth->band, row, limit);
    const int64_t channels = sweep->channels;
    const int64_t room = job->src_size - (w.counts[0] - 1) * w.steps[0] - (w.counts[1] - 1) * w.steps[1];
    const bool has_blocks = kind != POWER_SUM && kind != LP_GRAD_SUM;
    for (const bo_item *item = sweep->columns->items, *end = item + sweep->columns->count; item < end; item++) {
        const bo_strip *strip = item->strip;
        const int64_t at = src + item->src, to = dst + item->dst;
        const int64_t lanes = w.lanes = channels < LANES && !w.is_shared ? channels : strip->lanes;
        w.counts[2] = item->taps;
        w.taps = strip->taps;
        if (strip->fetch == BO_ADJACENT && (channels >= LANES || at + (item->taps - 1) * w.steps[2] + LANES <= room)) {
            int64_t c = 0;
            for (; has_blocks && c + BLOCK * LANES <= channels; c += BLOCK * LANES)
                pool_vectors(job, &w, &out, (variant){kind, is_long, BO_ADJACENT, BLOCK, 0}, strip, at + c, to + c, LANES);
            /* A last vector that would be partial steps back instead, and repeats some results. */
            for (; c < channels; c += LANES) {
                const int64_t first = bo_min(c, bo_max(0, channels - LANES));
                pool_vectors(job, &w, &out, (variant){kind, is_long, BO_ADJACENT, 1, 0}, strip, at + first, to + first, lanes);
            }
        } else if (HAS_PERMUTE && (strip->fetch == BO_SHUFFLED || strip->fetch == BO_PERMUTED) && at + 2 * LANES <= room) {
            pool_vectors(job, &w, &out, (variant){kind, is_long, BO_PERMUTED, 1, 0}, strip, at, to, lanes);
        } else {
            pool_vectors(job, &w, &out, (variant){kind, is_long, BO_GATHERED, 1, 0}, strip, at, to, lanes);
        }
    }
}

/* With `v.taps` fixed, runs the rows that suit `v` itself, and leaves the others to `any_row`. */
BO_INLINE void sweep_rows(const bo_pool *job, const bo_sweep *sweep, const variant v, const row_sweeper any_row)
{
    windows w = windows_of(job, sweep);
    outputs out = outputs_of(job);
    const bo_band depth = *sweep->depth->band;
    const bo_item *const rows = sweep->rows->items, *const rows_end = rows + sweep->rows->count;
    const bo_item *const items = sweep->columns->items, *const items_end = items + sweep->columns->count;
    const int64_t room = job->src_size - sweep->columns->reach - (job->most_taps[1] - 1) * w.steps[1];
    const int64_t row_room = sweep->row_room;
    int64_t image_src = sweep->src, image_dst = sweep->dst;
    for (int64_t left = sweep->images; left > 0; left--) {
        const int64_t image_limit = bo_min(sweep->end, image_dst + sweep->plane_room);
        for (const bo_item *row = rows; row < rows_end; row++) {
            const int64_t src = image_src + row->src, dst = image_dst + row->dst;
            const int64_t limit = bo_min(image_limit, dst + row_room);
            if (!v.taps || BO_RARELY(src > room || row->taps == 0)) {
                any_row(job, sweep, row, src, dst, limit);
                continue;
            }
            enter_row(&w, &out, &depth, row, limit);
            const bo_item *item = items;
            do {
                w.taps = item->strip->taps;
                pool_vectors(job, &w, &out, v, item->strip, src + item->src, dst + item->dst, item->strip->lanes);
            } while (++item < items_end);
        }
        image_src += job->src_pitch[BO_OUTER];
        image_dst += job->dst_pitch[BO_OUTER];
    }
}

/* Small windows of few channels do so little for each item that loops over taps would dominate. */
BO_INLINE bool sweep_if_fixed(const bo_pool *job, const bo_sweep *sweep, const reduction kind, const bo_fetch fetch,
                              const int taps, const row_sweeper any_row)
{
    if (fetch != BO_ADJACENT && !HAS_PERMUTE) return false;
    const bo_fetch listed = sweep->columns->fetch;
    if (sweep->columns->taps != taps || (listed != fetch && (listed != BO_SHUFFLED || fetch != BO_PERMUTED))) return false;
    sweep_rows(job, sweep, (variant){kind, false, fetch, 1, taps}, any_row);
    return true;
}

BO_INLINE void sweep_all(const bo_pool *job, const bo_sweep *sweep, const reduction kind, const bool is_long,
                         const row_sweeper any_row)
{
    const bool is_forward = kind == MAX || kind == ARGMAX || kind == SUM;
    const bool is_backward = kind == ROUTED_SUM || kind == WEIGHTED_SUM || kind == SUM;
    if (!is_long && kind != LP_GRAD_SUM && sweep->depth->taps == 1 && sweep->channels == job->inner && job->tap_bytes < 2) {
        if (is_backward && sweep_if_fixed(job, sweep, kind, BO_ADJACENT, 1, any_row)) return;
        if (is_backward && sweep_if_fixed(job, sweep, kind, BO_SHUFFLED, 1, any_row)) return;
        if (is_backward && sweep_if_fixed(job, sweep, kind, BO_SHUFFLED, 2, any_row)) return;
        if (is_forward && sweep_if_fixed(job, sweep, kind, BO_ADJACENT, 2, any_row)) return;
        if (is_forward && sweep_if_fixed(job, sweep, kind, BO_ADJACENT, 3, any_row)) return;
        if (is_forward && sweep_if_fixed(job, sweep, kind, BO_ADJACENT, 4, any_row)) return;
        if (sweep_if_fixed(job, sweep, kind, BO_PERMUTED, 2, any_row)) return;
        if (sweep_if_fixed(job, sweep, kind, BO_PERMUTED, 3, any_row)) return;
        if (is_forward && sweep_if_fixed(job, sweep, kind, BO_PERMUTED, 4, any_row)) return;
    }
    sweep_rows(job, sweep, (variant){kind, is_long, BO_GATHERED, 1, 0}, any_row);
}

#define DEFINE_SWEEP(name, kind, is_long)                                                                    \
    BO_NOINLINE void name##_row(const bo_pool *job, const bo_sweep *sweep, const bo_item *row, int64_t src,  \
                                int64_t dst, int64_t limit)                                                  \
    {                                                                                                        \
        sweep_any_row(job, sweep, kind, is_long, row, src, dst, limit);                                      \
    }                                                                                                        \
    static void name(const bo_pool *job, const bo_sweep *sweep) { sweep_all(job, sweep, kind, is_long, name##_row); }

DEFINE_SWEEP(sweep_max, MAX, false)
DEFINE_SWEEP(sweep_argmax, ARGMAX, false)
#if IS_FLOAT
DEFINE_SWEEP(sweep_sum, SUM, false)
DEFINE_SWEEP(sweep_long_sum, SUM, true)
DEFINE_SWEEP(sweep_lp, POWER_SUM, true)
DEFINE_SWEEP(sweep_routed, ROUTED_SUM, false)
DEFINE_SWEEP(sweep_weighted, WEIGHTED_SUM, false)
DEFINE_SWEEP(sweep_lp_grad, LP_GRAD_SUM, false)
#endif

static bo_sweeper sweeper_for(const bo_pool *job)
{
    bo_sweeper sweeper = {job->op == BO_MAX ? sweep_max : sweep_argmax, LANES, HAS_PERMUTE};
#if IS_FLOAT
    if (job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD) sweeper.run = job->rows_per_sum ? sweep_long_sum : sweep_sum;
    if (job->op == BO_AVERAGE_GRAD && job->divisor == 0) sweeper.run = sweep_weighted;
    if (job->op == BO_MAX_GRAD) sweeper.run = sweep_routed;
    if (job->op == BO_LP) sweeper.run = sweep_lp;
    if (job->op == BO_LP_GRAD) sweeper.run = sweep_lp_grad;
#endif
    return sweeper;
}

#endif
