/* Heavily overlapping windows: copy a padded tile to a buffer, slide along each axis, and keep the
   results that the stride lands on. The gradient of an average is the same sum, of its outputs
   spaced a stride apart. */
#ifndef BO_POOL_DENSE_H
#define BO_POOL_DENSE_H

#include "slide.h"

/* Positions `first` to `first + count` of an array lie in the buffer from `place`, `step` apart. */
typedef struct {
    int64_t first, count, place, step;
} placement;

typedef struct {
    const bo_pool *job;
    int64_t outer, channel, channels, pitch[3], size;
    placement sources[3], results[3];
    buffer buffers[BO_DENSE_BUFFERS];
} dense_tile;

static void place_tile(dense_tile *t, const bo_box *box)
{
    const bo_pool *job = t->job;
    const bool backward = bo_is_backward(job);
    t->outer = box->begin[BO_OUTER];
    t->channel = box->begin[BO_INNER];
    t->size = t->channels = box->end[BO_INNER] - t->channel;
    for (int i = 2; i >= 0; i--) {
        const bo_axis *axis = &job->axes[i];
        int64_t first = box->begin[BO_DEPTH + i], count = box->end[BO_DEPTH + i] - first;
        int64_t extent = dense_extent(job, i, count), step = backward ? axis->stride : 1;
        int64_t origin = backward ? first + axis->before - window_extent(axis) + 1 : window_start(axis, first);
        int64_t begin = bo_ceil_div(bo_max(0, origin), step);
        int64_t end = bo_min(job->src_shape[BO_DEPTH + i], bo_ceil_div(bo_max(0, origin + extent), step));
        t->sources[i] = (placement){begin, bo_max(0, end - begin), begin * step - origin, step};
        t->results[i] = (placement){first, count, 0, backward ? 1 : axis->stride};
        t->pitch[i] = t->size;
        t->size *= extent;
    }
}

#if IS_FLOAT
/* The last axis's factor of each window's divisor, for `channels` lanes a position. */
static void list_divisors(const dense_tile *t, const placement *columns, real *divisors)
{
    for (int64_t i = 0; i < columns->count; i++) {
        vec divisor = splat((real)window_divisor(&t->job->axes[2], columns->first + i, t->job->counts_padding));
        for (int64_t channel = 0; channel < t->channels; channel += LANES) store_reals(divisors + i * t->channels + channel, divisor);
    }
}
#endif

/* A window whose maximum is the lowest value may have picked padding. Its first input is right. */
BO_NOINLINE ivec first_inputs(const dense_tile *t, int64_t depth, int64_t height, int64_t element_in_row)
{
    const bo_axis *axes = t->job->axes;
    int64_t row_tap = (window_of(&axes[0], depth).skipped * axes[1].kernel + window_of(&axes[1], height).skipped) * axes[2].kernel;
    lane_int taps[LANES];
    for (int lane = 0; lane < LANES; lane++)
        taps[lane] = (lane_int)(row_tap + window_of(&axes[2], t->results[2].first + bo_div(element_in_row + lane, t->channels)).skipped);
    return load_ints(taps);
}

