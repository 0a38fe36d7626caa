/* Puts normals in memory order where staging is slow: its stores may not overrun, and these may. */
#ifndef BO_NOISE_ARRANGE_H
#define BO_NOISE_ARRANGE_H

#include "base/tensor.h"
#include "simd/elements.h"
#include "staging/shuffles.h"

enum { PIECE_FLOATS = sizeof(piece) / sizeof(float) };

static float *repeat_each(float *dst, const char *src, int64_t count, int64_t stride, int64_t times)
{
    for (int64_t i = 0; i < count; i++, dst += times)
        for (int64_t at = 0; at < times; at += LANES)
            store_reals(dst + at, splat(*(const float *)(src + i * stride)));
    return dst;
}

/* Takes from two or three rows in turn, as an image's channels. Each store covers the spare end of the last.
 */
static float *interleave_rows(float *dst, const char *src, int64_t count, int64_t rows, int64_t pitch)
{
    for (int64_t i = 0; i < count; i += PIECE_FLOATS, src += sizeof(piece)) {
        const piece first = load_piece(src), second = load_piece(src + pitch),
                    last = load_piece(src + (rows - 1) * pitch);
        BO_UNROLL
        for (int j = 0; j < PIECE_FLOATS; j++) {
            const piece group =
                interleave(interleave(first, last, 4, j / 2), interleave(second, second, 4, j / 2), 4, j % 2);
            memcpy(dst + (i + j) * rows, &group, sizeof group);
        }
    }
    return dst + count * rows;
}

static float *arrange_from(float *dst, const char *src, const int64_t *shape, const int64_t *strides,
                           int32_t ndim)
{
    if (ndim == 2)
        return strides[1] ? interleave_rows(dst, src, shape[0], shape[1], strides[1])
                          : repeat_each(dst, src, shape[0], strides[0], shape[1]);
    for (int64_t i = 0; i < shape[0]; i++)
        dst = arrange_from(dst, src + i * strides[0], shape + 1, strides + 1, ndim - 1);
    return dst;
}

/* Returns false for steps that are left to staging. */
static bool arrange_normals(float *dst, const float *src, const bo_steps *steps)
{
    const int32_t last = steps->ndim - 1;
    const bool suits = last > 0 && (steps->strides[last] == 0 || (steps->shape[last] < PIECE_FLOATS &&
                                                                  steps->strides[last - 1] == sizeof *src));
    if (suits) arrange_from(dst, (const char *)src, steps->shape, steps->strides, steps->ndim);
    return suits;
}

#endif
