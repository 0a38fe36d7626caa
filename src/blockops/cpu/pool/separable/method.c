/* The separable method: a tile is pooled one axis at a time, through buffers of states. Each step folds the
   taps of its axis, or scans them if they overlap much. Forward starts with the outermost axis, whose rows
   are long, and backward ends with it. So the step along the width, which may have to transpose, has the
   least data. */
#include "pool/fold/schedule.h"
#include "pool/groups.h"
#include "pool/windows.h"

enum {
    TILE_BYTES = 192 << 10,
    CACHED_HALO_BYTES = 1 << 20,
    LISTED_WINDOWS = 2048,
    SCANNED_OVERLAP = 6,  /* a scan costs about as much as reading each source so many times */
    WINDOWS_PER_TILE = 4, /* so that the halo, which is read twice, stays small */
    FOLDED_STREAMS = 8,   /* the most distant rows that a CPU reads well at once */
    LONG_ROW_BYTES = 512,
    GROUP_BYTES = 32 << 10,
    LONG_WINDOW = 2048,    /* taps or results. Its parts are so long that a group should have few of them. */
    SHORT_ROW_VECTORS = 3, /* planes with shorter rows are transposed whole */
};

typedef struct {
    bo_place place;
    bo_windows windows[3];
    bo_schedule *schedules[3];
    char *states[2], *suffixes;
    bo_group_buffers tile_buffers, row_buffers;
    int axis; /* of the current step */
} workspace;

static bool scans(const bo_plan *plan, int index)
{
    const bo_axis *axis = &plan->axes[index];
    if (axis->adaptive || (axis->dilation > 1 && axis->stride > 1)) return false;
    return overlap_along(plan, index) >= SCANNED_OVERLAP && plan->most_taps[index] > SCANNED_OVERLAP + 1;
}

/* Whether a moving window is so long that a vector's worth of parts would overflow every cache. */
static bool takes_few_lanes(const bo_plan *plan)
{
    const bo_reducer *reducer = plan->reducer, *slowest = reducer->fallback ? reducer->fallback : reducer;
    return pools_only_width(plan) && plan->inner == 1 && plan->most_taps[2] > LONG_WINDOW && scans(plan, 2) &&
           plan->itemsize >= 4 && reducer->lanes >= BO_FEW_LANES && vectors_abreast(slowest->traits) > 1;
}

/* One input and one output, with no divisors to look up, so that rows can serve as channels. */
static bool has_one_position(const bo_plan *plan, int axis)
{
    return plan->axes[axis].size == 1 && plan->axes[axis].outputs == 1 && !divisors_differ(plan);
}

/* ---- One step ---- */

/* The rows of a step: what the dims other than its own make, without those that are its channels. */
typedef struct {
    int dims;
    int64_t counts[3], src[3], dst[3];
    int axes[3]; /* -1 for the images */
} row_dims;

static bool pool_rows(bo_place *place, bo_tile *tile)
{
    const workspace *w = (workspace *)place;
    const bo_windows *windows = tile->windows;
    const bo_reducer *reducer = tile->reducer;
    const int64_t channels = tile->dst_shape[BO_INNER], size = tile_item_bytes(tile, BO_SRC);
    if (windows->block)
        return (reducer->scan_adjacent && bo_suits_adjacent_kernels(tile, channels)
                    ? reducer->scan_adjacent
                    : reducer->scan)(tile, w->suffixes);
    const bo_plan *plan = place->pass->plan;
    if (!tile->dst_word_pitch || tile->src_word_pitch || plan->is_backward ||
        plan->most_taps[w->axis] <= FOLDED_STREAMS || channels * size < LONG_ROW_BYTES ||
        tile->dst_pitch[BO_WIDTH] != channels)
        return bo_fold_tile(tile, w->schedules[w->axis]);
    /* Many long rows are accumulated a few at a time, in the same order, so that memory is read nearly front
     * to back. */
    for (int64_t image = 0; image < tile->dst_shape[BO_OUTER]; image++)
        for (const bo_window_run *run = windows->runs; run < windows->runs + windows->run_count; run++)
            for (int64_t i = 0; i < run->count; i++) {
                const int64_t from = image * tile->src_pitch[BO_OUTER] +
                                     (run->source + i * run->source_step) * tile->src_pitch[BO_WIDTH];
                char *const states = tile->arrays[BO_DST] +
                                     (image * tile->dst_pitch[BO_OUTER] + (run->result + i) * channels) *
                                         reducer->traits->lane_bytes;
                reducer->clear(states, tile->dst_word_pitch, channels, run->label);
                const bo_rows rows = {tile->arithmetic,
                                      states,
                                      tile->dst_word_pitch,
                                      tile->arrays[BO_SRC] + from * size,
                                      0,
                                      tile->src_room - from,
                                      run->taps,
                                      windows->tap_step * tile->src_pitch[BO_WIDTH],
                                      channels,
                                      run->label,
                                      run->label_step,
                                      tile->ahead,
                                      bo_shifted(tile->arrays[BO_SAVED], from)};
                if (!reducer->accumulate(&rows)) return false;
            }
    return true;
}

