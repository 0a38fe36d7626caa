/* The row kernels: scale, bias or mask, softmax and dropout on a tile of scores, and their gradient. */
#ifndef BO_ATTENTION_ROWS_H
#define BO_ATTENTION_ROWS_H

#include "attention/packing.h"
#include "attention/prefetch.h"
#include "dropout/job.h"
#include "simd/power.h"

typedef struct {
    const bo_head *head;
    int64_t first_query, first_key, rows, columns;
    uint8_t kept[BO_STRIP * BO_KEY_BLOCK / 8]; /* each row's bits are padded */
    real bias[BO_KEY_BLOCK];
    const char *bias_source; /* of the row in `bias` */
    prefetch_list upcoming;
} tile;

/* How many of a block's keys a query may see. */
BO_INLINE int64_t visible_keys(const bo_head *head, int64_t query, int64_t first_key, int64_t keys)
{
    return head->is_causal ? bo_max(0, bo_min(keys, query + 1 - first_key)) : keys;
}

BO_INLINE void open_tile(tile *t, const bo_head *head, bo_span strip, bo_span block)
{
    t->head = head, t->bias_source = NULL;
    t->first_query = strip.begin, t->rows = strip.end - strip.begin;
    t->first_key = block.begin;
    t->columns = visible_keys(head, strip.end - 1, block.begin, block.end - block.begin);
}

/* A row's padding takes whatever bits follow it in the stream. */
BO_NOINLINE void draw_tile(tile *t)
{
    const bo_head *head = t->head;
    const int64_t run = bo_padded(t->columns);
    bo_index_map map = {.run = run, .origin = head->origin + t->first_key};
    if (head->row_ids) map.sample_ids = head->row_ids + t->first_query;
    else map.origin += t->first_query * head->keys;
    if (run == head->keys && !head->row_ids) map.run *= t->rows;
    else map.steps.ndim = 1, map.steps.shape[0] = t->rows, map.steps.strides[0] = head->keys;
    head->kernels->random->bits.draw(&head->stream, &map, 0, t->rows * run, &(bo_sink){.memory = t->kept});
}

BO_INLINE const uint8_t *kept_in_row(const tile *t, int64_t row)
{
    return t->kept + row * (bo_padded(t->columns) / 8);
}

/* Without a bias it is zeros, which cost nothing beside the scale. */
BO_INLINE void read_bias(tile *t, int64_t row)
{
    const bo_matrix *bias = &t->head->matrices[BO_BIAS];
    if (!bias->data) {
        if (row == 0) memset(t->bias, 0, (size_t)whole_vectors(t->columns) * REAL_BYTES);
        return;
    }
    const char *source = place_of(bias, t->first_query + row, t->first_key);
    if (source != t->bias_source) read_row(t->head, bias, source, t->columns, t->bias);
    t->bias_source = source;
}

/* An exponential is a long chain of dependent steps, so several vectors go abreast to hide its latency. */
enum { ABREAST = VECTOR_REGISTERS / 8 };

/* In place, for values that are not far above 0. A result too small to count is 0, well before its products
   would be subnormal, which is slow. */
