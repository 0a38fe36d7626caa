/* Runs a plan a tile at a time: copies in what the tile needs, calls the kernel, and copies out its results.
 */
#include "pool/overflow.h"
#include "pool/run.h"
#include "pool/sources.h"
#include "runtime/shares.h"

/* Kernels may load and store whole vectors this far past a tile. */
enum { SPARE_ITEMS = 4 * BO_MAX_LANES };

typedef struct {
    bool is_staged;
    bo_dtype stored, used;              /* in the tensor, and by the kernel */
    int64_t items, buffer, unconverted; /* the last two are offsets in a share's memory */
} stage;

typedef struct {
    const bo_plan *plan;
    const bo_pool_call *call;
    const bo_view *views;
    stage stages[BO_ARRAYS];
    int64_t earlier; /* the offset of the results that a second pass mends */
    int64_t share_bytes;
    char *memory, *shared;
} staged_job;

typedef struct {
    bo_pass pass;
    const staged_job *job;
    char *memory;
} staged_pass;

static const int64_t *pitch_of(const bo_plan *plan, int array)
{
    return array < BO_INPUT ? plan->src_pitch : plan->dst_pitch;
}

static int64_t offset_at(const int64_t *pitch, const int64_t *at)
{
    return offset_of(pitch, at[BO_OUTER], at[BO_DEPTH], at[BO_HEIGHT], at[BO_WIDTH]) + at[BO_INNER];
}

/* Merges a tile of the second pass with the results of the first. */
static void mend_means(const staged_pass *p, const bo_box *box, int64_t items)
{
    const bo_plan *plan = p->pass.plan;
    const stage *s = &p->job->stages[BO_DST];
    char *const earlier = p->memory + p->job->earlier;
    char *const stored = s->stored == s->used ? earlier : p->memory + s->unconverted;
    bo_stage_box(BO_IN, &p->job->views[BO_DST], box->begin, box->end, plan->dst_pitch, stored);
    bo_convert_floats(earlier, BO_FLOAT64, stored, s->stored, items);
    bo_restore_means((double *)(p->memory + s->buffer), (double *)earlier, items, plan->fixed_divisor == 0);
}

static void move_box(bo_direction direction, const staged_pass *p, int array, const bo_box *box)
{
    const stage *s = &p->job->stages[array];
    const int64_t *pitch = pitch_of(p->pass.plan, array);
    char *const buffer = p->memory + s->buffer, *const unconverted = p->memory + s->unconverted;
    int64_t items = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) items += (box->end[dim] - box->begin[dim] - 1) * pitch[dim];
    BO_ASSERT(items <= s->items);
    if (direction == BO_OUT && p->job->call->mends_overflow) mend_means(p, box, items);
    if (direction == BO_OUT && s->stored != s->used)
        bo_convert_floats(unconverted, s->stored, buffer, s->used, items);
    bo_stage_box(direction, &p->job->views[array], box->begin, box->end, pitch, unconverted);
    if (direction == BO_IN && s->stored != s->used)
        bo_convert_floats(buffer, s->used, unconverted, s->stored, items);
    if (direction == BO_IN && p->job->call->mends_overflow) bo_scale_down((double *)buffer, items);
    if (direction == BO_IN && s->stored == BO_BOOL) bo_normalize_bools(buffer, items);
}

static const void *fetch(const bo_pass *pass, const bo_box *box)
{
    move_box(BO_IN, (const staged_pass *)pass, BO_SRC, box);
    return pass->src;
}

static void run_tile(staged_pass *p, int64_t index)
{
    const bo_plan *plan = p->pass.plan;
    const stage *stages = p->job->stages;
    const bo_box results = tile_at(plan, index),
                 sources = p->pass.fetch ? (bo_box){0} : bo_sources_of(plan, results);
    void *starts[BO_ARRAYS];
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bo_tensor *tensor = p->job->call->tensors[array];
        const bo_box *box = array < BO_INPUT ? &sources : &results;
        starts[array] = tensor ? tensor->data : NULL;
        if (!stages[array].is_staged) continue;
        const int64_t origin = offset_at(pitch_of(plan, array), box->begin);
        /* This may lie outside any buffer, so it is formed as an integer. */
        starts[array] = (void *)((uintptr_t)(p->memory + stages[array].buffer) -
                                 (uintptr_t)(origin * bo_itemsize(stages[array].used)));
        if (array == BO_SRC) p->pass.src_size = origin + stages[array].items + SPARE_ITEMS;
        if (array < BO_DST && !(array == BO_SRC && p->pass.fetch)) move_box(BO_IN, p, array, box);
    }
    p->pass.src = starts[BO_SRC];
    p->pass.extras = starts[BO_EXTRAS];
    p->pass.input = starts[BO_INPUT];
    p->pass.dst = starts[BO_DST];
    p->pass.argmax = starts[BO_ARGMAX];
    plan->kernel(&p->pass, index, index + 1, p->memory);
    for (int array = BO_DST; array < BO_ARRAYS; array++)
        if (stages[array].is_staged) move_box(BO_OUT, p, array, &results);
}

static void run_tiles(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const staged_job *job = untyped;
    const bo_plan *plan = job->plan;
    staged_pass p = {
        {.plan = plan,
         .shared = job->shared,
         .src_size = plan->src_size,
         .is_staged = true,
         .fetch = plan->method == BO_TALLY && plan->reaching.stages_src ? fetch : NULL},
        job,
        job->memory + share * job->share_bytes,
    };
    /* Vectors run past the ends of rows, where stale subnormals would slow the arithmetic. */
    memset(p.memory, 0, (size_t)job->share_bytes);
    if (job->call->has_overflowed) bo_take_overflow();
    for (int64_t index = begin; index < end; index++) run_tile(&p, index);
    if (job->call->has_overflowed && bo_take_overflow()) *job->call->has_overflowed = true;
}

static int64_t reserve(staged_job *job, int64_t items, bo_dtype dtype)
{
    return bo_reserve(&job->share_bytes, (items + SPARE_ITEMS) * bo_itemsize(dtype));
}

bo_status bo_run_staged(const bo_plan *plan, const bo_pool_call *call, const bo_view views[BO_ARRAYS])
{
    staged_job job = {.plan = plan, .call = call, .views = views, .share_bytes = plan->scratch_bytes};
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bo_tensor *tensor = call->tensors[array];
        if (!tensor || !(array < BO_INPUT ? plan->reaching.stages_src : plan->reaching.stages_dst)) continue;
        const bo_dtype used = array == BO_SRC   ? plan->dtype
                              : array == BO_DST ? plan->result_dtype
                                                : tensor->dtype;
        const int64_t items = bo_count(BO_POOL_DIMS, array < BO_INPUT ? plan->src_box : plan->tile);
        const int64_t buffer = reserve(&job, items, used);
        job.stages[array] = (stage){
            true,  tensor->dtype, used,
            items, buffer,        used == tensor->dtype ? buffer : reserve(&job, items, tensor->dtype)};
    }
    if (call->mends_overflow) job.earlier = reserve(&job, job.stages[BO_DST].items, BO_FLOAT64);
    const int32_t shares = bo_shares_for(plan->threads, plan->work, plan->tiles);
    job.memory = bo_allocate_scratch(plan, job.share_bytes, shares, &job.shared);
    if (!job.memory) return BO_NO_MEMORY;
    bo_run_slices(call->executor, shares, plan->work, plan->tiles, run_tiles, &job);
    bo_release(job.memory);
    return BO_OK;
}