/* Walks through the rows of a step. */
typedef struct {
    int64_t at[3], src, dst;
    double divisor, inputs;
} row_cursor;

static void locate_row(const workspace *w, const row_dims *rows, bool has_divisors, row_cursor *row)
{
    row->src = row->dst = 0;
    row->divisor = row->inputs = 1;
    for (int i = 0; i < rows->dims; i++) {
        row->src += row->at[i] * rows->src[i];
        row->dst += row->at[i] * rows->dst[i];
        if (!has_divisors || rows->axes[i] < 0) continue;
        const bo_plan *plan = w->place.pass->plan;
        const bo_axis *axis = &plan->axes[rows->axes[i]];
        const int64_t result = w->place.results.begin[BO_DEPTH + rows->axes[i]] + row->at[i];
        const double divisor = (double)window_divisor(axis, result, plan->arithmetic.pooling.counts_padding);
        row->divisor *= divisor;
        row->inputs *=
            plan->arithmetic.pooling.counts_padding ? (double)window_of(axis, result).count : divisor;
    }
}

/* Moves on by `count` along the last dim. Returns false past the end. */
static bool skip_rows(const row_dims *rows, row_cursor *row, int64_t count)
{
    for (int i = rows->dims - 1; i >= 0; i--, count = 1) {
        if ((row->at[i] += count) < rows->counts[i]) return true;
        row->at[i] = 0;
    }
    return false;
}

/* A kernel takes as many rows at once as have the same factors. */
static bool pool_untransposed(workspace *w, const bo_tile *step, const row_dims *rows, bool has_divisors)
{
    const int last = rows->dims - 1;
    bo_span alike = {0, rows->counts[last]};
    if (has_divisors && rows->axes[last] >= 0) {
        const bo_interior interior = bo_interior_of(w->place.pass->plan, rows->axes[last]);
        const int64_t first = w->place.results.begin[BO_DEPTH + rows->axes[last]];
        alike = (bo_span){interior.begin - first, bo_min(alike.end, interior.end - first)};
    }
    row_cursor row = {0};
    for (int64_t count;;) {
        locate_row(w, rows, has_divisors, &row);
        count = alike.begin <= row.at[last] && row.at[last] < alike.end ? alike.end - row.at[last] : 1;
        const bo_line line = lone_line(row.divisor, row.inputs);
        bo_tile some = *step;
        some.lines = &line;
        some.src_shape[BO_OUTER] = some.dst_shape[BO_OUTER] = count;
        some.src_pitch[BO_OUTER] = rows->src[last];
        some.dst_pitch[BO_OUTER] = rows->dst[last];
        bo_move_tile(&some, row.src, row.dst);
        if (!pool_rows(&w->place, &some)) return false;
        if (!skip_rows(rows, &row, count)) return true;
    }
}

/* Transposes `parts` stretches of each row, which have `length` results each from `first` and the same
 * windows. */
