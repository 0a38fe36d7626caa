/* Applies a stored mask that is broadcast or permuted: each tile's bits are put in memory order. */
#ifndef BO_DROPOUT_BIT_VIEW_H
#define BO_DROPOUT_BIT_VIEW_H

#include "dropout/job.h"
#include "random/bits.h"

enum {
    TILE_BITS = 1 << 16,
    SHORT_ROW = 32,                       /* a word holds two */
    TINY_ROW = 6,                         /* too short even for the smaller squares of transpose_short_rows */
    NARROW = HAS_DEPOSIT ? 16 : TINY_ROW, /* up to this pitch, spacing bits out beats a transposition */
};

typedef struct {
    const uint64_t *bits;
    int64_t at, rows, columns, row_stride, column_stride;
} bit_matrix;

/* Moves `count` bits between adjacent places and places `pitch` apart. Step s moves the bits whose
   number has bit s set. */
typedef struct {
    int64_t pitch, count, steps;
    uint64_t places, moving[6];
} spacing;

static spacing spacing_for(int64_t pitch)
{
    spacing s = {.pitch = pitch, .count = 64 / pitch};
    while (1 << s.steps < s.count) s.steps++;
    for (int64_t bit = 0; bit < s.count; bit++) {
        s.places |= 1ull << bit * pitch;
        for (int step = 0; step < s.steps; step++)
            s.moving[step] |= (uint64_t)(bit >> step & 1)
                              << (bit + (bit >> (step + 1) << (step + 1)) * (pitch - 1));
    }
    return s;
}

BO_INLINE uint64_t spread(uint64_t bits, const spacing *s)
{
#if HAS_DEPOSIT
    return deposit_bits(bits, s->places);
#else
    bits &= low_bits(s->count);
    for (int64_t step = s->steps - 1; step >= 0; step--)
        bits = (bits & ~s->moving[step]) | (bits & s->moving[step]) << ((s->pitch - 1) << step);
    return bits;
#endif
}

BO_INLINE uint64_t squeeze(uint64_t bits, const spacing *s)
{
#if HAS_DEPOSIT
    return extract_bits(bits, s->places);
#else
    bits &= s->places;
    for (int64_t step = 0; step < s->steps; step++) {
        int64_t distance = (s->pitch - 1) << step;
        bits = (bits & ~(s->moving[step] << distance)) | (bits >> distance & s->moving[step]);
    }
    return bits;
#endif
}

/* Transposes each square of `size` bits in `size` words, by swapping ever smaller off-diagonal ones. */
BO_INLINE void transpose_squares(uint64_t *words, const int size)
{
    uint64_t kept = 0xffffffffu;
    BO_UNROLL
    for (int side = 32; side > 0; side /= 2, kept ^= kept << side)
        for (int corner = 0; corner + side < size; corner += 2 * side)
            for (int i = corner; i < corner + side; i++) {
                uint64_t swapped = (words[i] >> side ^ words[i + side]) & kept;
                words[i] ^= swapped << side;
                words[i + side] ^= swapped;
            }
}

/* For rows of at most `size` columns, which would leave most of a 64 x 64 square empty. */
BO_INLINE void transpose_short_rows(const bit_matrix *m, const int size, uint64_t *out)
{
    bit_writer writer = {out, 0, 0};
    const int64_t columns = m->columns, rows_a_word = 64 / size;
    for (int64_t row = 0; row < m->rows; row += 64) {
        uint64_t words[SHORT_ROW] = {0};
        for (int64_t i = 0; i < columns; i++)
            words[i] = get_bits(m->bits, m->at + row + i * m->column_stride);
        transpose_squares(words, size);
        for (int64_t first = 0, count = bo_min(64, m->rows - row); first < count; first += rows_a_word) {
            uint64_t joined = 0;
            BO_UNROLL
            for (int i = 0; i < rows_a_word; i++)
                joined |= (words[(first + i) & (size - 1)] >> (first & -size) & low_bits(size))
                          << i * columns;
            append_bits(&writer, joined, bo_min(rows_a_word, count - first) * columns);
        }
    }
    finish_bits(&writer);
}

static void transpose_tile(const bit_matrix *m, uint64_t *out)
{
    memset(out, 0, (size_t)(m->rows * m->columns / 64 + 2) * sizeof *out);
    for (int64_t row = 0; row < m->rows; row += 64)
        for (int64_t column = 0; column < m->columns; column += 64) {
            uint64_t square[64] = {0};
            for (int64_t i = 0, n = bo_min(64, m->columns - column); i < n; i++)
                square[i] = get_bits(m->bits, m->at + row + (column + i) * m->column_stride);
            transpose_squares(square, 64);
            for (int64_t i = 0, n = bo_min(64, m->rows - row); i < n; i++)
                or_bits(out, (row + i) * m->columns + column, square[i]);
        }
}

/* Rows so short that a word holds several. Either they are alike, or they step by one bit. */
static void interleave_tile(const bit_matrix *m, const spacing *s, uint64_t *out)
{
    bit_writer writer = {out, 0, 0};
    uint64_t row_of_ones = low_bits(m->columns);
    for (int64_t row = 0; row < m->rows; row += s->count) {
        uint64_t word = 0;
        if (m->row_stride == 0) word = (get_bits(m->bits, m->at) & row_of_ones) * s->places;
        else if (m->column_stride == 0) word = spread(get_bits(m->bits, m->at + row), s) * row_of_ones;
        else
            for (int64_t column = 0; column < m->columns; column++)
                word |= spread(get_bits(m->bits, m->at + row + column * m->column_stride), s) << column;
        append_bits(&writer, word, bo_min(s->count, m->rows - row) * m->columns);
    }
    finish_bits(&writer);
}

