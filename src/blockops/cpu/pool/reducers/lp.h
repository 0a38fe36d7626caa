/* The Lp norm and its gradient. Dividing a window by its largest magnitude keeps the powers in range. */
#ifndef BO_POOL_LP_H
#define BO_POOL_LP_H

#include "pool/reducers/sum.h"
#include "simd/power.h"

#include <float.h>

/* The words, after SUM and LOST, which have the powers of the magnitudes over LARGEST. PLAIN is the
   shortcut's sum, so that a window which it would have got right has the same bits here. */
enum { LARGEST = LOST + 1, PLAIN };

BO_INLINE mask is_usable_scale(vec largest)
{
    return less(splat(0), largest) & less(largest, splat(-LOWEST));
}

/* For p of 1 or 2. A square that would underflow is kept above 0, so that only zeros sum to 0. */
BO_INLINE vec plain_term(const context *c, vec value)
{
    const vec size = magnitude(value);
    return c->power == 1 ? size
                         : hasty_maximum(size * size, zero_unless(less(splat(0), size), splat(0x1p-120)));
}

BO_INLINE mask is_plain_sum_right(vec sum)
{
    return equal(sum, splat(0)) | (less(splat(0x1p-80), sum) & less(sum, splat(-LOWEST)));
}
BO_INLINE vec plain_root(const context *c, vec sum) { return c->power == 1 ? sum : square_root(sum); }
BO_INLINE real inverse_power(const context *c) { return (real)(1 / c->arithmetic->pooling.power); }

static bool has_plain_sums(const bo_arithmetic *a)
{
    return (a->pooling.power == 1 || a->pooling.power == 2) && (REAL_BYTES == 8 || !a->has_long_sums);
}

BO_INLINE state lift_scaled(const context *c, const tap *t)
{
    return (state){{[SUM] = splat(1), [LARGEST] = magnitude(t->value), [PLAIN] = plain_term(c, t->value)}};
}

/* The sum with the smaller scale is brought to the larger. */
BO_INLINE state add_scaled(const context *c, state a, state b)
{
    const mask is_b_larger = less(a.word[LARGEST], b.word[LARGEST]);
    const vec smaller = choose(is_b_larger, a.word[LARGEST], b.word[LARGEST]),
              larger = choose(is_b_larger, b.word[LARGEST], a.word[LARGEST]);
    const vec ratio = choose(less(smaller, larger), power_of_quotient(smaller, larger, c->power), splat(1));
    state sum = add_exactly(c, weigh_long(a, (ivec)choose(is_b_larger, ratio, splat(1))),
                            weigh_long(b, (ivec)choose(is_b_larger, splat(1), ratio)));
    sum.word[LARGEST] = maximum(a.word[LARGEST], b.word[LARGEST]);
    sum.word[PLAIN] = a.word[PLAIN] + b.word[PLAIN];
    return sum;
}

/* With a small p the root may overflow where the norm does not, and is then taken in quarters. */
BO_INLINE vec scaled_root(const context *c, vec sum, vec scale)
{
    const vec root = power(sum, inverse_power(c));
    const mask overflows = equal(root, splat(-LOWEST));
    if (c->power >= 1 || !any(overflows)) return scale * root;
    const vec quarter = any_power(sum, inverse_power(c) / 4);
    return choose(overflows, scale * quarter * quarter * quarter * quarter, scale * root);
}

/* Whether slopes can be taken from the norm. Its rounding reaches them p times as large. */
BO_INLINE mask serves_as_base(const context *c, vec norm)
{
    const real least =
        c->power > (ELEMENT_BYTES < REAL_BYTES ? 1024 : 16) ? -LOWEST : BY_WIDTH(FLT_MIN, DBL_MIN);
    return less(splat(least), norm) & less(norm, splat(-LOWEST));
}

/* With a small p the factor may overflow where the gradient does not, and is then given as minus its fourth
   root. That is kept finite, so that a gradient of 0 stays 0. */
BO_INLINE vec factor_of(const context *c, vec sum)
{
    const vec infinity = splat(-LOWEST), factor = power(sum, inverse_power(c) - 1);
    const mask overflows = equal(factor, infinity);
    if (c->power >= 1 || !any(overflows)) return factor;
    const vec largest = splat(BY_WIDTH(FLT_MAX, DBL_MAX));
    const vec quarter = any_power(sum, (inverse_power(c) - 1) / 4);
    return choose(overflows, -choose(less(quarter, infinity), quarter, largest), factor);
}

