/* Cuts the result of a plan into tiles, and sizes its scratch. */
#include "pool/channels/channels.h"
#include "pool/columns/columns.h"
#include "pool/direct/direct.h"
#include "pool/lines/limits.h"
#include "pool/scatter/limits.h"
#include "pool/separable/buffers.h"
#include "pool/tally/tally.h"

enum {
    SMALL_TILE_BYTES = 16 << 10,
    LARGE_TILE_BYTES = 256 << 10,
    TILES_A_THREAD = 8,
    MOST_TILE_WORK = 1 << 26, /* a call can be interrupted only between tiles */
    WINDOWS_A_BUFFER = 8,     /* so that the halo, which is read twice, stays small */
    LEAST_STAGED_CHANNELS = 4 * BO_MAX_LANES,
    RING_ROW = 256,        /* positions */
    RING_POSITIONS = 2048, /* of the slices that a volume keeps in a ring */
    LISTED_LINES = 256,
    LISTED_COLUMNS = 2048,
    TALLY_CHANNELS = 1024,
    TALLY_STAGE_BYTES = 32 << 10,
};

static void count_tiles(bo_plan *plan)
{
    plan->tiles = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
        const int64_t length = plan->dst_shape[dim];
        plan->tile_counts[dim] = plan->tile[dim] == length ? 1 : bo_ceil_div(length, plan->tile[dim]);
        plan->tiles *= plan->tile_counts[dim];
    }
}

/* The length of about equal pieces that are at most `longest`, rounded up to `multiple`. */
static int64_t even_pieces(int64_t length, double longest, int64_t multiple)
{
    if (longest >= (double)length) return length;
    int64_t pieces = bo_ceil_div(length, bo_max(1, (int64_t)longest));
    return bo_min(length, bo_round_up(bo_ceil_div(length, pieces), multiple));
}

/* Grows a tile outwards from the last axis until it accounts for `bytes` of the larger array. */
static void tile_by_bytes(bo_plan *plan, double bytes, double row_bytes)
{
    double each = (double)plan->itemsize;
    for (int dim = BO_DEPTH; dim <= BO_WIDTH; dim++)
        if (plan->src_shape[dim] > plan->dst_shape[dim])
            each *= (double)plan->src_shape[dim] / (double)plan->dst_shape[dim];
    bool is_whole = true;
    for (int dim = BO_INNER; dim >= 0; dim--) {
        double fitting = (dim >= BO_WIDTH ? row_bytes : bytes) / each;
        int64_t multiple = dim == BO_INNER   ? 8 * BO_MAX_LANES
                           : fitting < 4     ? 1
                           : dim == BO_WIDTH ? BO_MAX_LANES
                                             : 4;
        plan->tile[dim] = is_whole ? even_pieces(plan->dst_shape[dim], fitting, multiple) : 1;
        is_whole &= plan->tile[dim] == plan->dst_shape[dim];
        each *= (double)plan->tile[dim];
    }
    count_tiles(plan);
}

/* Cache-sized tiles, or smaller ones if the threads need more. No axis after `last_dim` is cut for them. */
static void tile_for_threads(bo_plan *plan, int last_dim)
{
    const int64_t threads = plan->threads;
    const int64_t bytes = bo_max(plan->src_size, plan->outer * plan->dst_pitch[BO_OUTER]) * plan->itemsize;
    tile_by_bytes(plan, (double)bo_min(bytes, LARGE_TILE_BYTES), LARGE_TILE_BYTES);
    if (threads == 1 || plan->tiles >= TILES_A_THREAD * threads) return;
    const int64_t part = bo_max(SMALL_TILE_BYTES, bytes / (TILES_A_THREAD * threads));
    tile_by_bytes(plan, (double)bo_min(part, LARGE_TILE_BYTES), LARGE_TILE_BYTES);
    for (int dim = BO_OUTER; dim <= last_dim && plan->tiles < threads; dim++) {
        const int64_t longest = bo_ceil_div(plan->tile[dim], bo_ceil_div(threads, plan->tiles));
        plan->tile[dim] =
            even_pieces(plan->dst_shape[dim], (double)longest, dim == BO_INNER ? 2 * BO_MAX_LANES : 1);
        count_tiles(plan);
    }
}

