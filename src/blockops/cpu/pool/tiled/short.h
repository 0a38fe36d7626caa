/* The tiled method's loops for short windows. */
#ifndef BO_POOL_TILED_SHORT_H
#define BO_POOL_TILED_SHORT_H

#include "pool/reducers/sum.h"
#include "pool/tiled/tiled.h"
#include "simd/transpose.h"

enum { TILED_AHEAD_BYTES = 1024 };

/* In forward, where each tap lies among the inputs. In backward, each input's result, and which tap it is. */
typedef struct {
    ivec places[BO_MOST_SPREAD_TAPS], taps[BO_MOST_SPREAD_TAPS];
} tiled_lanes;

typedef enum { TILED_MAX, TILED_ARGMAX, TILED_MEAN, TILED_ROUTES, TILED_SHARES } tiled_pass;

/* How taps get into the lanes of their results. */
typedef enum {
    BY_PERMUTING,
    BY_TRANSPOSING, /* one feature, whose window is a piece */
    BY_STEPS,       /* a vector holds one window, so they are there already */
} tiled_way;

typedef struct {
    tiled_pass pass;
    tiled_way way;
    int taps;
    bool is_wide; /* a step is more than a vector */
} tiled_form;

typedef struct {
    const tiled_lanes *lanes;
    constants c;
    vec divisor;
    int64_t features;
    element *inputs, *outputs;
    uint8_t *argmax;
} tiled_place;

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

BO_INLINE void load_taps(const tiled_place *p, const tiled_form f, int64_t at, int64_t kept, vec taps[])
{
#ifdef load_transposed
    if (f.way == BY_TRANSPOSING && kept == LANES) {
        load_transposed(p->inputs, taps);
        return;
    }
#endif
    vec in[BO_MOST_TILED_TAPS];
    BO_UNROLL
    for (int i = 0; i < f.taps; i++) {
        const int64_t count = f.way == BY_STEPS ? kept : bo_min(LANES, kept * f.taps - i * LANES);
        const element *src = p->inputs + at + i * (f.way == BY_STEPS ? p->features : LANES);
        taps[i] = in[i] = count > 0 ? kept_in_register(load(src, count)) : splat(0);
    }
    if (f.way == BY_TRANSPOSING) transpose_in_pieces(taps);
    if (f.way != BY_PERMUTING) return;
    BO_UNROLL
    for (int i = 0; i < f.taps; i++) {
        const ivec place = p->lanes->places[i], in_pair = place & (2 * LANES - 1);
        taps[i] = permute(in[0], in[1], in_pair);
        if (f.taps == 2) continue;
        const vec later = f.taps == 3 ? shuffle(in[2], place & (LANES - 1)) : permute(in[2], in[3], in_pair);
        taps[i] = choose(int_less(place, int_splat(2 * LANES)), taps[i], later);
    }
}

BO_INLINE vec in_order_of_windows(const tiled_form f, vec results)
{
    if (f.way != BY_TRANSPOSING || PIECES == 1) return results;
    return shuffle(results, lane_numbers() % PIECES * PIECE_LANES + lane_numbers() / PIECES);
}

/* The first `kept` results are wanted. If that is LANES, some are stored only to be overwritten. */
BO_INLINE void pool_tiled_vector(const tiled_place *p, const tiled_form f, int64_t at, int64_t kept)
{
    vec taps[BO_MOST_TILED_TAPS], best = splat(0);
    ivec winner = int_splat(0);
    load_taps(p, f, at, kept, taps);
    BO_UNROLL
    for (int tap = 0; tap < f.taps; tap++) {
        if (f.pass == TILED_MEAN) best += taps[tap];
        else if (f.pass == TILED_ARGMAX && tap) {
            const mask wins = beats(taps[tap], best);
            winner = int_select(wins, int_splat(tap), winner);
            best = choose(wins, taps[tap], best);
        } else best = tap ? maximum(best, taps[tap]) : taps[tap];
    }
    best = in_order_of_windows(f, best);
    if (f.pass == TILED_MEAN)
        store(p->outputs + at,
              divide(&p->c, load_plain(&p->c, best), &(result_context){.divisor = p->divisor}), kept);
    else store_lanes(p->outputs + at, encode_exact(best), kept, ELEMENT_BYTES);
    if (f.pass == TILED_ARGMAX)
        store_lanes(p->argmax + at, narrow_lanes((bytes)in_order_of_windows(f, (vec)winner), REAL_BYTES, 1),
                    kept, 1);
}

BO_INLINE void spread_tiled_vector(const tiled_place *p, const tiled_form f, int64_t at, int64_t kept)
{
    /* Adding to +0 gives zeros the sign that they have in every other method. */
    vec grad = splat(0) + load(p->outputs + at, kept), winners = grad;
    if (f.pass == TILED_ROUTES)
        winners = (vec)widen_lanes(load_lanes(p->argmax + at, kept, 1), 1, REAL_BYTES);
    else grad = divide(&p->c, load_plain(&p->c, grad), &(result_context){.divisor = p->divisor});
    _Pragma("GCC unroll 4") for (int i = 0; i < f.taps; i++)
    {
        if (f.way == BY_STEPS) {
            const vec shares =
                f.pass == TILED_ROUTES ? zero_unless(int_equal((ivec)winners, int_splat(i)), grad) : grad;
            store(p->inputs + at + i * p->features, shares, kept);
            continue;
        }
        const int64_t count = kept == LANES ? LANES : bo_min(LANES, kept * f.taps - i * LANES);
        if (count <= 0) return;
        vec shares = shuffle(grad, p->lanes->places[i]);
        if (f.pass == TILED_ROUTES)
            shares = zero_unless(int_equal((ivec)shuffle(winners, p->lanes->places[i]), p->lanes->taps[i]),
                                 shares);
        store(p->inputs + i * LANES, shares, count);
    }
}

