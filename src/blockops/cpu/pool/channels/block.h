/* Reads and writes of a few adjacent vectors of channels, which run together to share the cost of loops. */
#ifndef BO_POOL_CHANNELS_BLOCK_H
#define BO_POOL_CHANNELS_BLOCK_H

#include "pool/channels/channels.h"
#include "pool/reducers/store.h"

enum { MOST_VECTORS = BO_SQUARE / LANES > 4 ? BO_SQUARE / LANES : 4 };

/* Constants that select a specialised body. */
typedef struct {
    const reducer *r;
    bo_stage stage;
    int vectors, rows, taps; /* 0 stands for any count */
} form;

typedef struct {
    partial at[MOST_VECTORS];
} block;

/* A copy of what the loops read, which the compiler can see that no store changes. */
typedef struct {
    constants c;
    int64_t src_ahead, dst_ahead;
    int argmax_bytes;
    bool prefetches, stores_reals, is_uncached;
    vec doubt;
    block surveyed, prepared; /* for the block at hand: its `given` for results, and for taps */
} block_context;

/* A place in the values and in their tags. Those of Lp's gradient are the norms and the input. */
typedef struct {
    char *values, *tags;
} spot;

#define EACH_VECTOR(f, i) \
    BO_UNROLL             \
    for (int i = 0; i < (f).vectors; i++)

BO_INLINE bool goes_down(const form f) { return f.stage == (f.r->traits.is_sum ? BO_FIRST : BO_LAST); }
BO_INLINE bool goes_across(const form f) { return f.stage != BO_WHOLE && !goes_down(f); }

BO_INLINE bool may_be_uncached(const form f)
{
    return ELEMENT_BYTES == REAL_BYTES && f.r->traits.is_sum && !f.r->traits.sums_tags && f.stage == BO_WHOLE;
}

BO_INLINE block_context block_context_of(const bo_fold *fold, int argmax_bytes)
{
    const bo_plan *plan = fold->plan;
    return (block_context){
        .c = constants_of(plan),
        .src_ahead = fold->src_ahead,
        .dst_ahead = fold->dst_ahead,
        .argmax_bytes = argmax_bytes,
        .prefetches = fold->src_ahead || fold->dst_ahead,
        .stores_reals = ELEMENT_BYTES < REAL_BYTES && plan->result_dtype != plan->dtype,
        .is_uncached = fold->is_uncached,
    };
}

BO_INLINE spot further_src(const form f, spot from, int64_t items)
{
    from.values += items * (f.stage == BO_LAST ? REAL_BYTES : ELEMENT_BYTES);
    if (f.stage == BO_LAST ? has_tag(f.r) : f.r->extra_bytes)
        from.tags += items * (f.stage == BO_LAST ? REAL_BYTES : f.r->extra_bytes);
    return from;
}

BO_INLINE spot further_dst(const block_context *x, const form f, spot to, int64_t items)
{
    to.values += items * (f.stage == BO_FIRST || x->stores_reals ? REAL_BYTES : ELEMENT_BYTES);
    if (f.stage == BO_FIRST ? has_tag(f.r) : f.r->traits.has_argmax)
        to.tags += items * (f.stage == BO_FIRST ? REAL_BYTES : x->argmax_bytes);
    if (f.r->traits.reads_input) to.tags += items * ELEMENT_BYTES;
    return to;
}

BO_INLINE block identity_block(const form f)
{
    block b = {0};
    EACH_VECTOR(f, i) b.at[i] = identity_of(f.r);
    return b;
}

BO_INLINE void prefetch_block(const form f, spot at, int64_t ahead)
{
    EACH_VECTOR(f, i)
    if (i * LANES * ELEMENT_BYTES % BO_CACHE_LINE == 0)
        bo_prefetch(at.values + ahead, i * LANES * ELEMENT_BYTES);
}

BO_INLINE void prepare_block(block_context *x, const form f, spot to)
{
    EACH_VECTOR(f, i)
    {
        if (f.r->traits.reads_input)
            x->surveyed.at[i].value = load((const element *)to.tags + i * LANES, LANES);
        if (f.r->prepare) x->prepared.at[i].value = f.r->prepare(&x->c, x->surveyed.at[i].value);
    }
}

/* GCC would put off the arithmetic of a quick maximum until all its taps are loaded, and run out of
 * registers. */
BO_INLINE vec in_turn(const form f, vec value)
{
    return f.r->doubt && !has_tag(f.r) ? kept_in_register(value) : value;
}

/* `label` is the tap's argmax. A weighted sum has a weight for its row and one for its column instead. */
BO_INLINE block read_block(block_context *x, const form f, spot from, ivec label, ivec row_weight)
{
    const reducer *r = f.r;
    block b = {0};
    if (f.stage == BO_LAST) {
        EACH_VECTOR(f, i)
        {
            b.at[i].value = load_reals((const real *)from.values + i * LANES);
            if (has_tag(r)) b.at[i].tag = load_ints((const lane_int *)from.tags + i * LANES);
            b.at[i] = moved(r, b.at[i], label);
        }
        return b;
    }
    /* A block's doubts are summed apart to shorten a chain of additions, which a norm does not have. */
    const bool sums_apart = !r->weigh;
    vec sum = sums_apart ? splat(0) : x->doubt;
    EACH_VECTOR(f, i)
    {
        b.at[i] = moved(r, r->load(&x->c, load((const element *)from.values + i * LANES, LANES)), label);
        if (r->doubt) sum = r->doubt(sum, b.at[i].value, sums_apart && i == 0);
        tap_context tap = {.given = x->prepared.at[i].value, .row_label = row_weight, .column_label = label};
        const int size = r->extra_bytes;
        if (size)
            tap.extra =
                (vec)widen_lanes(load_low(from.tags + i * LANES * size, LANES * size), size, REAL_BYTES);
        if (r->weigh) b.at[i].value = r->weigh(&x->c, b.at[i].value, &tap);
    }
    if (r->doubt) x->doubt = in_turn(f, sums_apart ? r->doubt(x->doubt, sum, false) : sum);
    return b;
}

BO_INLINE block combine_blocks(const form f, block so_far, block later)
{
    EACH_VECTOR(f, i) so_far.at[i] = f.r->combine(so_far.at[i], later.at[i]);
    EACH_VECTOR(f, i) so_far.at[i].value = in_turn(f, so_far.at[i].value);
    return so_far;
}

BO_INLINE void write_block(const block_context *x, const form f, spot to, block b,
                           const result_context *result)
{
    if (f.stage == BO_FIRST) {
        EACH_VECTOR(f, i)
        {
            store_reals((real *)to.values + i * LANES, b.at[i].value);
            if (has_tag(f.r))
                store_ints((lane_int *)to.tags + i * LANES, moved(f.r, b.at[i], result->skipped).tag);
        }
        return;
    }
    const destination d = {to.values, to.tags, x->argmax_bytes, x->stores_reals,
                           may_be_uncached(f) && x->is_uncached};
    EACH_VECTOR(f, i)
    {
        result_context own = *result;
        own.given = x->surveyed.at[i].value;
        store_result(f.r, &x->c, &d, i * LANES, b.at[i], &own, LANES);
    }
}

#endif
