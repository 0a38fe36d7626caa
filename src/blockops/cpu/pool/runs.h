/* Long windows of few channels. Vectors run along the window, into BO_MAX_LANES partial results a
   channel whatever the vector width, so that every CPU adds in the same order. */
#ifndef BO_POOL_RUNS_H
#define BO_POOL_RUNS_H

#include "reduce.h"

enum {
    PERIOD_VECTORS = BO_MAX_LANES / LANES,
    MAX_PERIOD = BO_MAX_LANES * BO_RUNS_MAX_INNER,
    RUNS_AHEAD = 2048
};

typedef struct {
    const element *start, *array_end;
    int64_t rows[2], steps[2], length; /* of a row, in elements */
    int64_t kernel[3], rows_per_sum;
    uint64_t sign_flip;
    real power;
} run_window;

/* Lane i of a period belongs to channel i % inner and to position i / inner. */
typedef struct {
    real values[MAX_PERIOD + LANES];
    lane_int taps[MAX_PERIOD + LANES];
} period;

BO_INLINE partial run_step(const run_window *w, const reduction kind, partial so_far, const element *src,
                           int64_t lanes, int64_t tap, vec scale)
{
    bo_prefetch(src, RUNS_AHEAD);
    vec value = reorder(lanes == LANES || w->array_end - src >= LANES ? load(src, LANES) : load(src, lanes),
                        w->sign_flip);
#if IS_FLOAT
    if (kind == MAX_MAGNITUDE) value = magnitude(value);
    if (kind == POWER_SUM) value = lp_term(value, scale, w->power);
#else
    (void)scale;
#endif
    if (lanes != LANES) value = choose(int_less(lane_numbers(), int_splat(lanes)), value, neutral(kind));
    return combine(kind, so_far, (partial){value, int_splat(tap)});
}

BO_INLINE partial period_at(const period *p, int64_t at)
{
    return (partial){load_reals(p->values + at), load_ints(p->taps + at)};
}

BO_INLINE void set_period(period *p, int64_t at, partial value)
{
    store_reals(p->values + at, value.value);
    store_ints(p->taps + at, value.tap);
}

BO_INLINE partial fold_vectors(const reduction kind, partial state[PERIOD_VECTORS])
{
    BO_UNROLL
    for (int half = PERIOD_VECTORS / 2; half > 0; half /= 2) {
        BO_UNROLL
        for (int v = 0; v < half; v++) state[v] = merge(kind, state[v], state[v + half]);
    }
    return state[0];
}

/* Halves the period until one result a channel is left at its start. */
BO_INLINE void fold_period(const reduction kind, const int64_t inner, const bool is_single, partial *state,
                           period *result)
{
    if (is_single) {
        partial all = fold_vectors(kind, state);
        BO_UNROLL
        for (int half = LANES / 2; half > 0; half /= 2)
            all = merge(kind, all, pick(all, all, lane_numbers() ^ half));
        set_period(result, 0, all);
        return;
    }
    for (int64_t v = 0; v < inner * PERIOD_VECTORS; v++) set_period(result, v * LANES, state[v]);
    for (int64_t half = inner * BO_MAX_LANES / 2; half >= inner; half /= 2)
        for (int64_t at = 0; at < half; at += LANES)
            set_period(result, at, merge(kind, period_at(result, at), period_at(result, at + half)));
}

/* `layout` holds each lane's position in its taps, and Lp's scale in its values. */
BO_INLINE void reduce_run(const run_window *w, const reduction kind, const int64_t inner,
                          const bool is_single, const period *layout, period *result)
{
    const int64_t vectors = inner * PERIOD_VECTORS, length = inner * BO_MAX_LANES,
                  block = length * BO_SUM_BLOCK;
    partial few[PERIOD_VECTORS], many[MAX_PERIOD / LANES], *state = is_single ? few : many;
    for (int64_t v = 0; v < vectors; v++) state[v] = (partial){neutral(kind), int_splat(0)};
#if IS_FLOAT
    total totals[MAX_PERIOD / LANES];
    int64_t rows = 0;
    const bool is_long = is_sum(kind) && w->rows_per_sum;
    if (is_long) memset(totals, 0, (size_t)vectors * sizeof(total));
#endif
    for (int64_t depth = 0; depth < w->rows[0]; depth++)
        for (int64_t height = 0; height < w->rows[1]; height++) {
            const element *src = w->start + depth * w->steps[0] + height * w->steps[1];
            int64_t first_tap = (depth * w->kernel[1] + height) * w->kernel[2];
            for (int64_t begin = 0; begin < w->length;
                 begin += block, first_tap += BO_MAX_LANES * BO_SUM_BLOCK) {
                const int64_t end = bo_min(w->length, begin + block);
                for (int64_t v = 0; v < vectors; v++) {
                    partial so_far = state[v];
                    vec scale = load_reals(layout->values + v * LANES);
                    int64_t at = begin + v * LANES, tap = first_tap;
                    for (; at + LANES <= end; at += length, tap += BO_MAX_LANES)
                        so_far = run_step(w, kind, so_far, src + at, LANES, tap, scale);
                    state[v] = at < end ? run_step(w, kind, so_far, src + at, end - at, tap, scale) : so_far;
                }
#if IS_FLOAT
                if (!is_long || ++rows < w->rows_per_sum) continue;
                rows = 0;
                for (int64_t v = 0; v < vectors; v++) flush_sum(&totals[v], &state[v].value);
#endif
            }
        }
    for (int64_t v = 0; v < vectors; v++) {
        state[v].tap += load_ints(layout->taps + v * LANES);
#if IS_FLOAT
        if (is_long) state[v].value = finish_sum(&totals[v], state[v].value);
#endif
    }
    fold_period(kind, inner, is_single, state, result);
}

