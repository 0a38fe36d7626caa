/* How a sum of integers is stored: as it is, as a mean rounded half to even, or as a float. */
#ifndef BO_POOL_INTEGER_STORE_H
#define BO_POOL_INTEGER_STORE_H

#include "base/tensor.h"
#include "pool/reducers/reducer.h"

/* Up to these divisors, a quotient in floats or doubles is near enough to round as the true one does. */
enum {
    FLOAT_DIVISOR = ELEMENT_BYTES == 1 ? 1 << 14
    : ELEMENT_BYTES == 2               ? 1 << 6
                                       : 0,
    DOUBLE_DIVISOR = 1 << 18
};

enum { LOW, HIGH, WORD_BITS = 8 * REAL_BYTES }; /* the words of a sum */

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef double doubles __attribute__((vector_size(LANES * 8)));
typedef uint64_t longs __attribute__((vector_size(LANES * 8)));
#define AS(type, value) __builtin_convertvector(value, type)

BO_INLINE void store_integers(void *dst, vec value, int64_t lanes)
{
    store(dst, (vec)((uvec)value & (element)-1), lanes);
}

BO_INLINE void store_wide(void *dst, const void *value, int64_t lanes, const int size)
{
    if (lanes == LANES) memcpy(dst, value, LANES * size);
    else memcpy(dst, value, (size_t)(lanes * size));
}

BO_INLINE state add_words(state a, state b)
{
    const uvec low = (uvec)a.word[LOW] + (uvec)b.word[LOW];
    return (state){
        {(vec)low, (vec)((uvec)a.word[HIGH] + (uvec)b.word[HIGH] - (uvec)(low < (uvec)b.word[LOW]))}};
}

BO_INLINE vec shifted_mean(state sum, int shift, const bool has_two_words)
{
    const vec nearly_half = (sum.word[LOW] >> shift & 1) + ((1 << (shift - 1)) - 1);
    if (!has_two_words) return wrapping_add(sum.word[LOW], nearly_half) >> shift;
    sum = add_words(sum, (state){{nearly_half}});
    return (vec)((uvec)sum.word[LOW] >> shift | (uvec)sum.word[HIGH] << (WORD_BITS - shift));
}

BO_INLINE vec nearest_integers(floats values)
{
    /* Adding this leaves the nearest integer in the low bits. */
    const floats rounded = values + 0x1.8p23f;
    vec nearest = {0};
    memcpy(&nearest, &rounded, sizeof rounded);
    return nearest;
}

/* One lane at a time, for windows so large that it does not matter. */
BO_NOINLINE vec long_means(const bo_arithmetic *a, vec low, vec high, vec divisors, int64_t lanes)
{
    __extension__ typedef __int128 wide;
    for (int i = 0; i < lanes; i++) {
        const wide divisor = a->divisor ? (int64_t)a->divisor : divisors[i];
        const wide total = (wide)high[i] * ((wide)1 << WORD_BITS) + (lane_uint)low[i];
        const wide rest = (total % divisor + divisor) % divisor, floor = (total - rest) / divisor;
        low[i] = (lane_int)(floor + (2 * rest + (floor & 1) > divisor));
    }
    return low;
}

BO_INLINE void store_small_total(const bo_arithmetic *a, char *dst, vec sum, vec divisors, int64_t lanes)
{
    const floats mean =
        AS(floats, sum) / (a->divisor ? (float)a->divisor - (floats){0} : AS(floats, divisors));
    if (a->result_dtype == BO_FLOAT32) store_wide(dst, &mean, lanes, 4);
    else store_integers(dst, nearest_integers(mean), lanes);
}

BO_NOINLINE void store_any_total(const bo_arithmetic *a, void *values, int64_t at, vec low, ivec high,
                                 vec divisors, int64_t lanes)
{
    const bool is_rounded = a->result_dtype == a->dtype && a->pooling.reduction == BO_MEAN;
    char *const dst = (char *)values + at * (is_rounded                      ? ELEMENT_BYTES
                                             : a->result_dtype == BO_FLOAT32 ? 4
                                                                             : 8);
    /* So that the low word can be read as signed. */
    const ivec upper = (ivec)((uvec)high + ((uvec)low >> (WORD_BITS - 1)));
    if (a->most_taps <= FLOAT_DIVISOR && (is_rounded || a->result_dtype == BO_FLOAT32)) {
        store_small_total(a, dst, low, divisors, lanes);
    } else if (!is_rounded && !bo_is_float(a->result_dtype)) {
        const longs total = BY_WIDTH((AS(longs, upper) << 32), 0) + AS(longs, low);
        store_wide(dst, &total, lanes, 8);
    } else if (is_rounded && a->most_taps > DOUBLE_DIVISOR) {
        store_integers(dst, long_means(a, low, high, divisors, lanes), lanes);
    } else {
        const doubles divisor = a->divisor ? a->divisor - (doubles){0} : AS(doubles, divisors);
        const double rounder = 0x1.8p52;
#if IS_64_BIT
        if (is_rounded) {
            /* Long division, in two digits of 32 bits. */
            const uvec zero = (uvec)(rounder - (doubles){0});
            const doubles head = (doubles)(zero + ((uvec)high << 32 | (uvec)low >> 32)) - rounder;
            const doubles tail = (doubles)(zero + ((uvec)low & UINT32_MAX)) - rounder;
            const doubles first = head / divisor + rounder;
            const doubles second = ((head - (first - rounder) * divisor) * 0x1p32 + tail) / divisor + rounder;
            store_integers(dst, (vec)(((uvec)first << 32) + ((uvec)second - zero)), lanes);
            return;
        }
#endif
        const doubles mean = (AS(doubles, upper) * BY_WIDTH(0x1p32, 0x1p64) + AS(doubles, low)) / divisor;
        const floats narrowed = AS(floats, mean);
        if (is_rounded) store_integers(dst, (vec)AS(uvec, (longs)(mean + rounder)), lanes);
        else if (a->result_dtype == BO_FLOAT32) store_wide(dst, &narrowed, lanes, 4);
        else store_wide(dst, &mean, lanes, 8);
    }
}

#endif