/* Copies the sources in, or the results out. The side that holds windows' outputs is divided. */
BO_INLINE void transfer(const dense_tile *t, const reduction kind, const bool is_out)
{
    const bo_pool *job = t->job;
    const placement *p = is_out ? t->results : t->sources;
    const int64_t *pitch = is_out ? job->dst_pitch : job->src_pitch;
    const bool is_one_run = p[2].step == 1 && t->channels == job->inner;
    const int64_t runs = is_one_run ? 1 : p[2].count, length = t->channels * (is_one_run ? p[2].count : 1);
    const int64_t array_step = job->inner, buffer_step = p[2].step * t->channels;
    const int64_t ahead = (t->channels < job->inner ? t->channels : is_one_run && p[1].count == 1 ? length : job->tile[BO_HEIGHT] * pitch[BO_HEIGHT]) * ELEMENT_BYTES;
    const buffer tile = t->buffers[0];
    const element *src = job->src;
    element *dst = job->dst;
    const uint64_t sign_flip = job->sign_flip;
#if IS_FLOAT
    const bool divides = kind == SUM && is_out != bo_is_backward(job), varies = divides && job->divisor == 0;
    const real exact_inverse = (real)job->exact_inverse;
    real *divisors = t->buffers[2].values;
    if (varies) list_divisors(t, &p[2], divisors);
#endif
    for (int64_t d = 0; d < p[0].count; d++)
        for (int64_t h = 0; h < p[1].count; h++) {
            int64_t at = offset_of(pitch, t->outer, p[0].first + d, p[1].first + h, p[2].first) + t->channel;
            int64_t place = (p[0].place + d * p[0].step) * t->pitch[0] + (p[1].place + h * p[1].step) * t->pitch[1] + p[2].place * t->channels;
#if IS_FLOAT
            const vec row_divisor = splat(!varies ? (real)job->divisor
                                                  : (real)(window_divisor(&job->axes[0], p[0].first + d, job->counts_padding) *
                                                           window_divisor(&job->axes[1], p[1].first + h, job->counts_padding)));
#endif
            for (int64_t run = 0; run < runs; run++, at += array_step, place += buffer_step)
                for (int64_t i = 0; i < length; i += LANES) {
                    const int64_t lanes = bo_min(LANES, length - i);
                    bo_prefetch_far(is_out ? dst + at + i : src + at + i, ahead);
                    vec value = is_out ? load_reals(tile.values + place + i)
                                       : reorder(load(src + at + i, at + i + LANES <= job->src_size ? LANES : lanes), sign_flip);
#if IS_FLOAT
                    if (divides)
                        value = divide(value, varies ? row_divisor * load_reals(divisors + run * length + i) : row_divisor, exact_inverse);
                    if (is_out && kind == SUM) store(dst + at + i, value, lanes);
#endif
                    /* Lanes past a run are padding, or belong to a run that is still to come. */
                    if (!is_out) store_reals(tile.values + place + i, choose(int_less(lane_numbers(), int_splat(lanes)), value, neutral(kind)));
                    if (is_out && kind != SUM) store_maximum(dst, at + i, value, sign_flip, lanes);
                    if (is_out && kind == ARGMAX) {
                        ivec taps = load_ints(tile.taps + place + i);
                        mask is_lowest = equal(value, neutral(kind)) & int_less(lane_numbers(), int_splat(lanes));
                        if (BO_RARELY(any(is_lowest)))
                            taps = int_select(is_lowest, first_inputs(t, p[0].first + d, p[1].first + h, run * length + i), taps);
                        store_taps(job->taps, job->tap_bytes, at + i, taps, lanes);
                    }
                }
        }
}

BO_INLINE void dense_tiles(const bo_pool *job, const reduction kind, int64_t begin, int64_t end, real *scratch)
{
    dense_tile t = {.job = job};
    const int64_t capacity = bo_dense_elements(job);
    /* Vectors run past the ends of results, where stale subnormals would slow the arithmetic. */
    memset(scratch, 0, (size_t)job->scratch_bytes);
    for (int i = 0; i < BO_DENSE_BUFFERS; i++)
        t.buffers[i] = (buffer){scratch + i * capacity, kind == ARGMAX ? (lane_int *)scratch + (BO_DENSE_BUFFERS + i) * capacity : NULL};
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        place_tile(&t, &box);
        const buffer tile = t.buffers[0];
        for (int64_t at = 0, size = t.size; at < size; at += LANES) write_buffer(kind, tile, at, (partial){neutral(kind), int_splat(0)});
        transfer(&t, kind, false);
        /* The last axis goes first, so that ties resolve in C order. */
        for (int64_t i = 2, count = t.size, tap_weight = 1; i >= 0; tap_weight *= job->axes[i--].kernel) {
            slider s = {job->axes[i].kernel, job->axes[i].dilation * t.pitch[i], tap_weight};
            count -= (s.taps - 1) * s.unit;
            slide(kind, t.buffers, s, count);
        }
        transfer(&t, kind, true);
    }
}

BO_NOINLINE void pool_dense(const bo_pool *job, int64_t begin, int64_t end, void *scratch)
{
    if (job->op == BO_MAX) dense_tiles(job, MAX, begin, end, scratch);
    else if (job->op == BO_ARGMAX) dense_tiles(job, ARGMAX, begin, end, scratch);
    else if (IS_FLOAT) dense_tiles(job, SUM, begin, end, scratch);
}

#endif
