/* How every method finishes a vector of results and stores it. */
#ifndef BO_POOL_STORE_H
#define BO_POOL_STORE_H

#include "pool/reducers/reducer.h"
#if !IS_FLOAT
#include "pool/reducers/integer_store.h"
#endif

typedef struct {
    void *values, *argmax;
    int argmax_bytes;
    bool stores_reals;
    bool is_uncached; /* then every vector is whole and aligned */
} destination;

BO_INLINE destination destination_of(const bo_pass *pass)
{
    const bo_plan *plan = pass->plan;
    return (destination){pass->dst, pass->argmax, plan->argmax_bytes, plan->result_dtype != plan->dtype,
                         false};
}

BO_NOINLINE void store_wide_argmax(void *argmax, int size, int64_t at, ivec taps, int64_t lanes)
{
    if (size == 2) store_lanes((uint16_t *)argmax + at, narrow_lanes((bytes)taps, REAL_BYTES, 2), lanes, 2);
    else store_lanes((uint32_t *)argmax + at, narrow_lanes((bytes)taps, REAL_BYTES, 4), lanes, 4);
}

BO_INLINE void store_argmax(const destination *d, int64_t at, ivec taps, int64_t lanes)
{
    if (BO_RARELY(d->argmax_bytes > 1)) store_wide_argmax(d->argmax, d->argmax_bytes, at, taps, lanes);
    else store_lanes((uint8_t *)d->argmax + at, narrow_lanes((bytes)taps, REAL_BYTES, 1), lanes, 1);
}

BO_INLINE void store_result(const reducer *r, const constants *c, const destination *d, int64_t at,
                            partial all, const result_context *result, int64_t lanes)
{
#if !IS_FLOAT
    if (r->traits.is_sum) {
        store_total(r, c, d->values, at, all, result->divisor, lanes);
        return;
    }
#endif
    const vec value = r->finish(c, all, result);
    element *const place = (element *)d->values + at;
    if (r->traits.has_argmax) store_argmax(d, at, add_tags(all.tag, result->skipped), lanes);
    if (!r->traits.is_sum) store_lanes(place, encode_exact(value), lanes, ELEMENT_BYTES);
    else if (BO_RARELY(d->is_uncached)) store_uncached(place, (bytes)value);
    else if (ELEMENT_BYTES < REAL_BYTES && BO_RARELY(d->stores_reals))
        store_lanes((real *)d->values + at, (bytes)value, lanes, REAL_BYTES);
    else store(place, value, lanes);
}

#endif