/* `s` spaces by the column stride, if that is above 1. */
static void copy_tile(const bit_matrix *m, const spacing *s, uint64_t *out)
{
    bit_writer writer = {out, 0, 0};
    for (int64_t row = 0, at = m->at; row < m->rows; row++, at += m->row_stride) {
        if (m->column_stride == 1) {
            append_string(&writer, m->bits, at, m->columns);
        } else if (m->column_stride == 0) {
            uint64_t all = -(get_bits(m->bits, at) & 1);
            for (int64_t left = m->columns; left > 0; left -= 64) append_bits(&writer, all, bo_min(left, 64));
        } else {
            for (int64_t column = 0; column < m->columns; column += s->count)
                append_bits(&writer, squeeze(get_bits(m->bits, at + column * m->column_stride), s),
                            bo_min(s->count, m->columns - column));
        }
    }
    finish_bits(&writer);
}

/* Bits must be adjacent along some axis, or equal along the last. */
static void plan_view(bo_bit_view *view)
{
    int last = view->steps.ndim - 1;
    bool is_permuted = view->steps.strides[last] > 1;
    view->row_axis = last - 1;
    while (is_permuted && view->row_axis >= 0 && view->steps.strides[view->row_axis] != 1) view->row_axis--;
    BO_ASSERT(view->row_axis >= 0);
    int64_t rows = view->steps.shape[view->row_axis];
    view->tile_columns = bo_min(view->steps.shape[last], TILE_BITS / (is_permuted ? bo_min(rows, 64) : 4));
    view->tile_rows = TILE_BITS / (is_permuted ? 1 : 4) / view->tile_columns;
    view->tile_rows = bo_min(rows, view->tile_rows > 64 ? view->tile_rows / 64 * 64 : view->tile_rows);
    view->tiles =
        bo_ceil_div(rows, view->tile_rows) * bo_ceil_div(view->steps.shape[last], view->tile_columns);
    for (int axis = 0; axis < last; axis++)
        if (axis != view->row_axis) view->tiles *= view->steps.shape[axis];
}

static void apply_view(const bo_bit_view *view, const bo_bit_sink *sink, int64_t begin, int64_t end)
{
    const int last = view->steps.ndim - 1, row_axis = view->row_axis;
    int64_t at[BO_MAX_DIMS], step[BO_MAX_DIMS], pitch[BO_MAX_DIMS];
    for (int64_t axis = last, rest = begin; axis >= 0; axis--) {
        step[axis] = axis == last ? view->tile_columns : axis == row_axis ? view->tile_rows : 1;
        pitch[axis] = axis == last ? 1 : pitch[axis + 1] * view->steps.shape[axis + 1];
        int64_t count = bo_ceil_div(view->steps.shape[axis], step[axis]);
        at[axis] = rest % count * step[axis];
        rest /= count;
    }
    bit_matrix m = {view->bits, 0, 0, 0, view->steps.strides[row_axis], view->steps.strides[last]};
    bool interleaves =
        m.row_stride == 1 ? view->steps.shape[last] <= NARROW
                          : m.row_stride == 0 && m.column_stride == 1 && view->steps.shape[last] <= SHORT_ROW;
    bool has_short_rows = m.row_stride == 1 && m.column_stride > 1 && view->steps.shape[last] > TINY_ROW &&
                          view->steps.shape[last] <= SHORT_ROW;
    bool transposes = !interleaves && m.column_stride > NARROW;
    spacing s = spacing_for(interleaves                         ? view->steps.shape[last]
                            : transposes || m.column_stride < 2 ? 64
                                                                : m.column_stride);
    uint64_t tile[TILE_BITS / 64 + 2], row_bits[TILE_BITS / 64 + 2];

    for (int64_t index = begin; index < end; index++) {
        int64_t first = m.at = 0;
        for (int axis = 0; axis <= last; axis++) {
            first += at[axis] * pitch[axis];
            m.at += at[axis] * view->steps.strides[axis];
        }
        m.rows = bo_min(view->tile_rows, view->steps.shape[row_axis] - at[row_axis]);
        m.columns = bo_min(view->tile_columns, view->steps.shape[last] - at[last]);
        if (has_short_rows && m.columns <= SHORT_ROW / 2) transpose_short_rows(&m, SHORT_ROW / 2, tile);
        else if (has_short_rows) transpose_short_rows(&m, SHORT_ROW, tile);
        else if (interleaves) interleave_tile(&m, &s, tile);
        else if (transposes) transpose_tile(&m, tile);
        else copy_tile(&m, &s, tile);

        if (m.rows == 1 || m.columns == pitch[row_axis]) {
            sink->take(sink, first, m.rows * m.columns, tile);
        } else {
            for (int64_t row = 0; row < m.rows; row++) {
                for (int64_t i = 0; i < m.columns; i += 64)
                    row_bits[i / 64] = get_bits(tile, row * m.columns + i);
                sink->take(sink, first + row * pitch[row_axis], m.columns, row_bits);
            }
        }
        for (int axis = last; axis >= 0 && (at[axis] += step[axis]) >= view->steps.shape[axis]; axis--)
            at[axis] = 0;
    }
    if (sink->stores_uncached) finish_uncached_stores();
}

#endif
