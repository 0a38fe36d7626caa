/* What a kernel knows of a reduction. Kernels take a pointer to a constant reducer, and inlining turns its
   fields into code. */
#ifndef BO_POOL_REDUCER_H
#define BO_POOL_REDUCER_H

#include "pool/kernels.h"
#include "simd/elements.h"

enum { MOST_WORDS = 4 };

/* The reduction of some taps, in each lane. The reducer says how many words it has, and what they mean.
   Kernels only load, store and move them. */
typedef struct {
    vec word[MOST_WORDS];
} state;

/* One tap, in each lane. Only `value` is always there. */
typedef struct {
    vec value, saved, input;
    ivec label;
} tap;

/* A copy of what reducers read, which the compiler can see that no store changes. */
typedef struct {
    const bo_arithmetic *arithmetic;
    char *dst, *argmax;
    const element *input;
    lane_uint order_flip;
    real divisor, power;
    int shift, argmax_bytes;
    bool has_mask, overrides_divisor, counts_padding, has_divisor, has_inverse, stores_reals,
        rounds_in_floats;
    uint16_t byte_inverse;
    vec scale;              /* the divisor, or with `has_inverse` one over it */
    int64_t ahead;          /* for the march: as in bo_tile */
    const char *prefetched; /* and the next address of the band that it prefetches */
    uintptr_t mask_shift;   /* from that address, counted in elements, to the same place in the mask */
    mask needs_fallback;    /* a shortcut sets some lane if it may have gone wrong */
    /* For gaps.h. */
    lane_int tested_bits, min_count;
    real nodata;
} context;

/* What is known of a vector of windows. The pointers are NULL, or have a further factor for each lane. */
typedef struct {
    real divisor, inputs;
    const real *lane_divisors, *lane_inputs;
} window_sizes;

typedef struct {
    bo_traits traits;
    state (*identity)(void);
    state (*lift)(const context *c, const tap *t); /* the state of one tap */
    /* All of `later` comes after all of `earlier`, in C order. */
    state (*combine)(const context *c, state earlier, state later);
    /* Finishes `lanes` results, and stores them from offset `at`. */
    void (*store)(context *c, int64_t at, state all, const window_sizes *sizes, int64_t lanes);

    /* The rest are optional. */
    state (*merge)(const context *c, state a, state b); /* for taps in any order, if `combine` needs theirs */
    state (*apply_label)(state s, ivec label);
    bool misses_nan; /* so that kernels must look for NaNs in what they load */
} reducer;

/* ---- For reducers ---- */

/* A divisor that does not fit an integer lane is the same for all windows, and is read from the arithmetic.
 */
BO_INLINE real as_lane(double divisor)
{
    return IS_FLOAT ? (real)divisor : divisor > 0 && divisor < 0x1p31 ? (real)divisor : 0;
}

/* Lanes that hold no result may have any value, so integers must be free to wrap. */
BO_INLINE ivec wrapping_add(ivec a, ivec b) { return (ivec)((uvec)a + (uvec)b); }
BO_INLINE vec scaled_lanes(real factor, const real *lanes)
{
    if (!lanes) return splat(factor);
    return IS_FLOAT ? load_reals(lanes) * factor : (vec)((uvec)load_reals(lanes) * (lane_uint)factor);
}

BO_INLINE vec divisors_of(const context *c, const window_sizes *sizes)
{
    return BO_RARELY(!c->has_divisor) ? scaled_lanes(sizes->divisor, sizes->lane_divisors)
                                      : splat(c->divisor);
}

BO_INLINE state zeros(void) { return (state){0}; }
BO_INLINE state lift_value(const context *c BO_UNUSED, const tap *t) { return (state){{t->value}}; }

/* Rounds to the type of the results, which may be the compute type. */
BO_INLINE void store_rounded(const context *c, int64_t at, vec value, int64_t lanes)
{
    if (ELEMENT_BYTES < REAL_BYTES && BO_RARELY(c->stores_reals))
        store_lanes((real *)c->dst + at, (bytes)value, lanes, REAL_BYTES);
    else store((element *)c->dst + at, value, lanes);
}