static bool fits_stage(const bo_plan *plan)
{
    double sources = 1, results = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
        sources *= (double)sources_for(plan, dim, plan->tile[dim]);
        results *= (double)plan->tile[dim];
    }
    return (sources > results ? sources : results) * (double)plan->itemsize <= BO_STAGE_BYTES;
}

/* A tile is no shorter than its halo, and spans whole cache lines of the arrays that it is staged from. */
static int64_t least_staged(const bo_plan *plan, int dim)
{
    const int64_t for_lines = plan->reaching.fast_dims >> dim & 1 ? BO_CACHE_LINE / plan->itemsize : 1;
    if (dim == BO_OUTER)
        return bo_max(for_lines, plan->method == BO_CHANNELS && plan->inner == 1 ? 2 * BO_SQUARE : 1);
    if (dim == BO_INNER) return LEAST_STAGED_CHANNELS;
    const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
    const int64_t extent = window_extent(axis), step = axis->adaptive ? extent : axis->stride;
    if (plan->is_backward) return bo_max(for_lines, extent > step ? extent : 1);
    return bo_ceil_div(bo_max(extent, for_lines), step);
}

static void tile_for_staging(bo_plan *plan, int last_dim)
{
    for (int dim = 0; dim < BO_POOL_DIMS; dim++)
        plan->tile[dim] = bo_min(plan->dst_shape[dim], dim > last_dim ? INT64_MAX : least_staged(plan, dim));
    for (int dim = BO_INNER; dim >= 0; dim--) {
        for (int64_t fitting = plan->tile[dim]; fitting < plan->dst_shape[dim]; fitting = plan->tile[dim]) {
            plan->tile[dim] = bo_min(2 * fitting, plan->dst_shape[dim]);
            if (fits_stage(plan)) continue;
            plan->tile[dim] = fitting;
            break;
        }
    }
    count_tiles(plan);
}

static void tile_freely(bo_plan *plan, int last_dim)
{
    if (plan->reaching.stages_src || plan->reaching.stages_dst) tile_for_staging(plan, last_dim);
    else tile_for_threads(plan, last_dim);
    for (int dim = BO_OUTER; dim <= last_dim; dim++)
        while (plan->work > MOST_TILE_WORK * (double)(plan->tiles * plan->reaching.slices) &&
               plan->tile[dim] > (dim < BO_WIDTH ? 1 : BO_MAX_LANES)) {
            plan->tile[dim] = bo_round_up(plan->tile[dim] / 2, dim < BO_WIDTH ? 1 : BO_MAX_LANES);
            count_tiles(plan);
        }
}

static void cut_for_direct(bo_plan *plan)
{
    tile_freely(plan, BO_INNER);
    plan->scratch_bytes = bo_direct_scratch(plan);
}

/* Shortens a tile until neither it nor its sources are much longer than `most`. */
static void limit_tile(bo_plan *plan, int dim, int64_t most)
{
    const int64_t longer = bo_max(plan->src_shape[dim], plan->dst_shape[dim]);
    if (longer <= most) return;
    const double longest = (double)most * (double)plan->dst_shape[dim] / (double)longer;
    plan->tile[dim] = bo_min(plan->tile[dim], even_pieces(plan->dst_shape[dim], longest, 1));
}

/* Cuts one dim further, unless the threads have their even parts of the tiles already. */
static void share_out(bo_plan *plan, int dim, int64_t multiple)
{
    count_tiles(plan);
    if (plan->threads == 1 || plan->tiles % plan->threads == 0 ||
        plan->tiles >= TILES_A_THREAD * plan->threads)
        return;
    const int64_t pieces = plan->tile_counts[dim] * plan->threads;
    plan->tile[dim] =
        bo_min(plan->tile[dim], bo_round_up(bo_ceil_div(plan->dst_shape[dim], pieces), multiple));
    count_tiles(plan);
}

