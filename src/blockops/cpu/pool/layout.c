#include "pool/layout.h"
#include "pool/windows.h"

/* Rows this short leave vectors part empty, unless the windows are long enough to fill them. */
enum { SHORT_ROW = 256, LONG_WINDOW = 16 };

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
        problem->axes[i] = own < 0 ? tiled_axis(1, 1) : geometry->axes[own];
}

static bool is_tiled(const bo_axis *axis)
{
    const bo_axis tiled = tiled_axis(axis->outputs, axis->kernel);
    return same_axis(axis, &tiled);
}

static bool is_global(const bo_axis *axis) { return axis->outputs == 1 && is_tiled(axis); }
static bool is_unpooled(const bo_axis *axis) { return axis->kernel == 1 && is_tiled(axis); }

static void drop_last_axis(bo_axis axes[3])
{
    axes[2] = axes[1];
    axes[1] = axes[0];
    axes[0] = tiled_axis(1, 1);
}

void bo_simplify_problem(bo_problem *problem)
{
    bo_axis *const axes = problem->axes, *const last = &axes[2];
    int first = 0;
    for (; first < 2 && is_unpooled(&axes[first]); first++) {
        problem->outer *= axes[first].size;
        axes[first] = tiled_axis(1, 1);
    }
    for (; first < 2 && is_unpooled(last); first++) {
        problem->inner *= last->size;
        drop_last_axis(axes);
    }
    for (; first < 2 && is_global(last) && is_global(&axes[1]); first++) {
        axes[1] = tiled_axis(1, axes[1].size * last->size);
        drop_last_axis(axes);
    }
    if (first == 2 && last->size * problem->inner < SHORT_ROW && last->kernel < LONG_WINDOW &&
        is_tiled(last)) {
        *last = tiled_axis(problem->outer * last->outputs, last->kernel);
        problem->outer = 1;
    }
}
