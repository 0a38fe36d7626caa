/* Gaussian dropout and noise. Normals are drawn a few thousand at a time, and used while they are in cache.
 */
#include "dropout/stored.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/pair.h"

#include <float.h>
#include <math.h>

enum {
    NORMAL_WORK = 16, /* an element's part of the generator's work */
    TILE = 8192,
    LEAST_RUN = 64, /* shorter runs of the stream waste draws */
};

typedef struct {
    bo_normal_sink sink;
    const bo_kernels *kernels;
    bo_noise_rule rule;
    const bo_mask *mask;
    const bo_tensor *like;
    bo_placement placement;
    bo_pair pair;
    /* For tiles alone. They are counted with the axes that share their noise last, so that it is reused. */
    int64_t tile_shape[BO_MAX_DIMS], pitches[BO_MAX_DIMS];
    uint8_t tile_order[BO_MAX_DIMS];
} noising;

static void take_normals(const bo_normal_sink *sink, int64_t first, int64_t count, const float *normals)
{
    const noising *job = (const noising *)sink;
    const bo_pair *pair = &job->pair;
    _Alignas(BO_CACHE_LINE) double buffer[BO_MASK_CHUNK];
    for (int64_t at = first, length; at < first + count; at += length) {
        length = bo_min(BO_MASK_CHUNK, first + count - at);
        job->kernels->typed[job->like->dtype]->apply_noise(&job->rule, bo_result_stretch(pair, at, buffer),
                                                           bo_read_stretch(pair, at, length, buffer), length,
                                                           normals + (at - first));
        bo_finish_stretch(pair, at, length, buffer);
    }
}

/* ---- Memory in the order of the stream ---- */

static void run_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const noising *job = untyped;
    job->kernels->draw_normals(&job->placement.stream, &job->placement.map, begin * BO_MASK_CHUNK,
                               bo_min(end * BO_MASK_CHUNK, job->pair.size), &job->sink);
}

/* ---- Permuted memory, and noise that is broadcast: a box at a time ---- */

/* Gives a tile runs that are long both in the stream and in memory. Returns the number of tiles. */
static int64_t plan_tiles(noising *job)
{
    const int32_t ndim = job->like->ndim;
    const int64_t *shape = job->like->shape, *noise_strides = job->placement.bit_strides;
    int64_t *tile = job->tile_shape, size = 1, tiles = 1;
    /* Draws that are shared matter so much less. */
    int64_t run = bo_ceil_div(LEAST_RUN, job->pair.size / job->placement.bits);
    for (int32_t axis = ndim - 1; axis >= 0; axis--) {
        size *= tile[axis] = noise_strides[axis] ? bo_min(shape[axis], run) : 1;
        run = bo_ceil_div(run, tile[axis]);
    }
    for (int32_t place = ndim - 1; place >= 0; place--) {
        const int axis = job->pair.order.axes[place];
        const int64_t others = size / tile[axis], room = TILE / others;
        tile[axis] = bo_min(shape[axis], bo_max(tile[axis], room < 16 ? room : room / 16 * 16));
        size = others * tile[axis];
        tiles *= bo_ceil_div(shape[axis], tile[axis]);
    }
    bo_contiguous_strides(&job->pair.order, ndim, shape, 1, job->pitches);
    for (int is_shared = 0, next = 0; is_shared < 2; is_shared++)
        for (int32_t place = 0; place < ndim; place++)
            if ((noise_strides[job->pair.order.axes[place]] == 0) == is_shared)
                job->tile_order[next++] = job->pair.order.axes[place];
    return tiles;
}

/* Draws the normals of a box, as a shard of the whole, and puts them in its memory order. */
static void draw_box(const noising *job, const int64_t *corner, const int64_t *shape, float *normals)
{
    _Alignas(BO_CACHE_LINE) float drawn[TILE + BO_MAX_LANES];
    const int32_t ndim = job->like->ndim;
    uint64_t origin[BO_MAX_DIMS];
    int64_t strides[BO_MAX_DIMS];
    bo_mask shard = *job->mask;
    for (int32_t axis = 0; axis < ndim; axis++)
        origin[axis] = (uint64_t)corner[axis] + (shard.shard_shape ? shard.shard_origin[axis] : 0);
    if (!shard.shard_shape) shard.shard_shape = (const uint64_t *)job->like->shape;
    shard.shard_ndim = ndim;
    shard.shard_origin = origin;
    if (shard.sample_ids) shard.sample_ids += corner[0];
    shard.sample_count = shape[0];
    bo_placement placed;
    const bo_status status = bo_place_mask(&shard, ndim, shape, &placed);
    BO_ASSERT(status == BO_OK);
    job->kernels->draw_normals(&placed.stream, &placed.map, 0, placed.bits,
                               &(bo_normal_sink){.normals = drawn});

    for (int32_t axis = 0; axis < ndim; axis++)
        strides[axis] = placed.bit_strides[axis] * (int64_t)sizeof *drawn;
    const int64_t size = bo_count(ndim, shape);
    bo_view view;
    bo_flatten(&(bo_tensor){drawn, BO_FLOAT32, ndim, shape, strides, false}, &job->pair.order, &view);
    if (!job->kernels->arrange_normals(normals, drawn, &view.steps)) bo_stage_in(&view, 0, size, normals);
    memset(normals + size, 0, BO_MAX_LANES * sizeof *normals);
}

