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
    t->channel = box->begin[BO_INNER];
    t->size = t->channels = box->end[BO_INNER] - t->channel;
    for (int i = 2; i >= 0; i--) {
        const bo_axis *axis = &job->axes[i];
        int64_t first = box->begin[BO_DEPTH + i], count = box->end[BO_DEPTH + i] - first;
        int64_t extent = dense_extent(job, i, count), step = backward ? axis->stride : 1;
        int64_t origin =
            backward ? first + axis->before - window_extent(axis) + 1 : window_start(axis, first);
        int64_t begin = bo_ceil_div(bo_max(0, origin), step);
        int64_t end = bo_min(job->src_shape[BO_DEPTH + i], bo_ceil_div(bo_max(0, origin + extent), step));
        t->sources[i] = (placement){begin, bo_max(0, end - begin), begin * step - origin, step};
        t->results[i] = (placement){first, count, 0, backward ? 1 : axis->stride};
        t->pitch[i] = t->size;
        t->size *= extent;
    }
}

/* The last axis's factor of each window's divisor, for `channels` lanes a position. */
BO_NOINLINE void list_divisors(const dense_tile *t, const placement *columns, real *divisors)
{
    for (int64_t i = 0; i < columns->count; i++) {
        vec divisor =
            splat((real)window_divisor(&t->job->axes[2], columns->first + i, t->job->counts_padding));
        for (int64_t channel = 0; channel < t->channels; channel += LANES)
            store_reals(divisors + i * t->channels + channel, divisor);
    }
}

BO_NOINLINE real row_divisor(const bo_pool *job, int64_t depth, int64_t height)
{
    return (real)(window_divisor(&job->axes[0], depth, job->counts_padding) *
                  window_divisor(&job->axes[1], height, job->counts_padding));
}

/* A window whose maximum is the lowest value may have picked padding. Its first input is right. */
BO_NOINLINE ivec first_inputs(const dense_tile *t, int64_t depth, int64_t height, int64_t element_in_row)
{
    const bo_axis *axes = t->job->axes;
    int64_t row_tap =
        (window_of(&axes[0], depth).skipped * axes[1].kernel + window_of(&axes[1], height).skipped) *
        axes[2].kernel;
    lane_int taps[LANES];
    for (int lane = 0; lane < LANES; lane++)
        taps[lane] = (lane_int)(row_tap + window_of(&axes[2], t->results[2].first +
                                                                  bo_div(element_in_row + lane, t->channels))
                                              .skipped);
    return load_ints(taps);
}

/* What a transfer needs for one row, where the compiler can see that no store changes it. */
typedef struct {
    const element *src;
    element *dst;
    void *taps;
    buffer tile;
    int64_t src_size, ahead, depth, height;
    uint64_t sign_flip;
    int tap_bytes;
    const real *divisors; /* if they vary along the row */
    real exact_inverse;
    vec divisor;
} mover;

/* Moves `lanes` elements between `at` in an array and `place` in the buffer, at `column` of a row. */
BO_INLINE void move_vector(const dense_tile *t, const mover *m, const reduction kind, const bool is_out,
                           const bool divides, int64_t at, int64_t place, int64_t column, int64_t lanes)
{
    const mask is_inside = int_less(lane_numbers(), int_splat(lanes));
    bo_prefetch_far(is_out ? m->dst + at : m->src + at, m->ahead);
    vec value = is_out ? load_reals(m->tile.values + place)
                       : reorder(lanes == LANES || at + LANES <= m->src_size ? load(m->src + at, LANES)
                                                                             : load(m->src + at, lanes),
                                 m->sign_flip);
#if IS_FLOAT
    if (divides)
        value = divide(value, m->divisors ? m->divisor * load_reals(m->divisors + column) : m->divisor,
                       m->exact_inverse);
    if (is_out && kind == SUM) store(m->dst + at, value, lanes);
#else
    (void)divides;
#endif
    /* Lanes past a run are padding, or belong to a run that is still to come. */
    if (!is_out)
        store_reals(m->tile.values + place, lanes == LANES ? value : choose(is_inside, value, neutral(kind)));
    if (is_out && kind != SUM) store_maximum(m->dst, at, value, m->sign_flip, lanes);
    if (is_out && kind == ARGMAX) {
        ivec taps = load_ints(m->tile.taps + place);
        const mask is_lowest = equal(value, neutral(kind)) & is_inside;
        if (BO_RARELY(any(is_lowest)))
            taps = int_select(is_lowest, first_inputs(t, m->depth, m->height, column), taps);
        store_taps(m->taps, m->tap_bytes, at, taps, lanes);
    }
}

