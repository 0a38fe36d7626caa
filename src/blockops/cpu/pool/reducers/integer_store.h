/* How a sum of integers is stored: as it is, as a mean rounded half to even, or as a float. */
#ifndef BO_POOL_INTEGER_STORE_H
#define BO_POOL_INTEGER_STORE_H

#include "base/tensor.h"
#include "pool/reducers/integer_sum.h"

/* Up to these divisors, a quotient in floats or doubles is near enough to round as the true one does. */
enum {
    FLOAT_DIVISOR = ELEMENT_BYTES == 1   ? 1 << 14
                    : ELEMENT_BYTES == 2 ? 1 << 6
                                         : 0,
    DOUBLE_DIVISOR = 1 << 18
};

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

BO_INLINE vec shifted_mean(partial sum, int shift, const bool has_two_words)
{
    const vec nearly_half = (sum.value >> shift & 1) + ((1 << (shift - 1)) - 1);
    if (!has_two_words) return add_tags(sum.value, nearly_half) >> shift;
    sum = add_words(sum, (partial){nearly_half, int_splat(0)});
    return (vec)((uvec)sum.value >> shift | (uvec)sum.tag << (WORD_BITS - shift));
}

/* One lane at a time, for windows so large that it does not matter. */
BO_NOINLINE vec long_means(const bo_plan *plan, partial sum, vec divisors, int64_t lanes)
{
    __extension__ typedef __int128 wide;
    for (int i = 0; i < lanes; i++) {
        const wide divisor = plan->divisor ? (int64_t)plan->divisor : divisors[i];
        const wide total = (wide)sum.tag[i] * ((wide)1 << WORD_BITS) + (lane_uint)sum.value[i];
        const wide rest = (total % divisor + divisor) % divisor, floor = (total - rest) / divisor;
        sum.value[i] = (lane_int)(floor + (2 * rest + (floor & 1) > divisor));
    }
    return sum.value;
}

BO_INLINE void store_small_total(const bo_plan *plan, char *dst, vec sum, vec divisors, int64_t lanes)
{
    const floats mean =
        AS(floats, sum) / (plan->divisor ? (float)plan->divisor - (floats){0} : AS(floats, divisors));
    /* Adding this leaves the nearest integer in the low bits. */
    const floats rounded = mean + 0x1.8p23f;
    vec nearest = {0};
    memcpy(&nearest, &rounded, sizeof rounded);
    if (plan->result_dtype == BO_FLOAT32) store_wide(dst, &mean, lanes, 4);
    else store_integers(dst, nearest, lanes);
}

BO_NOINLINE void store_any_total(const bo_plan *plan, void *values, int64_t at, vec low, ivec high,
                                 vec divisors, int64_t lanes)
{
    const bool is_rounded = plan->result_dtype == plan->dtype && plan->reduction == BO_MEAN;
    char *const dst = (char *)values + at * (is_rounded                         ? ELEMENT_BYTES
                                             : plan->result_dtype == BO_FLOAT32 ? 4
                                                                                : 8);
    /* So that the low word can be read as signed. */
    const ivec upper = (ivec)((uvec)high + ((uvec)low >> (WORD_BITS - 1)));
    if (plan->most_divisor <= FLOAT_DIVISOR && (is_rounded || plan->result_dtype == BO_FLOAT32)) {
        store_small_total(plan, dst, low, divisors, lanes);
    } else if (!is_rounded && !bo_is_float(plan->result_dtype)) {
        const longs total = BY_WIDTH((AS(longs, upper) << 32), 0) + AS(longs, low);
        store_wide(dst, &total, lanes, 8);
    } else if (is_rounded && plan->most_divisor > DOUBLE_DIVISOR) {
        store_integers(dst, long_means(plan, (partial){low, high}, divisors, lanes), lanes);
    } else {
        const doubles divisor = plan->divisor ? plan->divisor - (doubles){0} : AS(doubles, divisors);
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
        else if (plan->result_dtype == BO_FLOAT32) store_wide(dst, &narrowed, lanes, 4);
        else store_wide(dst, &mean, lanes, 8);
    }
}

BO_INLINE void store_total(const reducer *r, const constants *c, void *values, int64_t at, partial sum,
                           vec divisors, int64_t lanes)
{
    if (c->shift)
        store_integers((element *)values + at, shifted_mean(sum, c->shift, r->traits.sums_tags), lanes);
    else
        store_any_total(c->plan, values, at, sum.value,
                        r->traits.sums_tags ? sum.tag : sum.value >> (WORD_BITS - 1), divisors, lanes);
}

#endif
