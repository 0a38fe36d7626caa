#include "pool/tiles.h"
#include "pool/windows.h"

enum {
    SMALL_TILE_BYTES = 16 << 10,
    TILES_PER_THREAD = 4,
    MOST_TILE_WORK = 1 << 26, /* a call can be interrupted only between tiles */
    LEAST_CHANNELS = 64,      /* of a tile that does not have them all: a vector of the narrowest lanes */
    PREFETCHED_BYTES = 4 << 10,
};

/* Of a tile that is staged: it is no shorter than its halo, and spans whole cache lines of the arrays. */
static int64_t least_staged(const bo_plan *plan, int dim)
{
    const int64_t for_lines = plan->access.fast_dims >> dim & 1 ? BO_CACHE_LINE / plan->itemsize : 1;
    if (dim == BO_OUTER || dim == BO_INNER) return for_lines;
    const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
    const int64_t extent = window_extent(axis), step = axis->adaptive ? extent : axis->stride;
    if (plan->is_backward) return bo_max(for_lines, extent > step ? extent : 1);
    return bo_ceil_div(bo_max(extent, for_lines), step);
}

/* About the most results along a dim whose sources are at most so many. */
static double results_within(const bo_plan *plan, int dim, double sources)
{
    if (dim == BO_OUTER || dim == BO_INNER || sources >= (double)plan->src_shape[dim])
        return dim % BO_INNER ? (double)plan->dst_shape[dim] : sources;
    const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
    if (axis->adaptive) return sources * (double)plan->dst_shape[dim] / (double)plan->src_shape[dim];
    const double extent = (double)window_extent(axis), stride = (double)axis->stride;
    return plan->is_backward ? sources * stride - extent + 1 : (sources - extent) / stride + 1;
}

/* From the last dim outwards, makes each as long as keeps the tile's sources and results within `items`. */
static void grow(const bo_plan *plan, const bo_tile_limits *limits, double items, int64_t tile[BO_POOL_DIMS])
{
    double sources = 1, results = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++)
        sources *= (double)bo_most_sources(plan, dim, tile[dim]), results *= (double)tile[dim];
    for (int dim = BO_INNER; dim >= 0; dim--) {
        if (tile[dim] == plan->dst_shape[dim]) continue;
        sources /= (double)bo_most_sources(plan, dim, tile[dim]);
        results /= (double)tile[dim];
        const double for_sources = results_within(plan, dim, items / sources), for_results = items / results;
        const double fitting = for_sources < for_results ? for_sources : for_results;
        tile[dim] = bo_min(plan->dst_shape[dim], bo_max(tile[dim], fitting > 0 ? (int64_t)fitting : 0));
        if (limits->most[dim]) tile[dim] = bo_min(tile[dim], limits->most[dim]);
        if (limits->most_lines && (dim == BO_HEIGHT || dim == BO_DEPTH))
            tile[dim] =
                bo_min(tile[dim], bo_max(1, limits->most_lines / (dim == BO_DEPTH ? tile[BO_HEIGHT] : 1)));
        sources *= (double)bo_most_sources(plan, dim, tile[dim]);
        results *= (double)tile[dim];
        if (tile[dim] == plan->dst_shape[dim] || !limits->is_contiguous) continue;
        while (--dim >= 0) tile[dim] = 1;
    }
}

/* Into even tiles of at most about `longest`. */
static void cut_dim(bo_plan *plan, int dim, int64_t longest, int64_t unit)
{
    const int64_t length = plan->dst_shape[dim];
    const int64_t units = longest < length ? bo_div(length, unit) : 1,
                  count = units > 1 ? bo_ceil_div(units, bo_max(1, bo_div(longest, unit))) : 1;
    const int64_t each = bo_div(units, count), longer = units - each * count;
    plan->cuts[dim] = (bo_cut){count, unit, each, longer};
    plan->tile[dim] = count == 1 ? length : each * unit + bo_max(longer ? unit : 0, length - units * unit);
    plan->src_box[dim] = bo_most_sources(plan, dim, plan->tile[dim]);
    plan->tiles = 1;
    for (int other = 0; other < BO_POOL_DIMS; other++) plan->tiles *= plan->cuts[other].count;
}

void bo_cut_tiles(bo_plan *plan, const bo_tile_limits *limits)
{
    const bool is_staged =
        (plan->access.stages_src && !plan->method->stages_its_sources) || plan->access.stages_dst;
    const int64_t all_bytes = bo_max(plan->src_size, plan->dst_size) * plan->itemsize;
    int64_t bytes = is_staged ? bo_min(limits->bytes, BO_STAGE_BYTES) : limits->bytes, tile[BO_POOL_DIMS],
            unit[BO_POOL_DIMS];
    if (plan->threads > 1)
        bytes = bo_min(bytes, bo_max(SMALL_TILE_BYTES, all_bytes / (TILES_PER_THREAD * plan->threads)));
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
        unit[dim] = bo_max(limits->unit[dim], dim == BO_INNER ? LEAST_CHANNELS : 1);
        tile[dim] = bo_max(unit[dim], limits->least[dim]);
        if (is_staged && !limits->is_contiguous) tile[dim] = bo_max(tile[dim], least_staged(plan, dim));
        tile[dim] = bo_min(tile[dim], plan->dst_shape[dim]);
        plan->cuts[dim].count = 1;
    }
    grow(plan, limits, (double)(bytes / plan->itemsize), tile);
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) cut_dim(plan, dim, tile[dim], unit[dim]);

    /* Tiles are cut further if there are too few for the threads to have even shares, or each would take too
     * long. */
    const int64_t threads = plan->threads, slices = plan->access.slices;
    for (int dim = 0; dim < BO_POOL_DIMS && !(dim && limits->is_contiguous && plan->tile[dim - 1] > 1); dim++)
        while (plan->tile[dim] >= 2 * unit[dim]) {
            const int64_t tiles = plan->tiles * slices;
            const bool is_uneven =
                tiles < threads || (threads > 1 && tiles < TILES_PER_THREAD * threads && tiles % threads &&
                                    plan->tile[dim] >= 2 * limits->least[dim]);
            const bool is_slow =
                plan->work > MOST_TILE_WORK * (double)tiles && plan->tile[dim] >= 2 * limits->least[dim];
            if (!is_uneven && !is_slow) break;
            cut_dim(plan, dim, (plan->tile[dim] / unit[dim] + 1) / 2 * unit[dim], unit[dim]);
        }
}

