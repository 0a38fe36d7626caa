#include "staging/staging.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/copy.h"

void bo_reshape(const bo_tensor *tensor, const bo_order *order, int32_t dims, const int64_t *sizes,
                bo_view *view)
{
    bo_steps merged, *steps = &view->steps;
    view->data = tensor->data;
    view->itemsize = bo_itemsize(tensor->dtype);
    view->is_swapped = tensor->is_swapped;
    view->dims = dims;
    bo_steps_in_order(order, tensor->ndim, tensor->shape, tensor->strides, &merged);
    steps->ndim = 0;
    for (int32_t dim = 0, next = 0; dim < dims; dim++) {
        view->starts[dim] = steps->ndim;
        for (int64_t left = sizes[dim]; left > 1;) {
            const int64_t taken = bo_min(left, merged.shape[next]);
            BO_ASSERT(left % taken == 0 && merged.shape[next] % taken == 0);
            left /= taken;
            merged.shape[next] /= taken;
            steps->shape[steps->ndim] = taken;
            steps->strides[steps->ndim++] = merged.strides[next] * merged.shape[next];
            next += merged.shape[next] == 1;
        }
    }
    view->starts[dims] = steps->ndim;
}

void bo_flatten(const bo_tensor *tensor, const bo_order *order, bo_view *view)
{
    bo_reshape(tensor, order, 1, &(int64_t){bo_size(tensor)}, view);
}

/* A box of a view is several boxes of its steps, which are copied one by one. */
typedef struct {
    bo_direction direction;
    const bo_view *view;
    const int64_t *begin, *end, *pitch;
    bo_copy_axis axes[BO_MAX_DIMS];
} box_copy;

typedef struct {
    char *memory, *buffer;
    int ndim; /* of the axes so far */
} box_place;

static void copy_dims(box_copy *job, int32_t dim, box_place at);

/* Positions `begin` to `end` of the steps of `dim` from `step` on, which together have `size`. */
static void copy_range(box_copy *job, int32_t dim, int32_t step, int64_t size, int64_t begin, int64_t end,
                       box_place at)
{
    const bo_steps *steps = &job->view->steps;
    const int64_t pitch = job->pitch[dim] * job->view->itemsize, stride = steps->strides[step];
    const int64_t block = bo_div(size, steps->shape[step]);
    while (begin < end) {
        const int64_t index = bo_div(begin, block), start = index * block;
        const int64_t whole = begin == start ? bo_div(end - begin, block) : 0;
        const int64_t stop = whole ? start + whole * block : bo_min(end, start + block);
        box_place part = {at.memory + index * stride, at.buffer, at.ndim};
        if (whole) {
            for (int64_t i = step, inner = size; i < job->view->starts[dim + 1]; i++) {
                inner = bo_div(inner, steps->shape[i]);
                job->axes[part.ndim++] =
                    (bo_copy_axis){i == step ? whole : steps->shape[i], steps->strides[i], inner * pitch};
            }
            copy_dims(job, dim + 1, part);
        } else {
            copy_range(job, dim, step + 1, block, begin - start, stop - start, part);
        }
        at.buffer += (stop - begin) * pitch;
        begin = stop;
    }
}

static void copy_dims(box_copy *job, int32_t dim, box_place at)
{
    const bo_view *view = job->view;
    while (dim < view->dims && view->starts[dim] == view->starts[dim + 1]) dim++;
    if (dim < view->dims) {
        const int32_t first = view->starts[dim];
        const int64_t size = bo_count(view->starts[dim + 1] - first, view->steps.shape + first);
        copy_range(job, dim, first, size, job->begin[dim], job->end[dim], at);
        return;
    }
    bo_copy_axis axes[BO_MAX_DIMS];
    const bool is_in = job->direction == BO_IN;
    for (int i = 0; i < at.ndim; i++) {
        const bo_copy_axis axis = job->axes[i];
        axes[i] = is_in ? axis : (bo_copy_axis){axis.count, axis.dst, axis.src};
    }
    bo_copy(is_in ? at.buffer : at.memory, is_in ? at.memory : at.buffer, view->itemsize, view->is_swapped,
            axes, at.ndim);
}

void bo_stage_box(bo_direction direction, const bo_view *view, const int64_t *begin, const int64_t *end,
                  const int64_t *pitch, void *buffer)
{
    box_copy job;
    job.direction = direction;
    job.view = view;
    job.begin = begin;
    job.end = end;
    job.pitch = pitch;
    copy_dims(&job, 0, (box_place){view->data, buffer, 0});
}

static void stage_flat(bo_direction direction, const bo_view *flat, int64_t first, int64_t count,
                       void *buffer)
{
    bo_stage_box(direction, flat, &first, &(int64_t){first + count}, &(int64_t){1}, buffer);
}

char *bo_find_stretch(const bo_view *flat, int64_t first, int64_t count)
{
    const bo_steps *steps = &flat->steps;
    const int32_t last = steps->ndim - 1;
    if (last < 0 || flat->is_swapped || steps->strides[last] != flat->itemsize) return NULL;
    if (count > steps->shape[last] || first % steps->shape[last] + count > steps->shape[last]) return NULL;
    char *stretch = flat->data + bo_offset_at(steps->ndim, steps->shape, steps->strides, first);
    return (uintptr_t)stretch & (uintptr_t)(flat->itemsize - 1) ? NULL : stretch;
}

