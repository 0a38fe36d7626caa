#include "dropout/driver.h"
#include "dropout/operands.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

#include <float.h>
#include <math.h>

enum { AHEAD_BYTES = 2048, AHEAD_ITEMS = 1024, TILE_BYTES = 32 << 10, TILES_A_SHARE = 4 };
enum { LEAST_RUN = 64 }; /* shorter runs of the stream waste draws */

typedef struct {
    bo_sink sink;
    const bo_random_kernels *kernels;
    const bo_draw_kernels *drawing;
    const bo_rule_kernels *applying;
    bo_rule_operands operands;
    int32_t ndim;
    const int64_t *shape;
    const bo_placement *placement;
    /* Tiles are counted with the axes that share their draws last, so that those are reused. */
    int64_t tile_shape[BO_MAX_DIMS];
    bo_order tile_order;
} rule_job;

bo_status bo_check_rule(const bo_random_rule *rule, const bo_tensor *x, const bo_tensor *y)
{
    if (!x) return bo_check_result("the mask", y, BO_BOOL, y->ndim, y->shape);
    BO_TRY(bo_check_floats("x", x));
    const double largest = fmax(fabs(rule->scale), fmax(fabs(rule->shift), fabs(rule->dropped)));
    BO_REQUIRE(x->dtype == BO_FLOAT64 || largest <= FLT_MAX, "%s: %g is outside the range of float32",
               rule->kind == BO_ALPHA_DROPOUT ? "coefficients" : "scale", largest);
    if (rule->kind == BO_DROPOUT_ADD || rule->kind == BO_BIAS_DROPOUT_ADD)
        BO_TRY(bo_check_tensor("residual", rule->residual, x->dtype, x->ndim, x->shape));
    if (rule->bias) BO_TRY(bo_check_tensor("bias", rule->bias, x->dtype, x->ndim, x->shape));
    return bo_check_result("out", y, x->dtype, x->ndim, x->shape);
}

uint64_t *bo_allocate_bits(int64_t count)
{
    uint64_t *words = bo_allocate((double)(count / 64 + 2) * 8, "a mask");
    if (words) words[count / 64] = words[count / 64 + 1] = 0;
    return words;
}

/* ---- Memory in the order of the stream: a chunk at a time ---- */

static bool follows_stream(const rule_job *job)
{
    for (int32_t place = 0, previous = -1; place < job->ndim; place++) {
        const int axis = job->operands.order.axes[place];
        if (job->shape[axis] == 1) continue;
        if (axis < previous || job->placement->strides[axis] == 0) return false;
        previous = axis;
    }
    return true;
}

static void take_draws(const bo_sink *sink, int64_t first, int64_t count, const void *draws)
{
    const rule_job *job = (const rule_job *)sink;
    bo_apply_to_stretch(&job->operands, first, count, AHEAD_BYTES, job->applying->apply, draws, 0);
}

static void take_run(const bo_sink *sink, int64_t first, int64_t count, int64_t index)
{
    const rule_job *job = (const rule_job *)sink;
    /* Within the cache, prefetching would only take the turns of Philox's instructions. */
    const int64_t itemsize = job->operands.itemsize;
    const int64_t ahead = 2 * job->operands.size * itemsize > bo_near_bytes() ? AHEAD_ITEMS * itemsize : 0;
    bo_apply_to_stretch(&job->operands, first, count, ahead, job->applying->draw_and_apply,
                        &job->placement->stream, index);
}

static void run_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const rule_job *job = untyped;
    bo_index_map map;
    bo_map_box(job->placement, job->ndim, NULL, job->shape, &map);
    job->drawing->draw(&job->placement->stream, &map, begin * BO_MASK_CHUNK,
                       bo_min(end * BO_MASK_CHUNK, job->operands.size), &job->sink);
    if (job->operands.stores_uncached) job->kernels->finish_uncached_stores();
}

/* ---- Draws that are permuted, shared or stored: a tile at a time ---- */