static bool pool_transposed(workspace *w, const bo_tile *step, const row_dims *rows, bool has_divisors,
                            int64_t first, int64_t length, int64_t parts)
{
    const bo_plan *plan = w->place.pass->plan;
    const int dim = BO_DEPTH + w->axis;
    bo_windows *const windows = &w->windows[w->axis];
    bo_list_windows(windows, plan, w->axis, (bo_span){first, first + length});
    const bo_line line = lone_line(1, 1);
    bo_tile part = *step;
    part.lines = &line;
    part.src_shape[BO_WIDTH] = windows->sources.end - windows->sources.begin;
    part.dst_shape[BO_WIDTH] = length;
    bo_move_tile(&part, (windows->sources.begin - w->place.sources.begin[dim]) * step->src_pitch[BO_WIDTH],
                 (first - w->place.results.begin[dim]) * step->dst_pitch[BO_WIDTH]);
    const int64_t stride = plan->axes[w->axis].stride,
                  sources = plan->is_backward ? bo_div(length, stride) : length * stride;
    bo_group group;
    group.size = plan->steps[w->axis].group;
    group.count = 0;
    group.has_divisors = has_divisors && (w->axis > 0 && !pools_only_width(plan));
    row_cursor row = {0};
    do {
        locate_row(w, rows, has_divisors, &row);
        for (int64_t i = 0; i < parts; i++) {
            group.src[group.count] = row.src + i * sources * step->src_pitch[BO_WIDTH];
            group.dst[group.count] = row.dst + i * length * step->dst_pitch[BO_WIDTH];
            group.divisors[group.count] = row.divisor;
            group.inputs[group.count] = row.inputs;
            if (++group.count < group.size) continue;
            if (!bo_pool_group(&w->place, &part, &group, &w->row_buffers, pool_rows)) return false;
            group.count = 0;
        }
    } while (skip_rows(rows, &row, 1));
    return !group.count || bo_pool_group(&w->place, &part, &group, &w->row_buffers, pool_rows);
}

/* Parts of a row have the same windows, and for a sum the same blocks, if they are a multiple of this long.
 */
static int64_t part_unit(const bo_plan *plan, int axis)
{
    const int64_t period = plan->is_backward ? plan->axes[axis].stride : 1;
    return plan->steps[axis].scans && plan->traits.rounds
               ? period * scan_block(plan, axis) * tap_step(plan, axis)
               : period;
}

/* The interior goes in parts, and what is left at either end in a lane of its own, or in place. */
static bool pool_in_parts(workspace *w, const bo_tile *step, const row_dims *rows, bool has_divisors)
{
    const bo_plan *plan = w->place.pass->plan;
    const bo_axis_step *how = &plan->steps[w->axis];
    const bo_span all = results_along(&w->place, w->axis);
    const bo_interior interior = bo_interior_of(plan, w->axis);
    const int64_t unit = part_unit(plan, w->axis), interior_end = bo_min(all.end, interior.end);
    for (int64_t at = all.begin, length, parts; at < all.end; at += length * parts) {
        const int64_t units = at < interior.begin || at >= interior_end ? 0 : bo_div(interior_end - at, unit);
        length = bo_min(how->longest_part,
                        units ? bo_max(1, bo_div(units, how->group)) * unit
                              : (at < interior.begin ? bo_min(all.end, interior.begin) : all.end) - at);
        parts = units ? bo_min(how->group, bo_div(units * unit, length)) : 1;
        if (!pool_transposed(w, step, rows, has_divisors, at, length, parts)) return false;
    }
    return true;
}

/* Pools one axis of `tile`, whose other dims have the same length in its sources and its results. */
static bool pool_axis(workspace *w, const bo_tile *tile, int axis)
{
    const bo_plan *plan = w->place.pass->plan;
    const int own = BO_DEPTH + axis;
    const bool has_divisors = !tile->dst_word_pitch && divisors_differ(plan);
    const int64_t *shape = tile->dst_shape, *src = tile->src_pitch, *dst = tile->dst_pitch;
    int64_t channels = shape[BO_INNER];
    int end = BO_WIDTH;
    for (; end > own && (shape[end] == 1 || (src[end] == channels && dst[end] == channels)); end--)
        channels *= shape[end];
    row_dims rows = {0};
    for (int dim = BO_OUTER; dim <= end; dim++) {
        if (dim == own || (shape[dim] == 1 && !has_divisors && dim != BO_OUTER)) continue;
        int i = rows.dims - 1;
        const bool joins = i >= 0 && (rows.axes[i] < 0 || !has_divisors) &&
                           (rows.counts[i] == 1 || (!has_divisors && rows.src[i] == shape[dim] * src[dim] &&
                                                    rows.dst[i] == shape[dim] * dst[dim]));
        if (has_divisors && dim != BO_OUTER && is_unpooled(&plan->axes[dim - BO_DEPTH]) && shape[dim] == 1)
            continue;
        if (!joins) rows.counts[i = rows.dims++] = 1;
        rows.counts[i] *= shape[dim];
        rows.src[i] = src[dim];
        rows.dst[i] = dst[dim];
        rows.axes[i] = dim - BO_DEPTH;
    }
    /* Along an axis of one position, rows that lie end to end are so many more channels. */
    const int last = rows.dims - 1;
    const bool joins_rows =
        has_one_position(plan, axis) && rows.src[last] == channels && rows.dst[last] == channels;
    if (joins_rows) channels *= rows.counts[last], rows.counts[last] = 1;
    bo_tile step = *tile;
    const int64_t src_shape[] = {1, 1, 1, tile->src_shape[own], channels},
                  dst_shape[] = {1, 1, 1, shape[own], channels};
    memcpy(step.src_shape, src_shape, sizeof src_shape);
    memcpy(step.dst_shape, dst_shape, sizeof dst_shape);
    step.src_pitch[BO_WIDTH] = joins_rows ? channels : src[own];
    step.dst_pitch[BO_WIDTH] = joins_rows ? channels : dst[own];
    step.line_count = 1;
    step.windows = &w->windows[w->axis = axis];
    const bo_span results = results_along(&w->place, axis);
    if (plan->steps[axis].lanes == BO_TRANSPOSED_PARTS) return pool_in_parts(w, &step, &rows, has_divisors);
    if (plan->steps[axis].lanes == BO_TRANSPOSED_ROWS)
        return pool_transposed(w, &step, &rows, has_divisors, results.begin, shape[own], 1);
    bo_list_windows(&w->windows[axis], plan, axis, results);
    return pool_untransposed(w, &step, &rows, has_divisors);
}

