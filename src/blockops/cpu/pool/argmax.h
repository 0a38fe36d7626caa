/* Turns a stored argmax into an offset from its window's start. An argmax may have been edited, so
   the arithmetic wraps and callers check the sum. */
#ifndef BO_POOL_ARGMAX_H
#define BO_POOL_ARGMAX_H

#include "pool/axis.h"

typedef struct {
    uint64_t of_byte[256], steps[3];
    uint32_t row_taps, plane_taps;
    const void *argmax;
} argmax_decoder;

static inline void start_decoder(argmax_decoder *decoder, const bo_axis axes[3], const void *argmax,
                                 int argmax_bytes, const int64_t pitch[3])
{
    memset(decoder, 0, sizeof *decoder);
    decoder->argmax = argmax;
    decoder->row_taps = (uint32_t)axes[2].kernel;
    decoder->plane_taps = (uint32_t)(axes[1].kernel * axes[2].kernel);
    for (int i = 0; i < 3; i++) decoder->steps[i] = (uint64_t)axes[i].dilation * (uint64_t)pitch[i];
    if (argmax_bytes > 1) return;
    uint64_t *next = decoder->of_byte;
    for (int64_t d = 0; d < axes[0].kernel; d++)
        for (int64_t h = 0; h < axes[1].kernel; h++)
            for (int64_t w = 0; w < axes[2].kernel; w++)
                *next++ = d * decoder->steps[0] + h * decoder->steps[1] + w * decoder->steps[2];
}

BO_INLINE uint64_t winner_offset(const argmax_decoder *decoder, const int argmax_bytes, int64_t at)
{
    if (argmax_bytes == 1) return decoder->of_byte[((const uint8_t *)decoder->argmax)[at]];
    uint32_t tap =
        argmax_bytes == 2 ? ((const uint16_t *)decoder->argmax)[at] : ((const uint32_t *)decoder->argmax)[at];
    uint32_t depth = tap < decoder->plane_taps ? 0 : tap / decoder->plane_taps;
    tap -= depth * decoder->plane_taps;
    uint32_t height = tap < decoder->row_taps ? 0 : tap / decoder->row_taps;
    return depth * decoder->steps[0] + height * decoder->steps[1] +
           (tap - height * decoder->row_taps) * decoder->steps[2];
}

#endif
