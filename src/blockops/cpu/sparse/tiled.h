/* Max pooling of short windows that lie end to end, over few features. A vector holds the results of several
   windows, whose inputs are a vector for each tap. A block needs no plan, which would cost as much as a
   short one's work. */
#ifndef BO_SPARSE_TILED_H
#define BO_SPARSE_TILED_H

#include "simd/elements.h"
#include "sparse/jobs.h"

enum { TILED_AHEAD_BYTES = 1024 };

/* In forward, where each tap lies among the inputs. In backward, each input's result, and which tap it is. */
typedef struct {
    ivec places[BO_MOST_TILED_TAPS], taps[BO_MOST_TILED_TAPS];
} tiled_lanes;

/* For numbers up to BO_MOST_TILED_TAPS * LANES. */
BO_INLINE ivec small_quotients(ivec numbers, int64_t divisor)
{
    return numbers * int_splat(65536 / (int32_t)divisor + 1) >> 16;
}

BO_INLINE tiled_lanes find_lanes(int64_t features, const int taps, const bool is_backward)
{
    const ivec spread = int_splat(features);
    tiled_lanes lanes;
    BO_UNROLL
    for (int i = 0; i < taps; i++) {
        const ivec place = lane_numbers() + (is_backward ? i * LANES : 0);
        const ivec step = small_quotients(place, features), window = small_quotients(step, taps);
        lanes.taps[i] = step - window * taps;
        lanes.places[i] = is_backward ? (place - (step - window) * spread) & (LANES - 1)
                                      : place + (step * (taps - 1) + i) * spread;
    }
    return lanes;
}

/* The first `kept` results are wanted. If that is LANES, some are stored only to be overwritten. */
BO_INLINE void pool_tiled_vector(const tiled_lanes *lanes, const element *src, element *dst, uint8_t *argmax,
                                 int64_t kept, const int taps, const bool has_argmax)
{
    vec in[BO_MOST_TILED_TAPS], best = splat(0);
    ivec winner = int_splat(0);
    BO_UNROLL
    for (int i = 0; i < taps; i++) {
        const int64_t count = bo_min(LANES, kept * taps - i * LANES);
        in[i] = count > 0 ? load(src + i * LANES, count) : splat(0);
        bo_prefetch(src, i * LANES * ELEMENT_BYTES + TILED_AHEAD_BYTES);
    }
    BO_UNROLL
    for (int tap = 0; tap < taps; tap++) {
        const ivec place = lanes->places[tap], in_pair = place & (2 * LANES - 1);
        vec value = permute(in[0], in[1], in_pair);
        if (taps > 2) {
            const vec later =
                taps == 3 ? shuffle(in[2], place & (LANES - 1)) : permute(in[2], in[3], in_pair);
            value = choose(int_less(place, int_splat(2 * LANES)), value, later);
        }
        if (has_argmax && tap) {
            const mask wins = beats(value, best);
            winner = int_select(wins, int_splat(tap), winner);
            best = choose(wins, value, best);
        } else best = tap ? maximum(best, value) : value;
    }
    store_lanes(dst, encode_exact(best), kept, ELEMENT_BYTES);
    if (has_argmax) store_lanes(argmax, narrow_lanes((bytes)winner, REAL_BYTES, 1), kept, 1);
}

BO_INLINE void route_tiled_vector(const tiled_lanes *lanes, const element *src, element *dst,
                                  const uint8_t *argmax, int64_t kept, const int taps)
{
    /* Adding to +0 gives zeros the sign that they have in every other method. */
    const vec grad = splat(0) + load(src, kept);
    const vec winners = (vec)widen_lanes(load_lanes(argmax, kept, 1), 1, REAL_BYTES);
    BO_UNROLL
    for (int i = 0; i < taps; i++) {
        const int64_t count = bo_min(LANES, kept * taps - i * LANES);
        const mask has_won = int_equal((ivec)shuffle(winners, lanes->places[i]), lanes->taps[i]);
        bo_prefetch(dst, i * LANES * ELEMENT_BYTES + TILED_AHEAD_BYTES);
        if (count > 0) store(dst + i * LANES, zero_unless(has_won, shuffle(grad, lanes->places[i])), count);
    }
}

BO_INLINE void tiled_vector(const tiled_lanes *lanes, const bo_tiled_row *row, int64_t at, int64_t kept,
                            const int taps, const bool is_backward, const bool has_argmax)
{
    element *inputs = (element *)row->inputs + at * taps, *outputs = (element *)row->outputs + at;
    uint8_t *argmax = has_argmax ? row->argmax + at : NULL;
    if (is_backward) route_tiled_vector(lanes, outputs, inputs, argmax, kept, taps);
    else pool_tiled_vector(lanes, inputs, outputs, argmax, kept, taps, has_argmax);
}

BO_INLINE void tiled_vectors(const bo_tiled_row row, const int taps, const bool is_backward,
                             const bool has_argmax)
{
    const tiled_lanes lanes = find_lanes(row.features, taps, is_backward);
    const int64_t step = bo_div(LANES, row.features) * row.features, results = row.windows * row.features;
    int64_t at = 0;
    for (; at + LANES <= results; at += step)
        tiled_vector(&lanes, &row, at, LANES, taps, is_backward, has_argmax);
    /* Fewer than LANES are left, in whole windows, so one step holds them. */
    if (at < results) tiled_vector(&lanes, &row, at, results - at, taps, is_backward, has_argmax);
}

BO_INLINE void tiled_pass(const bo_tiled_row *row, const int taps)
{
    if (row->is_backward) tiled_vectors(*row, taps, true, true);
    else if (row->argmax) tiled_vectors(*row, taps, false, true);
    else tiled_vectors(*row, taps, false, false);
}

static void pool_tiled_row(const bo_tiled_row *row)
{
    if (row->taps == 2) tiled_pass(row, 2);
    else if (row->taps == 3) tiled_pass(row, 3);
    else tiled_pass(row, 4);
}

#endif