/* Gives a tile runs that are long both among the draws and in memory. Returns the number of tiles. */
static int64_t plan_tiles(rule_job *job, int64_t distinct_draws, int32_t shares)
{
    const int64_t *shape = job->shape, *strides = job->placement->strides, whole = job->operands.size;
    const uint8_t *memory_axes = job->operands.order.axes;
    bo_order draws;
    bo_memory_order(&(bo_tensor){.ndim = job->ndim, .shape = shape, .strides = strides}, &draws);
    int64_t *tile = job->tile_shape, size = 1, tiles = 1;
    /* Draws that are shared matter so much less. */
    int64_t run = bo_ceil_div(LEAST_RUN, whole / distinct_draws);
    for (int32_t place = job->ndim - 1; place >= 0; place--) {
        const int axis = draws.axes[place];
        size *= tile[axis] = strides[axis] ? bo_min(shape[axis], run) : 1;
        run = bo_ceil_div(run, tile[axis]);
    }
    /* Sides of whole grains fill the words and vectors that arrange the draws. */
    const bool has_normals = job->drawing == &job->kernels->normals;
    const int64_t full = has_normals ? TILE_BYTES / 4 : TILE_BYTES * 8, usual_grain = has_normals ? 16 : 64;
    const int64_t most = shares == 1 ? full : bo_min(full, bo_max(full / 8, whole / TILES_A_SHARE / shares));
    for (int32_t place = job->ndim - 1; place >= 0; place--) {
        const int axis = memory_axes[place];
        const int64_t others = bo_div(size, tile[axis]), room = bo_div(most, others);
        const int64_t grain = room < usual_grain ? 1 : usual_grain;
        const int64_t part = bo_round_up(bo_even_part(shape[axis], room / grain * grain), grain);
        tile[axis] = shape[axis] <= room ? shape[axis] : bo_max(tile[axis], part);
        size = others * tile[axis];
        tiles *= bo_ceil_div(shape[axis], tile[axis]);
    }
    for (int is_shared = 0, next = 0; is_shared < 2; is_shared++)
        for (int32_t place = 0; place < job->ndim; place++)
            if ((strides[memory_axes[place]] == 0) == is_shared)
                job->tile_order.axes[next++] = memory_axes[place];
    return tiles;
}

/* Puts the draws of a box in its memory order. Out of line, so that its buffer leaves the stack. */
BO_NOINLINE void fetch_draws(const rule_job *job, const int64_t *corner, const int64_t *shape, void *arranged)
{
    _Alignas(BO_CACHE_LINE) char drawn[TILE_BYTES + BO_CACHE_LINE];
    const bo_placement *placement = job->placement;
    const void *draws = placement->stored;
    const int64_t *strides = placement->strides;
    int64_t first = 0, drawn_strides[BO_MAX_DIMS];
    if (draws) {
        for (int32_t axis = 0; axis < job->ndim; axis++) first += corner[axis] * strides[axis];
    } else {
        bo_index_map map;
        bo_map_box(placement, job->ndim, corner, shape, &map);
        const int64_t count = bo_lay_out_draws(NULL, job->ndim, shape, strides, drawn_strides);
        job->drawing->draw(&placement->stream, &map, 0, count, &(bo_sink){.memory = drawn});
        draws = drawn, strides = drawn_strides;
    }
    bo_steps steps;
    bo_steps_in_order(&job->operands.order, job->ndim, shape, strides, &steps);
    /* The kernels take a matrix at least. */
    if (steps.ndim == 0) steps = (bo_steps){2, {1, 1}, {0}};
    if (steps.ndim == 1) steps = (bo_steps){2, {1, steps.shape[0]}, {0, steps.strides[0]}};
    job->drawing->arrange(arranged, draws, first, &steps);
}

