/* The maximum: the first one, or the first NaN. The minimum is the maximum of values whose bits are flipped.
 */
#ifndef BO_POOL_EXTREMUM_H
#define BO_POOL_EXTREMUM_H

#include "pool/reducers/compile.h"
#if IS_FLOAT
#include "pool/reducers/sum.h"
#include "pool/scatter/kernel.h"
#endif

enum { BEST, WINNER }; /* the words: the greatest value, and the number of its tap */

/* It is its own inverse. */
BO_INLINE vec flipped(const context *c, vec value) { return (vec)((uvec)value ^ c->order_flip); }
BO_INLINE ivec winner_of(state s) { return (ivec)s.word[WINNER]; }

BO_INLINE state lowest(void) { return (state){{splat(LOWEST)}}; }
BO_INLINE state lift_flipped(const context *c, const tap *t) { return (state){{flipped(c, t->value)}}; }
BO_INLINE state add_to_winner(state s, ivec label)
{
    return (state){{s.word[BEST], (vec)wrapping_add(winner_of(s), label)}};
}

BO_INLINE state choose_state(mask where, state chosen, state other)
{
    return (state){{choose(where, chosen.word[BEST], other.word[BEST]),
                    choose(where, chosen.word[WINNER], other.word[WINNER])}};
}

BO_INLINE state greater(const context *c BO_UNUSED, state a, state b)
{
    return (state){{maximum(a.word[BEST], b.word[BEST])}};
}
BO_INLINE state later_if_greater(const context *c BO_UNUSED, state earlier, state later)
{
    return choose_state(beats(later.word[BEST], earlier.word[BEST]), later, earlier);
}

BO_INLINE state greater_or_earlier(const context *c BO_UNUSED, state a, state b)
{
    const mask is_earlier_tie = int_less(winner_of(b), winner_of(a)) & ~beats(a.word[BEST], b.word[BEST]);
    return choose_state(beats(b.word[BEST], a.word[BEST]) | is_earlier_tie, b, a);
}

BO_INLINE void store_best(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                          int64_t lanes)
{
    store_lanes((element *)c->dst + at, encode_exact(all.word[BEST]), lanes, ELEMENT_BYTES);
}

BO_INLINE void store_flipped(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes)
{
    store_best(c, at, (state){{flipped(c, all.word[BEST])}}, sizes, lanes);
}

BO_INLINE void store_winners(const context *c, int64_t at, state all, int64_t lanes)
{
    const bytes winners = (bytes)all.word[WINNER];
    if (!BO_RARELY(c->argmax_bytes > 1))
        store_lanes(c->argmax + at, narrow_lanes(winners, REAL_BYTES, 1), lanes, 1);
    else if (c->argmax_bytes == 2)
        store_lanes(c->argmax + 2 * at, narrow_lanes(winners, REAL_BYTES, 2), lanes, 2);
    else store_lanes(c->argmax + 4 * at, narrow_lanes(winners, REAL_BYTES, 4), lanes, 4);
}

BO_INLINE void store_flipped_and_winners(context *c, int64_t at, state all, const window_sizes *sizes,
                                         int64_t lanes)
{
    store_flipped(c, at, all, sizes, lanes);
    store_winners(c, at, all, lanes);
}

#define VALUE_TRAITS {1, REAL_BYTES, .is_separable = true, .cost = 1}
#define ARGMAX_TRAITS {2, REAL_BYTES, .is_separable = true, .labels = BO_TAP_NUMBER, .cost = 1}

static const reducer extremum = {VALUE_TRAITS, lowest, lift_flipped, greater, .store = store_flipped};
static const reducer argextremum = {ARGMAX_TRAITS,
                                    lowest,
                                    lift_flipped,
                                    later_if_greater,
                                    store_flipped_and_winners,
                                    greater_or_earlier,
                                    .apply_label = add_to_winner};
COMPILE_FORWARD(argextremum, FORWARD_LOOPS, )

#if IS_FLOAT
COMPILE_ADJACENT_FOLD(extremum)
COMPILE_FORWARD(extremum, FORWARD_LOOPS, .fold_adjacent = extremum_adjacent)

/* ---- Shortcuts for the maximum, which flip nothing and take it that there is no NaN ---- */

BO_INLINE state quick_greater(const context *c BO_UNUSED, state a, state b)
{
    return (state){{hasty_maximum(a.word[BEST], b.word[BEST])}};
}

BO_INLINE state quick_later_if_greater(const context *c BO_UNUSED, state earlier, state later)
{
    const mask wins = less(earlier.word[BEST], later.word[BEST]);
    return (state){{first_maximum(earlier.word[BEST], later.word[BEST]),
                    choose(wins, later.word[WINNER], earlier.word[WINNER])}};
}

BO_INLINE state quick_greater_or_earlier(const context *c BO_UNUSED, state a, state b)
{
    const mask is_earlier_tie = equal(a.word[BEST], b.word[BEST]) & int_less(winner_of(b), winner_of(a));
    return choose_state(less(a.word[BEST], b.word[BEST]) | is_earlier_tie, b, a);
}

BO_INLINE void store_best_and_winners(context *c, int64_t at, state all, const window_sizes *sizes,
                                      int64_t lanes)
{
    store_best(c, at, all, sizes, lanes);
    store_winners(c, at, all, lanes);
}

static const reducer quick_max = {VALUE_TRAITS,  lowest,     lift_value,
                                  quick_greater, store_best, .misses_nan = true};
