/* Column sums of a sparse block, which keep a gradient's grad_sum true. */
#ifndef BO_SPARSE_ADD_ROWS_H
#define BO_SPARSE_ADD_ROWS_H

#include "simd/elements.h"

/* Adds `sign` times the sum of the rows to `sums`, which is in the compute type. */
static void add_rows(void *sums, const void *values, int64_t rows, int64_t pitch, int64_t columns,
                     double sign)
{
    for (int64_t column = 0; column < columns; column += LANES) {
        const int64_t lanes = bo_min(LANES, columns - column);
        real *at = (real *)sums + column;
        vec sum = splat(0);
        for (int64_t row = 0; row < rows; row++)
            sum += load((const element *)values + row * pitch + column, lanes);
        store_lanes(at, (bytes)((vec)load_lanes(at, lanes, REAL_BYTES) + sum * (real)sign), lanes,
                    REAL_BYTES);
    }
}

#endif
