/* Turns tiles into sweeps. Nothing here depends on the dtype or the instruction set. */
#include "base/status.h"
#include "pool/direct/direct.h"

enum { NEAR_BYTES = 1 << 10, FAR_BYTES = 64 << 10, MOST_FIXED_ARGMAX_ROWS = 16, LEAST_REPEATS = 3 };
enum { SMALL_GRADIENT_BYTES = 4 << 10, PADDING_ELEMENTS = 4 * BO_MAX_LANES };

static bool is_whole(const bo_list *list, const bo_plan *plan)
{
    return list->end - list->begin == plan->dst_shape[BO_DEPTH + list->axis];
}

/* Each read prefetches its counterpart some rows of results on, or else further along its row. */
static int64_t prefetch_distance(const bo_plan *plan)
{
    const int64_t near = 2 * NEAR_BYTES / plan->itemsize;
    if (plan->most_taps[2] * plan->inner * plan->itemsize > FAR_BYTES && plan->inner > near / 2)
        return near / 8;
    const int64_t along_row = bo_round_up(near, plan->inner * (plan->is_backward ? 1 : plan->most_taps[2]));
    int64_t step = plan->src_pitch[BO_HEIGHT] * (plan->is_backward ? 1 : plan->most_taps[1]);
    return plan->most_taps[1] == 1 || step * plan->itemsize > FAR_BYTES ? along_row : bo_round_up(near, step);
}

static bool suits(const bo_fixed_loop *loop, const bo_sweep *sweep, const bo_list *columns)
{
    const int64_t spare_rows = loop->rows - sweep->plan->most_taps[1],
                  spare_taps = loop->taps - columns->taps;
    const bool fetches =
        loop->fetch == columns->fetch || (loop->fetch == BO_PERMUTED && columns->fetch == BO_SHUFFLED);
    return fetches && (spare_taps == 0 || (spare_taps == 1 && loop->fetch == BO_ADJACENT)) &&
           (!loop->rows || (loop->depths == sweep->depth->taps && (spare_rows == 0 || spare_rows == 1)));
}

static const bo_fixed_loop *loop_for(const bo_sweeper *sweeper, const bo_sweep *sweep, const bo_list *columns,
                                     bool has_planes_first)
{
    const bo_plan *plan = sweep->plan;
    const bool is_tall = plan->most_taps[0] * plan->most_taps[1] > MOST_FIXED_ARGMAX_ROWS;
    if (plan->traits.has_argmax && is_tall && columns->fetch != BO_ADJACENT)
        return NULL; /* see argmax_by_columns */
    if (plan->argmax_bytes > 1 || sweep->depth->taps == 0 ||
        (sweep->channels < plan->inner && sweep->channels < sweeper->lanes))
        return NULL;
    for (int i = 0; i < sweeper->loop_count; i++)
        if (sweeper->loops[i].has_planes_first == has_planes_first &&
            suits(&sweeper->loops[i], sweep, columns))
            return &sweeper->loops[i];
    return NULL;
}

/* How far stores may go: to `end`, and so far from the start of their plane and of their row. */
typedef struct {
    int64_t end, plane, row;
    int64_t reach; /* from the start of an item to the end of its last whole vector */
} room;

static void run_rows(const bo_sweeper *sweeper, const bo_fixed_loop *loop, bo_sweep *part,
                     const bo_item *rows, const bo_item *rows_end)
{
    part->rows = rows;
    part->rows_end = rows_end;
    if (rows == rows_end || part->columns == part->columns_end || part->planes == 0) return;
    bo_thread_trace.loops_run |= 1ull << (loop - sweeper->loops);
    loop->run(part);
}

