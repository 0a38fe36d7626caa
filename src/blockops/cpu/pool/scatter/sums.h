/* Sums that single values are added to: of the compute type, or of doubles if they may be long. */
#ifndef BO_POOL_SCATTER_SUMS_H
#define BO_POOL_SCATTER_SUMS_H

#include "pool/reducers/reducer.h"

typedef double total __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

BO_INLINE real value_at(const element *src)
{
    return ELEMENT_BYTES == REAL_BYTES ? (real)*src : decode(load_low(src, ELEMENT_BYTES))[0];
}
BO_INLINE int sum_bytes(const bool is_long) { return is_long ? 8 : REAL_BYTES; }

/* Every method's sums start from +0, which turns -0 into +0. */
BO_INLINE element plus_zero(element term)
{
    return ELEMENT_BYTES == 2 ? (term == 0x8000 ? 0 : term) : term + 0;
}

BO_INLINE void add_to_sum(void *sums, const bool is_long, uint64_t at, real term)
{
    if (is_long) ((double *)sums)[at] += term;
    else ((real *)sums)[at] += term;
}

/* `sums` has a vector to spare. */
BO_NOINLINE void store_sums(element *dst, const void *sums, bool is_long, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t lanes = bo_min(LANES, count - i);
        const vec value = is_long ? __builtin_convertvector(*(const total *)((const double *)sums + i), vec)
                                  : load_reals((const real *)sums + i);
        store(dst + i, value, lanes);
    }
}

#endif
