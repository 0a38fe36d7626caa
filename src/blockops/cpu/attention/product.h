/* The matrix product of tiles. They are small and in cache, so it needs no blocking beyond the registers. */
#ifndef BO_ATTENTION_PRODUCT_H
#define BO_ATTENTION_PRODUCT_H

#include "attention/prefetch.h"
#include "simd/elements.h"

/* The sums that a step holds leave registers for one row of `right` and one element of `left`. */
enum { HELD_ROWS = 6, HELD_VECTORS = VECTOR_REGISTERS / 8 };

/* (rows, depth) times (depth, columns). `left` is read an element at a time, so it may be transposed. */
typedef struct {
    real *result;
    const real *left, *right;
    int64_t rows, depth, columns; /* `columns` is a multiple of LANES */
    int64_t result_pitch, left_row_step, left_depth_step, right_pitch;
    bool adds;
    prefetch_list *upcoming;
} product;

BO_INLINE void multiply_held(const product *p, int64_t row, int64_t column, const int rows, const int vectors)
{
    real *result = p->result + row * p->result_pitch + column;
    const real *left = p->left + row * p->left_row_step, *right = p->right + column;
    vec sums[HELD_ROWS][HELD_VECTORS];
    BO_UNROLL
    for (int r = 0; r < rows; r++) {
        BO_UNROLL
        for (int v = 0; v < vectors; v++) sums[r][v] = splat(0);
    }
    int64_t step = 0;
    do {
        vec across[HELD_VECTORS];
        BO_UNROLL
        for (int v = 0; v < vectors; v++) across[v] = load_reals(right + step * p->right_pitch + v * LANES);
        BO_UNROLL
        for (int r = 0; r < rows; r++) {
            const vec factor = splat(left[step * p->left_depth_step + r * p->left_row_step]);
            BO_UNROLL
            for (int v = 0; v < vectors; v++) sums[r][v] = multiply_add(factor, across[v], sums[r][v]);
        }
    } while (++step < p->depth);
    BO_UNROLL
    for (int r = 0; r < rows; r++, result += p->result_pitch) {
        BO_UNROLL
        for (int v = 0; v < vectors; v++)
            store_reals(result + v * LANES,
                        p->adds ? load_reals(result + v * LANES) + sums[r][v] : sums[r][v]);
    }
}

BO_INLINE void multiply_panel(const product *p, int64_t column, const int vectors)
{
    int64_t row = 0;
    for (; row + HELD_ROWS <= p->rows; row += HELD_ROWS) {
        prefetch_some(p->upcoming);
        multiply_held(p, row, column, HELD_ROWS, vectors);
    }
    for (; row + 2 <= p->rows; row += 2) multiply_held(p, row, column, 2, vectors);
    if (row < p->rows) multiply_held(p, row, column, 1, vectors);
}

BO_NOINLINE void multiply(const product p)
{
    int64_t column = 0;
    for (; column + HELD_VECTORS * LANES <= p.columns; column += HELD_VECTORS * LANES)
        multiply_panel(&p, column, HELD_VECTORS);
    for (; HELD_VECTORS > 2 && column + 2 * LANES <= p.columns; column += 2 * LANES)
        multiply_panel(&p, column, 2);
    if (column < p.columns) multiply_panel(&p, column, 1);
}

#endif
