/* The exact sum of integers, in two's complement: the value is its low word, and the tag its high one. */
#ifndef BO_POOL_INTEGER_SUM_H
#define BO_POOL_INTEGER_SUM_H

#include "pool/reducers/reducer.h"

enum { WORD_BITS = 8 * REAL_BYTES, ONE_WORD_TAPS = 1 << 15 };

/* plan.c flips the sign bit of a narrow type that has one, and of a wide type that has none. */
BO_INLINE partial load_words(const constants *c, vec value)
{
    if (ELEMENT_BYTES == REAL_BYTES)
        return (partial){value, value >> (WORD_BITS - 1) & -(c->order_flip == 0)};
    value = (value ^ (lane_int)c->order_flip) - (lane_int)c->order_flip;
    return (partial){value, value >> (WORD_BITS - 1)};
}

BO_INLINE partial add_words(partial so_far, partial later)
{
    const uvec low = (uvec)so_far.value + (uvec)later.value;
    return (partial){(vec)low, (ivec)((uvec)so_far.tag + (uvec)later.tag - (uvec)(low < (uvec)later.value))};
}

/* The shortcut is for narrow types, whose sums have room in one word. */
BO_INLINE bool fits_one_word(const bo_plan *plan) { return plan->most_divisor <= ONE_WORD_TAPS; }
BO_INLINE partial add_low_words(partial so_far, partial later)
{
    return (partial){(vec)((uvec)so_far.value + (uvec)later.value), so_far.tag};
}

/* These have no `finish`, as their result may be wider than a lane: see integer_store.h. */
#define INTEGER_SUM(two_words)                                                                      \
    {.is_sum = true, .is_separable = true, .sums_tags = two_words, .divides = true, .tap_work = 1}, \
        .load = load_words

static const reducer integer_sum = {INTEGER_SUM(true), .combine = add_words};
static const reducer quick_integer_sum = {INTEGER_SUM(false), .combine = add_low_words};

#endif
