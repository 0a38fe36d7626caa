#include "dropout/elementwise.h"

#include <float.h>
#include <math.h>

enum { LONGEST_PATTERN = 32 << 10 };

typedef struct {
    _Alignas(BO_CACHE_LINE) double items[BO_MASK_CHUNK];
} chunk;

/* The tensor's own memory if that will do, and else `buffer`. */
static char *place_of(const bo_access *access, int64_t first, int64_t count, int64_t itemsize, chunk *buffer)
{
    if (access->is_staged) {
        char *stretch = bo_find_stretch(&access->view, first, count);
        return stretch ? stretch : (char *)buffer;
    }
    if (!access->memory) return NULL;
    return access->memory + (access->period ? first % access->period : first) * itemsize;
}

static const char *read_chunk(const bo_access *access, int64_t first, int64_t count, int64_t itemsize,
                              chunk *buffer)
{
    const char *place = place_of(access, first, count, itemsize, buffer);
    if (access->is_staged && place == (char *)buffer) bo_stage_in(&access->view, first, count, buffer);
    return place;
}

static void finish_chunk(const bo_access *access, int64_t first, int64_t count, const void *place,
                         const chunk *buffer)
{
    if (access->is_staged && place == buffer) bo_stage_out(&access->view, first, count, buffer);
}

/* `buffers` is needed only if something is staged. */
static void take_stretch(const bo_elementwise *job, int64_t first, int64_t count, const uint64_t *bits,
                         chunk *buffers[3])
{
    const int64_t itemsize = job->sink.itemsize;
    if (job->rule) {
        char *out = place_of(&job->y, first, count, itemsize, buffers[0]);
        const bo_stretch stretch = {
            .rule = job->rule,
            .x = read_chunk(&job->x, first, count, itemsize, buffers[0]),
            .residual = read_chunk(&job->residual, first, count, itemsize, buffers[1]),
            .bias = read_chunk(&job->bias, first, count, itemsize, buffers[2]),
            .out = out,
            .stores_uncached = job->sink.stores_uncached && out != (char *)buffers[0],
        };
        job->apply(&stretch, count, bits);
        finish_chunk(&job->y, first, count, out, buffers[0]);
    }
    uint8_t *bools = (uint8_t *)place_of(&job->kept, first, count, 1, buffers[0]);
    if (bools) job->kernels->unpack_bools(bits, count, bools);
    finish_chunk(&job->kept, first, count, bools, buffers[0]);
}

static void take_whole(const bo_bit_sink *sink, int64_t first, int64_t count, const uint64_t *bits)
{
    take_stretch((const bo_elementwise *)sink, first, count, bits, (chunk *[3]){0});
}

static void take_chunks(const bo_bit_sink *sink, int64_t first, int64_t count, const uint64_t *bits)
{
    chunk x, residual, bias;
    for (int64_t done = 0; done < count; done += BO_MASK_CHUNK)
        take_stretch((const bo_elementwise *)sink, first + done, bo_min(BO_MASK_CHUNK, count - done),
                     bits + done / 64, (chunk *[3]){&x, &residual, &bias});
}

static bo_status open_access(bo_elementwise *job, bo_access *access, const bo_tensor *tensor)
{
    if (!tensor) return BO_OK;
    if (bo_is_contiguous(tensor, &job->order)) {
        access->memory = tensor->data;
        return BO_OK;
    }
    job->goes_by_chunks = true;
    bo_flatten(tensor, &job->order, &access->view);
    const bo_steps *steps = &access->view.steps;
    const int64_t period = steps->ndim && steps->strides[0] == 0 ? job->size / steps->shape[0] : 0;
    access->is_staged = period == 0 || period > LONGEST_PATTERN;
    if (access->is_staged) return BO_OK;
    const int64_t length = bo_min(job->size, period + BO_MASK_CHUNK);
    access->memory = access->temporary = bo_allocate((double)(length * access->view.itemsize), "a pattern");
    if (!access->memory) return BO_NO_MEMORY;
    access->period = period;
    bo_stage_in(&access->view, 0, length, access->memory);
    return BO_OK;
}

