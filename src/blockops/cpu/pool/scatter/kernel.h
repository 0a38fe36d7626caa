/* The gradient of large windows' extrema. One addition an output beats comparing every tap in vectors.
   A tile is a contiguous part of dst, and takes only the additions that fall inside it. */
#ifndef BO_POOL_SCATTER_KERNEL_H
#define BO_POOL_SCATTER_KERNEL_H

#include "pool/argmax.h"
#include "pool/scatter/limits.h"
#include "pool/scatter/sums.h"

enum { RUNS = BO_SCATTER_IMAGES };

typedef struct {
    const bo_plan *plan;
    argmax_decoder decoder;
    const element *src;
    element *dst;
    void *sums; /* NULL if no windows overlap, so that there is nothing to add */
    uint64_t size;
    lane_uint row_inverse;             /* 2**16 over the taps of a row */
    int64_t lanes, src_step, dst_step; /* the channels, or if there is only one, the images */
} scatter_tile;

/* Adds RUNS vectors of outputs, whose first `lanes` go near `start` + `lane_starts`. Vector code finds the
   places. What falls outside the tile adds zero to its first element. */
BO_INLINE void scatter_runs(const scatter_tile *t, int64_t at, int64_t src_step, int64_t start,
                            int64_t dst_step, uvec lane_starts, int64_t lanes)
{
    lane_int places[RUNS][LANES];
    real terms[RUNS][LANES], *const sums = t->sums;
    const uint32_t row_taps = t->decoder.row_taps;
    const lane_uint across = (lane_uint)t->decoder.steps[2],
                    down = (lane_uint)t->decoder.steps[1] - row_taps * across;
    BO_UNROLL
    for (int run = 0; run < RUNS; run++, at += src_step, start += dst_step) {
        const uvec taps =
            (uvec)widen_lanes(load_low((const uint8_t *)t->decoder.argmax + at, LANES), 1, REAL_BYTES);
        const uvec to = lane_starts + (lane_uint)start + taps * across + (taps * t->row_inverse >> 16) * down;
        const mask is_inside =
            int_less(int_splat(-1), (ivec)to) & int_less((ivec)to, int_splat((int64_t)t->size));
        store_ints(places[run], (ivec)zero_unless(is_inside, (vec)to));
        store_reals(terms[run], zero_unless(is_inside, load(t->src + at, LANES)));
    }
    for (int64_t lane = 0; lane < lanes; lane++) {
        BO_UNROLL
        for (int run = 0; run < RUNS; run++) sums[places[run][lane]] += terms[run][lane];
    }
}

/* Does as many of a row's lanes as make whole runs, and returns how many. A run lies across channels, or if
   there is only one, along the row. */
static int64_t scatter_in_runs(const scatter_tile *t, int64_t at, bo_reach columns, int64_t row_start,
                               int64_t src_size)
{
    const bo_plan *plan = t->plan;
    const bo_axis *axis = &plan->axes[2];
    const int64_t inner = plan->inner, start = row_start + window_start(axis, columns.first) * inner;
    int64_t done = 0;
    if (inner > 1) {
        done = t->lanes & -(RUNS * LANES);
        for (int64_t column = 0; column < columns.count; column++)
            for (int64_t lane = 0; lane < done; lane += RUNS * LANES)
                scatter_runs(t, at + column * plan->src_pitch[BO_WIDTH] + lane, LANES,
                             start + column * axis->stride * inner + lane, LANES, (uvec)lane_numbers(),
                             LANES);
        return done;
    }
    for (;
         done + RUNS <= t->lanes && at + (done + RUNS - 1) * t->src_step + columns.count + LANES <= src_size;
         done += RUNS)
        for (int64_t column = 0; column < columns.count; column += LANES)
            scatter_runs(t, at + done * t->src_step + column, t->src_step,
                         start + done * t->dst_step + column * axis->stride, t->dst_step,
                         (uvec)lane_numbers() * (lane_uint)axis->stride,
                         bo_min(LANES, columns.count - column));
    return done;
}

/* Adds one row of outputs, from lane `first` on. `row_start` is the offset in the tile of its input row's
   column 0. Neighbouring columns add to one place, each waiting for the last, so the lanes go innermost. */