/* ---- One tile ---- */

/* Returns how many there are. */
static int order_axes(const bo_plan *plan, int axes[3])
{
    int count = 0;
    for (int i = 0; i < 3; i++) {
        const int axis = plan->is_backward ? 2 - i : i;
        if (!is_unpooled(&plan->axes[axis])) axes[count++] = axis;
    }
    return count;
}

static int64_t word_bytes(int64_t items, int64_t lane_bytes)
{
    return (items * lane_bytes + 2 * BO_MOST_VECTOR_BYTES) & -BO_CACHE_LINE;
}

static bool pool_tile(bo_place *place, bo_tile *tile)
{
    workspace *w = (workspace *)place;
    int axes[3];
    const int count = order_axes(place->pass->plan, axes);
    bo_tile step = *tile;
    for (int i = 0; i < count; i++) {
        const int dim = BO_DEPTH + axes[i];
        memcpy(step.dst_shape, step.src_shape, sizeof step.dst_shape);
        step.dst_shape[dim] = tile->dst_shape[dim];
        const int64_t items = set_dense_pitches(step.dst_pitch, step.dst_shape);
        const bool is_last = i + 1 == count;
        if (is_last) memcpy(step.dst_pitch, tile->dst_pitch, sizeof step.dst_pitch);
        step.dst_word_pitch = is_last ? 0 : word_bytes(items, tile->reducer->traits->lane_bytes);
        step.arrays[BO_DST] = is_last ? tile->arrays[BO_DST] : w->states[i];
        step.arrays[BO_ARGMAX] = is_last ? tile->arrays[BO_ARGMAX] : NULL;
        if (!pool_axis(w, &step, axes[i])) return false;
        memcpy(step.src_shape, step.dst_shape, sizeof step.src_shape);
        memcpy(step.src_pitch, step.dst_pitch, sizeof step.src_pitch);
        step.arrays[BO_SRC] = step.arrays[BO_DST];
        step.arrays[BO_SAVED] = NULL;
        step.src_word_pitch = step.dst_word_pitch;
        step.src_room = items;
    }
    return true;
}

static bool pool_in_groups(bo_place *place, bo_tile *tile)
{
    return bo_pool_in_groups(place, tile, &((workspace *)place)->tile_buffers, pool_tile);
}