/* Gives the fixed loop what it can safely overrun, and the last items of a row to `any_row`. */
static void sweep_with_care(const bo_sweeper *sweeper, const bo_fixed_loop *loop, const bo_sweep *plane,
                            room room)
{
    const bo_plan *plan = plane->plan;
    const int64_t last_src =
        plane->pass->src_size - 2 * sweeper->lanes - (plane->depth->taps - 1) * plane->steps[0];
    const int64_t plane_limit = bo_min(room.end, plane->dst + room.plane);
    bo_sweep part = *plane;
    const bo_item *pending = plane->rows;
    for (const bo_item *row = plane->rows; row < plane->rows_end; row++) {
        const int64_t src = plane->src + row->src, dst = plane->dst + row->dst;
        const int64_t limit = bo_min(plane_limit, dst + room.row);
        const int64_t src_room = last_src - src - bo_max(0, row->taps - 1) * plane->steps[1];
        const bo_item *safe_end = loop ? plane->columns_end : plane->columns;
        while (safe_end > plane->columns && dst + safe_end[-1].dst + room.reach > limit) safe_end--;
        for (const bo_item *item = plane->columns; src_room < plan->src_pitch[BO_HEIGHT] && item < safe_end;
             item++)
            if (item->src + item->strip->span + plane->channels > src_room) safe_end = item;
        if (safe_end == plane->columns_end) continue;
        run_rows(sweeper, loop, &part, pending, row);
        part.columns_end = safe_end;
        run_rows(sweeper, loop, &part, row, row + 1);
        part.columns_end = plane->columns_end;
        sweeper->any_row(plane, row, safe_end, plane->columns_end, src, dst, limit);
        pending = row + 1;
    }
    run_rows(sweeper, loop, &part, pending, plane->rows_end);
}

static void prefetch_range(const void *array, int64_t at, int64_t count, int64_t itemsize)
{
    for (int64_t byte = 0; byte < count * itemsize; byte += BO_CACHE_LINE)
        bo_prefetch_far(array, at * itemsize + byte);
}

/* Takes as many planes off the sweep as a loop for small ones can. */
static void sweep_small_planes(const bo_sweeper *sweeper, const bo_list *columns, bo_sweep *sweep,
                               int64_t src_reach)
{
    if (sweep->planes < BO_PLANES_AT_ONCE) return;
    const bo_plan *plan = sweep->plan;
    const int64_t at_once = planes_at_once(plan);
    const bo_fixed_loop *loop = at_once ? loop_for(sweeper, sweep, columns, true) : NULL;
    int64_t left = sweep->planes, unsafe = 0;
    while (left && sweep->src + (left - 1) * sweep->src_pitch + src_reach > sweep->pass->src_size)
        left--, unsafe++;
    for (; loop && left > 0; left -= sweep->planes) {
        sweep->planes = left < at_once + at_once / 4 ? left : at_once;
        const int64_t sources = sweep->planes * sweep->src_pitch, results = sweep->planes * sweep->dst_pitch;
        if (plan->prefetches && sweep->src_pitch == plan->src_shape[BO_HEIGHT] * plan->src_pitch[BO_HEIGHT]) {
            prefetch_range(sweep->pass->src, sweep->src + sources, sources, plan->itemsize);
            prefetch_range(sweep->pass->dst, sweep->dst + results, results, plan->itemsize);
        }
        run_rows(sweeper, loop, sweep, sweep->rows, sweep->rows_end);
        sweep->src += sources;
        sweep->dst += results;
    }
    sweep->planes = left + unsafe;
}

static void sweep_planes(const bo_sweeper *sweeper, const bo_list *columns, bo_sweep sweep, room room)
{
    const bo_plan *plan = sweep.plan;
    const int64_t src_reach =
        (sweep.depth->taps - 1) * sweep.steps[0] + plan->src_pitch[BO_DEPTH] + 2 * sweeper->lanes;
    sweep_small_planes(sweeper, columns, &sweep, src_reach);
    const bo_fixed_loop *loop = loop_for(sweeper, &sweep, columns, false);
    const int64_t planes = sweep.planes, row_reach = sweep.columns_end[-1].dst + room.reach;
    const int64_t dst_reach = sweep.rows_end[-1].dst + row_reach;
    int64_t safe = loop && row_reach <= room.row && dst_reach <= room.plane ? planes : 0;
    while (safe && (sweep.dst + (safe - 1) * sweep.dst_pitch + dst_reach > room.end ||
                    sweep.src + (safe - 1) * sweep.src_pitch + src_reach > sweep.pass->src_size))
        safe--;
    sweep.planes = safe;
    run_rows(sweeper, loop, &sweep, sweep.rows, sweep.rows_end);
    sweep.src += safe * sweep.src_pitch;
    sweep.dst += safe * sweep.dst_pitch;
    for (sweep.planes = 1; safe < planes; safe++, sweep.src += sweep.src_pitch, sweep.dst += sweep.dst_pitch)
        sweep_with_care(sweeper, loop, &sweep, room);
}