bo_box bo_tile_at(const bo_plan *plan, int64_t index)
{
    /* Tiles that have the same windows are consecutive, so that they share a table. */
    static const int order[BO_POOL_DIMS] = {BO_INNER, BO_OUTER, BO_WIDTH, BO_HEIGHT, BO_DEPTH};
    bo_box box;
    for (int i = 0; i < BO_POOL_DIMS; i++) {
        const int dim = order[i];
        const bo_cut *cut = &plan->cuts[dim];
        const int64_t rest = bo_div(index, cut->count), at = index - rest * cut->count;
        box.begin[dim] = (at * cut->units + bo_min(at, cut->longer)) * cut->unit;
        box.end[dim] = at + 1 == cut->count ? plan->dst_shape[dim]
                                            : box.begin[dim] + (cut->units + (at < cut->longer)) * cut->unit;
        index = rest;
    }
    return box;
}

bo_box bo_sources_of(const bo_plan *plan, const bo_box *results)
{
    bo_box box = *results;
    for (int dim = BO_DEPTH; dim <= BO_WIDTH; dim++) {
        const bo_span sources =
            bo_sources_along(plan, dim - BO_DEPTH, (bo_span){results->begin[dim], results->end[dim]});
        box.begin[dim] = sources.begin;
        box.end[dim] = sources.end;
    }
    return box;
}

void bo_move_tile(bo_tile *tile, int64_t sources, int64_t results)
{
    for (int array = 0; array < BO_ARRAYS; array++)
        if (tile->arrays[array])
            tile->arrays[array] = bo_shifted(tile->arrays[array], (array < BO_INPUT ? sources : results) *
                                                                      tile_item_bytes(tile, array));
    tile->src_room -= sources;
}

/* A line reads several rows or slices at once. If those are short, what lies a little way past one of them
   is another, so the distance must take it to a later line. */
static int64_t prefetch_distance(const bo_plan *plan)
{
    for (int axis = 0; !plan->is_backward && axis < 2; axis++) {
        const int64_t pitch = plan->src_pitch[BO_DEPTH + axis] * plan->itemsize;
        if (plan->most_taps[axis] > 1 && pitch < 4 * PREFETCHED_BYTES)
            return bo_round_up(PREFETCHED_BYTES, bo_max(1, bo_min(plan->axes[axis].stride, 4)) * pitch);
    }
    return PREFETCHED_BYTES;
}

static void open_tile(const bo_place *place, const bo_reducer *reducer, bo_tile *tile)
{
    const bo_pass *pass = place->pass;
    const bo_plan *plan = pass->plan;
    tile->arithmetic = &plan->arithmetic;
    tile->reducer = reducer;
    tile->src_word_pitch = tile->dst_word_pitch = 0;
    tile->lane_divisors = tile->lane_inputs = NULL;
    tile->src_room = pass->readable.end;
    tile->ahead = plan->is_out_of_cache ? prefetch_distance(plan) : 0;
    memcpy(tile->arrays, pass->arrays, sizeof tile->arrays);
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
        tile->src_shape[dim] = box_length(&place->sources, dim);
        tile->dst_shape[dim] = box_length(&place->results, dim);
        tile->src_pitch[dim] = plan->src_pitch[dim];
        tile->dst_pitch[dim] = plan->dst_pitch[dim];
    }
    bo_move_tile(tile, offset_at(plan->src_pitch, place->sources.begin),
                 offset_at(plan->dst_pitch, place->results.begin));
}

void bo_walk_tiles(const bo_pass *pass, int64_t begin, int64_t end, bo_place *place, bo_tile_action action)
{
    /* Values that defeat a shortcut, such as NaNs, seldom come alone, so it is not tried on the next few
     * tiles. */
    enum { CAUTIOUS_TILES = 7 };
    const bo_reducer *reducer = pass->plan->reducer;
    place->pass = pass;
    for (int64_t index = begin, next_try = begin; index < end; index++) {
        bo_tile tile;
        place->results = bo_tile_at(pass->plan, index);
        place->sources = bo_sources_of(pass->plan, &place->results);
        if (index >= next_try) {
            open_tile(place, reducer, &tile);
            if (action(place, &tile)) continue;
            next_try = index + 1 + CAUTIOUS_TILES;
        }
        open_tile(place, reducer->fallback, &tile);
        action(place, &tile);
    }
}
