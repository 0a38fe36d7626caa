/* Runs a plan a tile at a time: copies in what the tile needs, calls the kernel, and copies out its results.
 */
#include "pool/run.h"
#include "pool/sources.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

/* Kernels may load and store whole vectors this far past a tile. */
enum { SPARE_ITEMS = 4 * BO_MAX_LANES, CONVERTED_AT_ONCE = 1024 };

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
    int64_t share_bytes;
    char *memory, *shared;
} staged_job;

typedef struct {
    bo_pass pass;
    const staged_job *job;
    char *memory;
} staged_pass;

static void convert(char *dst, bo_dtype to, const char *src, bo_dtype from, int64_t count)
{
    const bo_typed_kernels *const *typed = bo_current_kernels()->typed;
    if (to == BO_FLOAT32) typed[from]->to_float32(dst, src, count);
    else if (from == BO_FLOAT32) typed[to]->from_float32(dst, src, count);
    else
        for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
            float singles[CONVERTED_AT_ONCE];
            const int64_t part = bo_min(CONVERTED_AT_ONCE, count - done);
            typed[from]->to_float32(singles, src + done * bo_itemsize(from), part);
            typed[to]->from_float32(dst + done * bo_itemsize(to), singles, part);
        }
}

static const int64_t *pitch_of(const bo_plan *plan, int array)
{
    return array < BO_INPUT ? plan->src_pitch : plan->dst_pitch;
}

static int64_t offset_at(const int64_t *pitch, const int64_t *at)
{
    return offset_of(pitch, at[BO_OUTER], at[BO_DEPTH], at[BO_HEIGHT], at[BO_WIDTH]) + at[BO_INNER];
}

static void move_box(bo_direction direction, const staged_pass *p, int array, const bo_box *box)
{
    const stage *s = &p->job->stages[array];
    const int64_t *pitch = pitch_of(p->pass.plan, array);
    char *const buffer = p->memory + s->buffer, *const unconverted = p->memory + s->unconverted;
    int64_t items = 1;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++) items += (box->end[dim] - box->begin[dim] - 1) * pitch[dim];
    BO_ASSERT(items <= s->items);
    if (direction == BO_OUT && s->stored != s->used) convert(unconverted, s->stored, buffer, s->used, items);
    bo_stage_box(direction, &p->job->views[array], box->begin, box->end, pitch, unconverted);
    if (direction == BO_IN && s->stored != s->used) convert(buffer, s->used, unconverted, s->stored, items);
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
    for (int64_t index = begin; index < end; index++) run_tile(&p, index);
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
    const int32_t shares = bo_shares_for(plan->threads, plan->work, plan->tiles);
    job.memory = bo_allocate_scratch(plan, job.share_bytes, shares, &job.shared);
    if (!job.memory) return BO_NO_MEMORY;
    bo_run_slices(call->executor, shares, plan->work, plan->tiles, run_tiles, &job);
    bo_release(job.memory);
    return BO_OK;
}
