/* How a window's values are combined and its result is stored, for every method. */
#ifndef BO_POOL_REDUCE_H
#define BO_POOL_REDUCE_H

#include "../simd/elements.h"
#include "geometry.h"
#if IS_FLOAT
#include "../simd/power.h"
#endif

typedef enum {
    MAX,
    ARGMAX,
    SUM,
    MAX_MAGNITUDE, /* the two passes of Lp */
    POWER_SUM,
    ROUTED_SUM, /* backward passes */
    WEIGHTED_SUM,
    LP_GRAD_SUM,
} reduction;

typedef struct {
    vec value;
    ivec tap;
} partial;

BO_INLINE bool is_sum(const reduction kind) { return kind == SUM || kind >= POWER_SUM; }
BO_INLINE vec neutral(const reduction kind) { return splat(kind == MAX || kind == ARGMAX ? LOWEST : 0); }

/* Taps of lanes that hold no result may be anything, so they must be free to wrap. */
BO_INLINE ivec add_taps(ivec taps, int64_t more) { return (ivec)((uvec)taps + (lane_uint)more); }

BO_INLINE vec combine_values(const reduction kind, vec so_far, vec later)
{
    return is_sum(kind) ? so_far + later : maximum(so_far, later);
}

/* `later` must come after all of `so_far` in C order. */
BO_INLINE partial combine(const reduction kind, partial so_far, partial later)
{
    if (kind == ARGMAX) {
        mask wins = beats(later.value, so_far.value);
        return (partial){choose(wins, later.value, so_far.value), int_select(wins, later.tap, so_far.tap)};
    }
    so_far.value = combine_values(kind, so_far.value, later.value);
    return so_far;
}

/* As combine, for partial results whose taps interleave. */
BO_INLINE partial merge(const reduction kind, partial a, partial b)
{
    if (kind != ARGMAX) return combine(kind, a, b);
    mask wins = beats(b.value, a.value) | (int_less(b.tap, a.tap) & ~beats(a.value, b.value));
    return (partial){choose(wins, b.value, a.value), int_select(wins, b.tap, a.tap)};
}

BO_INLINE partial pick(partial low, partial high, ivec index)
{
    return (partial){permute(low.value, high.value, index),
                     (ivec)permute((vec)low.tap, (vec)high.tap, index)};
}

BO_INLINE void store_maximum(void *dst, int64_t at, vec value, uint64_t sign_flip, int64_t lanes)
{
    store_lanes((element *)dst + at, encode_exact(reorder(value, sign_flip)), lanes, ELEMENT_BYTES);
}

BO_INLINE void store_taps(void *taps, int tap_bytes, int64_t at, ivec value, int64_t lanes)
{
    if (tap_bytes == 1)
        store_lanes((uint8_t *)taps + at, narrow_lanes((bytes)value, REAL_BYTES, 1), lanes, 1);
    else if (tap_bytes == 2)
        store_lanes((uint16_t *)taps + at, narrow_lanes((bytes)value, REAL_BYTES, 2), lanes, 2);
    else store_lanes((uint32_t *)taps + at, narrow_lanes((bytes)value, REAL_BYTES, 4), lanes, 4);
}

#if IS_FLOAT

/* Long sums move to double block by block, so their error does not grow with their length. */
typedef struct {
    double lanes[LANES];
} total;

BO_INLINE void flush_sum(total *sum, vec *block)
{
    real values[LANES];
    store_reals(values, *block);
    for (int i = 0; i < LANES; i++) sum->lanes[i] += values[i];
    *block = splat(0);
}

BO_INLINE vec finish_sum(total *sum, vec block)
{
    real values[LANES];
    flush_sum(sum, &block);
    for (int i = 0; i < LANES; i++) values[i] = (real)sum->lanes[i];
    return load_reals(values);
}

BO_INLINE vec divide(vec sum, vec divisor, real exact_inverse)
{
    return exact_inverse > 0 ? sum * exact_inverse : sum / divisor;
}

BO_INLINE mask is_usable_scale(vec largest)
{
    return less(splat(0), largest) & less(largest, splat(-LOWEST));
}

BO_INLINE mask squares_safely(vec size) { return less(splat(0x1p-40), size) & less(size, splat(0x1p40)); }

/* Dividing a window by its largest magnitude keeps the powers in range, where they need it. */
BO_INLINE vec lp_scale(vec largest, real p)
{
    const vec scale = p == 1 ? splat(1) : choose(is_usable_scale(largest), largest, splat(1));
    return p == 2 ? choose(squares_safely(largest), splat(1), scale) : scale;
}

BO_INLINE vec lp_term(vec value, vec scale, real p) { return power(magnitude(value) / scale, p); }

BO_INLINE vec lp_slope(vec sum, vec input)
{
    return choose(equal(input, splat(0)), splat(0), with_sign_of(sum, input));
}

BO_INLINE void store_norm(const bo_pool *job, int64_t at, vec largest, vec sum, int64_t lanes)
{
    vec norm = lp_scale(largest, (real)job->power) * power(sum, (real)(1 / job->power));
    /* encode() cannot take the NaN that maximum() gives. */
    norm = choose(is_usable_scale(largest), norm,
                  choose(equal(largest, largest), largest, splat((real)__builtin_nan(""))));
    if (job->norms) store_lanes((real *)job->norms + at, (bytes)norm, lanes, REAL_BYTES);
    else store((element *)job->dst + at, norm, lanes);
}

#endif
#endif
