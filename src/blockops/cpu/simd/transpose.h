/* Transposes squares that are held in registers. */
#ifndef BO_SIMD_TRANSPOSE_H
#define BO_SIMD_TRANSPOSE_H

#include "simd/simd.h"

BO_INLINE piece load_piece(const void *src)
{
    piece value;
    memcpy(&value, src, sizeof value);
    return value;
}

BO_INLINE void store_piece(void *dst, piece value) { memcpy(dst, &value, sizeof value); }

/* As many rows as a piece has items of `size` bytes. */
BO_INLINE void transpose_pieces(piece rows[], const int size)
{
    const int side = sizeof(piece) / size;
    piece mixed[sizeof(piece)];
    BO_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        BO_UNROLL
        for (int i = 0; i < side; i++)
            mixed[i] = interleave(rows[i / 2], rows[i / 2 + side / 2], size, i % 2);
        BO_UNROLL
        for (int i = 0; i < side; i++) rows[i] = mixed[i];
    }
}

/* First the small squares within pieces, and then the square of those. */
BO_INLINE void transpose_lanes(vec rows[LANES])
{
    enum { SIDE = sizeof(piece) / REAL_BYTES, PIECES = LANES / SIDE };
    vec mixed[LANES];
    BO_UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        BO_UNROLL
        for (int i = 0; i < LANES; i++) {
            const int item = i % SIDE, group = i / SIDE;
            const int within = group * SIDE + item / 2, between = 2 * group % PIECES * SIDE + item;
            mixed[i] =
                round < __builtin_ctz(SIDE)
                    ? interleave_in_pieces(rows[within], rows[within + SIDE / 2], item % 2)
                    : every_other_piece(rows[between], rows[(between + SIDE) % LANES], 2 * group >= PIECES);
        }
        BO_UNROLL
        for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

#endif