BO_INLINE void exponentials(vec *values, const int count)
{
    static const real terms[] = {
        1,         1,          1. / 2,      1. / 6,       1. / 24,       1. / 120,       1. / 720,
        1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    const vec rounder = splat(ROUNDER + EXPONENT_BIAS);
    vec rests[ABREAST], powers[ABREAST];
    BO_UNROLL
    for (int i = 0; i < count; i++) {
        const mask counts = ~less(values[i], splat(-EXPONENT_BIAS / 2));
        const vec value = zero_unless(counts, values[i]);
        const vec rounded = multiply_add(value, splat(1 / LN_2), rounder);
        rests[i] = multiply_add(rounded - rounder, splat(-LN_2), value);
        powers[i] = zero_unless(counts, (vec)((uvec)rounded << MANTISSA_BITS));
        values[i] = splat(terms[EXP_TERMS - 1]);
    }
    BO_UNROLL
    for (int term = EXP_TERMS - 2; term >= 0; term--) {
        BO_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = kept_in_register(multiply_add(values[i], rests[i], splat(terms[term])));
    }
    BO_UNROLL
    for (int i = 0; i < count; i++) values[i] *= powers[i];
}

BO_INLINE vec exponential(vec value) { return exponentials(&value, 1), value; }

BO_INLINE real across_lanes(vec value, const bool is_maximum)
{
    BO_UNROLL
    for (int gap = LANES / 2; gap; gap /= 2) {
        const vec other = shuffle(value, lane_numbers() ^ gap);
        value = is_maximum ? hasty_maximum(value, other) : value + other;
    }
    return value[0];
}

/* A softmax that takes its keys a block at a time. Weights so far are relative to `peaks`. */
typedef struct {
    real peaks[BO_STRIP];
    vec sums[BO_STRIP];
    real rescalings[BO_STRIP];                  /* what the latest tile did to the weights before it */
    real factors[BO_STRIP], log_sums[BO_STRIP]; /* once it is finished; a factor is 1 over the row's sum */
} running_softmax;

/* Finishes a vector's worth of rows. One that is wholly masked has no weights, and a log-sum of 0, as in
   PyTorch. */
BO_NOINLINE void finish_softmax(running_softmax *softmax, int64_t first)
{
    vec square[LANES];
    BO_UNROLL
    for (int row = 0; row < LANES; row++) square[row] = softmax->sums[first + row];
    transpose_square(square);
    BO_UNROLL
    for (int gap = LANES / 2; gap; gap /= 2) {
        BO_UNROLL
        for (int i = 0; i < gap; i++) square[i] += square[i + gap];
    }
    const vec sums = square[0];
    const mask has_weights = ~equal(sums, splat(0));
    const vec peaks = zero_unless(has_weights, load_reals(softmax->peaks + first));
    const vec log_sums = choose(equal(sums, sums), multiply_add(log_base_2(sums), splat(LN_2), peaks), sums);
    store_reals(softmax->peaks + first, peaks);
    store_reals(softmax->factors + first, zero_unless(has_weights, 1 / sums));
    store_reals(softmax->log_sums + first, zero_unless(has_weights, log_sums));
}

/* Turns a row's products into scores, and returns the greatest. Hidden lanes of the last vector are -inf. */
BO_INLINE real score_row(const tile *t, real *scores, int64_t visible)
{
    const vec scale = splat((real)t->head->scale);
    vec peak = splat(LOWEST);
    int64_t i = 0;
    for (; i + 2 * LANES <= visible; i += 2 * LANES) {
        const vec first = multiply_add(load_reals(scores + i), scale, load_reals(t->bias + i));
        const vec second =
            multiply_add(load_reals(scores + i + LANES), scale, load_reals(t->bias + i + LANES));
        store_reals(scores + i, first), store_reals(scores + i + LANES, second);
        peak = hasty_maximum(peak, hasty_maximum(first, second));
    }
    for (; i < visible; i += LANES) {
        vec score = multiply_add(load_reals(scores + i), scale, load_reals(t->bias + i));
        score = choose(first_lanes(visible - i), score, splat(LOWEST));
        store_reals(scores + i, score);
        peak = hasty_maximum(peak, score);
    }
    return across_lanes(peak, true);
}

/* Turns `count` vectors of a row's scores into weights, from vector `first`, and adds them to `sum`.
   `kept` is NULL without dropout. */
BO_INLINE vec weigh_scores(real *scores, const uint8_t *kept, vec shift, vec sum, int64_t first,
                           const int count)
{
    vec weights[ABREAST];
    BO_UNROLL
    for (int i = 0; i < count; i++) weights[i] = load_reals(scores + (first + i) * LANES) - shift;
    exponentials(weights, count);
    BO_UNROLL
    for (int i = 0; i < count; i++) {
        sum += weights[i];
        store_reals(scores + (first + i) * LANES,
                    kept ? zero_unless(mask_from_bits(kept, first + i), weights[i]) : weights[i]);
    }
    return sum;
}

/* Turns products into weights, which still lack their row's sum and dropout's scale. */
BO_NOINLINE void softmax_rows(tile *t, real *weights, running_softmax *softmax)
{
    const int64_t columns = t->columns;
    const bool drops = t->head->stream.threshold;
    /* A vector's worth of rows at a time: they stay in the first-level cache, and share one exponential. */
    for (int64_t first = 0; first < t->rows; first += LANES) {
        const int64_t end = bo_min(first + LANES, t->rows);
        const vec old_peaks = load_reals(softmax->peaks + first);
        real shifts[LANES];
        for (int64_t row = first; row < end; row++) {
            read_bias(t, row);
            const int64_t visible = visible_keys(t->head, t->first_query + row, t->first_key, columns);
            softmax->peaks[row] = score_row(t, weights + row * BO_TILE_PITCH, visible);
        }
        const vec peaks = hasty_maximum(old_peaks, load_reals(softmax->peaks + first));
        const vec shift = zero_unless(~equal(peaks, splat(LOWEST)), peaks);
        store_reals(softmax->peaks + first, peaks), store_reals(shifts, shift);
        store_reals(softmax->rescalings + first, exponential(old_peaks - shift));

        for (int64_t row = first; row < end; row++) {
            const int64_t visible = visible_keys(t->head, t->first_query + row, t->first_key, columns);
            const uint8_t *kept = kept_in_row(t, row);
            const vec row_shift = splat(shifts[row - first]);
            real *scores = weights + row * BO_TILE_PITCH;
            vec sum = softmax->sums[row] * softmax->rescalings[row];
            int64_t v = 0;
            for (; !drops && (v + ABREAST - 1) * LANES < visible; v += ABREAST)
                sum = weigh_scores(scores, NULL, row_shift, sum, v, ABREAST);
            for (; (v + ABREAST - 1) * LANES < visible; v += ABREAST)
                sum = weigh_scores(scores, kept, row_shift, sum, v, ABREAST);
            for (; v * LANES < visible; v++) sum = weigh_scores(scores, kept, row_shift, sum, v, 1);
            for (; v * LANES < columns; v++) store_reals(scores + v * LANES, splat(0));
            softmax->sums[row] = sum;
        }
    }
}

/* Turns products into kept weights, without dropout's scale, and the gradients of the weights after
   dropout into those of the scores. */
BO_NOINLINE void softmax_rows_backward(tile *t, real *weights, real *grads)
{
    const int64_t columns = t->columns;
    const vec scale = splat((real)t->head->scale), keep_scale = splat((real)t->head->keep_scale);
    for (int64_t row = 0; row < t->rows; row++, weights += BO_TILE_PITCH, grads += BO_TILE_PITCH) {
        read_bias(t, row);
        const bo_row_summary *summary = &t->head->summaries[t->first_query + row];
        const vec shift = splat((real)summary->shift), factor = splat((real)summary->factor);
        const vec minus_mean = splat((real)-summary->mean);
        const int64_t visible = visible_keys(t->head, t->first_query + row, t->first_key, columns);
        const uint8_t *bits = kept_in_row(t, row);
        int64_t v = 0;
        for (; v * LANES < visible; v++) {
            const int64_t i = v * LANES;
            const mask kept = mask_from_bits(bits, v);
            vec score = multiply_add(load_reals(weights + i), scale, load_reals(t->bias + i));
            if (BO_RARELY(i + LANES > visible))
                score = choose(first_lanes(visible - i), score, splat(LOWEST));
            const vec weight = exponential(score - shift) * factor;
            const vec grad = multiply_add(zero_unless(kept, load_reals(grads + i)), keep_scale, minus_mean);
            store_reals(weights + i, zero_unless(kept, weight)), store_reals(grads + i, weight * grad);
        }
        for (; v * LANES < columns; v++)
            store_reals(weights + v * LANES, splat(0)), store_reals(grads + v * LANES, splat(0));
    }
}

#endif