static const reducer quick_argmax = {ARGMAX_TRAITS,
                                     lowest,
                                     lift_value,
                                     quick_later_if_greater,
                                     store_best_and_winners,
                                     quick_greater_or_earlier,
                                     add_to_winner,
                                     .misses_nan = true};
COMPILE_ADJACENT(quick_max)
COMPILE_ADJACENT(quick_argmax)
COMPILE_FORWARD(quick_max, USUAL_FORWARD_LOOPS, LIST_ADJACENT(quick_max), .fallback = &extremum_kernels)
COMPILE_FORWARD(quick_argmax, USUAL_FORWARD_LOOPS, LIST_ADJACENT(quick_argmax),
                .fallback = &argextremum_kernels)

/* ---- The gradient: the sum of the sources whose argmax leads here ---- */

BO_INLINE state lift_if_routed(const context *c BO_UNUSED, const tap *t)
{
    return (state){{zero_unless(int_equal((ivec)t->saved, t->label), t->value)}};
}

static const reducer routed = {
    {1, REAL_BYTES, .rounds = true, .labels = BO_ROUTE, .saved_bytes = 1, .cost = 1},
    zeros,
    lift_if_routed,
    add,
    .store = store_sum};
COMPILE_ADJACENT_FOLD(routed)
COMPILE_BACKWARD(routed, USUAL_BACKWARD_LOOPS, .fold_adjacent = routed_adjacent, .scatter = scatter)

#elif defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
COMPILE_FORWARD(extremum, WIDENED_LOOPS, )

/* ---- Integers in lanes of their own size ---- */

typedef VECTOR_OF(element) elements;

BO_INLINE vec narrow_flipped(const context *c, vec value)
{
    return (vec)((elements)value ^ (element)c->order_flip);
}
BO_INLINE state lift_narrow(const context *c, const tap *t) { return (state){{narrow_flipped(c, t->value)}}; }
BO_INLINE state narrow_greater(const context *c BO_UNUSED, state a, state b)
{
    return (state){{(vec)narrow_maximum((bytes)a.word[BEST], (bytes)b.word[BEST], ELEMENT_BYTES)}};
}

BO_INLINE void store_narrow(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                            int64_t lanes)
{
    const bytes best = (bytes)narrow_flipped(c, all.word[BEST]);
    if (lanes == VECTOR_BYTES / ELEMENT_BYTES) store_low((element *)c->dst + at, best, VECTOR_BYTES);
    else store_some((element *)c->dst + at, best, lanes * ELEMENT_BYTES);
}

static const reducer narrow_extremum = {{1, ELEMENT_BYTES, .is_separable = true, .cost = 1},
                                        zeros,
                                        lift_narrow,
                                        narrow_greater,
                                        .store = store_narrow};
COMPILE_ADJACENT_FOLD(narrow_extremum)
COMPILE_IN_LANES(narrow_extremum, ELEMENT_BYTES, NARROW_LOOPS, .widened = &extremum_kernels,
                 .fold_adjacent = narrow_extremum_adjacent)
#define HAS_NARROW_EXTREMUM
#else
COMPILE_FORWARD(extremum, USUAL_FORWARD_LOOPS, )
#endif

#if SKIPS_NAN
/* ---- Those that leave out NaNs, and so have a NaN for their identity ---- */

BO_INLINE state no_number(void) { return (state){{splat((real)__builtin_nan(""))}}; }
BO_INLINE mask beats_number(state later, state earlier)
{
    const vec a = earlier.word[BEST], b = later.word[BEST];
    return less(a, b) | (equal(b, b) & ~equal(a, a));
}

BO_INLINE state greater_skipping(const context *c BO_UNUSED, state a, state b)
{
    return (state){{greater_number(a.word[BEST], b.word[BEST])}};
}
BO_INLINE state later_if_greater_skipping(const context *c BO_UNUSED, state earlier, state later)
{
    return choose_state(beats_number(later, earlier), later, earlier);
}
BO_INLINE state greater_or_earlier_skipping(const context *c BO_UNUSED, state a, state b)
{
    return choose_state(beats_number(b, a) | (int_less(winner_of(b), winner_of(a)) & ~beats_number(a, b)), b,
                        a);
}

static const reducer nanextremum = {VALUE_TRAITS, no_number, lift_flipped, greater_skipping,
                                    .store = store_flipped};
static const reducer nanargextremum = {ARGMAX_TRAITS,
                                       no_number,
                                       lift_flipped,
                                       later_if_greater_skipping,
                                       store_flipped_and_winners,
                                       greater_or_earlier_skipping,
                                       .apply_label = add_to_winner};
COMPILE_FORWARD(nanextremum, FORWARD_LOOPS, )
COMPILE_FORWARD(nanargextremum, NO_LOOPS, )
#endif

static const bo_reducer *choose_extremum(const bo_arithmetic *a)
{
#if IS_FLOAT
    if (a->is_backward) return &routed_kernels;
#if SKIPS_NAN
    if (a->pooling.skips_nan) return a->argmax_bytes ? &nanargextremum_kernels : &nanextremum_kernels;
#endif
    if (!a->order_flip) return a->argmax_bytes ? &quick_argmax_kernels : &quick_max_kernels;
#elif defined(HAS_NARROW_EXTREMUM)
    if (!a->argmax_bytes) return &narrow_extremum_kernels;
#endif
    return a->argmax_bytes ? &argextremum_kernels : &extremum_kernels;
}

#endif
