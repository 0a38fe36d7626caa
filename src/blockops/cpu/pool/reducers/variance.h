/* The variance and the standard deviation, by the pairwise update of Chan, Golub and LeVeque. The mean is
   kept as its distance from a pivot, which is one of the values. So a large offset costs no accuracy, and
   equal values give exactly 0.

   Staging brings most other dtypes here as float32 or float64. No float holds all 64-bit integers, so those
   keep their pivot as an integer. */
#ifndef BO_POOL_VARIANCE_H
#define BO_POOL_VARIANCE_H

#include "pool/reducers/gaps.h"

enum { PIVOT, WEIGHT, MEAN, SQUARES }; /* WEIGHT is the count, as a float */

typedef BY_WIDTH(float, double) moment;
typedef VECTOR_OF(moment) moments;

#if IS_FLOAT
BO_INLINE moments distance(vec from, vec to) { return to - from; }
BO_INLINE vec pivot_of(const context *c BO_UNUSED, vec value) { return value; }
#else
/* An integer below 2**52 can be read as the end of a large float, which is faster than converting it. */
BO_INLINE moments as_large_float(uvec half) { return (moments)(half | UINT64_C(0x433) << 52); }

BO_INLINE moments distance(vec from, vec to)
{
    return (as_large_float((uvec)to >> 32) - as_large_float((uvec)from >> 32)) * 0x1p32 +
           (as_large_float((uvec)to & UINT32_MAX) - as_large_float((uvec)from & UINT32_MAX));
}

/* Unsigned, and in the same order. */
BO_INLINE vec pivot_of(const context *c, vec value)
{
    return (vec)((uvec)value ^ c->order_flip ^ UINT64_C(1) << 63);
}
#endif

BO_INLINE state lift_moments(const context *c, const tap *t)
{
    const mask counts = is_valid(c, t);
    const vec pivot = zero_unless(counts, pivot_of(c, t->value));
    const vec nan_unless_finite = (vec)distance(pivot, pivot);
    return (state){{pivot, zero_unless(counts, (vec)(1 + (moments){0})), splat(0), nan_unless_finite}};
}

BO_INLINE mask is_empty(state s) { return int_equal((ivec)s.word[WEIGHT], int_splat(0)); }

BO_INLINE state add_moments(const context *c BO_UNUSED, state a, state b)
{
    const vec pivot = choose(is_empty(a), b.word[PIVOT], a.word[PIVOT]);
    const moments weight = (moments)a.word[WEIGHT] + (moments)b.word[WEIGHT];
    const moments gap = distance(pivot, b.word[PIVOT]) + ((moments)b.word[MEAN] - (moments)a.word[MEAN]);
    const moments delta = (moments)zero_unless(~is_empty(b), (vec)gap);
    const moments shift =
        (moments)zero_unless(~is_empty(b), (vec)(delta * ((moments)b.word[WEIGHT] / weight)));
    const moments between = shift * (moments)a.word[WEIGHT] * delta;
    return (state){{pivot, (vec)weight, (vec)((moments)a.word[MEAN] + shift),
                    (vec)((moments)a.word[SQUARES] + ((moments)b.word[SQUARES] + between))}};
}

BO_INLINE void store_variance(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                              int64_t lanes)
{
    const bo_pooling *pooling = &c->arithmetic->pooling;
    const moments weight = (moments)all.word[WEIGHT], rounder = BY_WIDTH(0x1p23f, 0x1p52) + (moments){0};
    const mask is_missing = find_missing(c, at, (ivec)((uvec)(weight + rounder) - (uvec)rounder), lanes);
    const moments variance = (moments)all.word[SQUARES] / (weight - (moment)pooling->ddof);
    const moments result =
        pooling->reduction == BO_STD ? BY_WIDTH(square_root, double_roots)(variance) : variance;
    const moments missing = (moment)pooling->gaps.missing - (moments){0};
    store((element *)c->dst + at, choose(is_missing, (vec)missing, (vec)result), lanes);
}

static const reducer variance = {GAP_TRAITS(4, .rounds = true, .cost = 4), zeros, lift_moments, add_moments,
                                 .store = store_variance};
#if IS_FLOAT
COMPILE_FORWARD(variance, FORWARD_LOOPS, )
#else
COMPILE_FORWARD(variance, NO_LOOPS, )
#endif

static const bo_reducer *choose_variance(const bo_arithmetic *a BO_UNUSED) { return &variance_kernels; }

#endif
