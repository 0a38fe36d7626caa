/* Moves between matrices of any type and strides, and padded rows of the compute type. */
#ifndef BO_ATTENTION_PACKING_H
#define BO_ATTENTION_PACKING_H

#include "attention/job.h"
#include "runtime/kernels.h"
#include "simd/elements.h"

#define COMPUTE_DTYPE BY_WIDTH(BO_FLOAT32, BO_FLOAT64)

BO_INLINE char *place_of(const bo_matrix *matrix, int64_t row, int64_t column)
{
    return matrix->data + row * matrix->row_step + column * matrix->column_step;
}

/* A bool becomes what it adds to a score. */
BO_INLINE vec convert_lanes(const char *source, bo_dtype dtype, int64_t lanes)
{
    if (dtype == BO_BOOL) {
        const ivec allowed = (ivec)widen_lanes(load_lanes(source, lanes, 1), 1, REAL_BYTES);
        return zero_unless(int_equal(allowed, int_splat(0)), splat(LOWEST));
    }
    if (dtype == COMPUTE_DTYPE) return (vec)load_lanes(source, lanes, REAL_BYTES);
    float __attribute__((vector_size(4 * LANES))) singles;
    const bytes stored = load_lanes(source, lanes, 4);
    memcpy(&singles, &stored, sizeof singles);
    return __builtin_convertvector(singles, vec);
}

BO_INLINE void convert(const bo_head *head, real *row, const char *source, bo_dtype dtype, int64_t count)
{
    const int64_t size = bo_itemsize(dtype);
    if (size != 2) {
        for (int64_t i = 0; i < count; i += LANES)
            store_reals(row + i, convert_lanes(source + i * size, dtype, bo_min(LANES, count - i)));
        return;
    }
    const bo_typed_kernels *halves = head->kernels->typed[dtype];
    const int64_t rest = count % LANES, whole = count - rest;
    halves->to_float32(row, source, whole);
    if (!rest) return;
    const bytes last = load_some(source + 2 * whole, 2 * rest);
    halves->to_float32(row + whole, &last, rest);
}

BO_NOINLINE void read_awkward_row(const bo_head *head, const bo_matrix *matrix, const char *source,
                                  int64_t count, real *row)
{
    const int64_t size = bo_itemsize(matrix->dtype), step = matrix->column_step;
    if (step == size) {
        convert(head, row, source, matrix->dtype, count);
    } else if (step == 0) {
        convert(head, row, source, matrix->dtype, 1);
        const vec value = splat(row[0]);
        for (int64_t i = 0; i < count; i += LANES) store_reals(row + i, value);
    } else {
        char staged[BO_KEY_BLOCK * sizeof(double)];
        for (int64_t first = 0; first < count; first += BO_KEY_BLOCK) {
            const int64_t length = bo_min(BO_KEY_BLOCK, count - first);
            bo_copy(staged, source + first * step, size, false, &(bo_copy_axis){length, step, size}, 1);
            convert(head, row + first, staged, matrix->dtype, length);
        }
    }
}

BO_INLINE int64_t whole_vectors(int64_t count) { return (count + LANES - 1) & -LANES; }
BO_INLINE mask first_lanes(int64_t count) { return int_less(lane_numbers(), int_splat(count)); }

/* The rest of the row's last vector is 0. */
BO_INLINE void read_row(const bo_head *head, const bo_matrix *matrix, const char *source, int64_t count,
                        real *row)
{
    const int64_t rest = count % LANES, whole = count - rest;
    if (matrix->dtype == COMPUTE_DTYPE && matrix->column_step == REAL_BYTES) {
        for (int64_t i = 0; i < whole; i += LANES)
            store_reals(row + i, (vec)load_low(source + i * REAL_BYTES, VECTOR_BYTES));
        if (rest) store_reals(row + whole, (vec)load_some(source + whole * REAL_BYTES, rest * REAL_BYTES));
        return;
    }
    read_awkward_row(head, matrix, source, count, row);
    if (rest) store_reals(row + whole, zero_unless(first_lanes(rest), load_reals(row + whole)));
}

