#include "dropout/operands.h"
#include "runtime/kernels.h"

enum { LONGEST_PATTERN = 32 << 10 };

static bo_status open_access(bo_rule_operands *o, bo_access *access, const bo_tensor *tensor)
{
    if (bo_is_contiguous(tensor, &o->order)) {
        access->memory = tensor->data;
        return BO_OK;
    }
    o->goes_by_chunks = true;
    bo_flatten(tensor, &o->order, &access->view);
    const bo_steps *steps = &access->view.steps;
    const int64_t period = steps->ndim && steps->strides[0] == 0 ? o->size / steps->shape[0] : 0;
    access->is_staged = period == 0 || period > LONGEST_PATTERN;
    if (access->is_staged) return BO_OK;
    const int64_t length = bo_min(o->size, period + BO_MASK_CHUNK);
    access->memory = bo_allocate((double)(length * o->itemsize), "a pattern");
    if (!access->memory) return BO_NO_MEMORY;
    access->period = period;
    bo_stage_in(&access->view, 0, length, access->memory);
    return BO_OK;
}

/* A broadcast scalar has no memory order of its own. */
static bool has_order(const bo_tensor *x)
{
    for (int32_t axis = 0; x && axis < x->ndim; axis++)
        if (x->strides[axis]) return true;
    return false;
}

bo_status bo_open_rule(bo_rule_operands *o, const bo_random_rule *rule, const bo_tensor *x,
                       const bo_tensor *y)
{
    const bo_tensor *tensors[BO_RULE_OPERANDS] = {x, rule->residual, rule->bias, y};
    o->rule = rule;
    o->size = bo_size(y);
    o->itemsize = bo_itemsize(y->dtype);
    o->goes_by_chunks = false;
    o->result = NULL;
    bo_memory_order(has_order(x) ? x : y, &o->order);
    o->pitches[0] = 1;
    bo_contiguous_strides(&o->order, y->ndim, y->shape, 1, o->pitches);

    /* A result goes through a whole temporary if writing it could change what is still to be read. */
    bool is_in_place = false;
    for (int i = 0; i < BO_Y; i++) {
        if (!tensors[i] || !bo_may_overlap(y, tensors[i])) continue;
        if (bo_coincide(y, tensors[i])) is_in_place = true;
        else o->result = y;
    }
    if (o->result) {
        BO_TRY(bo_open_temporary(&o->stand_in, y->dtype, y, &o->order, "a result that overlaps its input"));
        tensors[BO_Y] = &o->stand_in.tensor;
    }
    o->stores_uncached = !is_in_place && bo_suits_uncached_stores(tensors[BO_Y]->data, o->size, o->itemsize);

    for (int i = 0; i < BO_RULE_OPERANDS; i++) memset(&o->accesses[i], 0, offsetof(bo_access, view));
    for (int i = 0; i < BO_RULE_OPERANDS; i++)
        if (tensors[i] && open_access(o, &o->accesses[i], tensors[i]) != BO_OK)
            return bo_close_rule(BO_NO_MEMORY, o, NULL);
    return BO_OK;
}

bo_status bo_close_rule(bo_status status, bo_rule_operands *o, const bo_executor *executor)
{
    for (int i = 0; i < BO_Y; i++)
        if (o->accesses[i].period) bo_release(o->accesses[i].memory);
    return o->result ? bo_close_temporary(status, &o->stand_in, o->result, &o->order, executor) : status;
}

/* Where a stretch lies, or NULL if it is absent or must be staged. */
BO_INLINE char *find_stretch(const bo_rule_operands *o, const bo_access *access, int64_t first, int64_t count)
{
    if (access->is_staged) return bo_find_stretch(&access->view, first, count);
    if (!access->memory) return NULL;
    return access->memory + (access->period ? first % access->period : first) * o->itemsize;
}

void bo_apply_to_stretch(const bo_rule_operands *o, int64_t first, int64_t count, int64_t ahead,
                         bo_rule_kernel kernel, const void *draws, int64_t at)
{
    _Alignas(BO_CACHE_LINE) double buffers[BO_Y][BO_MASK_CHUNK]; /* the result shares that of x */
    const bo_access *y = &o->accesses[BO_Y];
    for (int64_t done = 0, length; done < count; done += length) {
        length = o->goes_by_chunks ? bo_min(BO_MASK_CHUNK, count - done) : count;
        void *inputs[BO_Y], *out = find_stretch(o, y, first + done, length);
        for (int i = 0; i < BO_Y; i++) {
            inputs[i] = find_stretch(o, &o->accesses[i], first + done, length);
            if (!inputs[i] && o->accesses[i].is_staged)
                bo_stage_in(&o->accesses[i].view, first + done, length, inputs[i] = buffers[i]);
        }
        const bool is_uncached = o->stores_uncached && out && (uintptr_t)out % BO_CACHE_LINE == 0;
        kernel(&(bo_stretch){o->rule, inputs[BO_X], inputs[BO_RESIDUAL], inputs[BO_ADDED_BIAS],
                             out ? out : buffers[BO_X], first + done, length, draws, at + done, o->pitches[0],
                             ahead, is_uncached});
        if (!out) bo_stage_out(&y->view, first + done, length, buffers[BO_X]);
    }
}
