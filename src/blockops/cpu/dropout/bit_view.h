/* Applies a stored mask that is broadcast or permuted: each tile's bits are put in memory order. */
#ifndef BO_DROPOUT_BIT_VIEW_H
#define BO_DROPOUT_BIT_VIEW_H

#include "dropout/bit_cells.h"
#include "dropout/job.h"

/* A tile of cells is the largest, as it needs 64 of them. */
enum { ROW_TILE_BITS = 1 << 14, SQUARE_TILE_BITS = 1 << 16, TILE_BITS = 1 << 17 };

/* In nanoseconds, roughly. */
enum { ROW_COST = 4, SQUARE_COST = 120, TAKE_COST = 25, CELL_PLAN_COST = 1000, CELL_WORD_COST = 6 };

/* A tile that spans two axes. */
typedef struct {
    const uint64_t *bits;
    int64_t at, rows, columns, row_stride, column_stride;
} bit_matrix;

/* For rows whose bits are adjacent, or all one bit. */
static void order_by_rows(const bit_matrix *m, uint64_t *out)
{
    bit_writer writer = {out, 0, 0};
    for (int64_t row = 0, at = m->at; row < m->rows; row++, at += m->row_stride) {
        if (m->column_stride == 1) {
            append_string(&writer, m->bits, at, m->columns);
        } else {
            uint64_t all = -(get_bits(m->bits, at) & 1);
            for (int64_t left = m->columns; left > 0; left -= 64) append_bits(&writer, all, bo_min(left, 64));
        }
    }
    finish_bits(&writer);
}

/* For columns whose bits are adjacent. */
static void order_by_squares(const bit_matrix *m, uint64_t *restrict out)
{
    memset(out, 0, (size_t)(m->rows * m->columns / 64 + 2) * sizeof *out);
    for (int64_t row = 0; row < m->rows; row += 64)
        for (int64_t column = 0; column < m->columns; column += 64) {
            _Alignas(BO_CACHE_LINE) uint64_t square[64];
            const int64_t columns = bo_min(64, m->columns - column);
            for (int64_t i = 0; i < columns; i++)
                square[i] = get_bits(m->bits, m->at + row + (column + i) * m->column_stride);
            for (int64_t i = columns; i < 64; i++) square[i] = 0;
            transpose_bits(square);
            for (int64_t i = 0, n = bo_min(64, m->rows - row); i < n; i++)
                or_bits(out, (row + i) * m->columns + column, square[i]);
        }
}

/* ---- Planning ---- */

/* A tile of the last axis and `row_axis`. Returns the cost of the whole view in such tiles. */
static double plan_matrix_tile(bo_bit_view *view)
{
    const bo_steps *steps = &view->steps;
    const int last = steps->ndim - 1;
    const bool is_permuted = steps->strides[last] > 1;
    view->row_axis = last - 1;
    while (is_permuted && view->row_axis >= 0 && steps->strides[view->row_axis] != 1) view->row_axis--;
    BO_ASSERT(view->row_axis >= 0);
    const int64_t rows = steps->shape[view->row_axis], columns = steps->shape[last];
    const int64_t room = is_permuted ? SQUARE_TILE_BITS : ROW_TILE_BITS;
    view->tile[last] = bo_min(columns, is_permuted ? bo_div(room, bo_min(rows, 64)) : room);
    const int64_t fit = bo_div(room, view->tile[last]);
    view->tile[view->row_axis] = bo_min(rows, fit > 64 ? fit / 64 * 64 : fit);

    const double matrices = (double)bo_count(last, steps->shape) / (double)rows;
    const double squares = (double)(bo_ceil_div(rows, 64) * bo_ceil_div(columns, 64));
    const double takes = view->row_axis == last - 1 ? 1 : (double)rows;
    return matrices * (takes * TAKE_COST + (is_permuted ? squares * SQUARE_COST : (double)rows * ROW_COST));
}

/* A tile with whole words of stored bits, and then the longest stretches of memory. */
static void plan_cell_tile(bo_bit_view *view)
{
    const bo_steps *steps = &view->steps;
    bit_order stored;
    view->tile[view->row_axis] = view->tile[steps->ndim - 1] = 1;
    view->row_axis = -1;
    order_bits(&stored, steps->ndim, steps->strides);
    hold_stretch(view->tile, steps->shape, &stored, LONGEST_SIDE);
    for (int axis = steps->ndim - 1; axis >= 0; axis--) {
        const int64_t others = bo_div(bo_count(steps->ndim, view->tile), view->tile[axis]);
        view->tile[axis] = even_part(steps->shape[axis], bo_div(TILE_BITS, others));
        if (view->tile[axis] < steps->shape[axis]) break;
    }
}

