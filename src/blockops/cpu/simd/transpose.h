/* Transposes squares that are held in registers. */
#ifndef BO_SIMD_TRANSPOSE_H
#define BO_SIMD_TRANSPOSE_H

#include "simd/simd.h"

enum { PIECE_LANES = sizeof(piece) / REAL_BYTES, PIECES = LANES / PIECE_LANES };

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

/* The same for each piece of some vectors. */
BO_INLINE void transpose_squares(bytes rows[], const int size)
{
    const int side = sizeof(piece) / size;
    bytes mixed[sizeof(piece)];
    BO_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        BO_UNROLL
        for (int i = 0; i < side; i++)
            mixed[i] = interleave_in_pieces(rows[i / 2], rows[i / 2 + side / 2], size, i % 2);
        BO_UNROLL
        for (int i = 0; i < side; i++) rows[i] = mixed[i];
    }
}

/* And for vectors of the compute type. */
BO_INLINE void transpose_in_pieces(vec rows[])
{
    bytes squares[PIECE_LANES];
    BO_UNROLL
    for (int i = 0; i < PIECE_LANES; i++) squares[i] = (bytes)rows[i];
    transpose_squares(squares, REAL_BYTES);
    BO_UNROLL
    for (int i = 0; i < PIECE_LANES; i++) rows[i] = (vec)squares[i];
}

/* First the small squares within pieces, and then the square of those. */
BO_INLINE void transpose_lanes(vec rows[LANES])
{
    vec mixed[LANES];
    BO_UNROLL
    for (int group = 0; group < PIECES; group++) transpose_in_pieces(rows + group * PIECE_LANES);
    BO_UNROLL
    for (int round = 0; round < __builtin_ctz(PIECES); round++) {
        BO_UNROLL
        for (int i = 0; i < LANES; i++) {
            const int group = i / PIECE_LANES, first = 2 * group % PIECES * PIECE_LANES + i % PIECE_LANES;
            mixed[i] =
                every_other_piece(rows[first], rows[(first + PIECE_LANES) % LANES], 2 * group >= PIECES);
        }
        BO_UNROLL
        for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

#endif
