/* The fold: each result from all of its taps, with vectors across the channels. It is the general case. */
#include "pool/fold/schedule.h"
#include "pool/groups.h"
#include "pool/windows.h"

enum { TILE_BYTES = 256 << 10, LISTED_WINDOWS = 2048, MOST_ROWS = 4096 };

typedef struct {
    bo_place place;
    bo_windows windows;
    bo_lines lines;
    bo_schedule *schedule;
    bo_group_buffers buffers;
} workspace;

static int64_t carve(workspace *w, const bo_plan *plan, char *memory)
{
    int64_t used = 0;
    bo_carve_windows(&w->windows, plan, 2, false, memory, &used);
    bo_carve_lines(&w->lines, plan, memory, &used);
    w->schedule = carve_schedule(memory, &used);
    bo_carve_tile_groups(&w->buffers, plan, memory, &used);
    return used;
}

static bool fold_tile(bo_place *place, bo_tile *tile)
{
    workspace *w = (workspace *)place;
    bo_list_windows(&w->windows, place->pass->plan, 2, results_along(place, 2));
    bo_list_lines(&w->lines, place->pass->plan, &place->results, tile);
    tile->windows = &w->windows;
    return bo_fold_tile(tile, w->schedule);
}

static bool fold_in_groups(bo_place *place, bo_tile *tile)
{
    return bo_pool_in_groups(place, tile, &((workspace *)place)->buffers, fold_tile);
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    workspace w;
    carve(&w, pass->plan, scratch);
    bo_walk_tiles(pass, begin, end, &w.place, pass->plan->group ? fold_in_groups : fold_tile);
}

static bool accepts(const bo_plan *plan)
{
    if (plan->traits.labels != BO_ROUTE)
        return !plan->traits.is_separable || plan->most_taps[0] * plan->most_taps[1] <= MOST_ROWS;
    /* Labels must be evenly spaced, as any two are. */
    for (int axis = 0; axis < 3; axis++)
        if (plan->axes[axis].adaptive && plan->most_taps[axis] > 2) return false;
    return plan->arithmetic.argmax_bytes == plan->traits.saved_bytes && taps_read(plan) <= BO_SHORT_COVER;
}

static int64_t longest_sum(const bo_plan *plan)
{
    return bo_max(plan->most_taps[0] * plan->most_taps[1], plan->most_taps[2]);
}

static void prepare(bo_plan *plan)
{
    const bo_interior interior = bo_interior_of(plan, 2);
    bo_tile_limits limits = {TILE_BYTES, .most_lines = bo_most_lines(plan)};
    if (interior.period > LISTED_WINDOWS) limits.most[BO_WIDTH] = LISTED_WINDOWS;
    if (plan->axes[2].adaptive)
        limits.most[BO_WIDTH] = plan->is_backward ? LISTED_WINDOWS : BO_MOST_ADAPTIVE_WINDOWS;
    if (!bo_fills_vectors(plan, 2, plan->inner, pools_only_width(plan)) && plan->outer > 2)
        bo_plan_groups(plan, &limits);
    bo_cut_tiles(plan, &limits);
    workspace w;
    plan->scratch_bytes = carve(&w, plan, NULL);
}

const bo_method bo_fold = {"fold", accepts, longest_sum, prepare, run, false, NULL};
