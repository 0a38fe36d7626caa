/* Transposes the values of channels-first planes into lanes, and back. */
#ifndef BO_POOL_CHANNELS_PLANES_H
#define BO_POOL_CHANNELS_PLANES_H

#include "pool/channels/channels.h"
#include "simd/elements.h"
#include "simd/transpose.h"

BO_INLINE void prefetch_planes(const bo_planes *p, int64_t at, const int size)
{
    for (int64_t plane = 0; p->ahead && plane < p->planes; plane++)
        bo_prefetch_far(p->array, (at + plane * p->pitch + p->ahead) * size);
}

BO_INLINE void square_in(real *ring, const int32_t *places, const element *src, int64_t pitch)
{
    vec square[LANES];
    BO_UNROLL
    for (int i = 0; i < LANES; i++) square[i] = load(src + i * pitch, LANES);
    transpose_lanes(square);
    BO_UNROLL
    for (int i = 0; i < LANES; i++) store_reals(ring + places[i], square[i]);
}

/* Copies what there is of a square that reaches past the planes or the array. The rest is 0. */
BO_NOINLINE void copy_square(void *square, const bo_planes *p, int64_t plane, int64_t at, int64_t count,
                             int64_t side, int64_t size)
{
    memset(square, 0, (size_t)(side * side * size));
    for (int64_t i = 0; i < side && plane + i < p->planes; i++)
        memcpy((char *)square + i * side * size, p->array + ((plane + i) * p->pitch + at) * size,
               (size_t)(bo_min(count, side) * size));
}

BO_INLINE bool holds_square(const bo_planes *p, int64_t plane, int64_t at, const int side)
{
    return plane + side <= p->planes && (plane + side - 1) * p->pitch + at + side <= p->room;
}

static void planes_in(const bo_planes *p, int64_t at, const int32_t *places, int64_t count)
{
    element edge[LANES * LANES];
    prefetch_planes(p, at, ELEMENT_BYTES);
    for (int64_t plane = 0; plane < ((p->planes + BO_SQUARE - 1) & -BO_SQUARE); plane += LANES)
        for (int64_t i = 0; i < count; i += LANES) {
            const bool is_whole = holds_square(p, plane, at + i, LANES);
            if (BO_RARELY(!is_whole)) copy_square(edge, p, plane, at + i, count - i, LANES, ELEMENT_BYTES);
            square_in((real *)p->ring + plane, places + i,
                      is_whole ? (const element *)p->array + plane * p->pitch + at + i : edge,
                      is_whole ? p->pitch : LANES);
        }
}

BO_INLINE void square_out(element *dst, int64_t pitch, const real *ring, const int32_t *places)
{
    vec square[LANES];
    BO_UNROLL
    for (int i = 0; i < LANES; i++) square[i] = load_reals(ring + places[i]);
    transpose_lanes(square);
#if defined(BO_DTYPE_bfloat16)
    BO_UNROLL
    for (int i = 0; i < LANES; i++) square[i] = with_plain_nans(square[i]);
#endif
    BO_UNROLL
    for (int i = 0; i < LANES; i++) store(dst + i * pitch, square[i], LANES);
}

/* The way back of copy_square. */
BO_NOINLINE void copy_rows(const bo_planes *p, const void *square, int64_t plane, int64_t at, int64_t count,
                           int64_t side, int64_t size)
{
    for (int64_t i = 0; i < side && plane + i < p->planes; i++)
        store_some(p->array + ((plane + i) * p->pitch + at) * size,
                   load_some((const char *)square + i * side * size, count * size), count * size);
}

BO_INLINE bool takes_square(const bo_planes *p, int64_t plane, int64_t at, int64_t count, const int side)
{
    return count >= side ? plane + side <= p->planes : holds_square(p, plane, at, side);
}

static void planes_out(const bo_planes *p, int64_t at, const int32_t *places, int64_t count)
{
    element edge[LANES * LANES];
    prefetch_planes(p, at, ELEMENT_BYTES);
    for (int64_t plane = 0; plane < p->planes; plane += LANES)
        for (int64_t next = 0; next < count; next += LANES) {
            const int64_t i = bo_max(0, bo_min(next, count - LANES));
            const bool is_whole = takes_square(p, plane, at + i, count, LANES);
            square_out(is_whole ? (element *)p->array + plane * p->pitch + at + i : edge,
                       is_whole ? p->pitch : LANES, (const real *)p->ring + plane, places + i);
            if (BO_RARELY(!is_whole))
                copy_rows(p, edge, plane, at + i, bo_min(count, LANES), LANES, ELEMENT_BYTES);
        }
}

/* ---- The same for an argmax of one byte, or on the way out, of two ---- */

static void tags_in(const bo_planes *p, int64_t at, const int32_t *places, int64_t count)
{
    piece square[BO_SQUARE];
    char edge[sizeof square];
    for (int64_t plane = 0; plane < p->planes; plane += BO_SQUARE) {
        const bool is_whole = holds_square(p, plane, at, BO_SQUARE);
        if (BO_RARELY(!is_whole)) copy_square(edge, p, plane, at, count, BO_SQUARE, 1);
        const char *src = is_whole ? p->array + plane * p->pitch + at : edge;
        const int64_t pitch = is_whole ? p->pitch : BO_SQUARE;
        char *const ring = p->ring + plane;
        BO_UNROLL
        for (int i = 0; i < BO_SQUARE; i++) square[i] = load_piece(src + i * pitch);
        transpose_pieces(square, 1);
        BO_UNROLL
        for (int i = 0; i < BO_SQUARE; i++) store_piece(ring + places[i], square[i]);
    }
}

BO_INLINE void send_tags(const bo_planes *p, int64_t at, const int32_t *places, int64_t count, const int size)
{
    const int side = sizeof(piece) / size;
    piece square[BO_SQUARE];
    char edge[sizeof square];
    for (int64_t plane = 0; plane < p->planes; plane += side)
        for (int64_t next = 0; next < count; next += side) {
            const int64_t first = bo_max(0, bo_min(next, count - side));
            const bool is_whole = takes_square(p, plane, at + first, count, side);
            char *const dst = is_whole ? p->array + (plane * p->pitch + at + first) * size : edge;
            const char *const ring = p->ring + plane * size;
            const int64_t pitch = is_whole ? p->pitch : side;
            BO_UNROLL
            for (int i = 0; i < side; i++) square[i] = load_piece(ring + places[first + i] * size);
            transpose_pieces(square, size);
            BO_UNROLL
            for (int i = 0; i < side; i++) store_piece(dst + i * pitch * size, square[i]);
            if (BO_RARELY(!is_whole)) copy_rows(p, edge, plane, at + first, bo_min(count, side), side, size);
        }
}

static void tags_out(const bo_planes *p, int64_t at, const int32_t *places, int64_t count)
{
    send_tags(p, at, places, count, 1);
}

static void wide_tags_out(const bo_planes *p, int64_t at, const int32_t *places, int64_t count)
{
    send_tags(p, at, places, count, 2);
}

#endif
