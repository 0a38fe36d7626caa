#include "pool/layout.h"
#include "pool/axis.h"

/* Shorter rows of a crop are worth staging, to join them. */
enum { LEAST_OWN_ROW = 48 };

void bo_find_layout(bo_pooled_shape input, const bo_ranking *ranking, bo_layout *layout)
{
    const uint64_t pooled = ((1ull << input.rank) - 1) << input.first_axis;
    uint8_t *const axes = layout->order.axes;
    int32_t count = 0, split = input.first_axis;
    if (ranking->count == 0) {
        for (; count < input.ndim; count++) axes[count] = (uint8_t)count;
    } else {
        uint64_t placed = pooled;
        int32_t next = 0;
        for (int32_t i = 0; i < ranking->count; i++) placed |= 1ull << ranking->axes[i];
        for (int32_t axis = 0; axis < input.ndim; axis++)
            if (!(placed >> axis & 1)) axes[count++] = (uint8_t)axis;
        while (next < ranking->count && !(pooled >> ranking->axes[next] & 1))
            axes[count++] = ranking->axes[next++];
        split = count;
        for (int32_t i = 0; i < input.rank; i++) axes[count++] = (uint8_t)(input.first_axis + i);
        for (; next < ranking->count; next++)
            if (!(pooled >> ranking->axes[next] & 1)) axes[count++] = ranking->axes[next];
    }
    layout->outer = layout->inner = 1;
    for (int32_t place = 0; place < split; place++) layout->outer *= input.shape[axes[place]];
    for (int32_t place = split + input.rank; place < count; place++)
        layout->inner *= input.shape[axes[place]];
}

void bo_layout_of(const bo_tensor *tensor, int32_t first_axis, int32_t rank, bo_layout *layout)
{
    bo_ranking ranking;
    bo_rank_axes(tensor, &ranking);
    bo_find_layout((bo_pooled_shape){tensor->ndim, first_axis, rank, tensor->shape}, &ranking, layout);
}

static bool agrees_with(const bo_order *order, int32_t ndim, const bo_ranking *ranking)
{
    int32_t next = 0;
    for (int32_t place = 0; place < ndim && next < ranking->count; place++)
        next += order->axes[place] == ranking->axes[next];
    return next == ranking->count;
}

/* The layout also places pooled axes of size 1, which a ranking leaves out and a result may have longer. */
void bo_lay_out_pooled(const bo_geometry *geometry, const bo_ranking *ranking, const bo_tensor *result,
                       int64_t *strides)
{
    bo_layout layout;
    bo_find_layout(
        (bo_pooled_shape){geometry->ndim, geometry->first_axis, geometry->rank, geometry->input_shape},
        ranking, &layout);
    if (!agrees_with(&layout.order, geometry->ndim, ranking))
        bo_order_of(ranking, geometry->ndim, &layout.order);
    bo_contiguous_strides(&layout.order, result->ndim, result->shape, bo_itemsize(result->dtype), strides);
}

void bo_pooling_order(const bo_geometry *geometry, const bo_ranking *ranking, uint8_t *axes)
{
    bo_layout layout;
    bo_find_layout(
        (bo_pooled_shape){geometry->ndim, geometry->first_axis, geometry->rank, geometry->input_shape},
        ranking, &layout);
    memcpy(axes, layout.order.axes, (size_t)geometry->ndim);
}

void bo_pose_problem(const bo_geometry *geometry, const bo_layout *layout, bo_problem *problem)
{
    problem->outer = layout->outer;
    problem->inner = layout->inner;
    for (int32_t i = 0, own = geometry->rank - 3; i < 3; i++, own++)
        problem->axes[i] = own < 0 ? abutting_axis(1, 1) : geometry->axes[own];
}

static bool is_abutting(const bo_axis *axis)
{
    const bo_axis tiled = abutting_axis(axis->outputs, axis->kernel);
    return same_axis(axis, &tiled);
}

static bool is_global(const bo_axis *axis) { return axis->outputs == 1 && is_abutting(axis); }

static void drop_last_axis(bo_axis axes[3])
{
    axes[2] = axes[1];
    axes[1] = axes[0];
    axes[0] = abutting_axis(1, 1);
}

/* Fewer and longer axes make longer loops. Each argmax keeps its number. */
static void simplify(bo_problem *problem, bool joins_rows, bool is_dense)
{
    bo_axis *const axes = problem->axes, *const last = &axes[2];
    int first = 0;
    for (; first < 2 && is_unpooled(&axes[first]); first++) {
        problem->outer *= axes[first].size;
        axes[first] = abutting_axis(1, 1);
    }
    for (; first < 2 && is_unpooled(last); first++) {
        problem->inner *= last->size;
        drop_last_axis(axes);
    }
    joins_rows |= last->size * problem->inner < LEAST_OWN_ROW;
    for (; joins_rows && first < 2 && is_global(last) && is_global(&axes[1]); first++) {
        axes[1] = abutting_axis(1, axes[1].size * last->size);
        drop_last_axis(axes);
    }
    /* Rows whose windows lie end to end make one long row, unless a view has gaps between them. */
    if (first == 2 && (is_dense || last->size * problem->inner < LEAST_OWN_ROW) && is_abutting(last)) {
        *last = abutting_axis(problem->outer * last->outputs, last->kernel);
        problem->outer = 1;
    }
}

