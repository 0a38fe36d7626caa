/* Cuts the result of a plan into tiles, and sizes its scratch. */
#include "pool/direct/direct.h"
#include "pool/scatter/limits.h"
#include "pool/separable/buffers.h"

enum {
    SMALL_TILE_BYTES = 16 << 10,
    LARGE_TILE_BYTES = 256 << 10,
    TILES_A_THREAD = 8,
    WINDOWS_A_BUFFER = 8, /* so that the halo, which is read twice, stays small */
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

static void cut_for_direct(bo_plan *plan)
{
    tile_for_threads(plan, BO_INNER);
    plan->scratch_bytes = bo_direct_scratch(plan);
}

static void cut_for_long_window(bo_plan *plan) { tile_for_threads(plan, BO_WIDTH); }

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
    plan->scratch_bytes =
        buffer_capacity(plan) * plan->real_bytes * BO_BUFFERS * (plan->traits.has_argmax ? 2 : 1);
}

static void cut_for_scatter(bo_plan *plan)
{
    const int64_t wanted = plan->dst_pitch[BO_OUTER] * (plan->inner > 1 ? 1 : BO_SCATTER_IMAGES);
    const int64_t bytes = bo_max(SMALL_TILE_BYTES, bo_min(wanted, BO_SCATTER_TILE) * plan->itemsize);
    tile_by_bytes(plan, (double)bytes, (double)(BO_SCATTER_TILE * plan->itemsize));
    int64_t elements = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) elements *= plan->tile[dim];
    if (plan->itemsize < plan->real_bytes) plan->scratch_bytes = (elements + BO_MAX_LANES) * plan->real_bytes;
}

void bo_cut_tiles(bo_plan *plan)
{
    static void (*const cutters[BO_METHODS])(bo_plan *) = {
        [BO_SCATTER] = cut_for_scatter,
        [BO_SEPARABLE] = cut_for_separable,
        [BO_LONG_WINDOW] = cut_for_long_window,
        [BO_DIRECT] = cut_for_direct,
    };
    BO_ASSERT(cutters[plan->method]);
    plan->scratch_bytes = 0;
    cutters[plan->method](plan);
    plan->scratch_bytes = (plan->scratch_bytes + BO_CACHE_LINE - 1) & -BO_CACHE_LINE;
}
