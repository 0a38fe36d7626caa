/* The gradient of large max windows. One addition an output beats comparing every tap in vectors.
   A tile is a contiguous part of dst, and takes only the additions that fall inside it. */
#ifndef BO_POOL_SCATTER_H
#define BO_POOL_SCATTER_H

#include "../simd/elements.h"
#include "taps.h"

enum { SCATTER_BATCH = 256 };

typedef struct {
    const bo_pool *job;
    tap_decoder decoder;
    real *sums;
    uint64_t size;
} scatter_tile;

/* Adds one row of outputs. `row_start` is the offset in the tile of its input row's column 0. */
BO_INLINE void scatter_row(const scatter_tile *t, const int tap_bytes, int64_t at, bo_reach columns, int64_t row_start)
{
    const bo_pool *job = t->job;
    const bo_axis axis = job->axes[2];
    const int64_t inner = job->inner, length = columns.count * inner;
    const element *src = (const element *)job->src + at;
    real *const sums = t->sums, widened[SCATTER_BATCH];
    const uint64_t size = t->size;
    int64_t column = columns.first, channel = 0, start = row_start + window_start(&axis, column) * inner;
    for (int64_t done = 0; done < length; done += SCATTER_BATCH) {
        const int64_t count = bo_min(SCATTER_BATCH, length - done);
        for (int64_t i = 0; ELEMENT_BYTES < REAL_BYTES && i < count; i += LANES)
            store_reals(widened + i, load(src + done + i, bo_min(LANES, count - i)));
        const real *values = ELEMENT_BYTES < REAL_BYTES ? widened : (const real *)(src + done);
        for (int64_t i = 0; i < count; i++) {
            uint64_t to = (uint64_t)(start + channel) + tap_offset(&t->decoder, tap_bytes, at + done + i);
            if (to < size) sums[to] += values[i];
            if (++channel == inner) {
                channel = 0;
                start = row_start + window_start(&axis, ++column) * inner;
            }
        }
    }
}

BO_NOINLINE void pool_scatter(const bo_pool *job, int64_t begin, int64_t end, void *scratch)
{
    scatter_tile t = {.job = job};
    const int64_t *pitch = job->dst_pitch;
    start_decoder(&t.decoder, job, pitch + BO_DEPTH);
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        int64_t first = 0, size = 1;
        for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
            first += box.begin[dim] * pitch[dim];
            size *= box.end[dim] - box.begin[dim];
        }
        element *dst = (element *)job->dst + first;
        t.sums = ELEMENT_BYTES < REAL_BYTES ? scratch : (real *)dst;
        t.size = (uint64_t)size;
        memset(t.sums, 0, (size_t)size * REAL_BYTES);
        bo_reach near[3];
        for (int i = 0; i < 3; i++) near[i] = windows_over(&job->axes[i], box.begin[BO_DEPTH + i], box.end[BO_DEPTH + i] - 1);
        for (int64_t outer = box.begin[BO_OUTER]; outer < box.end[BO_OUTER]; outer++)
            for (int64_t d = near[0].first; d < near[0].first + near[0].count; d++)
                for (int64_t h = near[1].first; near[2].count && h < near[1].first + near[1].count; h++) {
                    int64_t at = offset_of(job->src_pitch, outer, d, h, near[2].first);
                    int64_t row_start = offset_of(pitch, outer, window_start(&job->axes[0], d), window_start(&job->axes[1], h), 0) - first;
                    if (job->tap_bytes == 1) scatter_row(&t, 1, at, near[2], row_start);
                    else scatter_row(&t, job->tap_bytes, at, near[2], row_start);
                }
        for (int64_t i = 0; ELEMENT_BYTES < REAL_BYTES && i < size; i += LANES)
            store(dst + i, load_reals(t.sums + i), bo_min(LANES, size - i));
    }
}

#endif
