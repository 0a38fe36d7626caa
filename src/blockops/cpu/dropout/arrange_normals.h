/* Puts a box of normals in C order. Its own loops beat bo_copy's, as their stores may overrun. */
#ifndef BO_DROPOUT_ARRANGE_NORMALS_H
#define BO_DROPOUT_ARRANGE_NORMALS_H

#include "base/tensor.h"
#include "simd/elements.h"
#include "simd/transpose.h"
#include "staging/copy.h"

enum { PIECE_FLOATS = sizeof(piece) / sizeof(float) };

static void repeat_each(float *dst, const float *src, int64_t count, int64_t stride, int64_t times)
{
    for (int64_t i = 0; i < count; i++, dst += times) {
        const vec copies = splat(src[i * stride]);
        for (int64_t at = 0; at < times; at += LANES) store_reals(dst + at, copies);
    }
}

/* Takes from two or three rows in turn, as an image's channels. Each store covers the spare end of the last.
 */
static void interleave_rows(float *dst, const float *src, int64_t count, int64_t rows, int64_t pitch)
{
    for (int64_t i = 0; i < count; i += PIECE_FLOATS, src += PIECE_FLOATS) {
        const piece first = load_piece(src), second = load_piece(src + pitch),
                    last = load_piece(src + (rows - 1) * pitch);
        BO_UNROLL
        for (int j = 0; j < PIECE_FLOATS; j++) {
            const piece group =
                interleave(interleave(first, last, 4, j / 2), interleave(second, second, 4, j / 2), 4, j % 2);
            memcpy(dst + (i + j) * rows, &group, sizeof group);
        }
    }
}

static void arrange_normals(void *dst, const void *draws, int64_t first, const bo_steps *steps)
{
    const float *normals = (const float *)draws + first;
    const int32_t outer = steps->ndim - 2;
    const int64_t *shape = steps->shape + outer, *strides = steps->strides + outer;
    if (strides[1] == 0 || (shape[1] < PIECE_FLOATS && strides[0] == 1)) {
        for (int64_t i = 0, count = bo_count(outer, steps->shape); i < count; i++) {
            float *matrix = (float *)dst + i * shape[0] * shape[1];
            const float *src = normals + bo_offset_at(outer, steps->shape, steps->strides, i);
            if (strides[1]) interleave_rows(matrix, src, shape[0], shape[1], strides[1]);
            else repeat_each(matrix, src, shape[0], strides[0], shape[1]);
        }
    } else {
        bo_copy_axis axes[BO_MAX_DIMS];
        for (int64_t i = steps->ndim - 1, pitch = sizeof(float); i >= 0; pitch *= steps->shape[i--])
            axes[i] = (bo_copy_axis){steps->shape[i], steps->strides[i] * (int64_t)sizeof(float), pitch};
        bo_copy(dst, normals, sizeof(float), false, axes, steps->ndim);
    }
    /* A rule reads whole vectors, and stray subnormals would slow it. */
    store_reals((float *)dst + bo_count(steps->ndim, steps->shape), splat(0));
}

#endif