static bool repeats(const bo_item *row) { return row->band == row[-1].band && row->src == row[-1].src; }

/* Under a tall window, most rows of a mean's gradient are copies of the one above. Returns how many are not,
   or 0 if copying would not pay. */
static int64_t list_distinct_rows(const bo_sweep *sweep, const bo_list *rows, bo_item *distinct)
{
    const bo_plan *plan = sweep->plan;
    if (!plan->is_backward || !plan->traits.divides || sweep->is_uncached || sweep->channels < plan->inner)
        return 0;
    int64_t count = 0;
    for (const bo_item *row = rows->items; row < rows->items + rows->count; row++)
        if (row == rows->items || !repeats(row)) distinct[count++] = *row;
    return LEAST_REPEATS * count <= rows->count ? count : 0;
}

static void copy_repeated_rows(const bo_sweep *sweep, const bo_list *rows, int64_t length)
{
    const int64_t size = sweep->plan->itemsize;
    for (int64_t plane = 0; plane < sweep->planes; plane++)
        for (const bo_item *first = rows->items, *row = first + 1; row < rows->items + rows->count; row++) {
            const int64_t at = sweep->dst + plane * sweep->dst_pitch;
            if (!repeats(row)) first = row;
            else
                memcpy(bo_shifted(sweep->pass->dst, (at + row->dst) * size),
                       bo_shifted(sweep->pass->dst, (at + first->dst) * size), (size_t)(length * size));
        }
}

/* How many depths from `depth` are alike and evenly spaced. */
static int64_t even_depths(const bo_item *depth, const bo_item *end)
{
    int64_t count = 1;
    while (depth + count < end && depth[count].band == depth->band &&
           depth[count].src - depth->src == count * (depth[1].src - depth->src))
        count++;
    return count;
}

static void sweep_lists(const bo_sweeper *sweeper, bo_sweep *sweep, const bo_box *box, const bo_list lists[3])
{
    const bo_plan *plan = sweep->plan;
    const bo_list *depths = &lists[0], *rows = &lists[1], *columns = &lists[2];
    const int64_t *pitch = plan->dst_pitch, channel = box->begin[BO_INNER], anywhere = INT64_MAX / 2;
    sweep->channels = box->end[BO_INNER] - channel;
    bo_item distinct[BO_MAX_ITEMS];
    const int64_t distinct_count = list_distinct_rows(sweep, rows, distinct);
    sweep->rows = distinct_count ? distinct : rows->items;
    sweep->rows_end = sweep->rows + (distinct_count ? distinct_count : rows->count);
    sweep->columns_end = columns->items + columns->count;
    /* Channels that fill a vector are never overrun: their last vector steps back. */
    room room = {
        .plane = is_whole(rows, plan) ? anywhere : (rows->end - rows->begin) * pitch[BO_HEIGHT],
        .row = sweep->channels < bo_min(plan->inner, sweeper->lanes) ? 0
               : is_whole(columns, plan)                             ? anywhere
                                         : (columns->end - columns->begin) * pitch[BO_WIDTH],
        .reach = bo_max(sweep->channels, sweeper->lanes),
    };
    const bool is_flat = plan->dst_shape[BO_DEPTH] == 1;
    const int64_t images = is_flat ? box->end[BO_OUTER] - box->begin[BO_OUTER] : 1;
    for (int64_t outer = box->begin[BO_OUTER]; outer < box->end[BO_OUTER]; outer += images) {
        const int64_t last_image = is_whole(depths, plan) ? box->end[BO_OUTER] - 1 : outer;
        room.end = offset_of(pitch, last_image, depths->end - 1, rows->end - 1, columns->end - 1) +
                   box->end[BO_INNER];
        for (const bo_item *depth = depths->items, *end = depth + depths->count; depth < end;) {
            const int64_t alike = even_depths(depth, end);
            sweep->depth = depth;
            sweep->planes = images * alike;
            sweep->src_pitch = alike > 1 ? depth[1].src - depth->src : plan->src_pitch[BO_OUTER];
            sweep->dst_pitch = pitch[BO_DEPTH];
            sweep->src = outer * plan->src_pitch[BO_OUTER] + depths->src + depth->src + rows->src +
                         columns->src + channel;
            sweep->dst =
                outer * pitch[BO_OUTER] + depths->dst + depth->dst + rows->dst + columns->dst + channel;
            sweep_planes(sweeper, columns, *sweep, room);
            if (distinct_count)
                copy_repeated_rows(sweep, rows, (columns->end - columns->begin) * plan->inner);
            depth += alike;
        }
    }
}

