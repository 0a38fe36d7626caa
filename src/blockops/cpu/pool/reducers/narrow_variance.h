/* The variance of short windows of 8 or 16 bits. Their sums and squares are exact in integers, so the
   textbook formula loses nothing, and needs no conversion to floats until the end. */
#ifndef BO_POOL_NARROW_VARIANCE_H
#define BO_POOL_NARROW_VARIANCE_H

#include "pool/reducers/valid_integer_sum.h"

/* The first word is that of packed_valid_sum. A square of 16 bits is summed in two halves. */
enum { LOW_SQUARES = LOW + 1, HIGH_SQUARES, SQUARES_WORDS = 1 + ELEMENT_BYTES };

BO_INLINE state lift_squares(const context *c, const tap *t)
{
    const vec packed = lift_packed(c, t).word[LOW];
    const vec_u16 value = (vec_u16)(packed & 0xffff);
    return (state){{packed, (vec)(value * value), (vec)multiply_high(value, value)}};
}

BO_INLINE state add_squares(const context *c BO_UNUSED, state a, state b)
{
    state sums = {0};
    BO_UNROLL
    for (int w = 0; w < SQUARES_WORDS; w++) sums.word[w] = wrapping_add(a.word[w], b.word[w]);
    return sums;
}

BO_INLINE vec_f64 half_as_doubles(ivec values, const int half)
{
    int32_t __attribute__((vector_size(VECTOR_BYTES / 2))) some;
    memcpy(&some, (const char *)&values + half * sizeof some, sizeof some);
    return __builtin_convertvector(some, vec_f64);
}

BO_NOINLINE void store_exact_variance(const bo_pooling *pooling, double *dst, vec packed, vec low, vec high,
                                      int64_t lanes)
{
    vec_f64 results[2];
    BO_UNROLL
    for (int half = 0; half < 2; half++) {
        const vec_f64 count = half_as_doubles((ivec)packed_count(packed), half),
                      sum = half_as_doubles((ivec)packed_sum(packed), half);
        const vec_f64 squares = half_as_doubles(low, half) + half_as_doubles(high, half) * 0x1p16;
        vec_f64 result = (count * squares - sum * sum) / (count * (count - pooling->ddof));
        if (pooling->reduction == BO_STD) result = double_roots(result);
        const vec_u64 is_missing = (vec_u64)(count < (double)pooling->gaps.min_count),
                      missing = (vec_u64)(pooling->gaps.missing - (vec_f64){0});
        results[half] = (vec_f64)(((vec_u64)result & ~is_missing) | (missing & is_missing));
    }
    store_wide(dst, results, lanes, sizeof(double));
}

BO_INLINE void store_squares(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                             int64_t lanes)
{
    find_missing(c, at, (ivec)packed_count(all.word[LOW]), lanes);
    store_exact_variance(&c->arithmetic->pooling, (double *)c->dst + at, all.word[LOW], all.word[LOW_SQUARES],
                         ELEMENT_BYTES == 1 ? splat(0) : all.word[HIGH_SQUARES], lanes);
}

static const reducer narrow_variance = {GAP_TRAITS(SQUARES_WORDS, .cost = 2), zeros, lift_squares,
                                        add_squares, .store = store_squares};
COMPILE_FORWARD(narrow_variance, FORWARD_LOOPS, )

static const bo_reducer *choose_variance(const bo_arithmetic *a BO_UNUSED)
{
    return &narrow_variance_kernels;
}

#endif