/* Lengthens tiles until the last of them fills the lanes too. */
static void fill_lanes(bo_plan *plan, int dim)
{
    const int64_t length = plan->dst_shape[dim];
    while (plan->tile[dim] < length &&
           length - bo_div(length - 1, plan->tile[dim]) * plan->tile[dim] < BO_SQUARE)
        plan->tile[dim] = bo_min(length, plan->tile[dim] + BO_SQUARE);
    count_tiles(plan);
}

static void cut_for_channels(bo_plan *plan)
{
    const bool is_staged = plan->reaching.stages_src || plan->reaching.stages_dst;
    if (is_staged) tile_for_staging(plan, BO_INNER);
    else memcpy(plan->tile, plan->dst_shape, sizeof plan->tile);
    limit_tile(plan, BO_WIDTH, RING_ROW);
    limit_tile(plan, BO_HEIGHT, LISTED_LINES);
    if (bo_has_two_stages(plan))
        limit_tile(
            plan, BO_WIDTH,
            bo_max(4 * window_extent(&plan->axes[2]), RING_POSITIONS / (2 * window_extent(&plan->axes[1]))));
    if (plan->src_shape[BO_DEPTH] * plan->dst_shape[BO_DEPTH] > 1) {
        const int64_t a_row =
            sources_for(plan, BO_DEPTH, 1) * sources_for(plan, BO_WIDTH, plan->tile[BO_WIDTH]);
        limit_tile(plan, BO_HEIGHT, bo_max(4 * window_extent(&plan->axes[1]), RING_POSITIONS / a_row));
        limit_tile(plan, BO_DEPTH,
                   bo_max(4 * window_extent(&plan->axes[0]), LISTED_LINES / plan->tile[BO_HEIGHT]));
    }
    const int64_t planes = plan->inner == 1 ? 2 * BO_SQUARE : 1;
    const double images = MOST_TILE_WORK / plan->work * (double)(plan->outer * plan->reaching.slices);
    plan->tile[BO_OUTER] = bo_min(plan->tile[BO_OUTER], even_pieces(plan->outer, images, planes));
    if (images < 1)
        plan->tile[BO_INNER] =
            bo_min(plan->tile[BO_INNER],
                   even_pieces(plan->inner, images * (double)plan->inner, 4 * LEAST_STAGED_CHANNELS));
    /* Uneven parts cost more than cutting rows does. */
    if (plan->outer >= TILES_A_THREAD * planes || plan->outer % (planes * plan->threads) == 0)
        share_out(plan, BO_OUTER, planes);
    if (plan->inner >= LEAST_STAGED_CHANNELS * plan->threads && bo_has_two_stages(plan))
        share_out(plan, BO_INNER, 2 * BO_SQUARE);
    for (int dim = BO_DEPTH, is_whole = bo_scans_sums(plan); dim <= BO_WIDTH; dim++) {
        if (is_whole) plan->tile[dim] = plan->dst_shape[dim];
        else share_out(plan, dim, 1);
    }
    share_out(plan, BO_OUTER, plan->inner == 1 ? BO_SQUARE : 1);
    fill_lanes(plan, BO_INNER);
    bo_shape_channels(plan, &plan->channels);
    plan->scratch_bytes = plan->channels.scratch_bytes;
}

/* Cutting the width repeats least: the scan down a column is done once. */
static void cut_for_rows(bo_plan *plan)
{
    memcpy(plan->tile, plan->dst_shape, sizeof plan->tile);
    limit_tile(plan, BO_WIDTH, bo_max(2 * RING_ROW, 4 * plan->axes[2].kernel));
    limit_tile(plan, BO_HEIGHT, WINDOWS_A_BUFFER * bo_max(LISTED_LINES, plan->axes[1].kernel));
    plan->tile[BO_OUTER] = 1;
    share_out(plan, BO_WIDTH, BO_SQUARE);
    fill_lanes(plan, BO_WIDTH);
    plan->scratch_bytes = bo_rows_scratch(plan);
}

