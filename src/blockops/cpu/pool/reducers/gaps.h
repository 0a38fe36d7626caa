/* For reducers that leave out invalid elements, and count the valid ones. */
#ifndef BO_POOL_REDUCERS_GAPS_H
#define BO_POOL_REDUCERS_GAPS_H

#include "base/tensor.h"
#include "pool/reducers/compile.h"

#define GAP_TRAITS(words, ...) \
    {words, REAL_BYTES, .is_separable = true, .saved_bytes = 1, .skips_gaps = true, __VA_ARGS__}

/* A call that does not skip NaN, or for integers has no nodata, tests none of a value's bits. */
BO_INLINE mask is_valid(const context *c, const tap *t)
{
    const vec tested = (vec)((ivec)t->value & c->tested_bits), nodata = splat(c->nodata);
    const mask is_unmasked = int_equal((ivec)t->saved, int_splat(0));
    return IS_FLOAT ? is_unmasked & equal(tested, tested) & ~equal(t->value, nodata)
                    : is_unmasked & ~equal(tested, nodata);
}

/* The word of a state that counts. */
BO_INLINE vec count_one(mask where) { return zero_unless(where, (vec)int_splat(1)); }
BO_INLINE vec add_counts(vec a, vec b) { return (vec)wrapping_add((ivec)a, (ivec)b); }

/* Tells which results are missing, and stores that if the call has a mask for it. */
BO_INLINE mask find_missing(const context *c, int64_t at, ivec counts, int64_t lanes)
{
    const mask is_missing = int_less(counts, int_splat(c->min_count));
    if (c->argmax)
        store_lanes(c->argmax + at, narrow_lanes((bytes)count_one(is_missing), REAL_BYTES, 1), lanes, 1);
    return is_missing;
}

/* For results of the input's type. */
BO_INLINE void store_or_missing(const context *c, int64_t at, vec value, mask is_missing, int64_t lanes)
{
    const bo_gaps *gaps = &c->arithmetic->pooling.gaps;
    const real missing = IS_FLOAT ? (real)gaps->missing : (real)(element)gaps->integer_nodata;
    store((element *)c->dst + at, choose(is_missing, splat(missing), value), lanes);
}

#endif
