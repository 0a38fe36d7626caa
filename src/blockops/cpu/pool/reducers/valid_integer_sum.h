/* The exact sum and mean of the valid ones among integers. */
#ifndef BO_POOL_VALID_INTEGER_SUM_H
#define BO_POOL_VALID_INTEGER_SUM_H

#include "pool/reducers/gaps.h"
#include "pool/reducers/integer_sum.h"

BO_NOINLINE void store_any_valid_total(const bo_arithmetic *a, char *dst, int64_t at, vec low, vec high,
                                       vec divisors, uint64_t missing_lanes, int64_t lanes)
{
    const bo_gaps *gaps = &a->pooling.gaps;
    store_any_total(a, dst, at, low, high, divisors, lanes);
    for (missing_lanes &= (1u << lanes) - 1; missing_lanes; missing_lanes &= missing_lanes - 1) {
        const int64_t place = at + __builtin_ctzll(missing_lanes);
        if (a->result_dtype == a->dtype) ((element *)dst)[place] = (element)gaps->integer_nodata;
        else if (a->result_dtype == BO_FLOAT32) ((float *)dst)[place] = (float)gaps->missing;
        else if (a->result_dtype == BO_FLOAT64) ((double *)dst)[place] = gaps->missing;
        else ((uint64_t *)dst)[place] = gaps->integer_nodata;
    }
}

BO_INLINE void store_valid_total(context *c, int64_t at, vec low, vec high, ivec counts, int64_t lanes)
{
    const mask is_missing = find_missing(c, at, counts, lanes);
    const vec divisors = maximum(counts, splat(1));
    if (ELEMENT_BYTES <= 2 && c->rounds_in_floats)
        store_or_missing(c, at,
                         nearest_integers(AS(floats, low) / AS(floats, divisors)) & (lane_int)(element)-1,
                         is_missing, lanes);
    else store_any_valid_total(c->arithmetic, c->dst, at, low, high, divisors, mask_bits(is_missing), lanes);
}

/* ---- In two words, and a third for the count ---- */

enum { TERMS = HIGH + 1 };

BO_INLINE state lift_valid_words(const context *c, const tap *t)
{
    const mask counts = is_valid(c, t);
    const state own = lift_words(c, t);
    return (state){
        {zero_unless(counts, own.word[LOW]), zero_unless(counts, own.word[HIGH]), count_one(counts)}};
}

BO_INLINE state add_valid_words(const context *c BO_UNUSED, state a, state b)
{
    state sum = add_words(a, b);
    sum.word[TERMS] = add_counts(a.word[TERMS], b.word[TERMS]);
    return sum;
}

BO_INLINE void store_valid_words(context *c, int64_t at, state sum, const window_sizes *sizes BO_UNUSED,
                                 int64_t lanes)
{
    store_valid_total(c, at, sum.word[LOW], sum.word[HIGH], sum.word[TERMS], lanes);
}

static const reducer valid_sum = {GAP_TRAITS(3, .cost = 2), zeros, lift_valid_words, add_valid_words,
                                  .store = store_valid_words};

#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
COMPILE_FORWARD(valid_sum, NO_LOOPS, )

/* ---- In one word, whose upper bits count. Signed values are raised, so that no sum borrows from those. ----
 */

enum { SUM_BITS = 32 - BO_COUNT_BITS(ELEMENT_BYTES) };

BO_INLINE state lift_packed(const context *c, const tap *t)
{
    return (state){{zero_unless(is_valid(c, t), t->value ^ (lane_int)(c->order_flip | 1u << SUM_BITS))}};
}

BO_INLINE uvec packed_count(vec packed) { return (uvec)packed >> SUM_BITS; }
BO_INLINE uvec packed_sum(vec packed) { return (uvec)packed & ((1u << SUM_BITS) - 1); }

BO_INLINE void store_packed(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                            int64_t lanes)
{
    const uvec counts = packed_count(all.word[LOW]);
    const uvec raised = counts << (8 * ELEMENT_BYTES - 1) & -(lane_uint)(c->order_flip != 0);
    const vec sum = (vec)(packed_sum(all.word[LOW]) - raised);
    store_valid_total(c, at, sum, sum >> (WORD_BITS - 1), (ivec)counts, lanes);
}

static const reducer packed_valid_sum = {GAP_TRAITS(1, .cost = 1), zeros, lift_packed, add_one_word,
                                         .store = store_packed};
COMPILE_ADJACENT_FOLD(packed_valid_sum)
COMPILE_FORWARD(packed_valid_sum, HALVING_LOOPS, .fold_adjacent = packed_valid_sum_adjacent)
#else
COMPILE_FORWARD(valid_sum, FORWARD_LOOPS, )
#endif

static const bo_reducer *choose_valid_mean(const bo_arithmetic *a)
{
    if (!a->has_gaps) return choose_mean(a);
#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
    if (a->most_taps < 1 << BO_COUNT_BITS(ELEMENT_BYTES)) return &packed_valid_sum_kernels;
#endif
    return &valid_sum_kernels;
}

#endif
