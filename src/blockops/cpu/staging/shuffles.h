/* The vector loops of copy.c. */
#ifndef BO_STAGING_SHUFFLES_H
#define BO_STAGING_SHUFFLES_H

#include "simd/transpose.h"
#include "staging/copy.h"

enum { SHUFFLES_A_TURN = 4, TRANSPOSED_AHEAD = 32 };

BO_INLINE void shuffle_once(char *dst, const char *src, piece first, piece second, const int pieces)
{
    piece picked = pick_bytes(load_piece(src), first);
    if (pieces == 2) picked |= pick_bytes(load_piece(src + sizeof(piece)), second);
    memcpy(dst, &picked, sizeof picked);
}

BO_INLINE void shuffle_from(const bo_row_copy *row, char *dst, const char *src, int64_t shuffles,
                            const int pieces)
{
    const piece first = load_piece(row->index[0]), second = load_piece(row->index[1]);
    const int64_t src_step = row->groups_a_shuffle * row->groups.src,
                  dst_step = row->groups_a_shuffle * row->groups.dst;
    const int64_t ahead = row->ahead;
    const bool fetches_twice = SHUFFLES_A_TURN * (src_step < 0 ? -src_step : src_step) > BO_CACHE_LINE;
    int64_t i = 0;
    src += row->low;
    for (; i + SHUFFLES_A_TURN <= shuffles; i += SHUFFLES_A_TURN) {
        bo_prefetch_far(src + i * src_step, ahead);
        if (fetches_twice) bo_prefetch_far(src + (i + SHUFFLES_A_TURN / 2) * src_step, ahead);
        BO_UNROLL
        for (int j = 0; j < SHUFFLES_A_TURN; j++)
            shuffle_once(dst + (i + j) * dst_step, src + (i + j) * src_step, first, second, pieces);
    }
    for (; i < shuffles; i++) shuffle_once(dst + i * dst_step, src + i * src_step, first, second, pieces);
}

BO_UNUSED static void shuffle_pieces(const bo_row_copy *row, char *dst, const char *src, int64_t shuffles)
{
    if (row->pieces == 1) shuffle_from(row, dst, src, shuffles, 1);
    else shuffle_from(row, dst, src, shuffles, 2);
}

BO_INLINE void transpose_square(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                                const int size)
{
    const int side = sizeof(piece) / size;
    piece rows[sizeof(piece)];
    BO_UNROLL
    for (int i = 0; i < side; i++) rows[i] = load_piece(src + i * src_pitch);
    transpose_pieces(rows, size);
    BO_UNROLL
    for (int i = 0; i < side; i++) memcpy(dst + i * dst_pitch, &rows[i], sizeof(piece));
}

/* A last square that would be partial steps back. */
BO_INLINE void transpose_items(char *dst, const char *src, bo_copy_axis across, bo_copy_axis along,
                               const int size)
{
    const int64_t side = sizeof(piece) / size, band = BO_CACHE_LINE / size;
    for (int64_t first = 0; first < across.count; first += band)
        for (int64_t next = 0; next < along.count; next += side) {
            const int64_t column = bo_min(next, along.count - side);
            for (int64_t i = 0; i < side; i++)
                bo_prefetch(src, (column + i + TRANSPOSED_AHEAD) * along.src + first * size);
            for (int64_t i = first; i < bo_min(first + band, across.count); i += side) {
                const int64_t row = bo_min(i, across.count - side);
                transpose_square(dst + row * across.dst + column * size, across.dst,
                                 src + column * along.src + row * size, along.src, size);
            }
        }
}

static void transpose(char *dst, const char *src, int64_t itemsize, bo_copy_axis across, bo_copy_axis along)
{
    if (itemsize == 1) transpose_items(dst, src, across, along, 1);
    else if (itemsize == 2) transpose_items(dst, src, across, along, 2);
    else if (itemsize == 4) transpose_items(dst, src, across, along, 4);
    else transpose_items(dst, src, across, along, 8);
}

#endif
