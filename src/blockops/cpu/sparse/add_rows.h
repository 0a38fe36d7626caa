/* Column sums of a sparse block, which keep a gradient's grad_sum true. They are made in double. */
#ifndef BO_SPARSE_ADD_ROWS_H
#define BO_SPARSE_ADD_ROWS_H

#include "simd/elements.h"
#include "sparse/jobs.h"

typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

/* Where the stored rows make up the whole total, the difference would be only rounding, or inf - inf. */
BO_INLINE void take_out(doubles *sums, vec total)
{
    typedef int64_t words __attribute__((vector_size(sizeof(doubles))));
    const vec stored = decode(encode(__builtin_convertvector(*sums, vec)));
    const mask is_whole = equal(stored, total) | ~(equal(stored, stored) | equal(total, total));
    const mask is_finite = equal(__builtin_convertvector(*sums - *sums, vec), splat(0));
    const ivec all = int_splat(-1), none = int_splat(0);
    const words keeps_total = __builtin_convertvector(int_select(is_whole, none, all), words);
    const words keeps_sums = keeps_total & __builtin_convertvector(int_select(is_finite, all, none), words);
    *sums = (doubles)((words) __builtin_convertvector(total, doubles) & keeps_total) -
            (doubles)((words)*sums & keeps_sums);
}

BO_INLINE void add_vector_of_rows(const bo_columns *c, int64_t column, int64_t lanes)
{
    element *totals = (element *)c->totals + column;
    doubles sums = {0};
    if (!c->finds_absent) memcpy(&sums, c->absent + column, (size_t)lanes * sizeof(double));
    for (int64_t row = 0; row < c->rows; row++)
        sums += __builtin_convertvector(load((const element *)c->values + row * c->pitch + column, lanes),
                                        doubles);
    if (c->finds_absent) {
        take_out(&sums, load(totals, lanes));
        memcpy(c->absent + column, &sums, (size_t)lanes * sizeof(double));
    } else store(totals, __builtin_convertvector(sums, vec), lanes);
}

static void add_rows(const bo_columns *columns, int64_t begin, int64_t end)
{
    const bo_columns c = *columns;
    for (; begin + LANES <= end; begin += LANES) add_vector_of_rows(&c, begin, LANES);
    if (begin < end) add_vector_of_rows(&c, begin, end - begin);
}

#endif
