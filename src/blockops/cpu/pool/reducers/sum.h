/* The mean and the sum of floats, and their gradients. A sum is a mean whose divisor is 1. */
#ifndef BO_POOL_SUM_H
#define BO_POOL_SUM_H

#include "pool/reducers/compile.h"

enum { SUM };

#define SUM_TRAITS(words, ...) {words, REAL_BYTES, .is_separable = true, .rounds = true, __VA_ARGS__}

BO_INLINE state add(const context *c BO_UNUSED, state a, state b)
{
    return (state){{a.word[SUM] + b.word[SUM]}};
}

/* Some methods start a sum from +0 and some from its first term. Adding 0 gives both the same sign of zero.
 */
BO_INLINE vec sum_of(state all) { return all.word[SUM] + 0; }

BO_INLINE void store_sum(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                         int64_t lanes)
{
    store((element *)c->dst + at, sum_of(all), lanes);
}

BO_INLINE void store_mean(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    const vec sum = sum_of(all);
    store_rounded(c, at,
                  BO_RARELY(!c->has_divisor) ? sum / divisors_of(c, sizes)
                  : c->has_inverse           ? sum * c->scale
                                             : sum / c->scale,
                  lanes);
}

static const reducer mean = {SUM_TRAITS(1, .divides = true, .cost = 1), zeros, lift_value, add,
                             .store = store_mean};
COMPILE_ADJACENT(mean)
COMPILE_FORWARD(mean, USUAL_FORWARD_LOOPS, LIST_ADJACENT(mean))

/* ---- The gradient: one divisor for all at the end, or else a weight for each source ---- */

BO_INLINE void store_share(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                           int64_t lanes)
{
    store((element *)c->dst + at, sum_of(all) * c->scale, lanes);
}

BO_INLINE state weigh(state s, ivec weight) { return (state){{s.word[SUM] * (vec)weight}}; }

static const reducer mean_gradient = {SUM_TRAITS(1, .cost = 1), zeros, lift_value, add, .store = store_share};
static const reducer weighted = {
    SUM_TRAITS(1, .labels = BO_WEIGHT, .cost = 1), zeros, lift_value, add, store_sum, .apply_label = weigh};
COMPILE_ADJACENT(mean_gradient)
COMPILE_SCAN(mean_gradient)
COMPILE_BACKWARD(mean_gradient, USUAL_BACKWARD_LOOPS, .scan = mean_gradient_scan,
                 LIST_ADJACENT(mean_gradient))
COMPILE_ADJACENT_FOLD(weighted)
COMPILE_WEIGHTED(weighted, BACKWARD_LOOPS, .fold_adjacent = weighted_adjacent)

/* ---- Long sums, which also add up what each addition rounded away ---- */

enum { LOST = SUM + 1 };

/* Knuth's two-sum. */
BO_INLINE state add_exactly(const context *c BO_UNUSED, state a, state b)
{
    const vec sum = a.word[SUM] + b.word[SUM], part = sum - a.word[SUM];
    const vec lost = (a.word[SUM] - (sum - part)) + (b.word[SUM] - part);
    return (state){{sum, a.word[LOST] + (b.word[LOST] + lost)}};
}

BO_INLINE state weigh_long(state s, ivec weight)
{
    return (state){{s.word[SUM] * (vec)weight, s.word[LOST] * (vec)weight}};
}

/* The error of a sum that is not finite is a NaN. */
BO_INLINE state corrected(state all)
{
    const vec error = all.word[LOST];
    return (state){{all.word[SUM] + zero_unless(equal(error, error), error)}};
}

#if !IS_64_BIT
BO_INLINE void store_long_mean(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    store_mean(c, at, corrected(all), sizes, lanes);
}
BO_INLINE void store_long_sum(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    store_sum(c, at, corrected(all), sizes, lanes);
}

/* The first also serves as its own gradient, where all windows have one divisor. */
static const reducer long_mean = {SUM_TRAITS(2, .divides = true, .cost = 2), zeros, lift_value, add_exactly,
                                  .store = store_long_mean};
static const reducer long_weighted = {SUM_TRAITS(2, .labels = BO_WEIGHT, .cost = 5),
                                      zeros,
                                      lift_value,
                                      add_exactly,
                                      store_long_sum,
                                      .apply_label = weigh_long};
COMPILE_FORWARD(long_mean, NO_LOOPS, )
COMPILE_WEIGHTED(long_weighted, NO_LOOPS, )
#endif

static const bo_reducer *choose_mean(const bo_arithmetic *a)
{
    const bool has_weights = a->is_backward && !a->divisor;
#if !IS_64_BIT
    if (a->has_long_sums) return has_weights ? &long_weighted_kernels : &long_mean_kernels;
#endif
    return has_weights ? &weighted_kernels : a->is_backward ? &mean_gradient_kernels : &mean_kernels;
}

#endif
