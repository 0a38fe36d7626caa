/* The tiled method's loops for short windows, which move taps between lanes. */
#ifndef BO_POOL_TILED_PERMUTE_H
#define BO_POOL_TILED_PERMUTE_H

#include "pool/reducers/sum.h"
#include "pool/tiled/tiled.h"

enum { TILED_AHEAD_BYTES = 1024 };

/* In forward, where each tap lies among the inputs. In backward, each input's result, and which tap it is. */
typedef struct {
    ivec places[BO_MOST_SPREAD_TAPS], taps[BO_MOST_SPREAD_TAPS];
} tiled_lanes;

typedef enum { TILED_MAX, TILED_ARGMAX, TILED_MEAN, TILED_ROUTES, TILED_SHARES } tiled_pass;

/* For numbers below BO_MOST_SPREAD_TAPS * LANES. */
BO_INLINE ivec small_quotients(ivec numbers, int64_t divisor)
{
    return numbers * int_splat(65536 / (int32_t)divisor + 1) >> 16;
}

BO_INLINE void find_lanes(tiled_lanes *lanes, int64_t features, const int taps, const bool is_backward)
{
    const ivec spread = int_splat(features);
    for (int i = 0; i < taps; i++) {
        const ivec place = lane_numbers() + (is_backward ? i * LANES : 0);
        const ivec step = small_quotients(place, features), window = small_quotients(step, taps);
        lanes->taps[i] = step - window * taps;
        lanes->places[i] = is_backward ? (place - (step - window) * spread) & (LANES - 1)
                                       : place + (step * (taps - 1) + i) * spread;
    }
}

/* The first `kept` results are wanted. If that is LANES, some are stored only to be overwritten. */
BO_INLINE void pool_tiled_vector(const tiled_lanes *lanes, const constants *c, vec divisor,
                                 const element *src, element *dst, uint8_t *argmax, int64_t kept,
                                 const int taps, const tiled_pass pass)
{
    const bool has_argmax = pass == TILED_ARGMAX;
    vec in[BO_MOST_TILED_TAPS], best = splat(0);
    ivec winner = int_splat(0);
    BO_UNROLL
    for (int i = 0; i < taps; i++) {
        const int64_t count = bo_min(LANES, kept * taps - i * LANES);
        in[i] = count > 0 ? kept_in_register(load(src + i * LANES, count)) : splat(0);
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
        if (pass == TILED_MEAN) best += value;
        else if (has_argmax && tap) {
            const mask wins = beats(value, best);
            winner = int_select(wins, int_splat(tap), winner);
            best = choose(wins, value, best);
        } else best = tap ? maximum(best, value) : value;
    }
    if (pass == TILED_MEAN)
        store(dst, divide(c, load_plain(c, best), &(result_context){.divisor = divisor}), kept);
    else store_lanes(dst, encode_exact(best), kept, ELEMENT_BYTES);
    if (has_argmax) store_lanes(argmax, narrow_lanes((bytes)winner, REAL_BYTES, 1), kept, 1);
}

BO_INLINE void spread_tiled_vector(const tiled_lanes *lanes, const constants *c, vec divisor,
                                   const element *src, element *dst, const uint8_t *argmax, int64_t kept,
                                   const int taps, const bool routes)
{
    /* Adding to +0 gives zeros the sign that they have in every other method. */
    vec grad = splat(0) + load(src, kept), winners = grad;
    if (routes) winners = (vec)widen_lanes(load_lanes(argmax, kept, 1), 1, REAL_BYTES);
    else grad = divide(c, load_plain(c, grad), &(result_context){.divisor = divisor});
    _Pragma("GCC unroll 4") for (int i = 0; i < taps; i++)
    {
        const int64_t count = kept == LANES ? LANES : bo_min(LANES, kept * taps - i * LANES);
        if (count <= 0) return;
        vec shares = shuffle(grad, lanes->places[i]);
        if (routes)
            shares = zero_unless(int_equal((ivec)shuffle(winners, lanes->places[i]), lanes->taps[i]), shares);
        store(dst + i * LANES, shares, count);
    }
}

BO_INLINE void tiled_vectors(bo_tiled_rows job, const int taps, const tiled_pass pass)
{
    tiled_lanes lanes;
    find_lanes(&lanes, job.features, taps, pass >= TILED_ROUTES);
    const bool divides = pass == TILED_MEAN || pass == TILED_SHARES;
    const constants c = divides ? constants_of(job.plan) : (constants){0};
    const vec divisor = splat(divides ? (real)job.plan->divisor : 1);
    const int64_t step = bo_div(LANES, job.features) * job.features, results = job.windows * job.features;
    for (int64_t row = 0; row < job.rows; row++) {
        element *inputs = (element *)job.inputs + row * job.input_pitch,
                *outputs = (element *)job.outputs + row * job.output_pitch;
        uint8_t *argmax = bo_shifted(job.argmax, row * job.output_pitch);
        int64_t left = results;
        for (; left >= LANES;
             left -= step, inputs += step * taps, outputs += step, argmax = bo_shifted(argmax, step)) {
            for (int line = 0; job.prefetches && line < taps * LANES * ELEMENT_BYTES; line += BO_CACHE_LINE)
                bo_prefetch(inputs, line + TILED_AHEAD_BYTES);
            if (pass < TILED_ROUTES)
                pool_tiled_vector(&lanes, &c, divisor, inputs, outputs, argmax, LANES, taps, pass);
            else
                spread_tiled_vector(&lanes, &c, divisor, outputs, inputs, argmax, LANES, taps,
                                    pass == TILED_ROUTES);
        }
        /* Fewer than LANES are left, in whole windows, so one step holds them. */
        if (left && pass < TILED_ROUTES)
            pool_tiled_vector(&lanes, &c, divisor, inputs, outputs, argmax, left, taps, pass);
        else if (left)
            spread_tiled_vector(&lanes, &c, divisor, outputs, inputs, argmax, left, taps,
                                pass == TILED_ROUTES);
        if (pass >= TILED_ROUTES && job.cleared)
            memset(inputs + left * taps, 0, (size_t)job.cleared * ELEMENT_BYTES);
    }
}

BO_INLINE void pool_few_taps(const bo_tiled_rows *job, const tiled_pass pass)
{
    if (job->taps == 2) tiled_vectors(*job, 2, pass);
    else if (job->taps == 3) tiled_vectors(*job, 3, pass);
    else tiled_vectors(*job, 4, pass);
}

static void pool_tiled_rows(const bo_tiled_rows *job)
{
    if (job->is_backward && job->taps > BO_MOST_TILED_TAPS) tiled_vectors(*job, (int)job->taps, TILED_ROUTES);
    else if (job->is_backward) pool_few_taps(job, TILED_ROUTES);
    else if (job->argmax) pool_few_taps(job, TILED_ARGMAX);
    else pool_few_taps(job, TILED_MAX);
}

static void average_tiled_rows(const bo_tiled_rows *job)
{
    if (job->is_backward) tiled_vectors(*job, (int)job->taps, TILED_SHARES);
    else pool_few_taps(job, TILED_MEAN);
}

#endif
