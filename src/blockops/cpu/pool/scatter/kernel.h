/* The loops of the scatter. An argmax may have been edited, so each place is checked. */
#ifndef BO_POOL_SCATTER_KERNEL_H
#define BO_POOL_SCATTER_KERNEL_H

#include "pool/scatter/scatter.h"
#include "pool/scatter/sums.h"

/* A patch of the sources. Its size decides the order of the sums, so it is the same on every target. */
enum { PATCH_ROWS = 16, PATCH_ITEMS = 128 };

/* Goes down each column of a patch, and adds in registers while the winner stays the same. Then it adds each
   sum that has ended to its place. */
BO_INLINE void scatter_patch(const bo_scattering *job, const int argmax_bytes, const bool sums_doubles,
                             int64_t at, int64_t rows, int64_t items, const int32_t *starts, int64_t place)
{
    const bo_plan *plan = job->plan;
    const bo_axis *axis = &plan->axes[job->run_axis];
    const int64_t pitch = plan->src_pitch[BO_DEPTH + job->run_axis],
                  down = axis->stride * plan->dst_pitch[BO_DEPTH + job->run_axis];
    const int64_t shift = axis->stride * (job->run_axis < 1 ? plan->axes[1].kernel : 1) *
                          (job->run_axis < 2 ? plan->axes[2].kernel : 1);
    const element *src = (const element *)job->src;
    const char *argmax = job->decoder.argmax;
    /* Rows are a power of two apart here, so that the number of a bit tells its row and column. */
    const int row_bits = 64 - __builtin_clzll((uint64_t)bo_max(items, LANES) - 1);
    real sums[PATCH_ROWS * PATCH_ITEMS];
    uint64_t ends[PATCH_ROWS * PATCH_ITEMS / 64] = {0};
    for (int64_t column = 0; column < items; column += LANES) {
        const int64_t count = bo_min(LANES, items - column);
        const int64_t lanes = at + (rows - 1) * pitch + column + LANES <= job->src_end ? LANES : count;
        const uint64_t live = (UINT64_C(1) << count) - 1;
        int64_t from = at + column;
        uint64_t bit = (uint64_t)column;
        vec sum = load(src + from, lanes);
        ivec winner = (ivec)widen_lanes(load_lanes(argmax + from * argmax_bytes, lanes, argmax_bytes),
                                        argmax_bytes, REAL_BYTES);
        for (int64_t row = 1; row < rows; row++, bit += 1u << row_bits) {
            from += pitch;
            const ivec next = (ivec)widen_lanes(load_lanes(argmax + from * argmax_bytes, lanes, argmax_bytes),
                                                argmax_bytes, REAL_BYTES);
            const mask goes_on = int_equal(winner, wrapping_add(next, int_splat(shift)));
            store_reals(sums + bit, sum);
            ends[bit / 64] |= (~mask_bits(goes_on) & live) << bit % 64;
            sum = zero_unless(goes_on, sum) + load(src + from, lanes);
            winner = next;
        }
        store_reals(sums + bit, sum);
        ends[bit / 64] |= live << bit % 64;
    }
    void *const totals = job->sums;
    const uint64_t size = (uint64_t)job->size, last_column = (UINT64_C(1) << row_bits) - 1;
    for (int64_t word = 0; word * 64 < rows << row_bits; word++)
        for (uint64_t left = ends[word]; left; left &= left - 1) {
            const int64_t bit = word * 64 + __builtin_ctzll(left), row = bit >> row_bits,
                          column = bit & last_column;
            const uint64_t to = (uint64_t)(place + row * down + starts[column]) +
                                winner_offset(&job->decoder, argmax_bytes, at + row * pitch + column);
            if (to < size) add_to_sum(totals, sums_doubles, to, sums[bit]);
        }
}