static int64_t carve(workspace *w, const bo_plan *plan, char *memory)
{
    int axes[3];
    const int count = order_axes(plan, axes);
    int64_t used = 0, shape[BO_POOL_DIMS], sources = 0, results = 0, lanes = 0, block = 0;
    memcpy(shape, plan->src_box, sizeof shape);
    if (plan->group) shape[BO_OUTER] = plan->group;
    const int64_t words = state_bytes(plan->reducer) / plan->traits.lane_bytes;
    for (int i = 0; i < count; i++) {
        const int axis = axes[i], dim = BO_DEPTH + axis;
        const bo_axis_step *how = &plan->steps[axis];
        bo_carve_windows(&w->windows[axis], plan, axis, how->scans, memory, &used);
        if (!how->scans) w->schedules[axis] = carve_schedule(memory, &used);
        shape[dim] = plan->tile[dim];
        if (i + 1 < count)
            w->states[i] = bo_carve(
                memory, &used, words * word_bytes(bo_count(BO_POOL_DIMS, shape), plan->traits.lane_bytes));
        if (how->scans) block = bo_max(block, bo_min(scan_block(plan, axis), INT64_C(1) << 40));
        if (how->lanes == BO_ADJACENT_ITEMS) continue;
        const int64_t channels = how->group * bo_count(BO_INNER - dim, shape + dim + 1);
        lanes = bo_max(lanes, channels);
        sources = bo_max(sources, channels * bo_most_sources(plan, dim, how->longest_part));
        results = bo_max(results, channels * how->longest_part);
    }
    const int64_t scanned = takes_few_lanes(plan) ? BO_FEW_LANES : BO_MOST_ABREAST * plan->reducer->lanes;
    w->suffixes = bo_carve(memory, &used, (block + 1) * scanned * state_bytes(plan->reducer));
    bo_carve_group(&w->row_buffers, plan, sources, results, lanes, count > 1, memory, &used);
    bo_carve_tile_groups(&w->tile_buffers, plan, memory, &used);
    return used;
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    workspace w;
    carve(&w, pass->plan, scratch);
    bo_walk_tiles(pass, begin, end, &w.place, pass->plan->group ? pool_in_groups : pool_tile);
}

/* ---- The plan ---- */

static bool accepts(const bo_plan *plan)
{
    int axes[3];
    /* The blocks of a scan are as long as the window, however little of that lies inside the input. */
    for (int axis = 0; axis < 3; axis++)
        if (scans(plan, axis) && scan_block(plan, axis) > 64 * plan->src_shape[BO_DEPTH + axis]) return false;
    return plan->traits.is_separable && order_axes(plan, axes) > 0;
}

static int64_t longest_sum(const bo_plan *plan)
{
    return bo_max(bo_max(plan->most_taps[0], plan->most_taps[1]), plan->most_taps[2]);
}

/* Whether a step can fill its vectors where the items lie, given that so many of them are adjacent. */
static bool fills_vectors(const bo_plan *plan, int axis, int64_t adjacent)
{
    if (has_one_position(plan, axis)) return true;
    return plan->steps[axis].scans
               ? adjacent >= plan->reducer->lanes
               : bo_fills_vectors(plan, axis, adjacent, pools_only_width(plan) || !divisors_differ(plan));
}

/* The fewest positions along the width that a step along another axis finds in a tile. */
static int64_t narrowest_row(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t results = shortest_tile(plan, BO_WIDTH);
    if (plan->is_backward) return results;
    if (results == axis->outputs) {
        const bo_span sources = bo_sources_along(plan, 2, (bo_span){0, results});
        return sources.end - sources.begin;
    }
    if (axis->adaptive) return bo_max(1, results * axis->size / axis->outputs);
    return bo_min(axis->size, bo_max(1, (results - 1) * axis->stride + 1 - axis->before));
}

static void plan_step(bo_plan *plan, int axis)
{
    bo_axis_step *const how = &plan->steps[axis];
    const int dim = BO_DEPTH + axis;
    /* The dims after this one are sure to be adjacent only where tiles have them whole, in a dense array. */
    int64_t adjacent = shortest_tile(plan, BO_INNER) * bo_max(1, plan->group), rows = plan->tile[BO_OUTER];
    if (axis < 2 && plan->cuts[BO_INNER].count == 1) adjacent *= narrowest_row(plan);
    for (int other = BO_DEPTH; other < dim; other++)
        rows *= plan->is_backward ? plan->src_box[other] : plan->tile[other];
    how->lanes = BO_ADJACENT_ITEMS;
    if (fills_vectors(plan, axis, adjacent)) return;
    const int64_t length = plan->tile[dim], items = adjacent * bo_max(length, plan->src_box[dim]),
                  least = bo_group_size(plan, adjacent, items, 0);
    const int64_t unit = part_unit(plan, axis),
                  window = bo_ceil_div(window_extent(&plan->axes[axis]),
                                       plan->is_backward ? 1 : plan->axes[axis].stride);
    const bool has_parts =
        rows < 2 * least && rows % least && !plan->axes[axis].adaptive && length >= 8 * bo_max(unit, window);
    how->lanes = has_parts ? BO_TRANSPOSED_PARTS : BO_TRANSPOSED_ROWS;
    /* A scan always takes several vectors abreast. */
    how->group =
        bo_group_size(plan, adjacent, how->scans || has_parts ? 0 : items,
                      has_parts ? (window > LONG_WINDOW ? 0 : length / (2 * bo_max(unit, window))) : rows);
    if (takes_few_lanes(plan)) how->group = BO_FEW_LANES;
    /* Short parts keep a group in the first-level cache, and in one stretch of memory. */
    const int64_t fitting = bo_div(GROUP_BYTES, how->group * plan->itemsize * bo_ceil_div(items, length));
    const int64_t part = bo_min(bo_ceil_div(length, how->group),
                                bo_max(fitting, (window > LONG_WINDOW ? 2 : WINDOWS_PER_TILE) * window));
    how->longest_part = has_parts ? bo_round_up(bo_max(window, part), unit) : length;
}