void bo_stage_in(const bo_view *flat, int64_t first, int64_t count, void *buffer)
{
    stage_flat(BO_IN, flat, first, count, buffer);
}

void bo_stage_out(const bo_view *flat, int64_t first, int64_t count, const void *buffer)
{
    stage_flat(BO_OUT, flat, first, count, (void *)buffer);
}

typedef struct {
    bo_direction direction;
    char *buffer;
    bo_view flat;
} whole_copy;

static void copy_share(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const whole_copy *job = untyped;
    stage_flat(job->direction, &job->flat, begin, end - begin, job->buffer + begin * job->flat.itemsize);
}

void bo_stage_whole(bo_direction direction, const bo_tensor *tensor, const bo_order *order, void *buffer,
                    const bo_executor *executor)
{
    whole_copy job = {.direction = direction, .buffer = buffer};
    const int64_t size = bo_size(tensor);
    bo_flatten(tensor, order, &job.flat);
    bo_run(executor, 2.0 * (double)(size * job.flat.itemsize), size, copy_share, &job);
}

void bo_normalize_bools(void *buffer, int64_t count)
{
    typedef int8_t piece __attribute__((vector_size(16), aligned(1)));
    int8_t *const bools = buffer;
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) *(piece *)(bools + i) = (piece)(*(piece *)(bools + i) == 0) + 1;
    for (; i < count; i++) bools[i] = bools[i] != 0;
}

enum { CONVERTED_AT_ONCE = 1024 };

void bo_convert(void *dst, bo_dtype to, const void *src, bo_dtype from, int64_t count)
{
    const bo_typed_kernels *const *typed = bo_current_kernels()->typed;
    if (to == from) memmove(dst, src, (size_t)(count * bo_itemsize(to)));
    else if (!bo_is_float(from))
        typed[from]->to_floats(dst, to == BO_FLOAT64, src, bo_is_signed(from), count);
    else if (to == BO_FLOAT32) typed[from]->to_float32(dst, src, count);
    else if (from == BO_FLOAT32) typed[to]->from_float32(dst, src, count);
    else
        for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
            float singles[CONVERTED_AT_ONCE];
            const int64_t part = bo_min(CONVERTED_AT_ONCE, count - done);
            typed[from]->to_float32(singles, (const char *)src + done * bo_itemsize(from), part);
            typed[to]->from_float32((char *)dst + done * bo_itemsize(to), singles, part);
        }
}

bo_status bo_open_temporary(bo_temporary *temporary, bo_dtype dtype, const bo_tensor *like,
                            const bo_order *order, const char *what)
{
    void *data = bo_allocate((double)(bo_size(like) * bo_itemsize(dtype)), what);
    temporary->tensor = (bo_tensor){data, dtype, like->ndim, like->shape, temporary->strides, false};
    bo_contiguous_strides(order, like->ndim, like->shape, bo_itemsize(dtype), temporary->strides);
    return data ? BO_OK : BO_NO_MEMORY;
}

bo_status bo_close_temporary(bo_status status, bo_temporary *temporary, const bo_tensor *result,
                             const bo_order *order, const bo_executor *executor)
{
    if (status == BO_OK && result) bo_stage_whole(BO_OUT, result, order, temporary->tensor.data, executor);
    bo_release(temporary->tensor.data);
    return status;
}

static bool needs_temporary(const bo_operand *operand, const bo_operand *all, int count,
                            const bo_order *order)
{
    if (bo_size(operand->tensor) == 0) return false;
    if (!bo_is_contiguous(operand->tensor, order)) return true;
    if (!operand->is_result && operand->tensor->dtype == BO_BOOL) return true;
    for (int i = 0; operand->is_result && i < count; i++)
        if (all[i].tensor && !all[i].is_result && bo_may_overlap(operand->tensor, all[i].tensor)) return true;
    return false;
}

bo_status bo_open_operands(bo_operand *operands, int count, const bo_order *order,
                           const bo_executor *executor)
{
    for (int i = 0; i < count; i++) {
        bo_operand *operand = &operands[i];
        const bo_tensor *tensor = operand->tensor;
        operand->temporary = NULL;
        operand->memory = tensor ? tensor->data : NULL;
        if (!tensor || !needs_temporary(operand, operands, count, order)) continue;
        operand->memory = operand->temporary =
            bo_allocate((double)(bo_size(tensor) * bo_itemsize(tensor->dtype)), "a contiguous copy");
        if (!operand->temporary) return bo_close_operands(BO_NO_MEMORY, operands, i, order, executor);
        if (operand->is_result) continue;
        bo_stage_whole(BO_IN, tensor, order, operand->temporary, executor);
        if (tensor->dtype == BO_BOOL) bo_normalize_bools(operand->temporary, bo_size(tensor));
    }
    return BO_OK;
}

bo_status bo_close_operands(bo_status status, bo_operand *operands, int count, const bo_order *order,
                            const bo_executor *executor)
{
    for (int i = 0; i < count; i++) {
        if (!operands[i].temporary) continue;
        if (status == BO_OK && operands[i].is_result)
            bo_stage_whole(BO_OUT, operands[i].tensor, order, operands[i].temporary, executor);
        bo_release(operands[i].temporary);
    }
    return status;
}