BO_INLINE void scatter_runs(const bo_scattering *job, const int argmax_bytes, const bool sums_doubles)
{
    const bo_plan *plan = job->plan;
    const int dim = BO_DEPTH + job->run_axis;
    const int64_t slice = bo_count(BO_INNER - dim, plan->src_shape + dim + 1);
    for (int64_t image = job->sources.begin[BO_OUTER]; image < job->sources.end[BO_OUTER]; image++)
        for (int64_t row = job->sources.begin[dim], rows; row < job->sources.end[dim]; row += rows) {
            /* Patches lie on a grid over the whole image, wherever the tile starts. */
            rows = bo_min(PATCH_ROWS - row % PATCH_ROWS, job->sources.end[dim] - row);
            const int64_t at = image * plan->src_pitch[BO_OUTER] + row * plan->src_pitch[dim];
            const int64_t place = image * plan->dst_pitch[BO_OUTER] +
                                  window_start(&plan->axes[job->run_axis], row) * plan->dst_pitch[dim] -
                                  job->first;
            for (int64_t first = 0; first < slice; first += PATCH_ITEMS)
                scatter_patch(job, argmax_bytes, sums_doubles, at + first, rows,
                              bo_min(PATCH_ITEMS, slice - first), job->starts + first, place);
        }
}

/* One row of sources. Neighbouring columns often add to one place, and would wait for one another, so the
   channels go innermost, or if there is only one, the images. */
BO_INLINE void scatter_row(const bo_scattering *job, const int argmax_bytes, const bool sums_doubles,
                           int64_t at, int64_t place, int lane_dim)
{
    const bo_plan *plan = job->plan;
    const bo_axis axis = plan->axes[2];
    const int64_t lanes = box_length(&job->sources, lane_dim), src_step = plan->src_pitch[lane_dim],
                  dst_step = plan->dst_pitch[lane_dim];
    const int64_t src_pitch = plan->src_pitch[BO_WIDTH], dst_pitch = plan->inner,
                  end = job->sources.end[BO_WIDTH];
    const element *src = (const element *)job->src;
    element *const dst = (element *)job->dst;
    void *const sums = job->sums;
    const uint64_t size = (uint64_t)job->size;
    for (int64_t column = job->sources.begin[BO_WIDTH]; column < end; column++) {
        int64_t from = at + column * src_pitch, start = place + window_start(&axis, column) * dst_pitch,
                left = lanes;
        do {
            const uint64_t to = (uint64_t)start + winner_offset(&job->decoder, argmax_bytes, from);
            if (to < size && !sums) dst[to] = plus_zero(src[from]);
            else if (to < size) add_to_sum(sums, sums_doubles, to, value_at(src + from));
            from += src_step;
            start += dst_step;
        } while (--left);
    }
}

BO_INLINE void scatter_singly(const bo_scattering *job, const int argmax_bytes, const bool sums_doubles)
{
    const bo_plan *plan = job->plan;
    const bo_box *box = &job->sources;
    const int lane_dim = plan->inner > 1 ? BO_INNER : BO_OUTER;
    for (int64_t image = box->begin[BO_OUTER]; image < box->end[BO_OUTER];
         image += lane_dim == BO_OUTER ? box_length(box, BO_OUTER) : 1)
        for (int64_t d = box->begin[BO_DEPTH]; d < box->end[BO_DEPTH]; d++)
            for (int64_t h = box->begin[BO_HEIGHT]; h < box->end[BO_HEIGHT]; h++) {
                const int64_t source[] = {image, d, h, 0, box->begin[BO_INNER]};
                const int64_t start[] = {image, window_start(&plan->axes[0], d),
                                         window_start(&plan->axes[1], h), 0, box->begin[BO_INNER]};
                scatter_row(job, argmax_bytes, sums_doubles, offset_at(plan->src_pitch, source),
                            offset_at(plan->dst_pitch, start) - job->first, lane_dim);
            }
}

static void scatter(const bo_scattering *job)
{
    const int argmax_bytes = job->plan->arithmetic.argmax_bytes;
    const bool is_usual = argmax_bytes == 1 && !job->sums_doubles;
    if (job->starts && is_usual) scatter_runs(job, 1, false);
    else if (job->starts && argmax_bytes == 2) scatter_runs(job, 2, job->sums_doubles);
    else if (is_usual) scatter_singly(job, 1, false);
    else scatter_singly(job, argmax_bytes, job->sums_doubles);
    if (job->sums && job->sums != job->dst)
        store_sums((element *)job->dst, job->sums, job->sums_doubles, job->size);
}

#endif