/* ---- For kernels ---- */

/* As it is loaded into a lane. If there is none, this is a value that gaps.h never finds. */
BO_INLINE real nodata_of(const bo_gaps *gaps)
{
#if IS_FLOAT
    return (real)(gaps->has_nodata ? gaps->nodata : __builtin_nan(""));
#else
    return gaps->has_nodata ? (real)(element)gaps->integer_nodata : 1;
#endif
}

BO_INLINE context context_of(const bo_arithmetic *a, char *dst, char *argmax, const char *input)
{
    return (context){
        a,
        dst,
        argmax,
        (const element *)input,
        (lane_uint)a->order_flip,
        as_lane(a->divisor),
        IS_FLOAT ? (real)a->pooling.power : 0,
        a->shift,
        a->argmax_bytes,
        a->has_mask,
        a->overrides_divisor,
        a->pooling.counts_padding,
        a->has_divisor,
        a->has_inverse,
        a->result_dtype != a->dtype,
        a->rounds_in_floats,
        a->byte_inverse,
        kept_in_register(splat(IS_FLOAT && a->has_inverse ? (real)a->inverse : as_lane(a->divisor))),
        0,
        NULL,
        0,
        (mask){0},
        -(lane_int)(IS_FLOAT ? a->pooling.skips_nan : a->pooling.gaps.has_nodata),
        (lane_int)bo_min(a->pooling.gaps.min_count, INT32_MAX),
        nodata_of(&a->pooling.gaps)};
}

BO_INLINE context tile_context(const bo_tile *tile)
{
    return context_of(tile->arithmetic, tile->arrays[BO_DST], tile->arrays[BO_ARGMAX],
                      tile->arrays[BO_INPUT]);
}

BO_INLINE ivec ints_of(const bo_lanes *lanes) { return (ivec)load_reals((const real *)lanes); }

/* For inner loops that run a few times each. If the compiler can see how an offset moves, it prepares a
   pointer for each vector before every loop, which costs more than the loop. */
BO_INLINE int64_t opaque(int64_t offset)
{
    __asm__("" : "+r"(offset));
    return offset;
}

BO_INLINE int lanes_of(const reducer *r) { return VECTOR_BYTES / r->traits.lane_bytes; }

BO_INLINE int abreast(const reducer *r) { return vectors_abreast(&r->traits); }

/* Reads `lanes` items of `size` bytes, and no others. */
BO_INLINE bytes load_items(const reducer *r, const void *src, int64_t lanes, const int size)
{
    return lanes == lanes_of(r) ? load_low(src, lanes_of(r) * size) : load_some(src, lanes * size);
}

BO_INLINE void store_items(const reducer *r, void *dst, bytes value, int64_t lanes, const int size)
{
    if (lanes == lanes_of(r)) store_low(dst, value, lanes_of(r) * size);
    else store_part(dst, value, lanes * size);
}

BO_INLINE vec load_values(const reducer *r, const element *src, int64_t lanes)
{
    if (r->traits.lane_bytes == REAL_BYTES)
        return r->misses_nan ? kept_in_register(load(src, lanes)) : load(src, lanes);
    return (vec)widen_lanes(load_items(r, src, lanes, ELEMENT_BYTES), ELEMENT_BYTES, r->traits.lane_bytes);
}

BO_INLINE bool reads_mask(const reducer *r, const context *c) { return r->traits.skips_gaps && c->has_mask; }

BO_INLINE vec load_saved(const reducer *r, const context *c, const char *saved, int64_t at, int64_t lanes)
{
    const int size = r->traits.saved_bytes;
    if (r->traits.skips_gaps ? !c->has_mask : !size) return splat(0);
    return (vec)widen_lanes(load_items(r, saved + at * size, lanes, size), size, REAL_BYTES);
}