static void cut_between_rows(bo_plan *plan) { tile_freely(plan, BO_HEIGHT); }
static void cut_along_rows(bo_plan *plan) { tile_freely(plan, BO_WIDTH); }

static void cut_for_halves(bo_plan *plan)
{
    tile_freely(plan, BO_WIDTH);
    plan->tile[BO_WIDTH] =
        bo_min(plan->dst_shape[BO_WIDTH], bo_round_up(plan->tile[BO_WIDTH], 2 * BO_MAX_LANES));
    limit_tile(plan, BO_HEIGHT, LISTED_LINES);
    count_tiles(plan);
    plan->scratch_bytes = plan->tile[BO_HEIGHT] * (int64_t)sizeof(bo_extent);
}

static void cut_for_columns(bo_plan *plan)
{
    tile_freely(plan, BO_WIDTH);
    plan->tile[BO_INNER] = plan->inner;
    limit_tile(plan, BO_WIDTH, LISTED_COLUMNS);
    limit_tile(plan, BO_HEIGHT, LISTED_LINES);
    count_tiles(plan);
    plan->scratch_bytes = bo_columns_scratch(plan);
}

static void cut_for_lines(bo_plan *plan)
{
    tile_freely(plan, BO_WIDTH);
    if (is_tall(plan) && !plan->reaching.stages_src) {
        const int64_t rows = WINDOWS_A_BUFFER * plan->most_taps[1] / plan->axes[1].stride;
        const int64_t a_thread = bo_ceil_div(plan->dst_shape[BO_HEIGHT], plan->threads);
        const double longest = (double)bo_max(plan->tile[BO_HEIGHT], bo_min(rows, a_thread));
        plan->tile[BO_HEIGHT] = even_pieces(plan->dst_shape[BO_HEIGHT], longest, 1);
        count_tiles(plan);
    }
    plan->scratch_bytes = line_count(plan) * line_pitch(plan);
}

/* It stages its sources itself, a few rows or a part of one at a time. */
static void cut_for_tally(bo_plan *plan)
{
    tile_for_threads(plan, plan->parts > 1 ? BO_WIDTH : BO_INNER);
    if (plan->parts > 1) plan->tile[BO_INNER] = plan->inner;
    const int64_t channels = plan->tile[BO_INNER] = bo_min(plan->tile[BO_INNER], TALLY_CHANNELS);
    const int64_t steps =
        bo_round_up(bo_ceil_div(TALLY_STAGE_BYTES, channels * plan->itemsize), BO_MAX_LANES);
    count_tiles(plan);
    plan->scratch_bytes = bo_min(2, plan->parts) * bo_tally_bytes(channels);
    const int64_t windows = plan->outer * plan->dst_pitch[BO_OUTER] / plan->inner;
    if (plan->parts > 1 && windows % plan->threads && windows < TILES_A_THREAD * plan->threads &&
        plan->reaching.slices == 1 && !plan->reaching.stages_dst) {
        for (int dim = BO_OUTER; dim < BO_INNER; dim++) plan->tile[dim] = 1;
        count_tiles(plan);
        plan->shared_bytes = plan->tiles * bo_shared_window_bytes(plan);
        plan->tiles *= plan->parts;
    }
    plan->src_box[BO_OUTER] = plan->src_box[BO_DEPTH] = 1;
    plan->src_box[BO_HEIGHT] = bo_max(1, steps / plan->most_taps[2]);
    plan->src_box[BO_WIDTH] = bo_min(steps, plan->most_taps[2]);
    plan->src_box[BO_INNER] = channels;
}