static void sweep_tiles(const bo_pass *pass, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    bo_list lists[3], *depths = &lists[0], *rows = &lists[1], *columns = &lists[2];
    bo_sweep sweep = {.pass = pass,
                      .plan = plan,
                      .columns = columns->items,
                      .ahead = plan->prefetches ? prefetch_distance(plan) : 0};
    for (int axis = 0; axis < 3; axis++) {
        scratch = bo_start_list(&lists[axis], plan, axis, sweeper.lanes, sweeper.can_permute, scratch);
        sweep.steps[axis] = lists[axis].tap_step * plan->src_pitch[BO_DEPTH + axis];
    }
    sweep.is_shared = columns->width > 1;
    sweep.is_uncached = pass->stores_uncached && columns->width * plan->inner % sweeper.lanes == 0 &&
                        plan->dst_pitch[BO_HEIGHT] % BO_MAX_LANES == 0 &&
                        plan->tile[BO_WIDTH] * plan->inner % BO_MAX_LANES == 0 &&
                        (plan->tile[BO_INNER] == plan->inner || plan->tile[BO_INNER] % BO_MAX_LANES == 0);
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        for (int64_t w = box.begin[BO_WIDTH]; w < box.end[BO_WIDTH]; w = columns->end) {
            bo_fill_list(columns, plan, w, box.end[BO_WIDTH]);
            for (int64_t h = box.begin[BO_HEIGHT]; h < box.end[BO_HEIGHT]; h = rows->end) {
                bo_fill_list(rows, plan, h, box.end[BO_HEIGHT]);
                for (int64_t d = box.begin[BO_DEPTH]; d < box.end[BO_DEPTH]; d = depths->end) {
                    bo_fill_list(depths, plan, d, box.end[BO_DEPTH]);
                    sweep_lists(&sweeper, &sweep, &box, lists);
                }
            }
        }
    }
}

void bo_walk_tiles(const bo_pass *pass, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    const int64_t bytes = pass->src_size * plan->itemsize;
    bo_thread_trace.loops_listed |= (1ull << sweeper.loop_count) - 1;
    if (!plan->is_backward || !plan->traits.divides || bytes > SMALL_GRADIENT_BYTES || pass->is_staged) {
        sweep_tiles(pass, sweeper, begin, end, scratch);
        return;
    }
    /* Most of a small gradient, such as a global average's, lies too near its end for whole vectors. */
    double copy[SMALL_GRADIENT_BYTES / sizeof(double) + PADDING_ELEMENTS];
    memcpy(copy, pass->src, (size_t)bytes);
    memset((char *)copy + bytes, 0, PADDING_ELEMENTS * (size_t)plan->itemsize);
    bo_pass padded = *pass;
    padded.src = copy;
    padded.src_size += PADDING_ELEMENTS;
    sweep_tiles(&padded, sweeper, begin, end, scratch);
}
