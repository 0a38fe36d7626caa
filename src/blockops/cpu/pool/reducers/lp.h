/* The Lp norm and its gradient. Dividing a window by its largest magnitude keeps the powers in range. */
#ifndef BO_POOL_LP_H
#define BO_POOL_LP_H

#include "pool/reducers/extremum.h"
#include "pool/reducers/sum.h"
#include "simd/power.h"

#include <float.h>

BO_INLINE partial load_magnitude(const constants *c, vec value) { return load_plain(c, magnitude(value)); }

BO_INLINE mask is_usable_scale(vec largest)
{
    return less(splat(0), largest) & less(largest, splat(-LOWEST));
}

BO_INLINE mask squares_safely(vec size) { return less(splat(0x1p-40), size) & less(size, splat(0x1p40)); }

BO_INLINE vec scale_for(const constants *c, vec largest)
{
    const vec scale = c->power == 1 ? splat(1) : choose(is_usable_scale(largest), largest, splat(1));
    return c->power == 2 ? choose(squares_safely(largest), splat(1), scale) : scale;
}

BO_INLINE vec scaled_power(const constants *c, vec value, const tap_context *tap)
{
    return power_of_quotient(magnitude(value), tap->given, c->power);
}

/* With a small p the root may overflow where the norm does not, and is then taken in quarters. */
BO_INLINE vec scaled_root(const constants *c, vec sum, vec scale)
{
    const vec root = power(sum, c->inverse_power);
    const mask overflows = equal(root, splat(-LOWEST));
    if (c->power >= 1 || !any(overflows)) return scale * root;
    const vec quarter = any_power(sum, c->inverse_power / 4);
    return choose(overflows, scale * quarter * quarter * quarter * quarter, scale * root);
}

/* Whether slopes can be taken from the norm. Its rounding reaches them p times as large. */
BO_INLINE mask serves_as_base(const constants *c, vec norm)
{
    const real least =
        c->power > (c->plan->itemsize < REAL_BYTES ? 1024 : 16) ? -LOWEST : BY_WIDTH(FLT_MIN, DBL_MIN);
    return less(splat(least), norm) & less(norm, splat(-LOWEST));
}

/* With a small p the factor may overflow where the gradient does not, and is then given as minus its fourth
   root. That is kept finite, so that a gradient of 0 stays 0. */
BO_INLINE vec factor_of(const constants *c, vec sum)
{
    const vec infinity = splat(-LOWEST), factor = power(sum, c->inverse_power - 1);
    const mask overflows = equal(factor, infinity);
    if (c->power >= 1 || !any(overflows)) return factor;
    const vec largest = splat(BY_WIDTH(FLT_MAX, DBL_MAX));
    const vec quarter = any_power(sum, (c->inverse_power - 1) / 4);
    return choose(overflows, -choose(less(quarter, infinity), quarter, largest), factor);
}

BO_NOINLINE vec norm_of(constants c, vec sum, vec largest)
{
    const vec scale = scale_for(&c, largest);
    const mask is_usable = is_usable_scale(largest);
    /* encode() cannot take the NaN that maximum() gives. */
    const vec norm = choose(is_usable, scaled_root(&c, sum, scale),
                            choose(equal(largest, largest), largest, splat((real)__builtin_nan(""))));
    if (c.plan->lp_part == BO_LP_NORM) return norm;
    const mask is_split = is_usable & ~serves_as_base(&c, norm);
    if (c.plan->lp_part == BO_LP_BASE) return choose(is_split, -scale, norm);
    return choose(is_split, factor_of(&c, sum), splat(1));
}

BO_INLINE vec finish_norm(const constants *c, partial all, const result_context *result)
{
    return norm_of(*c, all.value, result->given);
}

BO_INLINE vec input_magnitude(const constants *c BO_UNUSED, vec input) { return magnitude(input); }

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

BO_INLINE vec by_slope(const constants *c, vec grad, const tap_context *tap)
{
    if (c->power < 1) return times_steep_slope(grad, tap->given, tap->extra, c->power - 1);
    /* At p = 1 the norm has no part in a slope, even if it is infinite. */
    const vec base = c->power == 1 ? splat(1) : tap->extra;
    return times_slope(grad, power_of_quotient(tap->given, base, c->power - 1));
}

BO_INLINE vec finish_slope(const constants *c BO_UNUSED, partial all, const result_context *result)
{
    /* Adding to +0 gives an input in no window the zero that clearing gives it. */
    return choose(equal(result->given, splat(0)), splat(0),
                  splat(0) + with_sign_of(all.value, result->given));
}

/* The shortcuts are for p = 2, and the norm's assumes that no value needs scaling. */
BO_INLINE bool is_euclidean(const bo_plan *plan) { return plan->power == 2 && plan->lp_part != BO_LP_FACTOR; }
BO_INLINE vec squared(const constants *c BO_UNUSED, vec value, const tap_context *tap BO_UNUSED)
{
    return value * value;
}

BO_INLINE vec needs_scaling(vec so_far, vec loaded, bool is_first BO_UNUSED)
{
    const mask is_safe = equal(loaded, splat(0)) | squares_safely(magnitude(loaded));
    return (vec)((ivec)so_far | int_select(is_safe, int_splat(0), int_splat(-1)));
}

BO_INLINE vec finish_root(const constants *c BO_UNUSED, partial all, const result_context *result BO_UNUSED)
{
    return square_root(all.value);
}

BO_INLINE vec by_ratio(const constants *c BO_UNUSED, vec grad, const tap_context *tap)
{
    return times_slope(grad, tap->given / tap->extra);
}

#define NORM .traits = {.is_sum = true, .tap_work = 4}, SUM
#define NORM_GRADIENT                                                                            \
    .traits = {.is_sum = true, .reads_input = true, .tap_work = 4}, SUM, .finish = finish_slope, \
    .prepare = input_magnitude, .extra_bytes = REAL_BYTES

static const reducer largest_magnitude = {
    {.is_separable = true}, .load = load_magnitude, .combine = greater, .finish = finish_plain};
static const reducer lp = {NORM, .finish = finish_norm, .weigh = scaled_power, .survey = &largest_magnitude,
                           .prepare = scale_for};
static const reducer lp_gradient = {NORM_GRADIENT, .weigh = by_slope};
static const reducer quick_lp = {NORM, .finish = finish_root, .weigh = squared, .doubt = needs_scaling};
static const reducer quick_lp_gradient = {NORM_GRADIENT, .weigh = by_ratio};

#endif