/* Backward: lane i has source `at` + index[i]. */
BO_INLINE tap shuffled_tap(const reducer *r, const context *c, const element *src, const char *saved,
                           int64_t at, int64_t lanes, ivec index)
{
    return (tap){shuffle(load(src + at, lanes), index),
                 .saved = r->traits.saved_bytes == 1
                              ? (vec)shuffle_widened(load_items(r, saved + at, lanes, 1), index)
                              : shuffle(load_saved(r, c, saved, at, lanes), index)};
}

BO_INLINE vec load_input(const reducer *r, const context *c, int64_t at, int64_t lanes)
{
    return r->traits.reads_input ? load(c->input + at, lanes) : splat(0);
}

/* The vector of a state's first word, and then the same place in the array of each further word. */
#define FOR_EACH_WORD(r, w) \
    BO_UNROLL               \
    for (int w = 0; w < (r)->traits.words; w++)

BO_INLINE state load_state(const reducer *r, const char *states, int64_t word, int64_t at, int64_t lanes)
{
    const int size = r->traits.lane_bytes;
    state s = {0};
    FOR_EACH_WORD(r, w)
    {
        const char *src = states + w * word + at * size;
        s.word[w] = lanes == lanes_of(r) ? load_reals((const real *)src) : (vec)load_part(src, lanes * size);
    }
    return s;
}

BO_INLINE void store_state(const reducer *r, char *states, int64_t word, int64_t at, state s, int64_t lanes)
{
    const int size = r->traits.lane_bytes;
    FOR_EACH_WORD(r, w) store_items(r, states + w * word + at * size, (bytes)s.word[w], lanes, size);
}

BO_INLINE state labelled(const reducer *r, state s, ivec label)
{
    return r->apply_label ? r->apply_label(s, label) : s;
}
BO_INLINE state lifted(const reducer *r, const context *c, const tap t)
{
    return labelled(r, r->lift(c, &t), t.label);
}
BO_INLINE state merge(const reducer *r, const context *c, state a, state b)
{
    return r->merge ? r->merge(c, a, b) : r->combine(c, a, b);
}
BO_INLINE ivec weight_label(double weight) { return (ivec)splat((real)weight); }

/* A mask of all ones in the first `count` lanes. */
BO_INLINE ivec first_lanes(const reducer *r, int64_t count)
{
    static const int64_t ones_then_zeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (ivec)load_low((const char *)ones_then_zeros + 64 - count * r->traits.lane_bytes, VECTOR_BYTES);
}

/* The identity where `is_live` has zeros. Narrow lanes have an identity of zeros. */
BO_INLINE state if_live(const reducer *r, ivec is_live, state s)
{
    const state identity = r->identity();
    FOR_EACH_WORD(r, w)
    s.word[w] = r->identity == zeros ? (vec)((ivec)s.word[w] & is_live)
                                     : choose(int_less(is_live, int_splat(0)), s.word[w], identity.word[w]);
    return s;
}

/* A sum shows a NaN with fewer comparisons. Infinities of both signs give a false alarm, which only costs
 * time. */
BO_INLINE void look_for_nan(const reducer *r, context *c, const vec values[], const int count)
{
    if (!r->misses_nan) return;
    c->needs_fallback |= either_is_nan(count > 2 ? values[0] + values[2] : values[0],
                                       count > 3 ? values[1] + values[3] : values[count > 1]);
}

/* Where vectors go: to the results, or to states if `word` is not 0. */
typedef struct {
    int64_t word;
    window_sizes sizes;
} sink;

BO_INLINE sink sink_of(const reducer *r, const bo_tile *tile)
{
    return (sink){tile->dst_word_pitch,
                  {0, 0, r->traits.divides ? tile->lane_divisors : NULL, tile->lane_inputs}};
}

BO_INLINE void size_windows(const reducer *r, const context *c, sink *to, const bo_line *line,
                            const bo_window_run *run)
{
    if (!r->traits.divides || !BO_RARELY(!c->has_divisor)) return;
    to->sizes.divisor = as_lane(line->divisor) * as_lane(run->divisor);
    to->sizes.inputs = as_lane(line->inputs) * as_lane(run->inputs);
}

#endif