/* reduce_run() of one channel and no long sum, short of folding the lanes of its last vector. */
BO_INLINE partial reduce_to_vector(const run_window *w, const reduction kind, const element *start)
{
    const int64_t whole = w->length / BO_MAX_LANES * BO_MAX_LANES, rest = w->length - whole;
    partial state[PERIOD_VECTORS];
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) state[v] = (partial){neutral(kind), int_splat(0)};
    for (int64_t height = 0, tap = 0; height < w->rows[1];
         height++, start += w->steps[1], tap += w->kernel[2]) {
        for (int64_t at = 0; at < whole; at += BO_MAX_LANES) {
            BO_UNROLL
            for (int v = 0; v < PERIOD_VECTORS; v++)
                state[v] = run_step(w, kind, state[v], start + at + v * LANES, LANES, tap + at, splat(0));
        }
        BO_UNROLL
        for (int v = 0; v < PERIOD_VECTORS; v++) {
            const element *last = start + whole + v * LANES;
            if (rest > v * LANES)
                state[v] = combine(kind, state[v],
                                   (partial){choose(int_less(lane_numbers(), int_splat(rest - v * LANES)),
                                                    reorder(load(last, LANES), w->sign_flip), neutral(kind)),
                                             int_splat(tap + whole)});
        }
    }
    bo_prefetch(start - w->steps[1] + whole, RUNS_AHEAD);
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) state[v].tap += lane_numbers() + v * LANES;
    return fold_vectors(kind, state);
}

/* The same window of LANES images, with one tree of permutations for them all. It loads whole
   vectors past the last window. */
BO_INLINE partial reduce_images(const run_window *w, const reduction kind, int64_t image_pitch)
{
    partial images[LANES];
    for (int i = 0; i < LANES; i++) images[i] = reduce_to_vector(w, kind, w->start + i * image_pitch);
    BO_UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        const ivec front = lane_numbers() + (lane_numbers() & -half);
        BO_UNROLL
        for (int i = 0; i < half; i++)
            images[i] = merge(kind, pick(images[2 * i], images[2 * i + 1], front),
                              pick(images[2 * i], images[2 * i + 1], front + half));
    }
    return images[0];
}

BO_INLINE void store_found(const bo_pool *job, const reduction kind, int64_t to, partial found, int64_t lanes)
{
    if (kind == ARGMAX) store_taps(job->taps, job->tap_bytes, to, found.tap, lanes);
    if (!is_sum(kind)) store_maximum(job->dst, to, found.value, job->sign_flip, lanes);
#if IS_FLOAT
    if (kind == SUM) store((element *)job->dst + to, found.value, lanes);
#endif
}

BO_INLINE partial finish(const reduction kind, partial found, double divisor, int64_t skipped)
{
    return (partial){kind == SUM ? found.value / (real)divisor : found.value, add_taps(found.tap, skipped)};
}

#define DEFINE_BATCH(name, kind)                                                               \
    BO_NOINLINE void name(const bo_pool *job, const run_window *w, int64_t to, double divisor, \
                          int64_t skipped)                                                     \
    {                                                                                          \
        const int64_t pitch = job->dst_pitch[BO_OUTER];                                        \
        const partial found =                                                                  \
            finish(kind, reduce_images(w, kind, job->src_pitch[BO_OUTER]), divisor, skipped);  \
        if (pitch == 1) store_found(job, kind, to, found, LANES);                              \
        for (int i = 0; pitch > 1 && i < LANES; i++)                                           \
            store_found(job, kind, to + i * pitch, pick(found, found, int_splat(i)), 1);       \
    }

DEFINE_BATCH(max_batch, MAX)
DEFINE_BATCH(argmax_batch, ARGMAX)
DEFINE_BATCH(sum_batch, SUM)

