/* What a method knows of a reduction. Methods take a pointer to a constant reducer, and inlining turns
   its fields into code. */
#ifndef BO_POOL_REDUCER_H
#define BO_POOL_REDUCER_H

#include "pool/extents.h"
#include "simd/elements.h"

/* The state of a reduction of some taps, in each lane. */
typedef struct {
    vec value;
    ivec tag; /* the winning tap of an argmax, or the second word of a sum that has one */
} partial;

/* A copy of the plan's numbers, which the compiler can see that no store changes. */
typedef struct {
    lane_uint order_flip;
    real power, inverse_power, inverse, fixed_divisor;
    real if_empty; /* the result of a window that has no number */
    int shift;
    bool multiplies;   /* by `inverse` */
    bool adds_padding; /* to the count of a window's numbers */
    const bo_plan *plan;
} constants;

/* What is known of a tap besides its value. */
typedef struct {
    vec extra;                    /* from the pass's extras */
    vec given;                    /* as `prepare` made it */
    ivec row_label, column_label; /* as bo_labels says; together they are the tap's */
} tap_context;

/* What is known of a result besides its state. */
typedef struct {
    vec divisor;
    vec inputs;   /* the taps that are not padding, if the reducer counts numbers */
    vec given;    /* the value of the survey, or else the input of forward */
    ivec skipped; /* the taps in the padding, before the first that was read */
} result_context;

typedef struct reducer {
    bo_traits traits;
    real identity;
    /* The state of one tap. The method sets an argmax's tag. */
    partial (*load)(const constants *c, vec value);
    /* `later` comes after all of `so_far` in C order. */
    partial (*combine)(partial so_far, partial later);
    vec (*finish)(const constants *c, partial all, const result_context *result);

    /* The rest are optional. */
    partial (*merge)(partial a, partial b); /* for taps that interleave, if `combine` needs their order */
    vec (*weigh)(const constants *c, vec loaded, const tap_context *tap);
    int extra_bytes;              /* of an item of the pass's extras */
    const struct reducer *survey; /* a first pass over the window */
    vec (*prepare)(const constants *c, vec given);
    /* For a shortcut, which only fixed loops take: becomes a NaN if it may have gone wrong. */
    vec (*doubt)(vec so_far, vec loaded, bool is_first);
} reducer;

BO_INLINE constants constants_of(const bo_plan *plan)
{
    return (constants){
        .order_flip = (lane_uint)plan->order_flip,
        .power = (real)plan->power,
        .inverse_power = (real)plan->inverse_power,
        .inverse = (real)plan->inverse,
        .fixed_divisor = IS_FLOAT ? (real)plan->fixed_divisor : 0,
        .if_empty = IS_FLOAT && plan->reduction != BO_SUM ? (real)__builtin_nan("") : 0,
        .shift = plan->shift,
        .multiplies = plan->multiplies,
        .adds_padding = plan->counts_padding && plan->divisor == 0,
        .plan = plan,
    };
}

/* A divisor that does not fit an integer lane is the plan's own, and is read from there. */
BO_INLINE real as_lane(double divisor)
{
    return IS_FLOAT ? (real)divisor : divisor > 0 && divisor < 0x1p31 ? (real)divisor : 0;
}

BO_INLINE real real_of(bo_real value) { return (real)BY_WIDTH(value.f32, value.f64); }

BO_INLINE real value_at(const element *src)
{
    return ELEMENT_BYTES == REAL_BYTES ? (real)*src : decode(load_low(src, ELEMENT_BYTES))[0];
}

BO_INLINE partial load_plain(const constants *c BO_UNUSED, vec value)
{
    return (partial){value, int_splat(0)};
}

BO_INLINE vec finish_plain(const constants *c BO_UNUSED, partial all, const result_context *result BO_UNUSED)
{
    return all.value;
}

BO_INLINE bool has_tag(const reducer *r) { return r->traits.has_argmax || r->traits.sums_tags; }
BO_INLINE partial identity_of(const reducer *r) { return (partial){splat(r->identity), int_splat(0)}; }

/* Tags of lanes that hold no result may be anything, so they must be free to wrap. */
BO_INLINE ivec add_tags(ivec tags, ivec more) { return (ivec)((uvec)tags + (uvec)more); }

/* Counts an argmax from `taps` earlier. */
BO_INLINE partial moved(const reducer *r, partial p, ivec taps)
{
    return r->traits.has_argmax ? (partial){p.value, add_tags(p.tag, taps)} : p;
}

BO_INLINE partial merge(const reducer *r, partial a, partial b)
{
    return r->merge ? r->merge(a, b) : r->combine(a, b);
}

BO_INLINE partial choose_partial(mask where, partial chosen, partial other)
{
    return (partial){choose(where, chosen.value, other.value), int_select(where, chosen.tag, other.tag)};
}

BO_INLINE partial pick(partial low, partial high, ivec index)
{
    return (partial){permute(low.value, high.value, index),
                     (ivec)permute((vec)low.tag, (vec)high.tag, index)};
}

BO_INLINE partial slid(partial low, partial high, const int lanes)
{
    return (partial){slide_lanes(low.value, high.value, lanes),
                     (ivec)slide_lanes((vec)low.tag, (vec)high.tag, lanes)};
}

/* Padding adds nothing to a sum, and to an extremum the middle tap once more. */
BO_INLINE partial unless_padding(const reducer *r, mask is_input, partial tap, partial middle)
{
    if (!r->traits.is_sum) return choose_partial(is_input, tap, middle);
    return (partial){zero_unless(is_input, tap.value), (ivec)zero_unless(is_input, (vec)tap.tag)};
}

/* Long sums move to double block by block, so their error does not grow with their length. */
typedef double total __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

BO_INLINE void flush_sum(total *sum, vec *block)
{
    *sum += __builtin_convertvector(*block, total);
    *block = splat(0);
}

BO_INLINE vec finish_sum(total *sum, vec block)
{
    flush_sum(sum, &block);
    return __builtin_convertvector(*sum, vec);
}

#endif
