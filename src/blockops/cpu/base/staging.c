#include "base/staging.h"
#include "runtime/shares.h"

void bo_flatten(const bo_tensor *tensor, const bo_order *order, bo_flat_view *view)
{
    view->data = tensor->data;
    view->itemsize = bo_itemsize(tensor->dtype);
    view->is_swapped = tensor->is_swapped;
    bo_steps_in_order(order, tensor->ndim, tensor->shape, tensor->strides, &view->steps);
    if (view->steps.ndim > 0) return;
    view->steps.ndim = view->steps.shape[0] = 1;
    view->steps.strides[0] = view->itemsize;
}

BO_INLINE void copy_items(char *dst, int64_t dst_step, const char *src, int64_t src_step, int64_t count,
                          const int size, bool swaps)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t item = 0;
        memcpy(&item, src + i * src_step, size);
        if (swaps) item = __builtin_bswap64(item) >> (64 - 8 * size);
        memcpy(dst + i * dst_step, &item, size);
    }
}

static void copy_row(const bo_flat_view *view, char *dst, int64_t dst_step, const char *src, int64_t src_step,
                     int64_t count)
{
    const int64_t size = view->itemsize;
    if (dst_step == src_step && !view->is_swapped) memcpy(dst, src, (size_t)(count * size));
    else if (size == 1) copy_items(dst, dst_step, src, src_step, count, 1, false);
    else if (size == 2) copy_items(dst, dst_step, src, src_step, count, 2, view->is_swapped);
    else if (size == 4) copy_items(dst, dst_step, src, src_step, count, 4, view->is_swapped);
    else copy_items(dst, dst_step, src, src_step, count, 8, view->is_swapped);
}

static void stage(const bo_flat_view *view, int64_t first, int64_t count, char *buffer, bool is_out)
{
    const int32_t last = view->steps.ndim - 1;
    const int64_t *shape = view->steps.shape, *strides = view->steps.strides, size = view->itemsize;
    int64_t at[BO_MAX_DIMS], offset = 0;
    for (int32_t axis = last; axis >= 0; first /= shape[axis--]) {
        at[axis] = first % shape[axis];
        offset += at[axis] * strides[axis];
    }
    while (count > 0) {
        const int64_t length = bo_min(count, shape[last] - at[last]);
        if (is_out) copy_row(view, view->data + offset, strides[last], buffer, size, length);
        else copy_row(view, buffer, size, view->data + offset, strides[last], length);
        buffer += length * size;
        count -= length;
        offset -= at[last] * strides[last];
        at[last] = 0;
        for (int32_t axis = last - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++at[axis] < shape[axis]) break;
            offset -= shape[axis] * strides[axis];
            at[axis] = 0;
        }
    }
}

void bo_stage_in(const bo_flat_view *view, int64_t first, int64_t count, void *buffer)
{
    stage(view, first, count, buffer, false);
}

void bo_stage_out(const bo_flat_view *view, int64_t first, int64_t count, const void *buffer)
{
    stage(view, first, count, (char *)buffer, true);
}

typedef struct {
    bo_flat_view view;
    const bo_operand *operand;
} whole_copy;

static void copy_range(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const whole_copy *job = untyped;
    char *buffer = (char *)job->operand->temporary + begin * job->view.itemsize;
    stage(&job->view, begin, end - begin, buffer, job->operand->is_result);
}

static void copy_whole(const bo_operand *operand, const bo_order *order, const bo_executor *executor)
{
    whole_copy job = {.operand = operand};
    const int64_t size = bo_size(operand->tensor);
    bo_flatten(operand->tensor, order, &job.view);
    bo_run(executor, 2.0 * (double)(size * job.view.itemsize), size, copy_range, &job);
}

static bool needs_temporary(const bo_operand *operand, const bo_operand *all, int count,
                            const bo_order *order)
{
    if (bo_size(operand->tensor) == 0) return false;
    if (!bo_is_contiguous(operand->tensor, order)) return true;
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
        if (!operand->is_result) copy_whole(operand, order, executor);
    }
    return BO_OK;
}

bo_status bo_close_operands(bo_status status, bo_operand *operands, int count, const bo_order *order,
                            const bo_executor *executor)
{
    for (int i = 0; i < count; i++) {
        if (!operands[i].temporary) continue;
        if (status == BO_OK && operands[i].is_result) copy_whole(&operands[i], order, executor);
        bo_release(operands[i].temporary);
    }
    return status;
}
