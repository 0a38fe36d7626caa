/* The transposition between rows of an array and the lanes of a buffer, for items of any size. */
#ifndef BO_POOL_TRANSPOSE_H
#define BO_POOL_TRANSPOSE_H

#include "pool/kernels.h"
#include "simd/transpose.h"

/* Each piece of a vector is loaded from another square, so that no item has to leave its piece. `from` has
   the offset of each row of those squares, and `to` that of each vector. */
BO_INLINE void move_squares(char *dst, const int64_t *to, const char *src, const int64_t *from,
                            const int size, const int pieces)
{
    const int side = sizeof(piece) / size;
    bytes rows[sizeof(piece)];
    BO_UNROLL
    for (int i = 0; i < side; i++) {
        int64_t offsets[PIECES];
        BO_UNROLL
        for (int j = 0; j < pieces; j++) offsets[j] = from[j * side + i];
        rows[i] = pieces == 1 ? load_low(src + offsets[0], sizeof(piece)) : load_pieces(src, offsets);
    }
    transpose_squares(rows, size);
    BO_UNROLL
    for (int i = 0; i < side; i++) store_low(dst + to[i], rows[i], pieces * (int)sizeof(piece));
}

/* A last step that would be partial goes back instead, and moves some items twice. */
BO_INLINE void transpose_by_squares(const bo_transposition t, const int size, const int pieces,
                                    const bool is_out)
{
    const int side = sizeof(piece) / size, lanes = is_out ? side : side * pieces,
              positions = is_out ? side * pieces : side;
    int64_t in_buffer[VECTOR_BYTES], in_array[VECTOR_BYTES];
    BO_UNROLL
    for (int i = 0; i < positions; i++) in_buffer[i] = i * t.lanes * size;
    for (int64_t lane = 0; lane < t.lanes; lane += lanes) {
        const int64_t first = bo_min(lane, t.lanes - lanes);
        BO_UNROLL
        for (int i = 0; i < lanes; i++) in_array[i] = t.offsets[first + i] * size;
        for (int64_t next = 0; next < t.positions; next += positions) {
            const int64_t at = bo_min(next, t.positions - positions);
            char *const array = t.array + at * size, *const buffer = t.buffer + (at * t.lanes + first) * size;
            if (t.ahead && next * size % BO_CACHE_LINE == 0)
                for (int i = 0; i < lanes; i++) bo_prefetch(array, t.offsets[first + i] * size + t.ahead);
            if (is_out) move_squares(array, in_array, buffer, in_buffer, size, pieces);
            else move_squares(buffer, in_buffer, array, in_array, size, pieces);
        }
    }
}

BO_INLINE void transpose_sized(const bo_transposition t, const int size, const bool is_out)
{
    const int side = sizeof(piece) / size;
    if (t.lanes >= side && t.positions >= side) {
        if (PIECES > 1 && (is_out ? t.positions : t.lanes) >= side * PIECES)
            transpose_by_squares(t, size, PIECES, is_out);
        else transpose_by_squares(t, size, 1, is_out);
        return;
    }
    for (int64_t at = 0; at < t.positions; at++)
        for (int64_t lane = 0; lane < t.lanes; lane++) {
            char *const array = t.array + (t.offsets[lane] + at) * size, *const buffer =
                                                                             t.buffer +
                                                                             (at * t.lanes + lane) * size;
            memcpy(is_out ? array : buffer, is_out ? buffer : array, size);
        }
}

BO_INLINE void transpose_any(const bo_transposition *t, const bool is_out)
{
    if (t->itemsize == 1) transpose_sized(*t, 1, is_out);
    else if (t->itemsize == 2) transpose_sized(*t, 2, is_out);
    else if (t->itemsize == 4) transpose_sized(*t, 4, is_out);
    else transpose_sized(*t, 8, is_out);
}

static void rows_to_lanes(const bo_transposition *t) { transpose_any(t, false); }
static void lanes_to_rows(const bo_transposition *t) { transpose_any(t, true); }

#endif