BO_INLINE void tiled_vector(const tiled_place *p, const tiled_form f, int64_t at, int64_t kept,
                            bool prefetches)
{
    for (int line = 0; BO_RARELY(prefetches) && line < f.taps * LANES * ELEMENT_BYTES; line += BO_CACHE_LINE)
        bo_prefetch(p->inputs + at * f.taps, line + TILED_AHEAD_BYTES);
    if (f.pass < TILED_ROUTES) pool_tiled_vector(p, f, at, kept);
    else spread_tiled_vector(p, f, at, kept);
}

BO_INLINE void tiled_vectors(bo_tiled_rows job, const tiled_form f)
{
    tiled_lanes lanes;
    if (f.way == BY_PERMUTING) find_lanes(&lanes, job.features, f.taps, f.pass >= TILED_ROUTES);
    const bool divides = f.pass == TILED_MEAN || f.pass == TILED_SHARES;
    tiled_place p = {&lanes, divides ? constants_of(job.plan) : (constants){0},
                     splat(divides ? (real)job.plan->divisor : 1), .features = job.features};
    const int64_t step = f.way == BY_STEPS ? job.features : bo_div(LANES, job.features) * job.features;
    /* A window's last vector steps back. */
    const int64_t last = f.is_wide ? step - LANES : 0;
    for (int64_t row = 0; row < job.rows; row++) {
        p.inputs = (element *)job.inputs + row * job.input_pitch;
        p.outputs = (element *)job.outputs + row * job.output_pitch;
        p.argmax = bo_shifted(job.argmax, row * job.output_pitch);
        int64_t left = job.windows * job.features;
        for (; left >= LANES; left -= step, p.inputs += step * f.taps, p.outputs += step,
                              p.argmax = bo_shifted(p.argmax, step)) {
            /* Else the compiler steps a pointer for every access. */
            __asm__("" : "+r"(p.inputs), "+r"(p.outputs));
            for (int64_t at = 0; at < last; at += LANES) tiled_vector(&p, f, at, LANES, job.prefetches);
            tiled_vector(&p, f, last, LANES, job.prefetches);
        }
        /* Fewer than LANES are left, in whole windows, so one step holds them. */
        if (!f.is_wide && left) tiled_vector(&p, f, 0, left, false);
        if (f.pass >= TILED_ROUTES && job.cleared)
            memset(p.inputs + left * f.taps, 0, (size_t)job.cleared * ELEMENT_BYTES);
    }
}

BO_INLINE void take_few_taps(const bo_tiled_rows *job, const tiled_pass pass, const tiled_way way,
                             const bool is_wide)
{
    if (job->taps == 2) tiled_vectors(*job, (tiled_form){pass, way, 2, is_wide});
    else if (job->taps == 3) tiled_vectors(*job, (tiled_form){pass, way, 3, is_wide});
    else tiled_vectors(*job, (tiled_form){pass, way, 4, is_wide});
}

BO_INLINE void pool_few_taps(const bo_tiled_rows *job, const tiled_pass pass)
{
    if (job->features > LANES) take_few_taps(job, pass, BY_STEPS, true);
    else if (tiles_by_steps(job->features, LANES)) take_few_taps(job, pass, BY_STEPS, false);
    else if (pass < TILED_ROUTES && job->features == 1 && job->taps == PIECE_LANES)
        tiled_vectors(*job, (tiled_form){pass, BY_TRANSPOSING, PIECE_LANES, false});
    else take_few_taps(job, pass, BY_PERMUTING, false);
}

BO_INLINE void spread_any_taps(const bo_tiled_rows *job, const tiled_pass pass)
{
    const int taps = (int)job->taps;
    if (job->features > LANES) tiled_vectors(*job, (tiled_form){pass, BY_STEPS, taps, true});
    else if (tiles_by_steps(job->features, LANES))
        tiled_vectors(*job, (tiled_form){pass, BY_STEPS, taps, false});
    else tiled_vectors(*job, (tiled_form){pass, BY_PERMUTING, taps, false});
}

static void pool_tiled_rows(const bo_tiled_rows *job)
{
    if (job->is_backward && job->taps > BO_MOST_TILED_TAPS) spread_any_taps(job, TILED_ROUTES);
    else if (job->is_backward) pool_few_taps(job, TILED_ROUTES);
    else if (job->argmax) pool_few_taps(job, TILED_ARGMAX);
    else pool_few_taps(job, TILED_MAX);
}

static void average_tiled_rows(const bo_tiled_rows *job)
{
    if (job->is_backward) spread_any_taps(job, TILED_SHARES);
    else pool_few_taps(job, TILED_MEAN);
}

#endif
