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

/* For positive finite values: the exponent, plus the series of 2 atanh((m - 1) / (m + 1)). */
BO_INLINE vec log_base_2(vec value)
{
    mask is_small = less(value, splat(0x1p-64));
    value *= choose(is_small, splat(0x1p64), splat(1));
    ivec exponent = (ivec)((uvec)value - (uvec)splat(SQRT_HALF)) >> MANTISSA_BITS;
    vec mantissa = (vec)((uvec)value - ((uvec)exponent << MANTISSA_BITS));
    vec ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio, series = {0};
    BO_UNROLL
    for (int term = LOG_TERMS - 1; term >= 0; term--)
        series = series * square + (real)(2 / LN_2 / (2 * term + 1));
    vec whole = (vec)((ivec)splat(ROUNDER) + exponent) - ROUNDER;
    return whole - zero_unless(is_small, splat(64)) + ratio * series;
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

/* For a base that is NaN, or finite and not negative. */
BO_INLINE vec power(vec base, real exponent)
{
    if (exponent == 2) return base * base;
    if (exponent == 1) return base;
    if (exponent == (real)0.5) return square_root(base);
    if (exponent == 3) return base * base * base;
    if (exponent == 0) return choose(equal(base, base), splat(1), base);
    return any_power(base, exponent);
}

#endif
