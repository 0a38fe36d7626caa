#include "pool/broadcast/pattern.h"
#include "pool/tiles.h"
#include "pool/windows.h"
#include "runtime/kernels.h"

enum { TILE_BYTES = 256 << 10, MOST_CHANNELS = 16 << 10 };

typedef struct {
    bo_place place;
    bo_lines lines;
    bo_broadcasting job;
} workspace;

static void set_lanes(bo_broadcasting *job, const bo_plan *plan)
{
    const int64_t lanes = plan->reducer->lanes, channels = plan->inner, taps = plan->axes[2].kernel;
    const int64_t positions = bo_max(1, bo_div(lanes, channels)),
                  windows = bo_max(1, bo_div(positions, taps));
    job->sources_per_load = windows * channels;
    job->results_per_load = windows * taps * channels;
    job->taps_per_store = bo_min(positions, windows * taps);
    job->results_per_store = job->taps_per_store * channels;
    /* Spare lanes go on in the same way, as a long window's last store may need them. */
    for (int64_t lane = 0, channel = 0, tap = 0, window = 0; lane < lanes; lane++) {
        set_integer(&job->index, lane, plan->traits.lane_bytes, window * channels + channel);
        set_integer(&job->taps, lane, plan->traits.lane_bytes, tap);
        if (++channel == channels) channel = 0, tap++;
        if (tap == taps) tap = 0, window++;
    }
}

/* How many lines, counted through all images, come before the first whose vectors would reach past an array.
 */
static int64_t count_safe_lines(const bo_broadcasting *job)
{
    const bo_tile *tile = job->tile;
    const int64_t lanes = tile->reducer->lanes, images = tile->dst_shape[BO_OUTER], *shape = tile->src_shape,
                  *pitch = tile->src_pitch;
    if (tile->dst_shape[BO_INNER] >= lanes) return images * tile->line_count;
    const int64_t stored =
        bo_min(images * tile->line_count, bo_div(bo_max(0, job->dst_size - lanes), job->line_size));
    const int64_t last_start =
        tile->src_room - lanes - bo_ceil_div(job->covered, job->results_per_load) * job->sources_per_load;
    const int64_t last_row =
        (shape[BO_DEPTH] - 1) * pitch[BO_DEPTH] + (shape[BO_HEIGHT] - 1) * pitch[BO_HEIGHT];
    int64_t image = images;
    while (image > 0 && (image - 1) * pitch[BO_OUTER] + last_row > last_start) image--;
    /* Lines may come back to earlier rows, so each is looked at in turn. */
    for (; image < images; image++)
        for (int64_t i = 0; i < tile->line_count; i++)
            if (tile->lines[i].row_count && image * pitch[BO_OUTER] + tile->lines[i].src > last_start)
                return bo_min(stored, image * tile->line_count + i);
    return stored;
}

static void broadcast_columns(workspace *w, bo_tile tile, bo_span columns)
{
    if (columns.begin == columns.end) return;
    const bo_plan *plan = w->place.pass->plan;
    const bo_axis *axis = &plan->axes[2];
    const int64_t window = bo_min(bo_div(columns.begin, axis->kernel), axis->outputs - 1),
                  skipped = (columns.begin - w->place.results.begin[BO_WIDTH]) * plan->inner;
    bo_broadcasting *job = &w->job;
    bo_move_tile(&tile, (window - w->place.sources.begin[BO_WIDTH]) * plan->inner, skipped);
    job->tile = &tile;
    job->first_tap = columns.begin - window * axis->kernel;
    job->covered = bo_max(0, bo_min(columns.end, axis->outputs * axis->kernel) - columns.begin) * plan->inner;
    job->line_size = (columns.end - columns.begin) * plan->inner;
    job->dst_size = bo_count(BO_POOL_DIMS, tile.dst_shape) - skipped;
    const int64_t lines = tile.dst_shape[BO_OUTER] * tile.line_count;
    const int64_t inside = count_safe_lines(job);
    for (int is_at_end = 0; is_at_end < 2; is_at_end++) {
        job->is_at_end = is_at_end;
        job->lines = is_at_end ? (bo_span){inside, lines} : (bo_span){0, inside};
        tile.reducer->broadcast(job);
    }
}

/* A tile of one line may start inside a window. The rest of that goes first, and the last few windows last,
   so that the others need no care. */
static bool broadcast_tile(bo_place *place, bo_tile *tile)
{
    workspace *w = (workspace *)place;
    const bo_plan *plan = place->pass->plan;
    const bo_span all = results_along(place, 2);
    const int64_t taps = plan->axes[2].kernel, first = bo_min(all.end, bo_round_up(all.begin, taps));
    bo_list_lines(&w->lines, plan, &place->results, tile);
    int64_t last = all.end;
    if (tile->line_count * tile->dst_shape[BO_OUTER] == 1 && plan->inner < plan->reducer->lanes)
        last = bo_max(first, (bo_div(all.end, taps) - 2 * plan->reducer->lanes) * taps);
    broadcast_columns(w, *tile, (bo_span){all.begin, first});
    broadcast_columns(w, *tile, (bo_span){first, last});
    broadcast_columns(w, *tile, (bo_span){last, all.end});
    return true;
}

static bool follow_pattern(bo_place *place, bo_tile *tile)
{
    bo_broadcasting *job = &((workspace *)place)->job;
    job->tile = tile;
    job->dst_size = bo_count(BO_POOL_DIMS, tile->dst_shape);
    tile->reducer->broadcast(job);
    return true;
}

static bo_pattern *carve(bo_lines *lines, const bo_plan *plan, char *memory, int64_t *used)
{
    bo_carve_lines(lines, plan, memory, used);
    return bo_carve(memory, used, sizeof(bo_pattern));
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    const bo_plan *plan = pass->plan;
    workspace w;
    bo_pattern *const pattern = carve(&w.lines, plan, scratch, &(int64_t){0});
    w.job.pattern = bo_list_pattern(pattern, plan) ? pattern : NULL;
    set_lanes(&w.job, plan);
    w.job.is_uncached = !plan->access.stages_dst && plan->inner * plan->itemsize % BO_CACHE_LINE == 0 &&
                        bo_suits_uncached_stores(pass->arrays[BO_DST], plan->dst_size, plan->itemsize);
    bo_walk_tiles(pass, begin, end, &w.place, w.job.pattern ? follow_pattern : broadcast_tile);
}

static bool accepts(const bo_plan *plan)
{
    return plan->reducer->broadcast && has_abutting_windows(plan) && plan->inner <= MOST_CHANNELS &&
           (plan->traits.labels != BO_ROUTE || plan->arithmetic.argmax_bytes == plan->traits.saved_bytes);
}

static int64_t longest_sum(const bo_plan *plan BO_UNUSED) { return 1; }

static void prepare(bo_plan *plan)
{
    bo_tile_limits limits = {TILE_BYTES, .most_lines = bo_most_lines(plan), .is_contiguous = true};
    limits.unit[BO_INNER] = plan->inner;
    const bo_repeat repeat = bo_repeat_of(plan);
    if (repeat.results) memcpy(limits.unit, repeat.shape, sizeof limits.unit);
    bo_cut_tiles(plan, &limits);
    plan->scratch_bytes = 0;
    carve(&(bo_lines){0}, plan, NULL, &plan->scratch_bytes);
}

const bo_method bo_broadcast = {"broadcast", accepts, longest_sum, prepare, run, false, NULL};
