/* The mean and the sum of the valid ones among floats. The last word of a state counts them. */
#ifndef BO_POOL_VALID_SUM_H
#define BO_POOL_VALID_SUM_H

#include "pool/reducers/gaps.h"
#include "pool/reducers/sum.h"

enum { TERMS = SUM + 1, LONG_TERMS = LOST + 1 };

BO_INLINE state lift_term(const context *c, const tap *t)
{
    const mask counts = is_valid(c, t);
    return (state){{zero_unless(counts, t->value), count_one(counts)}};
}

BO_INLINE state add_terms(const context *c BO_UNUSED, state a, state b)
{
    return (state){{a.word[SUM] + b.word[SUM], add_counts(a.word[TERMS], b.word[TERMS])}};
}

BO_INLINE void store_valid_mean(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    const ivec terms = (ivec)all.word[TERMS];
    /* Only AVX-512 converts 64-bit integers, but a small one can be read as the end of a large float. */
    vec divisor = BY_WIDTH(__builtin_convertvector(terms, vec), (vec)(terms | (ivec)splat(0x1p52)) - 0x1p52);
    if (BO_RARELY(c->overrides_divisor)) divisor = splat(c->divisor);
    else if (BO_RARELY(!c->has_divisor) && c->counts_padding)
        divisor += divisors_of(c, sizes) - scaled_lanes(sizes->inputs, sizes->lane_inputs);
    store_or_missing(c, at, sum_of(all) / divisor, find_missing(c, at, terms, lanes), lanes);
}

static const reducer valid_mean = {GAP_TRAITS(2, .rounds = true, .divides = true, .cost = 1), zeros,
                                   lift_term, add_terms, .store = store_valid_mean};
COMPILE_ADJACENT_FOLD(valid_mean)
COMPILE_FORWARD(valid_mean, HALVING_LOOPS, .fold_adjacent = valid_mean_adjacent)

#if !IS_64_BIT
BO_INLINE state lift_long_term(const context *c, const tap *t)
{
    const state s = lift_term(c, t);
    return (state){{[SUM] = s.word[SUM], [LONG_TERMS] = s.word[TERMS]}};
}

BO_INLINE state add_long_terms(const context *c, state a, state b)
{
    state sum = add_exactly(c, a, b);
    sum.word[LONG_TERMS] = add_counts(a.word[LONG_TERMS], b.word[LONG_TERMS]);
    return sum;
}

BO_INLINE void store_long_valid_mean(context *c, int64_t at, state all, const window_sizes *sizes,
                                     int64_t lanes)
{
    store_valid_mean(c, at, (state){{corrected(all).word[SUM], all.word[LONG_TERMS]}}, sizes, lanes);
}

static const reducer long_valid_mean = {GAP_TRAITS(3, .rounds = true, .divides = true, .cost = 5), zeros,
                                        lift_long_term, add_long_terms, .store = store_long_valid_mean};
COMPILE_FORWARD(long_valid_mean, NO_LOOPS, )
#endif

static const bo_reducer *choose_valid_mean(const bo_arithmetic *a)
{
    if (!a->has_gaps && !a->pooling.skips_nan) return choose_mean(a);
#if !IS_64_BIT
    if (a->has_long_sums) return &long_valid_mean_kernels;
#endif
    return &valid_mean_kernels;
}

#endif
