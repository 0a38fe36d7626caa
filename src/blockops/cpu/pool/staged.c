/* Runs a plan a tile at a time: copies in what the tile needs, calls the kernel, and copies out its results.
 */
#include "pool/staged.h"
#include "pool/overflow.h"
#include "pool/planner.h"
#include "pool/tiles.h"
#include "runtime/shares.h"

/* Kernels may load whole vectors this far before and after a tile. */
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

/* Merges a tile of the second pass with the results of the first. */
static void mend_means(const staged_pass *p, const bo_box *box, int64_t items)
{
    const bo_plan *plan = p->pass.plan;
    const stage *s = &p->job->stages[BO_DST];
    char *const earlier = p->memory + p->job->earlier;
    char *const stored = s->stored == s->used ? earlier : p->memory + s->unconverted;
    bo_stage_box(BO_IN, &p->job->views[BO_DST], box->begin, box->end, plan->dst_pitch, stored);
    bo_convert(earlier, BO_FLOAT64, stored, s->stored, items);
    bo_restore_means((double *)(p->memory + s->buffer), (double *)earlier, items,
                     plan->arithmetic.pooling.divisor == 0);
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
        bo_convert(unconverted, s->stored, buffer, s->used, items);
    bo_stage_box(direction, &p->job->views[array], box->begin, box->end, pitch, unconverted);
    if (direction == BO_IN && s->stored == BO_BOOL) bo_normalize_bools(unconverted, items);
    if (direction == BO_IN && s->stored != s->used)
        bo_convert(buffer, s->used, unconverted, s->stored, items);
    if (direction == BO_IN && p->job->call->mends_overflow)
        bo_scale_down((double *)buffer, items, &p->pass.plan->arithmetic.pooling.gaps);
}

static bo_stretch fetch(const bo_pass *pass, const bo_box *box)
{
    const staged_pass *p = (const staged_pass *)pass;
    const stage *stages = p->job->stages;
    move_box(BO_IN, p, BO_SRC, box);
    if (stages[BO_SAVED].is_staged) move_box(BO_IN, p, BO_SAVED, box);
    return (bo_stretch){p->memory + stages[BO_SRC].buffer, p->memory + stages[BO_SAVED].buffer,
                        stages[BO_SRC].items};
}

static void run_tile(staged_pass *p, int64_t index)
{
    const bo_plan *plan = p->pass.plan;
    const stage *stages = p->job->stages;
    const bo_box results = bo_tile_at(plan, plan->shared_bytes ? index / plan->parts : index),
                 sources = p->pass.fetch ? (bo_box){0} : bo_sources_of(plan, &results);
    char **const starts = p->pass.arrays;
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bo_tensor *tensor = p->job->call->tensors[array];
        const bo_box *box = array < BO_INPUT ? &sources : &results;
        starts[array] = tensor ? tensor->data : NULL;
        if (!stages[array].is_staged) continue;
        const int64_t origin = offset_at(pitch_of(plan, array), box->begin);
        starts[array] =
            bo_shifted(p->memory + stages[array].buffer, -origin * bo_itemsize(stages[array].used));
        if (array == BO_SRC)
            p->pass.readable = (bo_span){origin - SPARE_ITEMS, origin + stages[array].items + SPARE_ITEMS};
        if (array < BO_DST && !(array < BO_INPUT && p->pass.fetch)) move_box(BO_IN, p, array, box);
    }
    plan->method->run(&p->pass, index, index + 1, p->memory);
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
         .readable = {0, plan->src_size},
         .fetch = plan->method->stages_its_sources && plan->access.stages_src ? fetch : NULL},
        job,
        job->memory + share * job->share_bytes,
    };
    /* Vectors run past the ends of rows, where stale subnormals would slow the arithmetic. */
    memset(p.memory + plan->scratch_bytes, 0, (size_t)(job->share_bytes - plan->scratch_bytes));
    if (job->call->has_overflowed) bo_take_overflow();
    for (int64_t index = begin; index < end; index++) run_tile(&p, index);
    if (job->call->has_overflowed && bo_take_overflow()) *job->call->has_overflowed = true;
}

static int64_t reserve(staged_job *job, int64_t items, bo_dtype dtype)
{
    bo_reserve(&job->share_bytes, SPARE_ITEMS * bo_itemsize(dtype));
    return bo_reserve(&job->share_bytes, (items + SPARE_ITEMS) * bo_itemsize(dtype));
}

bo_status bo_run_staged(const bo_plan *plan, const bo_pool_call *call, const bo_view views[BO_ARRAYS])
{
    staged_job job = {.plan = plan, .call = call, .views = views, .share_bytes = plan->scratch_bytes};
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bo_tensor *tensor = call->tensors[array];
        if (!tensor || !(array < BO_INPUT ? plan->access.stages_src : plan->access.stages_dst)) continue;
        const bo_dtype used = array == BO_SRC   ? plan->arithmetic.dtype
                              : array == BO_DST ? plan->arithmetic.result_dtype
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
