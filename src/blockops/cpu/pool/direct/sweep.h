/* The direct method's loop over the items of any row. */
#ifndef BO_POOL_DIRECT_SWEEP_H
#define BO_POOL_DIRECT_SWEEP_H

#include "pool/direct/wide_sum.h"
#include "pool/reducers/store.h"

typedef struct {
    destination to;
    const element *input;
    /* Of the current row. Nothing is stored at or past `limit`. */
    int64_t limit, skipped;
    real divisor, inputs;
} outputs;

BO_INLINE void store_strip(const windows *w, const outputs *out, const reducer *r, const bo_strip *strip,
                           int64_t to, partial all, vec given, int64_t lanes)
{
    const result_context result = {(vec)ints_of(&strip->divisors) * out->divisor,
                                   (vec)ints_of(&strip->inputs) * (IS_FLOAT ? out->inputs : 0), given,
                                   add_tags(ints_of(&strip->skipped), int_splat(out->skipped))};
    store_result(r, &w->c, &out->to, to, all, &result, lanes);
}

BO_INLINE vec prepared(const windows *w, const reducer *r, vec given)
{
    return r->prepare ? r->prepare(&w->c, given) : given;
}

BO_INLINE void pool_vectors(const windows *w, const outputs *out, const variant v, const bo_strip *strip,
                            int64_t at, int64_t to, int64_t lanes)
{
    partial results[BLOCK];
    vec given = splat(0);
    if (v.r->traits.reads_input) given = load(out->input + to, to + LANES <= out->limit ? LANES : lanes);
    if (IS_FLOAT && v.r->survey) {
        results[0] = identity_of(v.r->survey);
        reduce_by_columns(w, (variant){.r = v.r->survey, .fetch = v.fetch, .vectors = 1}, at, results);
        given = results[0].value;
    }
    reduce_windows(w, v, at, prepared(w, v.r, given), results);
    if (v.vectors > 1 || !BO_RARELY(to + LANES > out->limit)) lanes = LANES;
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++)
        store_strip(w, out, v.r, strip, to + i * LANES, results[i], given, lanes);
}

typedef void (*wide_sums)(windows w, outputs out, const bo_strip *strip, int64_t at, int64_t to,
                          int64_t channels);

BO_INLINE void pool_wide_sums(const windows *w, const outputs *out, const reducer *r, const bo_strip *strip,
                              int64_t at, int64_t to, int64_t channels)
{
    partial sums[WIDE_SUM_VECTORS];
    for (int64_t done = 0; done < channels; done += WIDE_SUM_VECTORS * LANES) {
        const int64_t first = bo_min(done, channels - LANES);
        const int64_t count = bo_min(WIDE_SUM_VECTORS * LANES, channels - first);
        wide_sum(w, r, at + first, count, sums);
        for (int64_t v = 0; v * LANES < count; v++)
            store_strip(w, out, r, strip, to + first + first_channel(v, count), sums[v], splat(0), LANES);
    }
}

BO_INLINE windows windows_of(const bo_sweep *sweep)
{
    const bo_plan *plan = sweep->plan;
    return (windows){
        .src = sweep->pass->src,
        .extras = sweep->pass->extras,
        .steps = {sweep->steps[0], sweep->steps[1], sweep->steps[2]},
        .kernel = {plan->axes[0].kernel, plan->axes[1].kernel, plan->axes[2].kernel},
        .ahead = sweep->ahead,
        .rows_per_sum = plan->rows_per_sum,
        .c = constants_of(plan),
        .is_shared = sweep->is_shared,
        .has_dense_rows = sweep->steps[2] == sweep->channels,
        .counts = {sweep->depth->taps},
        .labels = {sweep->depth->band->labels},
    };
}

BO_INLINE outputs outputs_of(const bo_pass *pass, int64_t limit)
{
    return (outputs){destination_of(pass), pass->input, limit, 0, 0, 0};
}

BO_INLINE void enter_row(windows *w, outputs *out, const bo_band *depth, const bo_item *row)
{
    w->counts[1] = row->taps;
    w->labels[1] = row->band->labels;
    out->skipped = depth->skipped + row->band->skipped;
    out->divisor = as_lane(depth->divisor * row->band->divisor);
    out->inputs = as_lane(depth->inputs * row->band->inputs);
}

BO_INLINE void sweep_any_row(const bo_sweep *sweep, const reducer *r, const bool is_long, wide_sums wide,
                             const bo_item *row, const bo_item *item, const bo_item *end, int64_t src,
                             int64_t dst, int64_t limit)
{
    windows w = windows_of(sweep);
    outputs out = outputs_of(sweep->pass, limit);
    enter_row(&w, &out, sweep->depth->band, row);
    const int64_t channels = sweep->channels;
    const int64_t room =
        sweep->pass->src_size - (w.counts[0] - 1) * w.steps[0] - (w.counts[1] - 1) * w.steps[1];
    const bool has_blocks = !r->prepare;
#define VARIANT(way, count) \
    (variant) { .r = r, .is_long = is_long, .fetch = way, .vectors = count }
    for (; item < end; item++) {
        const bo_strip *strip = item->strip;
        const int64_t at = src + item->src, to = dst + item->dst;
        const int64_t lanes = w.lanes = channels < LANES && !w.is_shared ? channels : strip->lanes;
        w.counts[2] = item->taps;
        w.columns = strip->columns;
        if (takes_wide_sums(r) && suits_wide_sum(&w, channels)) {
            wide(w, out, strip, at, to, channels);
            continue;
        }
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

#endif