/* Goes through the rows of memory in a box that starts at element `first`. */
static void apply_to_box(const rule_job *job, int64_t first, const int64_t *shape, const void *draws)
{
    const bo_rule_operands *o = &job->operands;
    bo_steps rows;
    bo_steps_in_order(&o->order, job->ndim, shape, o->pitches, &rows);
    const int64_t length = rows.ndim && rows.strides[rows.ndim - 1] == 1 ? rows.shape[--rows.ndim] : 1;
    /* What follows a short row in memory is another tile's, so it prefetches the next row. */
    const bool is_short = rows.ndim && length * o->itemsize <= 4 * AHEAD_BYTES;
    const int64_t ahead = is_short ? rows.strides[rows.ndim - 1] * o->itemsize : AHEAD_BYTES;
    for (int64_t row = 0, count = bo_count(rows.ndim, rows.shape); row < count; row++)
        bo_apply_to_stretch(o, first + bo_offset_at(rows.ndim, rows.shape, rows.strides, row), length, ahead,
                            job->applying->apply, draws, row * length);
}

static void run_tiles(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const rule_job *job = untyped;
    _Alignas(BO_CACHE_LINE) char draws[TILE_BYTES + BO_CACHE_LINE];
    int64_t corner[BO_MAX_DIMS], shape[BO_MAX_DIMS];
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t first = 0, rest = tile;
        bool has_draws = tile > begin;
        for (int32_t place = job->ndim - 1; place >= 0; place--) {
            const int axis = job->tile_order.axes[place];
            const int64_t step = job->tile_shape[axis], count = bo_ceil_div(job->shape[axis], step);
            const int64_t start = rest % count * step, size = bo_min(step, job->shape[axis] - start);
            rest /= count;
            has_draws =
                has_draws && size == shape[axis] && (start == corner[axis] || !job->placement->strides[axis]);
            corner[axis] = start;
            shape[axis] = size;
            first += start * job->operands.pitches[axis];
        }
        if (!has_draws) fetch_draws(job, corner, shape, draws);
        apply_to_box(job, first, shape, draws);
    }
    if (job->operands.stores_uncached) job->kernels->finish_uncached_stores();
}

/* ---- The driver ---- */

bo_status bo_apply_rule(const bo_random_rule *rule, const bo_placement *placement, const bo_tensor *x,
                        const bo_tensor *y, const bo_executor *executor)
{
    BO_TRY(bo_check_rule(rule, x, y));
    const int64_t size = bo_size(y);
    if (size == 0) return BO_OK;
    const bool takes_normals = bo_takes_normals(rule->kind);
    rule_job job;
    const bo_rule_operands *o = &job.operands;
    BO_TRY(bo_open_rule(&job.operands, rule, x, y));
    job.kernels = bo_current_kernels()->random;
    job.drawing = takes_normals ? &job.kernels->normals : &job.kernels->bits;
    job.applying = job.kernels->rules[y->dtype];
    job.ndim = y->ndim, job.shape = y->shape;
    job.placement = placement;

    const int64_t distinct = bo_lay_out_draws(NULL, y->ndim, y->shape, placement->strides, NULL);
    const int64_t bytes = size * o->itemsize;
    const int64_t draw_work =
        placement->stored ? 0 : distinct * (takes_normals ? BO_NORMAL_WORK : BO_BIT_WORK);
    /* A read and a write. The generator's work hides one of them. */
    const double work = (double)(bytes + bo_max(bytes, draw_work));
    if (!placement->stored && follows_stream(&job)) {
        /* The fused loop has the first three rules, and would waste too many draws on a chunk. */
        const bool fuses = rule->kind <= BO_DROPOUT_ADD && !o->goes_by_chunks;
        job.sink = (bo_sink){take_draws, .take_run = fuses ? take_run : NULL, .itemsize = o->itemsize};
        for (int i = BO_X; i <= BO_RESIDUAL; i++)
            job.sink.arrays[i] = o->accesses[i].period ? NULL : o->accesses[i].memory;
        job.sink.arrays[2] = o->stores_uncached ? NULL : o->accesses[BO_Y].memory;
        bo_run(executor, work, bo_ceil_div(size, BO_MASK_CHUNK), run_chunks, &job);
    } else {
        const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, size);
        const int64_t tiles = plan_tiles(&job, distinct, shares);
        bo_run_slices(executor, (int32_t)bo_min(shares, tiles), work, tiles, run_tiles, &job);
    }
    return bo_close_rule(BO_OK, &job.operands, executor);
}