/* `rows` step through memory. Returns the normals that are left. */
static const float *apply_box(const noising *job, const bo_steps *rows, int32_t step, int64_t first,
                              const float *normals)
{
    const int64_t count = step < rows->ndim ? rows->shape[step] : 1;
    if (step == rows->ndim || rows->strides[step] == 1) {
        take_normals(&job->sink, first, count, normals);
        return normals + count;
    }
    for (int64_t i = 0; i < count; i++)
        normals = apply_box(job, rows, step + 1, first + i * rows->strides[step], normals);
    return normals;
}

static void run_tiles(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const noising *job = untyped;
    const int32_t ndim = job->like->ndim;
    const int64_t *whole = job->like->shape;
    _Alignas(BO_CACHE_LINE) float normals[TILE + BO_MAX_LANES];
    int64_t corner[BO_MAX_DIMS] = {0}, shape[BO_MAX_DIMS] = {0};
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t first = 0, rest = tile;
        bool is_drawn = true;
        for (int32_t place = ndim - 1; place >= 0; place--) {
            const int axis = job->tile_order[place];
            const int64_t step = job->tile_shape[axis], count = bo_ceil_div(whole[axis], step);
            const int64_t start = rest % count * step, size = bo_min(step, whole[axis] - start);
            rest /= count;
            is_drawn &= size == shape[axis] && (start == corner[axis] || !job->placement.bit_strides[axis]);
            corner[axis] = start;
            shape[axis] = size;
            first += start * job->pitches[axis];
        }
        if (!is_drawn) draw_box(job, corner, shape, normals);
        bo_steps rows;
        bo_steps_in_order(&job->pair.order, ndim, shape, job->pitches, &rows);
        apply_box(job, &rows, 0, first, normals);
    }
}

/* ---- The functions ---- */

static bo_status add_noise(const bo_mask *mask, bo_noise_rule rule, const bo_tensor *x, const bo_tensor *y,
                           const bo_executor *executor)
{
    noising job;
    const bo_pair *pair = &job.pair;
    BO_TRY(bo_place_mask(mask, x->ndim, x->shape, &job.placement));
    BO_TRY(bo_open_pair(&job.pair, x, y));
    const char *fetched = pair->x ? pair->x : pair->y;
    job.sink = (bo_normal_sink){take_normals, NULL, fetched, pair->y ? pair->y : fetched, pair->itemsize};
    job.kernels = bo_current_kernels();
    job.rule = rule;
    job.mask = mask;
    job.like = x;
    const double work = (double)job.placement.bits * NORMAL_WORK + 2 * (double)(pair->size * pair->itemsize);
    if (bo_follows(&job.placement, &pair->order, x->ndim, x->shape))
        bo_run(executor, work, bo_ceil_div(pair->size, BO_MASK_CHUNK), run_chunks, &job);
    else bo_run(executor, work, plan_tiles(&job), run_tiles, &job);
    return bo_close_pair(BO_OK, &job.pair, executor);
}

bo_status bo_gaussian_dropout(const bo_mask *mask, const bo_tensor *x, const bo_tensor *y,
                              const bo_executor *executor)
{
    BO_REQUIRE(0 <= mask->p && mask->p < 1, "p must be at least 0 and below 1, got %g", mask->p);
    return add_noise(mask, (bo_noise_rule){true, sqrt(mask->p / (1 - mask->p))}, x, y, executor);
}

bo_status bo_gaussian_noise(const bo_mask *mask, double stddev, const bo_tensor *x, const bo_tensor *y,
                            const bo_executor *executor)
{
    BO_REQUIRE(0 <= stddev && stddev <= (x->dtype == BO_FLOAT64 ? DBL_MAX : FLT_MAX),
               "stddev must be at least 0, and finite in %s, got %g",
               bo_dtype_name(bo_compute_dtype(x->dtype)), stddev);
    return add_noise(mask, (bo_noise_rule){false, stddev}, x, y, executor);
}