void bo_separable_tile(const bo_plan *plan, int64_t tile[BO_POOL_DIMS])
{
    int64_t window[3];
    tile[BO_OUTER] = 1;
    tile[BO_INNER] = plan->inner < 2 * BO_MAX_LANES ? plan->inner : BO_MAX_LANES;
    for (int i = 0; i < 3; i++) {
        window[i] = bo_ceil_div(window_extent(&plan->axes[i]), plan->is_backward ? 1 : plan->axes[i].stride);
        tile[BO_DEPTH + i] = bo_min(plan->dst_shape[BO_DEPTH + i], WINDOWS_A_BUFFER * (window[i] - 1) + 1);
    }
    while (buffer_volume(plan, tile) > BO_LARGE_BUFFER) {
        int longest = 0;
        for (int i = 1; i < 3; i++)
            if (tile[BO_DEPTH + i] / window[i] > tile[BO_DEPTH + longest] / window[longest]) longest = i;
        if (tile[BO_DEPTH + longest] > 2 * window[longest])
            tile[BO_DEPTH + longest] -= tile[BO_DEPTH + longest] / 3;
        else if (tile[BO_INNER] > 1 && buffer_volume(plan, tile) > 4 * BO_LARGE_BUFFER) tile[BO_INNER] /= 2;
        else break;
    }
    for (int dim = BO_INNER; dim > BO_OUTER; dim--) {
        while (tile[dim] < plan->dst_shape[dim] && buffer_volume(plan, tile) < BO_SMALL_BUFFER)
            tile[dim] = bo_min(2 * tile[dim], plan->dst_shape[dim]);
        if (dim != BO_INNER) tile[dim] = even_pieces(plan->dst_shape[dim], (double)tile[dim], 1);
    }
}

static void cut_for_separable(bo_plan *plan)
{
    bo_separable_tile(plan, plan->tile);
    plan->tile[BO_OUTER] = bo_max(1, bo_min(plan->outer / (TILES_A_THREAD * plan->threads),
                                            BO_LARGE_BUFFER / plan->src_pitch[BO_OUTER]));
    count_tiles(plan);
    const bool has_tags = plan->traits.has_argmax || plan->traits.sums_tags;
    plan->scratch_bytes = buffer_capacity(plan) * plan->real_bytes * BO_BUFFERS * (has_tags ? 2 : 1);
}

static void cut_for_scatter(bo_plan *plan)
{
    const int64_t wanted = plan->dst_pitch[BO_OUTER] * (plan->inner > 1 ? 1 : BO_SCATTER_IMAGES);
    const int64_t bytes = bo_max(SMALL_TILE_BYTES, bo_min(wanted, BO_SCATTER_TILE) * plan->itemsize);
    tile_by_bytes(plan, (double)bytes, (double)(BO_SCATTER_TILE * plan->itemsize));
    if (plan->inner == 1 && plan->tile[BO_OUTER] > BO_SCATTER_IMAGES)
        plan->tile[BO_OUTER] &= -BO_SCATTER_IMAGES;
    count_tiles(plan);
    int64_t elements = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) elements *= plan->tile[dim];
    const int64_t sum_bytes = scatters_long_sums(plan) ? 8 : plan->real_bytes;
    if (plan->itemsize < sum_bytes) plan->scratch_bytes = (elements + BO_MAX_LANES) * sum_bytes;
}

void bo_cut_tiles(bo_plan *plan)
{
    static void (*const cutters[BO_METHODS])(bo_plan *) = {
        [BO_SCATTER] = cut_for_scatter,    [BO_TILED] = cut_along_rows,
        [BO_ROWS] = cut_for_rows,          [BO_TALLY] = cut_for_tally,
        [BO_LINES] = cut_for_lines,        [BO_FLAT] = cut_between_rows,
        [BO_CHANNELS] = cut_for_channels,  [BO_SEPARABLE] = cut_for_separable,
        [BO_LONG_WINDOW] = cut_along_rows, [BO_DIRECT] = cut_for_direct,
        [BO_HALVES] = cut_for_halves,      [BO_COLUMNS] = cut_for_columns,
    };
    BO_ASSERT(cutters[plan->method]);
    plan->scratch_bytes = plan->shared_bytes = 0;
    cutters[plan->method](plan);
    for (int dim = 0; plan->reaching.stages_src && plan->method != BO_TALLY && dim < BO_POOL_DIMS; dim++)
        plan->src_box[dim] = sources_for(plan, dim, plan->tile[dim]);
    plan->scratch_bytes = (plan->scratch_bytes + BO_CACHE_LINE - 1) & -BO_CACHE_LINE;
}
