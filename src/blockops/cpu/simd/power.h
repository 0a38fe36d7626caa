/* Powers from additions, multiplications and divisions alone, which round alike on every CPU. */
#ifndef BO_SIMD_POWER_H
#define BO_SIMD_POWER_H

#include "simd/simd.h"

#if IS_64_BIT
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, LOG_TERMS = 11, EXP_TERMS = 14 };
#else
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, LOG_TERMS = 5, EXP_TERMS = 8 };
#endif

#define LN_2 0.693147180559945309417
#define SQRT_HALF 0.707106781186547524401
/* Adding this leaves a number's nearest integer in the low bits. */
#define ROUNDER ((real)(3ull << (MANTISSA_BITS - 1)))

BO_INLINE vec magnitude(vec value) { return (vec)((uvec)value << 1 >> 1); }

BO_INLINE vec with_sign_of(vec value, vec sign)
{
    return (vec)((ivec)value ^ (ivec)sign ^ (ivec)magnitude(sign));
}

/* log2((1 + ratio) / (1 - ratio)) by the series of 2 atanh(ratio), which is at most 0.2. */
BO_INLINE vec log_series(vec ratio)
{
    vec square = ratio * ratio, series = {0};
    BO_UNROLL
    for (int term = LOG_TERMS - 1; term >= 0; term--)
        series = series * square + (real)(2 / LN_2 / (2 * term + 1));
    return ratio * series;
}

BO_INLINE vec small_integer(ivec value) { return (vec)((ivec)splat(ROUNDER) + value) - ROUNDER; }

/* Brings a value that may be subnormal into the normal range, and says by how many powers of two. */
BO_INLINE vec normalize(vec *value)
{
    const mask is_small = less(*value, splat(0x1p-64));
    *value *= choose(is_small, splat(0x1p64), splat(1));
    return zero_unless(is_small, splat(64));
}

/* For positive finite values. */
BO_INLINE vec log_base_2(vec value)
{
    const vec lifted = normalize(&value);
    const ivec exponent = (ivec)((uvec)value - (uvec)splat(SQRT_HALF)) >> MANTISSA_BITS;
    const vec mantissa = (vec)((uvec)value - ((uvec)exponent << MANTISSA_BITS));
    return small_integer(exponent) - lifted + log_series((mantissa - 1) / (mantissa + 1));
}

/* log2(a / b) of such values. The quotient is never formed, so it can neither underflow nor round near 1. */
BO_INLINE vec log_of_quotient(vec a, vec b)
{
    const lane_uint unit = (lane_uint)1 << MANTISSA_BITS;
    const vec lifted_a = normalize(&a), lifted_b = normalize(&b);
    const ivec exponent = (ivec)((uvec)a - (uvec)b + unit / 2) >> MANTISSA_BITS;
    const vec lower = (vec)(((uvec)b & (unit - 1)) | (uvec)splat(1));
    const vec upper = (vec)((uvec)a - (uvec)b + (uvec)lower - ((uvec)exponent << MANTISSA_BITS));
    return small_integer(exponent) - (lifted_a - lifted_b) + log_series((upper - lower) / (upper + lower));
}

/* Results below the normal range are 0, and those above it infinite. */
BO_INLINE vec exp_base_2(vec value)
{
    value = choose(less(value, splat(-EXPONENT_BIAS)), splat(-EXPONENT_BIAS), value);
    value = choose(less(splat(EXPONENT_BIAS + 1), value), splat(EXPONENT_BIAS + 1), value);
    vec rounded = value + ROUNDER;
    vec fraction = (value - (rounded - ROUNDER)) * (real)LN_2, series = splat(1);
    BO_UNROLL
    for (int term = EXP_TERMS - 1; term > 0; term--) series = series * (fraction * (real)(1.0 / term)) + 1;
    return series * (vec)(((uvec)rounded + EXPONENT_BIAS) << MANTISSA_BITS);
}

BO_NOINLINE vec any_power(vec base, real exponent)
{
    vec result = exp_base_2(log_base_2(base) * exponent);
    result = choose(equal(base, splat(0)), splat(exponent > 0 ? 0 : -LOWEST), result);
    return choose(equal(base, splat(1)) | ~equal(base, base), base, result);
}

BO_INLINE bool is_plain_exponent(real exponent)
{
    return exponent == 2 || exponent == 1 || exponent == (real)0.5 || exponent == 3 || exponent == 0;
}

BO_INLINE vec plain_power(vec base, real exponent)
{
    if (exponent == 2) return base * base;
    if (exponent == 1) return base;
    if (exponent == (real)0.5) return square_root(base);
    if (exponent == 3) return base * base * base;
    return choose(equal(base, base), splat(1), base);
}

/* For a base that is NaN, or finite and not negative. */
BO_INLINE vec power(vec base, real exponent)
{
    return is_plain_exponent(exponent) ? plain_power(base, exponent) : any_power(base, exponent);
}

BO_NOINLINE vec any_power_of_quotient(vec a, vec b, real exponent)
{
    const vec infinity = splat(-LOWEST), result = exp_base_2(log_of_quotient(a, b) * exponent);
    const mask vanishes = equal(a, splat(0)) | equal(b, infinity);
    return choose(less(a, infinity) & less(splat(0), b),
                  choose(vanishes, exponent > 0 ? splat(0) : infinity, result),
                  splat((real)__builtin_nan("")));
}

/* power(a / b, exponent), for magnitudes of which `a` is the smaller. */
BO_INLINE vec power_of_quotient(vec a, vec b, real exponent)
{
    return is_plain_exponent(exponent) ? plain_power(a / b, exponent) : any_power_of_quotient(a, b, exponent);
}

#endif