static void prepare(bo_plan *plan)
{
    const int64_t lanes = plan->reducer->lanes;
    bo_tile_limits limits = {.bytes = TILE_BYTES};
    int axes[3];
    order_axes(plan, axes);
    for (int axis = 0; axis < 3; axis++) {
        const bo_axis *along = &plan->axes[axis];
        const int dim = BO_DEPTH + axis;
        plan->steps[axis].scans = scans(plan, axis);
        /* A fold along the first axis repeats no work in the halo, so its tiles may be short, as long as the
           halo is still in cache for the next one. */
        const int64_t overlap = plan->is_backward ? window_extent(along) - along->stride
                                                  : bo_div(window_extent(along) - 1, along->stride);
        const bool is_first = axis == axes[0];
        if (!along->adaptive && (plan->steps[axis].scans || !is_first))
            limits.least[dim] = WINDOWS_PER_TILE * overlap;
        else if (!along->adaptive &&
                 window_extent(along) * plan->src_pitch[dim] * plan->itemsize > CACHED_HALO_BYTES)
            limits.least[dim] = 2 * WINDOWS_PER_TILE * overlap;
        if (along->adaptive) limits.most[dim] = plan->is_backward ? LISTED_WINDOWS : BO_MOST_ADAPTIVE_WINDOWS;
    }
    /* The steps before the width need long rows. */
    limits.least[BO_WIDTH] =
        bo_max(limits.least[BO_WIDTH],
               pools_only_width(plan)
                   ? 0
                   : bo_ceil_div(2 * LONG_ROW_BYTES,
                                 plan->inner * plan->itemsize *
                                     bo_div(plan->src_shape[BO_WIDTH] + plan->dst_shape[BO_WIDTH] - 1,
                                            plan->dst_shape[BO_WIDTH])));
    if ((overlap_along(plan, 0) * overlap_along(plan, 1) < 2 || plan->is_out_of_cache) &&
        !plan->steps[2].scans)
        limits.least[BO_INNER] = 4 * LONG_ROW_BYTES / plan->itemsize;
    if (!fills_vectors(plan, 2, plan->inner) ||
        (!pools_only_width(plan) && plan->src_shape[BO_WIDTH] * plan->inner < lanes)) {
        const int64_t group =
            bo_group_size(plan, plan->inner, 0, plan->steps[2].scans ? BO_LARGEST_GROUP : 0);
        const int64_t row = bo_max(plan->src_shape[BO_WIDTH], plan->dst_shape[BO_WIDTH]) * plan->inner;
        const bool has_images = 4 * plan->outer >= 3 * lanes;
        if (!pools_only_width(plan) && has_images && row < SHORT_ROW_VECTORS * lanes)
            bo_plan_groups(plan, &limits);
        else if (!pools_only_width(plan))
            limits.least[BO_HEIGHT] = bo_max(limits.least[BO_HEIGHT], 2 * group);
        else if (plan->outer >= group) limits.unit[BO_OUTER] = group;
        else
            limits.least[BO_WIDTH] *= group / 2,
                limits.unit[BO_WIDTH] = plan->steps[2].scans ? 0 : group * part_unit(plan, 2);
    }
    bo_cut_tiles(plan, &limits);
    for (int axis = 0; axis < 3; axis++)
        if (!is_unpooled(&plan->axes[axis])) plan_step(plan, axis);
    workspace w;
    plan->scratch_bytes = carve(&w, plan, NULL);
}

const bo_method bo_separable = {"separable", accepts, longest_sum, prepare, run, false, NULL};