/* Makes one axis of two neighbours, if one can describe their windows. */
static bool absorbs(bo_axis *axis, const bo_axis *next)
{
    if (is_unpooled(axis) && is_abutting(next)) {
        *axis = abutting_axis(axis->size * next->outputs, next->kernel);
        return true;
    }
    if (axis->adaptive || axis->dilation > 1 || axis->stride > axis->kernel || !is_global(next)) return false;
    axis->size *= next->size;
    axis->kernel *= next->size;
    axis->stride *= next->size;
    axis->before *= next->size;
    axis->after *= next->size;
    return true;
}

static bool fit_in_order(int32_t ndim, const bo_axis *axes, const bo_order *order, bo_problem *problem)
{
    int32_t first = 0, end = ndim, count = 0;
    bo_axis merged[3];
    problem->outer = problem->inner = 1;
    while (end > first && is_unpooled(&axes[order->axes[end - 1]]))
        problem->inner *= axes[order->axes[--end]].size;
    while (first < end && is_unpooled(&axes[order->axes[first]]))
        problem->outer *= axes[order->axes[first++]].size;
    for (int32_t place = first; place < end; place++) {
        const bo_axis *axis = &axes[order->axes[place]];
        if ((is_unpooled(axis) && axis->size == 1) || (count && absorbs(&merged[count - 1], axis))) continue;
        if (count == 3) return false;
        merged[count++] = *axis;
    }
    for (int32_t i = 0, own = count - 3; i < 3; i++, own++)
        problem->axes[i] = own < 0 ? abutting_axis(1, 1) : merged[own];
    simplify(problem, true, false);
    return true;
}

bool bo_fit_axes(int32_t ndim, const bo_axis *axes, bo_order *order, bo_problem *problem)
{
    if (fit_in_order(ndim, axes, order, problem)) return true;
    /* Axes that lie between the pooled ones go before them all. */
    const bo_order old = *order;
    int32_t end = ndim, count = 0;
    while (is_unpooled(&axes[old.axes[end - 1]])) end--;
    for (int pooled = 0; pooled < 2; pooled++)
        for (int32_t place = 0; place < end; place++)
            if (is_unpooled(&axes[old.axes[place]]) != pooled) order->axes[count++] = old.axes[place];
    return fit_in_order(ndim, axes, order, problem);
}

BO_NOINLINE void fit_permuted(const bo_geometry *geometry, const bo_ranking *ranking, bo_order *order,
                              bo_problem *problem)
{
    bo_axis axes[BO_MAX_DIMS];
    for (int32_t axis = 0; axis < geometry->ndim; axis++)
        axes[axis] = abutting_axis(geometry->input_shape[axis], 1);
    memcpy(axes + geometry->first_axis, geometry->axes, (size_t)geometry->rank * sizeof *axes);
    bo_order_of(ranking, geometry->ndim, order);
    const bool fits = bo_fit_axes(geometry->ndim, axes, order, problem);
    BO_ASSERT(fits);
}

static bool is_like_a_crop(const bo_tensor *tensor, const bo_geometry *geometry, const bo_layout *layout)
{
    const int64_t row_step = tensor->strides[geometry->first_axis + geometry->rank - 1];
    for (int32_t axis = 0; axis < tensor->ndim; axis++)
        if (tensor->shape[axis] > 1 && tensor->strides[axis] <= 0) return false;
    return !tensor->is_swapped && row_step == layout->inner * bo_itemsize(tensor->dtype);
}

/* A last axis of one input and one output, with padding around it, only adds to a mean's divisor. */
static void drop_lone_column(bo_problem *problem)
{
    bo_axis *const last = &problem->axes[2];
    bo_pooling *const pooling = &problem->pooling;
    if (last->size > 1 || last->outputs > 1 || problem->argmax_bytes) return;
    if (pooling->reduction == BO_MEAN && pooling->counts_padding && pooling->divisor == 0) {
        if (!bo_is_float(problem->dtype) || pooling->skips_nan || !have_one_divisor(problem->axes, true))
            return;
        pooling->divisor = (double)(problem->axes[0].kernel * problem->axes[1].kernel * last->kernel);
    }
    *last = abutting_axis(1, 1);
}

void bo_fit_problem(const bo_geometry *geometry, const bo_tensor *like, bo_order *order, bo_problem *problem)
{
    bo_ranking ranking;
    bo_layout layout;
    bo_rank_axes(like, &ranking);
    bo_find_layout((bo_pooled_shape){like->ndim, geometry->first_axis, geometry->rank, like->shape}, &ranking,
                   &layout);
    if (!problem->argmax_bytes && !agrees_with(&layout.order, like->ndim, &ranking)) {
        fit_permuted(geometry, &ranking, order, problem);
        return;
    }
    *order = layout.order;
    bo_pose_problem(geometry, &layout, problem);
    /* The rows of a crop can be read where they lie, but joined only by staging. */
    const bool is_dense = bo_is_contiguous(like, order);
    drop_lone_column(problem);
    simplify(problem, problem->is_backward || is_dense || !is_like_a_crop(like, geometry, &layout), is_dense);
}
