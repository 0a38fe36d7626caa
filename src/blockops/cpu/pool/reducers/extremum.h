/* The maximum: the first one, or the first NaN. The minimum is the maximum in the reverse order. */
#ifndef BO_POOL_EXTREMUM_H
#define BO_POOL_EXTREMUM_H

#include "pool/reducers/reducer.h"

/* It is its own inverse. */
BO_INLINE vec reorder(const constants *c, vec value) { return (vec)((uvec)value ^ c->order_flip); }

BO_INLINE partial load_ordered(const constants *c, vec value)
{
    return (partial){reorder(c, value), int_splat(0)};
}

BO_INLINE vec finish_ordered(const constants *c, partial all, const result_context *result BO_UNUSED)
{
    return reorder(c, all.value);
}

BO_INLINE partial greater(partial so_far, partial later)
{
    return (partial){maximum(so_far.value, later.value), so_far.tag};
}

BO_INLINE partial winner(partial so_far, partial later)
{
    return choose_partial(beats(later.value, so_far.value), later, so_far);
}

BO_INLINE partial earlier_winner(partial a, partial b)
{
    return choose_partial(beats(b.value, a.value) | (int_less(b.tag, a.tag) & ~beats(a.value, b.value)), b,
                          a);
}

/* The shortcuts assume that there is no NaN. Adding finds one faster than comparing does, and errs on the
   safe side. */
BO_INLINE vec add_up(vec so_far, vec loaded, bool is_first)
{
    return is_first || !IS_FLOAT ? loaded : so_far + loaded;
}

BO_INLINE partial hasty_greater(partial so_far, partial later)
{
    return (partial){hasty_maximum(so_far.value, later.value), so_far.tag};
}

BO_INLINE partial hasty_winner(partial so_far, partial later)
{
    return (partial){first_maximum(so_far.value, later.value),
                     int_select(less(so_far.value, later.value), later.tag, so_far.tag)};
}

BO_INLINE partial hasty_earlier_winner(partial a, partial b)
{
    const mask wins = less(a.value, b.value) | (equal(a.value, b.value) & int_less(b.tag, a.tag));
    return choose_partial(wins, b, a);
}

#define EXTREMUM(argmax) \
    .traits = {.is_separable = true, .has_argmax = argmax, .tap_work = 1}, .identity = LOWEST
#define IN_ORDER .load = load_ordered, .finish = finish_ordered

static const reducer max = {EXTREMUM(false), IN_ORDER, .combine = greater};
static const reducer argmax = {EXTREMUM(true), IN_ORDER, .combine = winner, .merge = earlier_winner};

/* ---- Those that leave out NaNs, and so have a NaN for their identity ---- */

#if IS_FLOAT
BO_INLINE partial greater_skipping(partial so_far, partial later)
{
    return (partial){greater_number(so_far.value, later.value), so_far.tag};
}

BO_INLINE mask beats_number(vec later, vec best)
{
    return less(best, later) | (equal(later, later) & ~equal(best, best));
}

BO_INLINE partial winner_skipping(partial so_far, partial later)
{
    return choose_partial(beats_number(later.value, so_far.value), later, so_far);
}

BO_INLINE partial earlier_winner_skipping(partial a, partial b)
{
    const mask is_earlier_tie = int_less(b.tag, a.tag) & ~beats_number(a.value, b.value);
    return choose_partial(beats_number(b.value, a.value) | is_earlier_tie, b, a);
}

#define SKIPPING(argmax)                                                                                  \
    .traits = {.is_separable = true, .has_argmax = argmax, .tap_work = 1}, .identity = __builtin_nan(""), \
    IN_ORDER

static const reducer nanmax = {SKIPPING(false), .combine = greater_skipping};
static const reducer nanargmax = {SKIPPING(true), .combine = winner_skipping,
                                  .merge = earlier_winner_skipping};
#endif

/* ---- The shortcuts ---- */

#define QUICK_VALUE EXTREMUM(false), .combine = hasty_greater, .doubt = add_up
#define QUICK_ARGMAX EXTREMUM(true), .combine = hasty_winner, .merge = hasty_earlier_winner, .doubt = add_up

static const reducer quick_ordered = {QUICK_VALUE, IN_ORDER}, quick_argordered = {QUICK_ARGMAX, IN_ORDER};

/* Else the compiler loads a value again for its doubt. */
BO_INLINE partial load_once(const constants *c, vec value) { return load_plain(c, kept_in_register(value)); }

/* The maximum of floats flips nothing, which a fixed loop would notice. */
static const reducer quick_max = {QUICK_VALUE, .load = load_once, .finish = finish_plain};
static const reducer quick_argmax = {QUICK_ARGMAX, .load = load_plain, .finish = finish_plain};

#endif
