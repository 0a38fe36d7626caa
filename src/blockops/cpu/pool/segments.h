/* Cuts a range of results along one axis into segments whose taps are alike. */
#ifndef BO_POOL_SEGMENTS_H
#define BO_POOL_SEGMENTS_H

#include "direct.h"
#include "geometry.h"

typedef struct {
    const bo_axis *axis;
    bool is_backward, has_runs;
    int64_t width;
    /* In the interior, the taps of a result `period` later lie `advance` later. */
    int64_t interior_begin, interior_end, period, advance;
    int64_t at, end;
    int64_t period_end, repeats; /* while the phases of a period are being handed out */
} segmenter;

BO_INLINE bo_reach reach_of(const bo_axis *axis, bool is_backward, int64_t result)
{
    return is_backward ? cover_of(axis, result) : window_of(axis, result);
}

static segmenter segmenter_for(const bo_pool *job, int index, int64_t width)
{
    const bo_axis *axis = &job->axes[index];
    segmenter s = {axis, bo_is_backward(job), job->op == BO_AVERAGE_GRAD && axis->dilation == 1,
                   .width = width, .period = width, .advance = width * axis->stride};
    if (axis->adaptive) return s;
    int64_t extent = window_extent(axis), last_start = axis->size + axis->before - extent;
    s.interior_begin = bo_ceil_div(axis->before, axis->stride);
    s.interior_end = last_start < 0 ? 0 : bo_min(axis->outputs, bo_div(last_start, axis->stride) + 1);
    if (s.is_backward) {
        bool borders_differ = job->op == BO_AVERAGE_GRAD && job->divisor == 0;
        s.interior_begin = ((borders_differ ? s.interior_begin : 0) - 1) * axis->stride + extent - axis->before;
        s.interior_end = (borders_differ ? s.interior_end : axis->outputs) * axis->stride - axis->before;
        s.advance = bo_max(1, bo_div(width, axis->stride));
        s.period = s.advance * axis->stride;
    }
    return s;
}

/* How many inputs from `at` lie in the very same windows. */
static int64_t run_length(const bo_axis *axis, int64_t at)
{
    bo_reach cover = cover_of(axis, at);
    int64_t next = cover.first + cover.count;
    int64_t change = next < axis->outputs ? window_start(axis, next) : axis->size;
    return (cover.count ? bo_min(change, window_end(axis, cover.first)) : change) - at;
}

/* Fills all of `segment` but its source and taps. */
static bool next_segment(segmenter *s, bo_segment *segment)
{
    if (s->repeats == 0) {
        if (s->at >= s->end) return false;
        int64_t room = s->at < s->interior_begin ? 0 : bo_min(s->end, s->interior_end) - s->at;
        int64_t repeats = room < 2 * s->period ? 0 : bo_div(room, s->period);
        if (repeats == 0 || (s->has_runs && repeats * s->width < s->period)) {
            int64_t width = bo_min(s->width, s->end - s->at);
            int64_t run = s->has_runs ? bo_min(run_length(s->axis, s->at), s->end - s->at) : 0;
            *segment = (bo_segment){.dst = s->at, .width = width, .count = run > width ? bo_div(run, width) : 1, .dst_step = width};
            s->at += segment->count * width;
            return true;
        }
        s->repeats = repeats;
        s->period_end = s->at + s->period;
    }
    *segment = (bo_segment){.dst = s->at, .width = bo_min(s->width, s->period_end - s->at), .count = s->repeats,
                            .dst_step = s->period, .src_step = s->advance};
    s->at += segment->width;
    if (s->at == s->period_end) {
        s->at += (s->repeats - 1) * s->period;
        s->repeats = 0;
    }
    return true;
}

#endif