BO_NOINLINE void read_rows(const bo_head *head, bo_role role, bo_span rows, int64_t width, real *packed)
{
    const bo_matrix *matrix = &head->matrices[role];
    const int64_t count = rows.end - rows.begin, pitch = bo_padded(width);
    if (matrix->dtype == COMPUTE_DTYPE && matrix->column_step != REAL_BYTES && matrix->column_step) {
        bo_copy_axis axes[] = {{count, matrix->row_step, pitch * REAL_BYTES},
                               {width, matrix->column_step, REAL_BYTES}};
        if (width % LANES) memset(packed, 0, (size_t)(count * pitch) * REAL_BYTES);
        bo_copy(packed, place_of(matrix, rows.begin, 0), REAL_BYTES, false, axes, 2);
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++, packed += pitch)
        read_row(head, matrix, place_of(matrix, row, 0), width, packed);
}

/* Rows of the compute type, in whole vectors. */
typedef struct {
    const real *first;
    int64_t pitch;
} real_rows;

/* For rows that are read about once. They are packed into `buffer` only if they cannot be used in place. */
BO_INLINE real_rows find_rows(const bo_head *head, bo_role role, bo_span rows, int64_t width, real *buffer)
{
    const bo_matrix *matrix = &head->matrices[role];
    const bool is_aligned = ((uintptr_t)matrix->data | (uintptr_t)matrix->row_step) % REAL_BYTES == 0;
    if (matrix->dtype == COMPUTE_DTYPE && matrix->column_step == REAL_BYTES && is_aligned &&
        width % LANES == 0)
        return (real_rows){(const real *)place_of(matrix, rows.begin, 0), matrix->row_step / REAL_BYTES};
    read_rows(head, role, rows, width, buffer);
    return (real_rows){buffer, bo_padded(width)};
}

/* Zipping the first half of the rows with the second, log2(LANES) times, transposes a square. */
BO_INLINE void transpose_square(vec square[LANES])
{
    ivec front;
    BO_UNROLL
    for (int lane = 0; lane < LANES; lane++) front[lane] = lane / 2 + lane % 2 * LANES;
    BO_UNROLL
    for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        BO_UNROLL
        for (int i = 0; i < LANES; i++)
            zipped[i] = permute(square[i / 2], square[i / 2 + LANES / 2], front + i % 2 * (LANES / 2));
        BO_UNROLL
        for (int i = 0; i < LANES; i++) square[i] = zipped[i];
    }
}

/* The rows become the columns of `across`, with zeros up to a whole vector. */
BO_NOINLINE void transpose(const bo_head *head, real_rows rows, int64_t count, int64_t width, real *across)
{
    const int64_t across_pitch = bo_across_pitch(head);
    for (int64_t row = 0; row < count; row += LANES)
        for (int64_t column = 0; column < width; column += LANES) {
            vec square[LANES];
            BO_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] =
                    row + i < count ? load_reals(rows.first + (row + i) * rows.pitch + column) : splat(0);
            transpose_square(square);
            BO_UNROLL
            for (int i = 0; i < LANES; i++)
                store_reals(across + (column + i) * across_pitch + row, square[i]);
        }
}

/* Stores `factor` times a row in a matrix of the compute type, or adds it. */
BO_NOINLINE void write_row(char *target, int64_t step, const real *row, int64_t count, real factor, bool adds)
{
    int64_t i = 0;
    for (; step == REAL_BYTES && i < count; i += LANES) {
        const int64_t lanes = bo_min(LANES, count - i);
        vec value = load_reals(row + i) * factor;
        if (adds) value += (vec)load_lanes(target + i * REAL_BYTES, lanes, REAL_BYTES);
        store_lanes(target + i * REAL_BYTES, (bytes)value, lanes, REAL_BYTES);
    }
    for (; i < count; i++, adds |= step == 0) {
        real value = 0;
        if (adds) memcpy(&value, target + i * step, sizeof value);
        value = adds ? value + row[i] * factor : row[i] * factor;
        memcpy(target + i * step, &value, sizeof value);
    }
}

BO_INLINE void write_rows(const bo_matrix *matrix, bo_span rows, int64_t width, const real *packed,
                          real factor, bool adds)
{
    for (int64_t row = rows.begin; row < rows.end; row++, packed += bo_padded(width))
        write_row(place_of(matrix, row, 0), matrix->column_step, packed, width, factor,
                  adds || matrix->is_written);
}

#endif
