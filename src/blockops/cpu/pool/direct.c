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

static bool suits(const bo_fixed_loop *loop, const bo_sweep *sweep, const bo_list *columns)
{
    const int64_t spare_rows = loop->rows - sweep->job->most_taps[1], spare_taps = loop->taps - columns->taps;
    return (loop->fetch == columns->fetch || (loop->fetch == BO_PERMUTED && columns->fetch == BO_SHUFFLED)) &&
           (spare_taps == 0 || (spare_taps == 1 && loop->fetch == BO_ADJACENT)) &&
           (!loop->rows || (loop->depths == sweep->depth->taps && (spare_rows == 0 || spare_rows == 1)));
}

static const bo_fixed_loop *loop_for(const bo_sweeper *sweeper, const bo_sweep *sweep, const bo_list *columns)
{
    const bo_pool *job = sweep->job;
    if (job->tap_bytes > 1 || sweep->depth->taps == 0 || (sweep->channels < job->inner && sweep->channels < sweeper->lanes)) return NULL;
    for (const bo_fixed_loop *loop = sweeper->loops; loop && loop->run; loop++)
        if (suits(loop, sweep, columns)) return loop;
    return NULL;
}

/* How far stores may go: to `end`, and so far from the start of their plane and of their row. */
typedef struct {
    int64_t end, plane, row;
    int64_t reach; /* from the start of an item to the end of its last whole vector */
} room;

static void run_rows(const bo_fixed_loop *loop, bo_sweep *part, const bo_item *rows, const bo_item *rows_end)
{
    part->rows = rows;
    part->rows_end = rows_end;
    if (rows < rows_end && part->columns < part->columns_end && part->images) loop->run(part);
}

/* Gives the fixed loop what it can safely overrun, and the last items of a row to `any_row`. */
static void sweep_with_care(const bo_sweeper *sweeper, const bo_fixed_loop *loop, const bo_sweep *image, room room)
{
    const bo_pool *job = image->job;
    const int64_t last_src = job->src_size - 2 * sweeper->lanes - (image->depth->taps - 1) * image->steps[0];
    const int64_t plane_limit = bo_min(room.end, image->dst + room.plane);
    bo_sweep part = *image;
    const bo_item *pending = image->rows;
    for (const bo_item *row = image->rows; row < image->rows_end; row++) {
        const int64_t src = image->src + row->src, dst = image->dst + row->dst;
        const int64_t limit = bo_min(plane_limit, dst + room.row);
        const int64_t src_room = last_src - src - bo_max(0, row->taps - 1) * image->steps[1];
        const bo_item *safe_end = loop ? image->columns_end : image->columns;
        while (safe_end > image->columns && dst + safe_end[-1].dst + room.reach > limit) safe_end--;
        for (const bo_item *item = image->columns; src_room < job->src_pitch[BO_HEIGHT] && item < safe_end; item++)
            if (item->src + item->strip->span + image->channels > src_room) safe_end = item;
        if (safe_end == image->columns_end) continue;
        run_rows(loop, &part, pending, row);
        part.columns_end = safe_end;
        run_rows(loop, &part, row, row + 1);
        part.columns_end = image->columns_end;
        sweeper->any_row(image, row, safe_end, image->columns_end, src, dst, limit);
        pending = row + 1;
    }
    run_rows(loop, &part, pending, image->rows_end);
}

static void sweep_images(const bo_sweeper *sweeper, const bo_list *columns, bo_sweep sweep, room room)
{
    const bo_pool *job = sweep.job;
    const bo_fixed_loop *loop = loop_for(sweeper, &sweep, columns);
    const int64_t src_pitch = job->src_pitch[BO_OUTER], dst_pitch = job->dst_pitch[BO_OUTER], images = sweep.images;
    const int64_t row_reach = sweep.columns_end[-1].dst + room.reach, reach = sweep.rows_end[-1].dst + row_reach;
    int64_t safe = loop && row_reach <= room.row && reach <= room.plane ? images : 0;
    while (safe && (sweep.dst + (safe - 1) * dst_pitch + reach > room.end ||
                    sweep.src + safe * src_pitch + 2 * sweeper->lanes > job->src_size))
        safe--;
    sweep.images = safe;
    run_rows(loop, &sweep, sweep.rows, sweep.rows_end);
    sweep.src += safe * src_pitch;
    sweep.dst += safe * dst_pitch;
    for (sweep.images = 1; safe < images; safe++, sweep.src += src_pitch, sweep.dst += dst_pitch)
        sweep_with_care(sweeper, loop, &sweep, room);
}

static void sweep_lists(const bo_sweeper *sweeper, bo_sweep *sweep, const bo_box *box, const bo_list lists[3])
{
    const bo_pool *job = sweep->job;
    const bo_list *depths = &lists[0], *rows = &lists[1], *columns = &lists[2];
    const int64_t *pitch = job->dst_pitch, outer = box->begin[BO_OUTER], channel = box->begin[BO_INNER];
    const int64_t anywhere = INT64_MAX / 2, plane = (rows->end - rows->begin) * pitch[BO_HEIGHT];
    sweep->images = box->end[BO_OUTER] - outer;
    sweep->channels = box->end[BO_INNER] - channel;
    sweep->rows_end = rows->items + rows->count;
    sweep->columns_end = columns->items + columns->count;
    /* Channels that fill a vector are never overrun: their last vector steps back. */
    const room room = {
        .end = box->end[BO_OUTER] * pitch[BO_OUTER],
        .plane = plane == pitch[BO_OUTER] ? anywhere : plane,
        .row = sweep->channels < bo_min(job->inner, sweeper->lanes) ? 0
               : is_whole(columns, job)                             ? anywhere
                                                                    : (columns->end - columns->begin) * job->inner,
        .reach = bo_max(sweep->channels, sweeper->lanes),
    };
    for (const bo_item *depth = depths->items; depth < depths->items + depths->count; depth++) {
        sweep->depth = depth;
        sweep->src = outer * job->src_pitch[BO_OUTER] + depths->src + depth->src + rows->src + columns->src + channel;
        sweep->dst = outer * pitch[BO_OUTER] + depths->dst + depth->dst + rows->dst + columns->dst + channel;
        sweep_images(sweeper, columns, *sweep, room);
    }
}

void bo_pool_direct(const bo_pool *job, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch)
{
    bo_list lists[3], *depths = &lists[0], *rows = &lists[1], *columns = &lists[2];
    bo_sweep sweep = {.job = job, .rows = rows->items, .columns = columns->items, .ahead = prefetch_distance(job)};
    for (int axis = 0; axis < 3; axis++) {
        scratch = bo_start_list(&lists[axis], job, axis, sweeper.lanes, sweeper.can_permute, scratch);
        sweep.steps[axis] = lists[axis].tap_step * job->src_pitch[BO_DEPTH + axis];
    }
    sweep.is_shared = columns->width > 1;
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(job, index);
        for (int64_t w = box.begin[BO_WIDTH]; w < box.end[BO_WIDTH]; w = columns->end) {
            bo_fill_list(columns, job, w, box.end[BO_WIDTH]);
            for (int64_t h = box.begin[BO_HEIGHT]; h < box.end[BO_HEIGHT]; h = rows->end) {
                bo_fill_list(rows, job, h, box.end[BO_HEIGHT]);
                for (int64_t d = box.begin[BO_DEPTH]; d < box.end[BO_DEPTH]; d = depths->end) {
                    bo_fill_list(depths, job, d, box.end[BO_DEPTH]);
                    sweep_lists(&sweeper, &sweep, &box, lists);
                }
            }
        }
    }
}
