/* Chooses how to pool, and cuts the result into tiles. */
#include "direct.h"
#include "geometry.h"

enum {
    SMALL_TILE_BYTES = 16 << 10,
    LARGE_TILE_BYTES = 256 << 10,
    TILES_A_THREAD = 8,
    DENSE_SMALL = 4 << 10, /* elements in a buffer */
    DENSE_LARGE = 64 << 10,
    SCATTER_TILE = 128 << 10,
    SCATTER_IMAGES = 4,
    RUNS_MIN_TAPS = 16,
    RUNS_MAX_OVERLAP = 3,
};

static int64_t most_taps(const bo_axis *axis, bool backward)
{
    if (!backward) return bo_min(axis->kernel, bo_ceil_div(axis->size, axis->dilation));
    if (axis->adaptive) return bo_min(axis->outputs, bo_ceil_div(axis->outputs, axis->size) + 1);
    return bo_min(axis->outputs, bo_ceil_div(window_extent(axis), axis->stride * cover_step(axis)));
}

static void set_shapes(bo_pool *job)
{
    static const int64_t itemsizes[BO_DTYPES] = {2, 2, 4, 8, 1, 2, 4, 8};
    bool backward = bo_is_backward(job);
    job->itemsize = itemsizes[job->dtype];
    job->real_bytes = bo_max(4, job->itemsize);
    job->src_shape[BO_OUTER] = job->dst_shape[BO_OUTER] = job->outer;
    job->src_shape[BO_INNER] = job->dst_shape[BO_INNER] = job->inner;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &job->axes[i];
        job->src_shape[BO_DEPTH + i] = backward ? axis->outputs : axis->size;
        job->dst_shape[BO_DEPTH + i] = backward ? axis->size : axis->outputs;
        job->most_taps[i] = most_taps(axis, backward);
    }
    job->src_size = 1;
    for (int64_t dim = BO_INNER, dst_size = 1; dim >= 0; dim--) {
        job->src_pitch[dim] = job->src_size;
        job->dst_pitch[dim] = dst_size;
        job->src_size *= job->src_shape[dim];
        dst_size *= job->dst_shape[dim];
    }
}

static void set_divisor(bo_pool *job)
{
    bool all_alike = true;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &job->axes[i];
        all_alike &= !axis->adaptive && window_divisor(axis, 0, job->counts_padding) == axis->kernel &&
                     window_divisor(axis, axis->outputs - 1, job->counts_padding) == axis->kernel;
    }
    if (job->divisor == 0 && all_alike) job->divisor = (double)window_taps(job);
    int64_t whole = job->divisor >= 1 && job->divisor <= 0x1p60 ? (int64_t)job->divisor : 0;
    job->exact_inverse =
        whole && (double)whole == job->divisor && !(whole & (whole - 1)) ? 1 / job->divisor : 0;
}