/* Bits must be adjacent along some axis, or equal along the last. */
static void plan_view(bo_bit_view *view)
{
    const bo_steps *steps = &view->steps;
    for (int axis = 0; axis < steps->ndim; axis++) view->tile[axis] = 1;
    const double words = (double)bo_count(steps->ndim, steps->shape) / 64;
    if (plan_matrix_tile(view) > CELL_PLAN_COST + words * CELL_WORD_COST) plan_cell_tile(view);
    view->tiles = 1;
    for (int axis = 0; axis < steps->ndim; axis++)
        view->tiles *= bo_ceil_div(steps->shape[axis], view->tile[axis]);
}

/* ---- Applying ---- */

/* Hands on the bits of a tile of shape `box`, which starts at element `first`, by stretches of memory. */
static void take_tile(const bo_bit_sink *sink, const bo_steps *steps, const int64_t *pitch,
                      const int64_t *box, int64_t first, const uint64_t *tile)
{
    const int64_t size = bo_count(steps->ndim, box);
    int inner = steps->ndim - 1;
    while (inner > 0 && box[inner] == steps->shape[inner]) inner--;
    const int64_t length = box[inner] * pitch[inner];
    int64_t at[BO_MAX_DIMS] = {0};
    uint64_t shifted[TILE_BITS / 2 / 64 + 1];
    for (int64_t done = 0; done < size; done += length) {
        if (done % 64) {
            bit_writer writer = {shifted, 0, 0};
            append_string(&writer, tile, done, length);
            finish_bits(&writer);
        }
        sink->take(sink, first, length, done % 64 ? shifted : tile + done / 64);
        for (int axis = inner - 1; axis >= 0; axis--) {
            first += pitch[axis];
            if (++at[axis] < box[axis]) break;
            first -= box[axis] * pitch[axis];
            at[axis] = 0;
        }
    }
}

static void apply_view(const bo_bit_view *view, const bo_bit_sink *sink, int64_t begin, int64_t end)
{
    const bo_steps *steps = &view->steps;
    const int last = steps->ndim - 1, row_axis = view->row_axis;
    int64_t at[BO_MAX_DIMS], box[BO_MAX_DIMS], pitch[BO_MAX_DIMS];
    for (int64_t axis = last, rest = begin; axis >= 0; axis--) {
        pitch[axis] = axis == last ? 1 : pitch[axis + 1] * steps->shape[axis + 1];
        const int64_t count = bo_ceil_div(steps->shape[axis], view->tile[axis]);
        at[axis] = rest % count * view->tile[axis];
        rest /= count;
        box[axis] = 0;
    }
    cell_plan plan;
    uint64_t tile[TILE_BITS / 64 + 2];
    for (int64_t index = begin; index < end; index++) {
        int64_t first = 0, first_bit = 0;
        bool is_new_shape = false;
        for (int axis = 0; axis <= last; axis++) {
            const int64_t size = bo_min(view->tile[axis], steps->shape[axis] - at[axis]);
            is_new_shape |= size != box[axis];
            box[axis] = size;
            first += at[axis] * pitch[axis];
            first_bit += at[axis] * steps->strides[axis];
        }
        if (row_axis < 0) {
            if (is_new_shape) plan_cells(&plan, steps->ndim, box, steps->strides);
            order_by_cells(&plan, view->bits, first_bit, tile);
        } else {
            const bit_matrix m = {
                view->bits,          first_bit, box[row_axis], box[last], steps->strides[row_axis],
                steps->strides[last]};
            if (m.column_stride > 1) order_by_squares(&m, tile);
            else order_by_rows(&m, tile);
        }
        take_tile(sink, steps, pitch, box, first, tile);
        for (int axis = last; axis >= 0 && (at[axis] += view->tile[axis]) >= steps->shape[axis]; axis--)
            at[axis] = 0;
    }
    if (sink->stores_uncached) finish_uncached_stores();
}

#endif