/* One output position, in every image of the tile. */
BO_INLINE void pool_position(const bo_pool *job, const reduction kind, const bool is_single,
                             const bo_box *box, const int64_t at[3], period *layout, period *result,
                             period *largest)
{
    const int64_t inner = is_single ? 1 : job->inner, *pitch = job->src_pitch;
    const bo_axis *axes = job->axes;
    const bo_reach depth = window_of(&axes[0], at[0]), height = window_of(&axes[1], at[1]),
                   width = window_of(&axes[2], at[2]);
    const int64_t skipped =
        (depth.skipped * axes[1].kernel + height.skipped) * axes[2].kernel + width.skipped;
    run_window w = {
        .array_end = (const element *)job->src + job->src_size,
        .rows = {depth.count, height.count},
        .steps = {axes[0].dilation * pitch[BO_DEPTH], axes[1].dilation * pitch[BO_HEIGHT]},
        .length = width.count * inner,
        .kernel = {axes[0].kernel, axes[1].kernel, axes[2].kernel},
        .rows_per_sum = job->rows_per_sum,
        .sign_flip = job->sign_flip,
        .power = (real)job->power,
    };
    double divisor = job->divisor;
    if (kind == SUM && divisor == 0) {
        divisor = 1;
        for (int i = 0; i < 3; i++) divisor *= (double)window_divisor(&axes[i], at[i], job->counts_padding);
    }
    int64_t from = offset_of(pitch, box->begin[BO_OUTER], depth.first, height.first, width.first);
    int64_t to = offset_of(job->dst_pitch, box->begin[BO_OUTER], at[0], at[1], at[2]);
    int64_t left = box->end[BO_OUTER] - box->begin[BO_OUTER];
    const int64_t to_pitch = job->dst_pitch[BO_OUTER];
    const bool has_batches = is_single && depth.count == 1 && (kind != SUM || !w.rows_per_sum);
    for (; has_batches && left >= LANES && from + LANES * pitch[BO_OUTER] + LANES <= job->src_size;
         left -= LANES, from += LANES * pitch[BO_OUTER], to += LANES * to_pitch) {
        w.start = (const element *)job->src + from;
        (kind == MAX ? max_batch : kind == ARGMAX ? argmax_batch : sum_batch)(job, &w, to, divisor, skipped);
    }
    for (; left > 0; left--, from += pitch[BO_OUTER], to += to_pitch) {
        w.start = (const element *)job->src + from;
        if (kind == POWER_SUM) reduce_run(&w, MAX_MAGNITUDE, inner, is_single, layout, largest);
#if IS_FLOAT
        for (int64_t channel = 0; kind == POWER_SUM && channel < inner; channel++) {
            real scale = lp_scale(splat(largest->values[channel]), w.power)[0];
            for (int i = 0; i < BO_MAX_LANES; i++) layout->values[i * inner + channel] = scale;
        }
#endif
        reduce_run(&w, kind, inner, is_single, layout, result);
        for (int64_t channel = 0; channel < inner; channel += LANES) {
            const int64_t lanes = bo_min(LANES, inner - channel);
            const partial found = period_at(result, channel);
            store_found(job, kind, to + channel, finish(kind, found, divisor, skipped), lanes);
#if IS_FLOAT
            if (kind == POWER_SUM)
                store_norm(job, to + channel, load_reals(largest->values + channel), found.value, lanes);
#endif
        }
    }
}

BO_INLINE void runs_of(const bo_pool *job, const reduction kind, const bool is_single, int64_t begin,
                       int64_t end)
{
    period layout = {0}, result = {0}, largest = {0};
    for (int64_t lane = 0; lane < job->inner * BO_MAX_LANES; lane++)
        layout.taps[lane] = (lane_int)bo_div(lane, job->inner);
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        int64_t at[3];
        for (at[0] = box.begin[BO_DEPTH]; at[0] < box.end[BO_DEPTH]; at[0]++)
            for (at[1] = box.begin[BO_HEIGHT]; at[1] < box.end[BO_HEIGHT]; at[1]++)
                for (at[2] = box.begin[BO_WIDTH]; at[2] < box.end[BO_WIDTH]; at[2]++)
                    pool_position(job, kind, is_single, &box, at, &layout, &result, &largest);
    }
}

BO_INLINE void runs_by_channels(const bo_pool *job, const reduction kind, int64_t begin, int64_t end)
{
    if (job->inner == 1) runs_of(job, kind, true, begin, end);
    else runs_of(job, kind, false, begin, end);
}

BO_NOINLINE void pool_runs(const bo_pool *job, int64_t begin, int64_t end)
{
    if (job->op == BO_MAX) runs_by_channels(job, MAX, begin, end);
    else if (job->op == BO_ARGMAX) runs_by_channels(job, ARGMAX, begin, end);
    else if (IS_FLOAT && job->op == BO_AVERAGE) runs_by_channels(job, SUM, begin, end);
    else if (IS_FLOAT) runs_of(job, POWER_SUM, false, begin, end);
}

#endif
