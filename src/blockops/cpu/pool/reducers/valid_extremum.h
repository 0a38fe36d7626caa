/* The extremum of the valid elements. It has their count too, so it also serves for that. */
#ifndef BO_POOL_VALID_EXTREMUM_H
#define BO_POOL_VALID_EXTREMUM_H

#include "pool/reducers/extremum.h"
#include "pool/reducers/gaps.h"

enum { CONTENDERS = BEST + 1 };

BO_INLINE state lift_if_valid(const context *c, const tap *t)
{
    const mask counts = is_valid(c, t);
    return (state){{choose(counts, flipped(c, t->value), splat(LOWEST)), count_one(counts)}};
}

BO_INLINE state greater_and_count(const context *c BO_UNUSED, state a, state b)
{
    return (state){{maximum(a.word[BEST], b.word[BEST]), add_counts(a.word[CONTENDERS], b.word[CONTENDERS])}};
}

BO_NOINLINE void store_counts(const bo_gaps *gaps, int64_t *dst, ivec counts, int64_t lanes)
{
    typedef int64_t wide __attribute__((vector_size(LANES * sizeof(int64_t))));
    wide results = __builtin_convertvector(counts, wide);
    const wide is_missing =
        __builtin_convertvector(counts < (lane_int)bo_min(gaps->min_count, INT32_MAX), wide);
    results ^= (results ^ (int64_t)gaps->integer_nodata) & is_missing;
    if (lanes == LANES) memcpy(dst, &results, sizeof results);
    else memcpy(dst, &results, (size_t)lanes * sizeof *dst);
}

BO_INLINE void store_valid_best(context *c, int64_t at, state all, const window_sizes *sizes BO_UNUSED,
                                int64_t lanes)
{
    const bo_pooling *pooling = &c->arithmetic->pooling;
    const ivec counts = (ivec)all.word[CONTENDERS];
    const mask is_missing = find_missing(c, at, counts, lanes);
    if (pooling->reduction == BO_COUNT) store_counts(&pooling->gaps, (int64_t *)c->dst + at, counts, lanes);
    else store_or_missing(c, at, flipped(c, all.word[BEST]), is_missing, lanes);
}

static const reducer valid_extremum = {GAP_TRAITS(2, .cost = 1), lowest, lift_if_valid, greater_and_count,
                                       .store = store_valid_best};
COMPILE_FORWARD(valid_extremum, FORWARD_LOOPS, )

static const bo_reducer *choose_valid_extremum(const bo_arithmetic *a)
{
    return a->has_gaps ? &valid_extremum_kernels : choose_extremum(a);
}

#endif
