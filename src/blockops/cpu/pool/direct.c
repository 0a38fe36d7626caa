/* Turns tiles into sweeps. Nothing here depends on the dtype or the instruction set. */
#include "direct.h"
#include "geometry.h"

enum { NEAR_BYTES = 1 << 10, FAR_BYTES = 64 << 10 };

static bool is_whole(const bo_list *list, const bo_pool *job)
{
    return list->end - list->begin == job->dst_shape[BO_DEPTH + list->axis];
}

/* Each read prefetches its counterpart some rows of results on, or else further along its row. */
static int64_t prefetch_distance(const bo_pool *job)
{
    const int64_t near = 2 * NEAR_BYTES / job->itemsize;
    if (job->most_taps[2] * job->inner * job->itemsize > FAR_BYTES && job->inner > near / 2) return near / 8;
    int64_t step = job->src_pitch[BO_HEIGHT] * (bo_is_backward(job) ? 1 : job->most_taps[1]);
    return job->most_taps[1] == 1 || step * job->itemsize > FAR_BYTES ? near : bo_round_up(near, step);
}

static void sweep_lists(const bo_pool *job, bo_sweeper sweeper, bo_sweep *sweep, const bo_box *box, const bo_list *depths)
{
    const bo_list *rows = sweep->rows, *columns = sweep->columns;
    const int64_t *pitch = job->dst_pitch, outer = box->begin[BO_OUTER], channel = box->begin[BO_INNER];
    const int64_t anywhere = INT64_MAX / 2;
    sweep->images = box->end[BO_OUTER] - outer;
    sweep->channels = box->end[BO_INNER] - channel;
    sweep->row_room = sweep->channels < job->inner ? 0
                      : is_whole(columns, job)     ? anywhere
                                                   : (columns->end - columns->begin) * job->inner;
    const int64_t plane = (rows->end - rows->begin) * pitch[BO_HEIGHT];
    sweep->plane_room = plane == pitch[BO_OUTER] ? anywhere : plane;
    sweep->end = box->end[BO_OUTER] * pitch[BO_OUTER];
    for (const bo_item *depth = depths->items; depth < depths->items + depths->count; depth++) {
        sweep->depth = depth;
        sweep->src = outer * job->src_pitch[BO_OUTER] + depths->src + depth->src + rows->src + columns->src + channel;
        sweep->dst = outer * pitch[BO_OUTER] + depths->dst + depth->dst + rows->dst + columns->dst + channel;
        sweeper.run(job, sweep);
    }
}

void bo_pool_direct(const bo_pool *job, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch)
{
    bo_list lists[3], *depths = &lists[0], *rows = &lists[1], *columns = &lists[2];
    bo_sweep sweep = {.rows = rows, .columns = columns, .ahead = prefetch_distance(job)};
    for (int axis = 0; axis < 3; axis++) {
        scratch = bo_start_list(&lists[axis], job, axis, sweeper.lanes, sweeper.can_permute, scratch);
        sweep.steps[axis] = lists[axis].tap_step * job->src_pitch[BO_DEPTH + axis];
    }
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        for (int64_t w = box.begin[BO_WIDTH]; w < box.end[BO_WIDTH]; w = columns->end) {
            bo_fill_list(columns, job, w, box.end[BO_WIDTH]);
            for (int64_t h = box.begin[BO_HEIGHT]; h < box.end[BO_HEIGHT]; h = rows->end) {
                bo_fill_list(rows, job, h, box.end[BO_HEIGHT]);
                for (int64_t d = box.begin[BO_DEPTH]; d < box.end[BO_DEPTH]; d = depths->end) {
                    bo_fill_list(depths, job, d, box.end[BO_DEPTH]);
                    sweep_lists(job, sweeper, &sweep, &box, depths);
                }
            }
        }
    }
}
