/* The exact sum and mean of integers, in the narrowest lanes that have room for a window. */
#ifndef BO_POOL_INTEGER_SUM_H
#define BO_POOL_INTEGER_SUM_H

#include "pool/reducers/compile.h"
#include "pool/reducers/integer_store.h"

#define INTEGER_TRAITS(words, lane_bytes) \
    {words, lane_bytes, .is_separable = true, .divides = true, .cost = 1}

/* ---- In two words, of two's complement ---- */

/* order_flip has the sign bit of a narrow type that has one, and of a wide type that has none. */
BO_INLINE state lift_words(const context *c, const tap *t)
{
    if (ELEMENT_BYTES == REAL_BYTES)
        return (state){{t->value, t->value >> (WORD_BITS - 1) & -(c->order_flip == 0)}};
    const vec value = (t->value ^ (lane_int)c->order_flip) - (lane_int)c->order_flip;
    return (state){{value, value >> (WORD_BITS - 1)}};
}

BO_INLINE state add_two_words(const context *c BO_UNUSED, state a, state b) { return add_words(a, b); }

BO_INLINE void store_two_words(context *c, int64_t at, state sum, const window_sizes *sizes, int64_t lanes)
{
    if (c->shift) store_integers((element *)c->dst + at, shifted_mean(sum, c->shift, true), lanes);
    else
        store_any_total(c->arithmetic, c->dst, at, sum.word[LOW], sum.word[HIGH], divisors_of(c, sizes),
                        lanes);
}

static const reducer two_word_sum = {INTEGER_TRAITS(2, REAL_BYTES), zeros, lift_words, add_two_words,
                                     .store = store_two_words};

#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
COMPILE_FORWARD(two_word_sum, NO_LOOPS, )

/* ---- In one word ---- */

enum { ONE_WORD_TAPS = 1 << 15 };

BO_INLINE state add_one_word(const context *c BO_UNUSED, state a, state b)
{
    return (state){{wrapping_add(a.word[LOW], b.word[LOW])}};
}

BO_INLINE void store_one_word(context *c, int64_t at, state sum, const window_sizes *sizes, int64_t lanes)
{
    const vec low = sum.word[LOW];
    if (c->shift) store_integers((element *)c->dst + at, shifted_mean(sum, c->shift, false), lanes);
    else if (c->rounds_in_floats)
        store_integers((element *)c->dst + at,
                       nearest_integers(AS(floats, low) / AS(floats, divisors_of(c, sizes))), lanes);
    else
        store_any_total(c->arithmetic, c->dst, at, low, low >> (WORD_BITS - 1), divisors_of(c, sizes), lanes);
}

static const reducer one_word_sum = {INTEGER_TRAITS(1, REAL_BYTES), zeros, lift_words, add_one_word,
                                     .store = store_one_word};
COMPILE_FORWARD(one_word_sum, USUAL_FORWARD_LOOPS, )
#else
COMPILE_FORWARD(two_word_sum, FORWARD_LOOPS, )
#endif

#if defined(BO_DTYPE_int8)
/* ---- The mean of bytes in lanes of 16 bits, where all windows have one divisor ---- */

/* Up to here a multiplication by the divisor's inverse, rounded up to 16 bits, gives the true quotient. */
enum { HALF_WORD_TAPS = 128 };

BO_INLINE state lift_half_word(const context *c, const tap *t)
{
    const uint16_t sign = (uint16_t)c->order_flip;
    return (state){{(vec)(((vec_u16)t->value ^ sign) - sign)}};
}

BO_INLINE state add_half_words(const context *c BO_UNUSED, state a, state b)
{
    return (state){{(vec)((vec_u16)a.word[LOW] + (vec_u16)b.word[LOW])}};
}

BO_INLINE void store_half_word_mean(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                                    int64_t lanes)
{
    const uint16_t divisor = (uint16_t)c->divisor, sign = (uint16_t)c->order_flip;
    /* Adding 128 to each signed value makes the sum positive, and does not change which means are even. */
    const vec_u16 raised = (vec_u16)all.word[LOW] + (uint16_t)(sign * divisor + divisor / 2);
    const int bits = 31 - __builtin_clz(divisor - 1u);
    vec_u16 mean = multiply_high(raised, (uint16_t)c->byte_inverse + (vec_u16){0}) >> bits;
    if (divisor % 2 == 0) mean -= (vec_u16)(mean * divisor == raised) & mean & 1;
    const bytes means = narrow_lanes((bytes)(mean ^ sign), 2, 1);
    if (lanes == VECTOR_BYTES / 2) store_low(c->dst + at, means, VECTOR_BYTES / 2);
    else store_some(c->dst + at, means, lanes);
}

static const reducer half_word_mean = {{1, 2, .is_separable = true, .cost = 1},
                                       zeros,
                                       lift_half_word,
                                       add_half_words,
                                       .store = store_half_word_mean};
COMPILE_IN_LANES(half_word_mean, 2, NARROW_LOOPS, .widened = &one_word_sum_kernels)
#endif

static const bo_reducer *choose_mean(const bo_arithmetic *a BO_UNUSED)
{
#if defined(BO_DTYPE_int8)
    if (a->result_dtype == a->dtype && a->divisor > 1 && a->most_taps <= HALF_WORD_TAPS)
        return &half_word_mean_kernels;
#endif
#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
    if (a->most_taps <= ONE_WORD_TAPS) return &one_word_sum_kernels;
#endif
    return &two_word_sum_kernels;
}

#endif
