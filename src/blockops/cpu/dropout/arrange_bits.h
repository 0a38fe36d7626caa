/* Puts a box of bits in C order: by rows, by squares of 64 x 64, or, where axes are too short, by cells. */
#ifndef BO_DROPOUT_ARRANGE_BITS_H
#define BO_DROPOUT_ARRANGE_BITS_H

#include "dropout/bit_cells.h"

/* In nanoseconds, roughly. */
enum { MATRIX_COST = 10, ROW_COST = 4, SQUARE_COST = 120, CELL_PLAN_COST = 1000, CELL_WORD_COST = 6 };

/* For rows whose bits are adjacent, or all one bit. */
static void order_by_rows(uint64_t *out, const uint64_t *bits, int64_t first, const bo_steps *steps)
{
    const int32_t outer = steps->ndim - 2;
    const int64_t rows = steps->shape[outer], columns = steps->shape[outer + 1],
                  pitch = steps->strides[outer];
    const bool is_one_bit = steps->strides[outer + 1] == 0;
    bit_writer writer = {out, 0, 0};
    for (int64_t matrix = 0, matrices = bo_count(outer, steps->shape); matrix < matrices; matrix++) {
        int64_t at = first + bo_offset_at(outer, steps->shape, steps->strides, matrix);
        for (int64_t row = 0; row < rows; row++, at += pitch) {
            if (is_one_bit) append_copies(&writer, get_bits(bits, at) & 1, columns);
            else append_string(&writer, bits, at, columns);
        }
    }
    finish_bits(&writer);
}

/* For matrices of `row_axis`, along which bits are adjacent, and the last axis. `out` is clear. */
static void order_by_squares(uint64_t *restrict out, const uint64_t *bits, int64_t first,
                             const bo_steps *steps, int32_t row_axis)
{
    const int32_t last = steps->ndim - 1;
    const int64_t rows = steps->shape[row_axis], columns = steps->shape[last], stride = steps->strides[last];
    const int64_t inner = bo_count(last - row_axis - 1, steps->shape + row_axis + 1), pitch = inner * columns;
    for (int64_t matrix = 0, matrices = bo_count(row_axis, steps->shape) * inner; matrix < matrices;
         matrix++) {
        const int64_t first_row = bo_div(matrix, inner) * inner * (rows - 1) + matrix;
        const int64_t from = first + bo_offset_at(last, steps->shape, steps->strides, first_row);
        for (int64_t row = 0; row < rows; row += 64)
            for (int64_t column = 0; column < columns; column += 64) {
                _Alignas(BO_CACHE_LINE) uint64_t square[64];
                const int64_t count = bo_min(64, columns - column);
                for (int64_t i = 0; i < count; i++)
                    square[i] = get_bits(bits, from + row + (column + i) * stride);
                transpose_bits(square, count);
                for (int64_t i = 0, n = bo_min(64, rows - row); i < n; i++)
                    or_bits(out, first_row * columns + (row + i) * pitch + column, square[i]);
            }
    }
}

static void arrange_bits(void *out, const void *bits, int64_t first, const bo_steps *steps)
{
    const int32_t last = steps->ndim - 1;
    const int64_t size = bo_count(steps->ndim, steps->shape), columns = steps->shape[last];
    const bool is_permuted = steps->strides[last] > 1;
    int32_t row_axis = last - 1;
    while (is_permuted && row_axis > 0 && steps->strides[row_axis] != 1) row_axis--;
    const int64_t rows = steps->shape[row_axis], squares = bo_ceil_div(rows, 64) * bo_ceil_div(columns, 64);
    const int64_t cost = bo_div(size, rows * columns) *
                         (MATRIX_COST + (is_permuted ? squares * SQUARE_COST : rows * ROW_COST));
    const bool is_cheap = cost <= CELL_PLAN_COST + size / 64 * CELL_WORD_COST;
    if (is_cheap && !is_permuted) {
        order_by_rows(out, bits, first, steps);
        return;
    }
    memset(out, 0, (size_t)(size / 64 + 2) * sizeof(uint64_t));
    if (is_cheap && steps->strides[row_axis] == 1) order_by_squares(out, bits, first, steps, row_axis);
    else order_by_cells(out, bits, first, steps);
}

#endif
