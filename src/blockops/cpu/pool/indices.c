/* Flat indices: making them from an argmax, and moving values by them. */
#include "taps.h"

BO_INLINE void index_row(const bo_pool *job, const tap_decoder *decoder, const int tap_bytes,
                         int64_t row_start, int64_t pitch, int64_t at, int64_t *restrict indices)
{
    const bo_axis axis = job->axes[2];
    for (int64_t column = 0, inner = job->inner; column < axis.outputs; column++) {
        uint64_t start = (uint64_t)row_start + (uint64_t)window_start(&axis, column) * (uint64_t)pitch;
        for (int64_t end = at + inner; at < end; at++)
            indices[at] = (int64_t)(start + tap_offset(decoder, tap_bytes, at));
    }
}

void bo_flat_indices(const bo_pool *job, const int64_t pitch[3], int64_t *indices, int64_t begin, int64_t end)
{
    const bo_axis *axes = job->axes;
    tap_decoder decoder;
    start_decoder(&decoder, job, pitch);
    int64_t height = begin % axes[1].outputs, depth = begin / axes[1].outputs % axes[0].outputs;
    for (int64_t row = begin; row < end; row++) {
        int64_t start = (int64_t)((uint64_t)window_start(&axes[0], depth) * (uint64_t)pitch[0] +
                                  (uint64_t)window_start(&axes[1], height) * (uint64_t)pitch[1]);
        int64_t at = row * axes[2].outputs * job->inner;
        if (job->tap_bytes == 1) index_row(job, &decoder, 1, start, pitch[2], at, indices);
        else index_row(job, &decoder, job->tap_bytes, start, pitch[2], at, indices);
        if (++height < axes[1].outputs) continue;
        height = 0;
        if (++depth == axes[0].outputs) depth = 0;
    }
}

/* Callers report bad indices beforehand. The check here holds if another thread edits them. */
BO_INLINE void unpool_rows(const bo_unpool job, const int size, int64_t begin, int64_t end)
{
    const char *src = job.src;
    char *dst = job.dst;
    for (int64_t row = begin; row < end; row++) {
        const int64_t start = row * job.many * job.inner;
        if (!job.gathers) memset(dst + start * size, 0, (size_t)(job.many * job.inner * size));
        for (int64_t i = 0, few = row * job.few * job.inner; i < job.few; i++)
            for (int64_t channel = 0; channel < job.inner; channel++, few++) {
                const int64_t index = job.indices[few];
                if (index < 0 || index >= job.many) continue;
                const int64_t many = start + index * job.inner + channel;
                memcpy(dst + (job.gathers ? few : many) * size, src + (job.gathers ? many : few) * size,
                       size);
            }
    }
}

void bo_unpool_rows(const bo_unpool *job, int64_t begin, int64_t end)
{
    if (job->itemsize == 1) unpool_rows(*job, 1, begin, end);
    else if (job->itemsize == 2) unpool_rows(*job, 2, begin, end);
    else if (job->itemsize == 4) unpool_rows(*job, 4, begin, end);
    else unpool_rows(*job, 8, begin, end);
}