/* A result goes through a whole temporary if writing it could change what is still to be read. */
static bo_status open_result(bo_elementwise *job, bo_access *access, const bo_tensor *result,
                             const bo_tensor *const inputs[3])
{
    bool clashes = false;
    for (int i = 0; result && i < 3; i++)
        clashes |= inputs[i] && bo_may_overlap(result, inputs[i]) && !bo_coincide(result, inputs[i]);
    if (!clashes) return open_access(job, access, result);
    bo_flatten(result, &job->order, &access->view);
    access->memory = access->temporary =
        bo_allocate((double)(job->size * access->view.itemsize), "a result that overlaps its input");
    return access->memory ? BO_OK : BO_NO_MEMORY;
}

static bo_status check_tensors(const bo_rule *rule, const bo_tensor *x, const bo_tensor *y)
{
    BO_ASSERT(rule->formula == BO_SCALE || rule->formula == BO_AFFINE || rule->formula == BO_ADD);
    BO_TRY(bo_check_floats("x", x));
    const double largest = fmax(fabs(rule->scale), fmax(fabs(rule->shift), fabs(rule->dropped)));
    BO_REQUIRE(x->dtype == BO_FLOAT64 || largest <= FLT_MAX, "%s: %g is outside the range of float32",
               rule->formula == BO_AFFINE ? "coefficients" : "scale", largest);
    if (rule->formula == BO_ADD) {
        BO_TRY(bo_check_tensor("residual", rule->residual, x->dtype, x->ndim, x->shape));
        if (rule->bias) BO_TRY(bo_check_tensor("bias", rule->bias, x->dtype, x->ndim, x->shape));
    }
    return bo_check_result("out", y, x->dtype, x->ndim, x->shape);
}

static const char *start_of(const bo_access *access)
{
    return access->is_staged ? access->view.data : access->memory;
}

static const void *if_in_place(const bo_access *access) { return access->period ? NULL : access->memory; }

/* A broadcast scalar has no memory order of its own. */
static bool is_one_value(const bo_tensor *x)
{
    for (int32_t axis = 0; axis < x->ndim; axis++)
        if (x->strides[axis]) return false;
    return true;
}

bo_status bo_open_elementwise(bo_elementwise *job, const bo_rule *rule, const bo_tensor *x,
                              const bo_tensor *y, const bo_tensor *kept)
{
    const bo_tensor *like = rule ? x : kept;
    BO_TRY(rule ? check_tensors(rule, x, y) : bo_check_shape("shape", like->ndim, like->shape));
    if (kept) BO_TRY(bo_check_result("the mask", kept, BO_BOOL, like->ndim, like->shape));
    job->kernels = bo_current_kernels();
    job->rule = rule;
    job->apply = job->kernels->typed[like->dtype]->apply_bits;
    job->size = bo_size(like);
    job->goes_by_chunks = false;
    bo_memory_order(rule && is_one_value(x) ? y : like, &job->order);

    const bool adds = rule && rule->formula == BO_ADD;
    const bo_tensor *const inputs[3] = {x, adds ? rule->residual : NULL, adds ? rule->bias : NULL};
    bo_access *const all[5] = {&job->x, &job->residual, &job->bias, &job->y, &job->kept};
    for (int i = 0; i < 5; i++) memset(all[i], 0, offsetof(bo_access, view));
    for (int i = 0; job->size && i < 5; i++) {
        const bo_status status =
            i < 3 ? open_access(job, all[i], inputs[i]) : open_result(job, all[i], i == 3 ? y : kept, inputs);
        if (status != BO_OK) return bo_close_elementwise(status, job);
    }
    const int64_t itemsize = bo_itemsize(like->dtype);
    const char *out = start_of(&job->y);
    job->sink = (bo_bit_sink){
        .take = job->goes_by_chunks ? take_chunks : take_whole,
        .x = if_in_place(&job->x),
        .out = job->y.memory,
        .residual = if_in_place(&job->residual),
        .itemsize = itemsize,
        .stores_uncached = out && out != start_of(&job->x) && out != start_of(&job->residual) &&
                           bo_suits_uncached_stores(out, job->size, itemsize),
    };
    return BO_OK;
}

bo_status bo_close_elementwise(bo_status status, bo_elementwise *job)
{
    bo_access *const all[5] = {&job->x, &job->residual, &job->bias, &job->y, &job->kept};
    for (int i = 0; i < 5; i++) {
        if (!all[i]->temporary) continue;
        if (status == BO_OK && i >= 3) bo_stage_out(&all[i]->view, 0, job->size, all[i]->temporary);
        bo_release(all[i]->temporary);
    }
    return status;
}
