/* Turns a stored argmax into an offset from its window's start. An argmax may have been edited, so
   the arithmetic wraps and callers check the sum. */
#ifndef BO_POOL_TAPS_H
#define BO_POOL_TAPS_H

#include "geometry.h"

typedef struct {
    uint64_t of_byte[256], steps[3];
    uint32_t row_taps, plane_taps;
    const void *taps;
} tap_decoder;

static inline void start_decoder(tap_decoder *decoder, const bo_pool *job, const int64_t pitch[3])
{
    const bo_axis *axes = job->axes;
    memset(decoder, 0, sizeof *decoder);
    decoder->taps = job->taps;
    decoder->row_taps = (uint32_t)axes[2].kernel;
    decoder->plane_taps = (uint32_t)(axes[1].kernel * axes[2].kernel);
    for (int i = 0; i < 3; i++) decoder->steps[i] = (uint64_t)axes[i].dilation * (uint64_t)pitch[i];
    if (job->tap_bytes > 1) return;
    uint64_t *next = decoder->of_byte;
    for (int64_t d = 0; d < axes[0].kernel; d++)
        for (int64_t h = 0; h < axes[1].kernel; h++)
            for (int64_t w = 0; w < axes[2].kernel; w++)
                *next++ = d * decoder->steps[0] + h * decoder->steps[1] + w * decoder->steps[2];
}

BO_INLINE uint64_t tap_offset(const tap_decoder *decoder, const int tap_bytes, int64_t at)
{
    if (tap_bytes == 1) return decoder->of_byte[((const uint8_t *)decoder->taps)[at]];
    uint32_t tap =
        tap_bytes == 2 ? ((const uint16_t *)decoder->taps)[at] : ((const uint32_t *)decoder->taps)[at];
    uint32_t depth = tap < decoder->plane_taps ? 0 : tap / decoder->plane_taps;
    tap -= depth * decoder->plane_taps;
    uint32_t height = tap < decoder->row_taps ? 0 : tap / decoder->row_taps;
    return depth * decoder->steps[0] + height * decoder->steps[1] +
           (tap - height * decoder->row_taps) * decoder->steps[2];
}

#endif