/* Copies the sources in, or the results out. The side that holds windows' outputs `divides`. */
BO_INLINE void transfer(const dense_tile *t, const reduction kind, const bool is_out, const bool divides)
{
    const bo_pool *job = t->job;
    const placement *p = is_out ? t->results : t->sources;
    const int64_t *pitch = is_out ? job->dst_pitch : job->src_pitch;
    const bool is_one_run = p[2].step == 1 && t->channels == job->inner;
    const int64_t row_length = t->channels * p[2].count, length = is_one_run ? row_length : t->channels;
    const int64_t whole = length / LANES * LANES, array_step = job->inner,
                  buffer_step = p[2].step * t->channels;
    const int64_t array_pitch = pitch[BO_HEIGHT], buffer_pitch = p[1].step * t->pitch[1],
                  end = p[1].first + p[1].count;
    const int64_t ahead = t->channels < job->inner        ? t->channels
                          : is_one_run && p[1].count == 1 ? length
                                                          : job->tile[BO_HEIGHT] * array_pitch;
    mover m = {
        .src = job->src,
        .dst = job->dst,
        .taps = job->taps,
        .tile = t->buffers[0],
        .src_size = job->src_size,
        .ahead = ahead * ELEMENT_BYTES,
        .sign_flip = job->sign_flip,
        .tap_bytes = job->tap_bytes,
        .divisors = divides && job->divisor == 0 ? t->buffers[2].values : NULL,
        .exact_inverse = (real)job->exact_inverse,
        .divisor = splat((real)job->divisor),
    };
    if (m.divisors) list_divisors(t, &p[2], t->buffers[2].values);
    for (int64_t d = 0; d < p[0].count; d++) {
        m.depth = p[0].first + d;
        int64_t row_at = offset_of(pitch, t->outer, m.depth, p[1].first, p[2].first) + t->channel;
        int64_t row_place =
            (p[0].place + d * p[0].step) * t->pitch[0] + p[1].place * t->pitch[1] + p[2].place * t->channels;
        for (m.height = p[1].first; m.height < end;
             m.height++, row_at += array_pitch, row_place += buffer_pitch) {
            if (m.divisors) m.divisor = splat(row_divisor(job, m.depth, m.height));
            for (int64_t column = 0, at = row_at, place = row_place; column < row_length;
                 column += length, at += array_step, place += buffer_step) {
                for (int64_t i = 0; i < whole; i += LANES)
                    move_vector(t, &m, kind, is_out, divides, at + i, place + i, column + i, LANES);
                if (whole < length)
                    move_vector(t, &m, kind, is_out, divides, at + whole, place + whole, column + whole,
                                length % LANES);
            }
        }
    }
}

BO_INLINE void pool_tile(dense_tile *t, const reduction kind)
{
    const bo_pool *job = t->job;
    const buffer tile = t->buffers[0];
    for (int64_t at = 0, size = t->size; at < size; at += BO_DENSE_VECTORS * LANES) {
        BO_UNROLL
        for (int i = 0; i < BO_DENSE_VECTORS; i++)
            write_buffer(kind, tile, at + i * LANES, (partial){neutral(kind), int_splat(0)});
    }
    const bool backward = kind == SUM && bo_is_backward(job);
    if (backward) transfer(t, kind, false, true);
    else transfer(t, kind, false, false);
    /* Outer axes shorten the buffer most, but ties resolve in C order only if the last goes first. */
    for (int64_t done = 0, count = t->size, tap_weight = 1; done < 3; done++) {
        const int64_t i = kind == ARGMAX ? 2 - done : done;
        const slider s = {job->axes[i].kernel, job->axes[i].dilation * t->pitch[i], tap_weight};
        count -= (s.taps - 1) * s.unit;
        tap_weight *= s.taps;
        if (s.taps > 1) slide(kind, t->buffers, s, count);
    }
    if (kind == SUM && !backward) transfer(t, kind, true, true);
    else transfer(t, kind, true, false);
}

BO_INLINE void dense_tiles(const bo_pool *job, const reduction kind, int64_t begin, int64_t end,
                           real *scratch)
{
    dense_tile t = {.job = job};
    const int64_t capacity = bo_dense_elements(job);
    /* Vectors run past the ends of results, where stale subnormals would slow the arithmetic. */
    memset(scratch, 0, (size_t)job->scratch_bytes);
    for (int i = 0; i < BO_DENSE_BUFFERS; i++)
        t.buffers[i] =
            (buffer){scratch + i * capacity,
                     kind == ARGMAX ? (lane_int *)scratch + (BO_DENSE_BUFFERS + i) * capacity : NULL};
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        place_tile(&t, &box);
        for (t.outer = box.begin[BO_OUTER]; t.outer < box.end[BO_OUTER]; t.outer++) pool_tile(&t, kind);
    }
}

BO_NOINLINE void pool_dense(const bo_pool *job, int64_t begin, int64_t end, void *scratch)
{
    if (job->op == BO_MAX) dense_tiles(job, MAX, begin, end, scratch);
    else if (job->op == BO_ARGMAX) dense_tiles(job, ARGMAX, begin, end, scratch);
    else if (IS_FLOAT) dense_tiles(job, SUM, begin, end, scratch);
}

#endif
