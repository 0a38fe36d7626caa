#include "staging/pair.h"

static char *memory_or_view(const bo_tensor *tensor, const bo_order *order, bo_view *view)
{
    if (bo_is_contiguous(tensor, order)) return tensor->data;
    bo_flatten(tensor, order, view);
    return NULL;
}

bo_status bo_open_pair(bo_pair *pair, const bo_tensor *x, const bo_tensor *y)
{
    BO_TRY(bo_check_floats("x", x));
    BO_TRY(bo_check_result("out", y, x->dtype, x->ndim, x->shape));
    bo_memory_order(x, &pair->order);
    pair->size = bo_size(x);
    pair->itemsize = bo_itemsize(x->dtype);
    pair->x = pair->y = NULL;
    pair->result = NULL;
    if (pair->size == 0) return BO_OK;
    if (bo_may_overlap(x, y) && !bo_coincide(x, y)) {
        BO_TRY(bo_open_temporary(&pair->stand_in, x->dtype, x, &pair->order,
                                 "a result that overlaps its input"));
        pair->result = y;
        y = &pair->stand_in.tensor;
    }
    pair->x = memory_or_view(x, &pair->order, &pair->x_view);
    pair->y = memory_or_view(y, &pair->order, &pair->y_view);
    return BO_OK;
}

bo_status bo_close_pair(bo_status status, bo_pair *pair, const bo_executor *executor)
{
    if (!pair->result) return status;
    return bo_close_temporary(status, &pair->stand_in, pair->result, &pair->order, executor);
}