BO_NOINLINE vec norm_of(const context c, vec sum, vec largest, vec plain)
{
    const mask is_usable = is_usable_scale(largest);
    /* encode() cannot take the NaN that maximum() gives. */
    vec norm = choose(is_usable, scaled_root(&c, sum, largest), with_plain_nans(largest));
    if (has_plain_sums(c.arithmetic)) norm = choose(is_plain_sum_right(plain), plain_root(&c, plain), norm);
    if (c.arithmetic->lp_part == BO_LP_NORM) return norm;
    const mask is_split = is_usable & ~serves_as_base(&c, norm);
    if (c.arithmetic->lp_part == BO_LP_BASE) return choose(is_split, -largest, norm);
    return choose(is_split, factor_of(&c, sum), splat(1));
}

BO_INLINE void store_norm(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                          int64_t lanes)
{
    store_rounded(c, at, norm_of(*c, corrected(all).word[SUM], all.word[LARGEST], all.word[PLAIN]), lanes);
}

BO_INLINE state lift_plain(const context *c, const tap *t) { return (state){{plain_term(c, t->value)}}; }

BO_INLINE void store_plain_norm(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                                int64_t lanes)
{
    c->needs_fallback |= ~is_plain_sum_right(all.word[SUM]);
    store_rounded(c, at, plain_root(c, all.word[SUM]), lanes);
}

static const reducer norm = {SUM_TRAITS(4, .cost = 16), zeros, lift_scaled, add_scaled, .store = store_norm};
static const reducer plain_norm = {SUM_TRAITS(1, .cost = 2), zeros, lift_plain, add,
                                   .store = store_plain_norm};
COMPILE_FORWARD(norm, NO_LOOPS, )
COMPILE_FORWARD(plain_norm, FORWARD_LOOPS, .fallback = &norm_kernels)

/* ---- The gradient. Each source has its window's norm saved beside it. ---- */

/* A slope may underflow to 0, where an infinite gradient must still give an infinity and not NaN. */
BO_INLINE vec times_slope(vec grad, vec slope)
{
    return grad * (slope + zero_unless(equal(magnitude(grad), splat(-LOWEST)), splat(1)));
}

/* Below p = 1 a slope may overflow where its product with `grad` does not, and is then taken in quarters. */
BO_NOINLINE vec times_steep_slope(vec grad, vec input, vec base, real exponent)
{
    const vec slope = any_power_of_quotient(input, base, exponent);
    const mask overflows = equal(slope, splat(-LOWEST)) & less(splat(0), input);
    if (!any(overflows)) return grad * slope;
    const vec quarter = any_power_of_quotient(input, base, exponent / 4);
    return choose(overflows, grad * quarter * quarter * quarter * quarter, grad * slope);
}

BO_INLINE state lift_slope(const context *c, const tap *t)
{
    const vec size = magnitude(t->input);
    if (c->power < 1) return (state){{times_steep_slope(t->value, size, t->saved, c->power - 1)}};
    /* At p = 1 the norm has no part in a slope, even if it is infinite. */
    return (state){
        {times_slope(t->value, power_of_quotient(size, c->power == 1 ? splat(1) : t->saved, c->power - 1))}};
}

/* For p = 2. */
BO_INLINE state lift_ratio(const context *c BO_UNUSED, const tap *t)
{
    return (state){{times_slope(t->value, magnitude(t->input) / t->saved)}};
}

BO_INLINE void store_slope(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                           int64_t lanes)
{
    const vec input = load(c->input + at, lanes);
    /* Adding to +0 gives an input in no window the same zero whatever its sign. */
    store((element *)c->dst + at,
          choose(equal(input, splat(0)), splat(0), splat(0) + with_sign_of(all.word[SUM], input)), lanes);
}

BO_INLINE void store_long_slope(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    store_slope(c, at, corrected(all), sizes, lanes);
}

#define SLOPE_TRAITS(words, work) \
    {words, REAL_BYTES, .rounds = true, .saved_bytes = REAL_BYTES, .reads_input = true, .cost = work}

static const reducer norm_gradient = {SLOPE_TRAITS(2, 16), zeros, lift_slope, add_exactly,
                                      .store = store_long_slope};
static const reducer euclidean_gradient = {SLOPE_TRAITS(1, 4), zeros, lift_ratio, add, .store = store_slope};
COMPILE_BACKWARD(norm_gradient, BACKWARD_LOOPS, )
COMPILE_BACKWARD(euclidean_gradient, BACKWARD_LOOPS, )

static const bo_reducer *choose_norm(const bo_arithmetic *a)
{
    if (a->is_backward)
        return a->pooling.power == 2 && !a->has_long_sums ? &euclidean_gradient_kernels
                                                          : &norm_gradient_kernels;
    return has_plain_sums(a) && a->lp_part != BO_LP_FACTOR ? &plain_norm_kernels : &norm_kernels;
}

#endif