BO_INLINE void scatter_row(const scatter_tile *t, const int argmax_bytes, const bool is_long, int64_t at,
                           bo_reach columns, int64_t row_start, int64_t first)
{
    const bo_plan *plan = t->plan;
    const bo_axis axis = plan->axes[2];
    const int64_t inner = plan->inner, lanes = t->lanes - first, src_step = t->src_step,
                  dst_step = t->dst_step;
    const int64_t src_pitch = plan->src_pitch[BO_WIDTH];
    const element *src = t->src;
    element *const dst = t->dst;
    void *const sums = t->sums;
    const uint64_t size = t->size;
    for (int64_t column = columns.first; column < columns.first + columns.count; column++, at += src_pitch) {
        int64_t from = at + first * src_step,
                start = row_start + first * dst_step + window_start(&axis, column) * inner, left = lanes;
        do {
            const uint64_t to = (uint64_t)start + winner_offset(&t->decoder, argmax_bytes, from);
            if (to < size && !sums) dst[to] = plus_zero(src[from]);
            else if (to < size) add_to_sum(sums, is_long, to, value_at(src + from));
            from += src_step;
            start += dst_step;
        } while (--left);
    }
}

static void scatter(const bo_pass *pass, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    scatter_tile t = {.plan = plan, .src = pass->src};
    const int64_t *pitch = plan->dst_pitch;
    const bool overlaps = plan->most_taps[0] > 1 || plan->most_taps[1] > 1 || plan->most_taps[2] > 1;
    const bool is_long = ELEMENT_BYTES < 8 && scatters_long_sums(plan);
    const bool is_widened = overlaps && ELEMENT_BYTES < sum_bytes(is_long);
    const bool has_runs =
        REAL_BYTES == 4 && overlaps && !is_long && plan->argmax_bytes == 1 && plan->axes[0].kernel == 1 &&
        !plan->axes[2].adaptive && pitch[BO_OUTER] < BO_SCATTER_MOST_REACH &&
        (double)window_extent(&plan->axes[1]) * (double)pitch[BO_HEIGHT] < BO_SCATTER_MOST_REACH &&
        (double)(window_extent(&plan->axes[2]) + plan->axes[2].stride * LANES) * (double)plan->inner <
            BO_SCATTER_MOST_REACH;
    t.row_inverse = (lane_uint)bo_ceil_div(1 << 16, plan->axes[2].kernel);
    start_decoder(&t.decoder, plan->axes, pass->extras, plan->argmax_bytes, pitch + BO_DEPTH);
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        int64_t first = 0, size = 1;
        for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
            first += box.begin[dim] * pitch[dim];
            size *= box.end[dim] - box.begin[dim];
        }
        element *dst = t.dst = (element *)pass->dst + first;
        t.sums = !overlaps ? NULL : is_widened ? scratch : dst;
        t.size = (uint64_t)size;
        memset(is_widened ? scratch : dst, 0,
               (size_t)size * (is_widened ? sum_bytes(is_long) : ELEMENT_BYTES));
        bo_reach near[3];
        for (int i = 0; i < 3; i++)
            near[i] = windows_over(&plan->axes[i], box.begin[BO_DEPTH + i], box.end[BO_DEPTH + i] - 1);
        const int64_t channel = box.begin[BO_INNER];
        const int lane_axis = plan->inner > 1 ? BO_INNER : BO_OUTER;
        const int64_t images = box.end[BO_OUTER] - box.begin[BO_OUTER];
        const int64_t images_at_once = plan->inner > 1 ? 1 : images;
        t.lanes = plan->inner > 1 ? box.end[BO_INNER] - channel : images;
        t.src_step = plan->src_pitch[lane_axis];
        t.dst_step = pitch[lane_axis];
        for (int64_t d = near[0].first; d < near[0].first + near[0].count; d++)
            for (int64_t h = near[1].first; near[2].count && h < near[1].first + near[1].count; h++)
                for (int64_t outer = box.begin[BO_OUTER]; outer < box.end[BO_OUTER];
                     outer += images_at_once) {
                    int64_t at = offset_of(plan->src_pitch, outer, d, h, near[2].first) + channel;
                    int64_t row_start = offset_of(pitch, outer, window_start(&plan->axes[0], d),
                                                  window_start(&plan->axes[1], h), 0) +
                                        channel - first;
                    const int64_t done =
                        has_runs ? scatter_in_runs(&t, at, near[2], row_start, pass->src_size) : 0;
                    if (done == t.lanes) continue;
                    if (is_long) scatter_row(&t, plan->argmax_bytes, true, at, near[2], row_start, done);
                    else if (plan->argmax_bytes == 1) scatter_row(&t, 1, false, at, near[2], row_start, done);
                    else scatter_row(&t, plan->argmax_bytes, false, at, near[2], row_start, done);
                }
        if (is_widened) store_sums(dst, t.sums, is_long, size);
    }
}

#endif
