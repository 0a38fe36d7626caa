/* The fold's loops over a tile. A last vector that would be partial steps back, and repeats some results.
   Where there are fewer channels than lanes, a vector runs over into results that are still to come. */
#ifndef BO_POOL_FOLD_KERNEL_H
#define BO_POOL_FOLD_KERNEL_H

#include "pool/fold/taps.h"

/* One run of windows in one line. */
typedef struct {
    source source;
    sink sink;
    bo_line line;
    tap_row across;
    int64_t from, from_step, to, to_step, count, channels;
} fold_job;

/* The vectors lie `src_gap` and `dst_gap` apart, and their channels `lane_gap`. */
BO_INLINE void fold_vectors(const reducer *r, const int width, context *c, const fold_job *job, int64_t from,
                            int64_t src_gap, int64_t to, int64_t dst_gap, int64_t lanes, state all[])
{
    const loop_kind elements = {r, width, false}, states = {r, width, true};
    int64_t offsets[BO_MOST_ABREAST];
    vec inputs[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(elements, i)
    offsets[i] = i * src_gap,
    inputs[i] = load_input(r, c, to + i * dst_gap, lanes);
    if (BO_RARELY(job->across.count == 0)) {
        FOR_EACH_VECTOR(elements, i) all[i] = r->identity();
    } else if (r->traits.is_separable && job->source.word) {
        fold_windows(states, c, &job->source, &job->line, &job->across, from, offsets, lanes, inputs, all);
    } else {
        fold_windows(elements, c, &job->source, &job->line, &job->across, from, offsets, lanes, inputs, all);
    }
}

/* Takes the first `count` windows and `channels` channels, with vectors abreast along one or the other. */
BO_INLINE void fold_abreast(const reducer *r, context *c, const fold_job *job, int64_t count,
                            int64_t channels, bool along_channels)
{
    const loop_kind kind = {r, abreast(r), false};
    const int64_t lanes = lanes_of(r), windows = along_channels ? 1 : kind.width,
                  span = along_channels ? kind.width * lanes : lanes;
    const int64_t src_gap = along_channels ? lanes : job->from_step,
                  dst_gap = along_channels ? lanes : job->to_step, last_lane = bo_max(0, channels - span);
    for (int64_t next = 0; next < count; next += windows) {
        const int64_t window = bo_min(next, count - windows), from = job->from + window * job->from_step,
                      to = job->to + window * job->to_step;
        for (int64_t next_lane = 0; next_lane < channels; next_lane += span) {
            const int64_t lane = bo_min(next_lane, last_lane);
            state all[BO_MOST_ABREAST];
            fold_vectors(r, kind.width, c, job, from + lane, src_gap, to + lane, dst_gap, lanes, all);
            if (r->traits.is_separable && job->sink.word) {
                FOR_EACH_VECTOR(kind, i)
                emit(r, c, &job->sink, true, to + lane + i * dst_gap, 0, all[i], lanes);
            } else {
                FOR_EACH_VECTOR(kind, i)
                emit(r, c, &job->sink, false, to + lane + i * dst_gap, lane + along_channels * i * lanes,
                     all[i], lanes);
            }
        }
    }
}

/* Takes the rest, one vector at a time. Only the first `roomy` windows may have whole vectors. */
BO_INLINE void fold_singly(const reducer *r, context *c, const fold_job *job, int64_t first_window,
                           int64_t first_lane, int64_t roomy)
{
    const int64_t whole = lanes_of(r), last_lane = bo_max(0, job->channels - whole);
    for (int64_t window = first_window; window < job->count; window++)
        for (int64_t next_lane = first_lane; next_lane < job->channels; next_lane += whole) {
            const int64_t lane = bo_min(next_lane, last_lane), to = job->to + window * job->to_step + lane;
            const int64_t lanes = BO_RARELY(window >= roomy) ? job->channels : whole;
            state all;
            fold_vectors(r, 1, c, job, job->from + window * job->from_step + lane, 0, to, 0, lanes, &all);
            emit(r, c, &job->sink, r->traits.is_separable && job->sink.word, to, lane, all, lanes);
        }
}

/* For adjacent results of few channels that have the same taps, as in the gradient of a global mean. */
BO_INLINE void fold_once(const reducer *r, context *c, const fold_job *job, bool is_roomy)
{
    const int64_t channels = job->channels, step = bo_div(LANES, channels) * channels,
                  end = job->to + job->count * channels;
    ivec channel = lane_numbers();
    for (int64_t i = channels; channels > 1 && i < LANES; i += channels)
        channel -= int_select(int_less(lane_numbers(), int_splat(i)), int_splat(0), int_splat(channels));
    state all;
    fold_vectors(r, 1, c, job, job->from, 0, job->to, 0, is_roomy ? LANES : channels, &all);
    FOR_EACH_WORD(r, w) all.word[w] = channels == 1 ? splat(all.word[w][0]) : shuffle(all.word[w], channel);
    int64_t to = job->to;
    for (; to + LANES <= end; to += step) emit(r, c, &job->sink, job->sink.word, to, 0, all, LANES);
    if (to == end) return;
    const bool steps_back = channels == 1 && job->count >= LANES;
    emit(r, c, &job->sink, job->sink.word, steps_back ? end - LANES : to, 0, all,
         steps_back ? LANES : end - to);
}

/* Whole vectors may be read before `src_end` and written before `dst_end`. */
BO_INLINE void fold_run(const reducer *r, const bool repeats, context *c, fold_job *job, int64_t src_end,
                        int64_t dst_end)
{
    const int64_t lanes = lanes_of(r), width = abreast(r);
    /* Windows that lie one position apart are one window of many channels. */
    if (job->from_step == job->channels && job->to_step == job->channels && !job->sink.sizes.lane_divisors)
        job->channels *= job->count, job->count = 1;
    int64_t roomy = job->count, done_windows = 0, done_lanes = 0;
    if (job->channels < lanes) {
        if (job->across.count)
            src_end -=
                job->line.rows[job->line.row_count - 1].offset + (job->across.count - 1) * job->across.step;
        if (repeats && job->from_step == 0 && job->to_step == job->channels && job->count > 1) {
            fold_once(r, c, job, job->from + lanes <= src_end);
            return;
        }
        if (job->to + lanes > dst_end) roomy = 0;
        while (roomy && (job->from + (roomy - 1) * job->from_step + lanes > src_end ||
                         job->to + (roomy - 1) * job->to_step + lanes > dst_end))
            roomy--;
    }
    /* A remainder of one is not worth stepping back for. */
    const int64_t vectors = (uint64_t)(job->channels + lanes - 1) / lanes;
    const bool along_channels =
        job->channels >= width * lanes && (vectors % width == 0 || vectors > 4 * width || roomy < 4 * width);
    if (width > 1 && (along_channels || roomy >= width)) {
        const int64_t count = along_channels ? job->count : roomy - (roomy % width == 1);
        const int64_t channels =
            along_channels && vectors % width == 1 ? (vectors - 1) * lanes : job->channels;
        fold_abreast(r, c, job, count, channels, along_channels);
        if (along_channels) done_lanes = channels;
        else done_windows = count;
    }
    if (done_lanes < job->channels) fold_singly(r, c, job, done_windows, done_lanes, roomy);
}

/* How far the results of a line lie end to end, with those of the lines after it. */
BO_INLINE int64_t adjacent_results(const bo_tile *tile, bool *is_all)
{
    int64_t size = tile->dst_shape[BO_INNER], line = 0;
    *is_all = false;
    if (!tile->windows->is_in_order) return 0;
    for (int dim = BO_WIDTH; dim >= 0; dim--) {
        if (tile->dst_shape[dim] > 1 && tile->dst_pitch[dim] != size) return line;
        size *= tile->dst_shape[dim];
        if (dim == BO_WIDTH) line = size;
    }
    *is_all = true;
    return size;
}

/* `repeats` compiles fold_once. */
BO_INLINE bool fold(const reducer *r, const bool repeats, const bo_tile *tile)
{
    context c =
        context_of(tile->arithmetic, tile->arrays[BO_DST], tile->arrays[BO_ARGMAX], tile->arrays[BO_INPUT]);
    const bo_windows *windows = tile->windows;
    const int64_t src_step = tile->src_pitch[BO_WIDTH], dst_step = tile->dst_pitch[BO_WIDTH];
    bool is_dense;
    const int64_t adjacent = adjacent_results(tile, &is_dense);
    fold_job job = {
        .source = {tile->arrays[BO_SRC], tile->arrays[BO_SAVED], tile->src_word, tile->ahead},
        .sink = {tile->dst_word, {0, 0, r->traits.divides ? tile->lane_divisors : NULL, tile->lane_inputs}},
    };
    for (int64_t image = 0; image < tile->dst_shape[BO_OUTER]; image++)
        for (const bo_line *line = tile->lines; line < tile->lines + tile->line_count; line++) {
            const int64_t src = image * tile->src_pitch[BO_OUTER] + line->src,
                          dst = image * tile->dst_pitch[BO_OUTER] + line->dst;
            job.line = *line;
            for (const bo_window_run *run = windows->runs; run < windows->runs + windows->run_count; run++) {
                job.across = (tap_row){line->row_count ? run->taps : 0,
                                       windows->tap_step * src_step,
                                       run->label,
                                       run->label_step,
                                       r->traits.labels == BO_WEIGHT ? windows->weights + run->source : NULL,
                                       windows->tap_step};
                job.from = src + run->source * src_step;
                job.from_step = run->source_step * src_step;
                job.to = dst + run->result * dst_step;
                job.to_step = run->result_step * dst_step;
                job.count = run->count;
                job.channels = tile->dst_shape[BO_INNER];
                size_windows(r, &c, &job.sink, line, run);
                fold_run(r, repeats, &c, &job, tile->src_room, is_dense ? adjacent : dst + adjacent);
            }
        }
    return !any(c.needs_fallback);
}

#endif