static void count_tiles(bo_pool *job)
{
    job->tiles = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) {
        job->tile_counts[dim] = bo_ceil_div(job->dst_shape[dim], job->tile[dim]);
        job->tiles *= job->tile_counts[dim];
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
static void tile_by_bytes(bo_pool *job, double bytes, double row_bytes)
{
    double each = (double)job->itemsize;
    for (int i = 0; i < 3; i++)
        if (job->src_shape[BO_DEPTH + i] > job->dst_shape[BO_DEPTH + i])
            each *= (double)job->src_shape[BO_DEPTH + i] / (double)job->dst_shape[BO_DEPTH + i];
    bool is_whole = true;
    for (int dim = BO_INNER; dim >= 0; dim--) {
        double fitting = (dim >= BO_WIDTH ? row_bytes : bytes) / each;
        int64_t multiple = dim == BO_INNER   ? 8 * BO_MAX_LANES
                           : fitting < 4     ? 1
                           : dim == BO_WIDTH ? BO_MAX_LANES
                                             : 4;
        job->tile[dim] = is_whole ? even_pieces(job->dst_shape[dim], fitting, multiple) : 1;
        is_whole &= job->tile[dim] == job->dst_shape[dim];
        each *= (double)job->tile[dim];
    }
}

static double dense_volume(const bo_pool *job)
{
    double volume = (double)job->tile[BO_INNER];
    for (int i = 0; i < 3; i++) volume *= (double)dense_extent(job, i, job->tile[BO_DEPTH + i]);
    return volume;
}

int64_t bo_dense_elements(const bo_pool *job)
{
    return bo_round_up((int64_t)dense_volume(job), BO_MAX_LANES) + (BO_DENSE_VECTORS + 1) * BO_MAX_LANES;
}

/* Tiles several windows long keep the repeated halo small, as far as the cache allows. */
static void tile_for_dense(bo_pool *job)
{
    int64_t *tile = job->tile, window[3];
    tile[BO_OUTER] = 1;
    tile[BO_INNER] = job->inner < 2 * BO_MAX_LANES ? job->inner : BO_MAX_LANES;
    for (int i = 0; i < 3; i++) {
        window[i] = bo_ceil_div(window_extent(&job->axes[i]), bo_is_backward(job) ? 1 : job->axes[i].stride);
        tile[BO_DEPTH + i] = bo_min(job->dst_shape[BO_DEPTH + i], 8 * window[i] - 7);
    }
    while (dense_volume(job) > DENSE_LARGE) {
        int longest = 0;
        for (int i = 1; i < 3; i++)
            if (tile[BO_DEPTH + i] / window[i] > tile[BO_DEPTH + longest] / window[longest]) longest = i;
        if (tile[BO_DEPTH + longest] > 2 * window[longest])
            tile[BO_DEPTH + longest] -= tile[BO_DEPTH + longest] / 3;
        else if (tile[BO_INNER] > 1 && dense_volume(job) > 4 * DENSE_LARGE) tile[BO_INNER] /= 2;
        else break;
    }
    for (int dim = BO_INNER; dim > BO_OUTER; dim--) {
        while (tile[dim] < job->dst_shape[dim] && dense_volume(job) < DENSE_SMALL)
            tile[dim] = bo_min(2 * tile[dim], job->dst_shape[dim]);
        if (dim != BO_INNER) tile[dim] = even_pieces(job->dst_shape[dim], (double)tile[dim], 1);
    }
}

/* The direct method adds an average's columns first, so it never adds all its taps in a row. */
static bool has_long_sums(const bo_pool *job, bo_pool_method method, int64_t row_taps)
{
    const int64_t rows = job->most_taps[0] * job->most_taps[1];
    const bool is_average = job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD;
    return (method == BO_DIRECT && is_average ? bo_max(rows, row_taps) : rows * row_taps) > BO_SUM_BLOCK;
}

/* The costs below are nanoseconds an image, fitted to float32 on one AVX-512 core. They choose the
   order of sums, so they must not depend on the CPU that runs them. */

static double positions(const int64_t shape[BO_POOL_DIMS])
{
    return (double)shape[BO_DEPTH] * (double)shape[BO_HEIGHT] * (double)shape[BO_WIDTH];
}

static double taps_read(const bo_pool *job)
{
    return (double)job->most_taps[0] * (double)job->most_taps[1] * (double)job->most_taps[2];
}

static double direct_cost(const bo_pool *job)
{
    const int64_t width = bo_strip_width(job, BO_MAX_LANES, true), row_taps = job->most_taps[2];
    const int64_t span = ((width - 1) * job->axes[2].stride + window_extent(&job->axes[2])) * job->inner;
    const bool is_permuted =
        width > 1 && (bo_is_backward(job) ? row_taps < BO_MAX_LANES : span <= 2 * BO_MAX_LANES);
    const bool is_long = job->op != BO_MAX && has_long_sums(job, BO_DIRECT, row_taps);
    const double a_tap = width > 1 && !is_permuted && job->axes[2].stride > 1 ? 7
                         : is_long                                            ? 1.3
                                   : (is_permuted ? 0.35 : 0.6) * (job->op == BO_ARGMAX ? 2.2 : 1);
    const double a_vector =
        a_tap * taps_read(job) + (row_taps <= BO_MOST_FIXED_TAPS ? 3 : 8 + 2 * (double)row_taps);
    return a_vector * positions(job->dst_shape) * (double)bo_ceil_div(job->inner, BO_MAX_LANES) /
           (double)width;
}

static double dense_cost(bo_pool *job)
{
    tile_for_dense(job);
    count_tiles(job);
    const double vectors = dense_volume(job) * (double)(job->tiles / job->outer) / BO_MAX_LANES;
    const bool moves_singly = job->axes[2].stride > 1 && job->inner < BO_MAX_LANES;
    const double moves = moves_singly ? positions(bo_is_backward(job) ? job->src_shape : job->dst_shape) : 0;
    return (8 * vectors + 2.5 * moves) * (job->op == BO_ARGMAX ? 2.2 : 1);
}

static bool prefers_dense(bo_pool *job)
{
    double window_volume = 1;
    for (int i = 0; i < 3; i++) {
        if (job->axes[i].adaptive) return false;
        window_volume *= (double)window_extent(&job->axes[i]);
    }
    const bool is_small = taps_read(job) <= 9 && job->most_taps[2] <= BO_MOST_FIXED_TAPS;
    const bool overlaps = window_volume > (double)job->axes[0].stride * (double)job->axes[1].stride *
                                              (double)job->axes[2].stride;
    if (is_small || !overlaps || window_volume > 64 * taps_read(job) + DENSE_LARGE) return false;
    return dense_cost(job) < direct_cost(job);
}

static bool prefers_scatter(const bo_pool *job)
{
    const double outputs = positions(job->src_shape), vectors = positions(job->dst_shape) / BO_MAX_LANES;
    const bool has_lanes = job->inner > 1 || job->dst_pitch[BO_OUTER] <= SCATTER_TILE / SCATTER_IMAGES;
    return job->tap_bytes > 1 || outputs * (has_lanes ? 1.4 : 4) + vectors / 2 <
                                     outputs * (double)window_taps(job) * 0.9 / BO_MAX_LANES;
}

static bo_pool_method choose_method(bo_pool *job)
{
    if (job->op == BO_MAX_GRAD) return prefers_scatter(job) ? BO_SCATTER : BO_DIRECT;
    const bo_axis *width = &job->axes[2];
    /* A short sequence gives the direct method too little to do for each image, and runs batch images. */
    const bool is_short_sequence =
        width->adaptive && width->outputs <= BO_MAX_LANES && job->most_taps[0] * job->most_taps[1] == 1;
    const int64_t least_taps =
        job->inner > 1 ? 2 * RUNS_MIN_TAPS : RUNS_MIN_TAPS / (is_short_sequence ? 2 : 1);
    const bool has_long_runs = job->most_taps[2] >= least_taps && width->dilation == 1 &&
                               (width->adaptive || width->stride >= 4 || width->outputs < 8);
    const bool suits_runs = !bo_is_backward(job) && job->inner <= BO_RUNS_MAX_INNER && has_long_runs;
    const double overlap = positions(job->dst_shape) * taps_read(job) / positions(job->src_shape);
    if (suits_runs && overlap < RUNS_MAX_OVERLAP) return BO_RUNS;
    if (job->op != BO_LP && job->op != BO_LP_GRAD && prefers_dense(job)) return BO_DENSE;
    return suits_runs ? BO_RUNS : BO_DIRECT;
}

static double estimate_work(const bo_pool *job)
{
    double results = (double)(job->outer * job->dst_pitch[BO_OUTER]);
    double taps = taps_read(job);
    if (job->method == BO_DENSE || job->method == BO_SCATTER) taps = 16;
    if (job->op == BO_LP || job->op == BO_LP_GRAD) taps *= 4;
    return ((double)job->src_size + results * (1 + taps / 2)) * (double)job->real_bytes;
}

void bo_plan_pool(bo_pool *job, int threads)
{
    set_shapes(job);
    job->work = job->tiles = job->scratch_bytes = 0;
    if (job->src_size == 0) return;
    if (job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD) set_divisor(job);
    job->method = choose_method(job);
    const int64_t row_taps =
        job->method == BO_RUNS ? bo_ceil_div(job->most_taps[2], BO_MAX_LANES) : job->most_taps[2];
    job->rows_per_sum = has_long_sums(job, job->method, row_taps) ? bo_max(1, BO_SUM_BLOCK / row_taps) : 0;
    job->work = estimate_work(job);

    if (job->method == BO_DENSE) {
        job->tile[BO_OUTER] = bo_max(
            1, bo_min(job->outer / (TILES_A_THREAD * threads), DENSE_LARGE / job->src_pitch[BO_OUTER]));
        job->scratch_bytes =
            bo_dense_elements(job) * job->real_bytes * BO_DENSE_BUFFERS * (job->op == BO_ARGMAX ? 2 : 1);
    } else if (job->method == BO_SCATTER) {
        const int64_t wanted = job->dst_pitch[BO_OUTER] * (job->inner > 1 ? 1 : SCATTER_IMAGES);
        const int64_t bytes = bo_max(SMALL_TILE_BYTES, bo_min(wanted, SCATTER_TILE) * job->itemsize);
        tile_by_bytes(job, (double)bytes, (double)(SCATTER_TILE * job->itemsize));
        int64_t elements = 1;
        for (int dim = 0; dim < BO_POOL_DIMS; dim++) elements *= job->tile[dim];
        if (job->itemsize < job->real_bytes) job->scratch_bytes = (elements + BO_MAX_LANES) * job->real_bytes;
    } else {
        int64_t bytes = bo_max(job->src_size, job->outer * job->dst_pitch[BO_OUTER]) * job->itemsize;
        bytes = threads == 1 ? bytes : bo_max(SMALL_TILE_BYTES, bytes / (TILES_A_THREAD * threads));
        tile_by_bytes(job, (double)bo_min(bytes, LARGE_TILE_BYTES), LARGE_TILE_BYTES);
        count_tiles(job);
        for (int dim = BO_OUTER; dim < BO_INNER + (job->method == BO_DIRECT) && job->tiles < threads; dim++) {
            job->tile[dim] = even_pieces(
                job->dst_shape[dim], (double)bo_ceil_div(job->tile[dim], bo_ceil_div(threads, job->tiles)),
                dim == BO_INNER ? 2 * BO_MAX_LANES : 1);
            count_tiles(job);
        }
        if (job->method == BO_DIRECT) job->scratch_bytes = bo_direct_scratch(job);
    }
    count_tiles(job);
}
