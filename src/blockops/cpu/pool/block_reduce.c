/* Pools along any number of axes. Where a plan's three are too few, an axis is split into its windows and
   their taps: the first is not pooled, and the second merges with others like it. */
#include "pool/axis.h"
#include "pool/checks.h"
#include "pool/layout.h"
#include "pool/run.h"

/* Part of the input and its results, without axes of size 1, in the input's memory order. */
typedef struct {
    bo_tensor x, y;
    int64_t shape[BO_MAX_DIMS], strides[BO_MAX_DIMS], kernels[BO_MAX_DIMS], result_strides[BO_MAX_DIMS];
} region;

static void add_axis(region *r, int64_t size, int64_t stride, int64_t kernel, int64_t result_stride)
{
    if (size == 1) return;
    const int32_t axis = r->x.ndim++;
    r->shape[axis] = size;
    r->strides[axis] = stride;
    r->kernels[axis] = bo_min(kernel, size);
    r->result_strides[axis] = result_stride;
}

static bo_status reduce_region(bo_problem *problem, const region *r, const bo_executor *executor);

/* The whole windows along an axis, or the one at its edge. */
static bo_status reduce_part(bo_problem *problem, const region *r, int32_t split, bool is_edge,
                             const bo_executor *executor)
{
    const int64_t kernel = r->kernels[split], whole = r->shape[split] / kernel;
    region part = {.x = r->x, .y = r->y};
    part.x.ndim = 0;
    for (int32_t axis = 0; axis < r->x.ndim; axis++) {
        const int64_t stride = r->strides[axis], result_stride = r->result_strides[axis];
        if (axis != split) {
            add_axis(&part, r->shape[axis], stride, r->kernels[axis], result_stride);
        } else if (is_edge) {
            part.x.data = (char *)part.x.data + whole * kernel * stride;
            part.y.data = (char *)part.y.data + whole * result_stride;
            add_axis(&part, r->shape[axis] % kernel, stride, kernel, 0);
        } else {
            add_axis(&part, whole, kernel * stride, 1, result_stride);
            add_axis(&part, kernel, stride, kernel, 0);
        }
    }
    return reduce_region(problem, &part, executor);
}

/* Sets `fits`, and does nothing more if the region's axes do not. */
BO_NOINLINE bo_status try_region(bo_problem *problem, const region *r, const bo_executor *executor,
                                 bool *fits)
{
    const int32_t ndim = r->x.ndim;
    bo_axis axes[BO_MAX_DIMS];
    int64_t outputs[BO_MAX_DIMS];
    bo_order order;
    for (int32_t axis = 0; axis < ndim; axis++) {
        outputs[axis] = bo_ceil_div(r->shape[axis], r->kernels[axis]);
        axes[axis] = abutting_axis(outputs[axis], r->kernels[axis]);
        axes[axis].size = r->shape[axis];
        order.axes[axis] = (uint8_t)axis;
    }
    if (!(*fits = bo_fit_axes(ndim, axes, &order, problem))) return BO_OK;
    const bo_tensor x = {r->x.data, r->x.dtype, ndim, r->shape, r->strides, r->x.is_swapped};
    const bo_tensor y = {r->y.data, r->y.dtype, ndim, outputs, r->result_strides, r->y.is_swapped};
    return bo_run_problem(problem,
                          (bo_pool_call){{[BO_SRC] = &x, [BO_DST] = &y}, &order, .executor = executor});
}

static bo_status reduce_region(bo_problem *problem, const region *r, const bo_executor *executor)
{
    bool fits;
    BO_TRY(try_region(problem, r, executor, &fits));
    if (fits) return BO_OK;
    int32_t split = 0;
    while (r->kernels[split] == 1 || r->kernels[split] == r->shape[split]) split++;
    BO_TRY(reduce_part(problem, r, split, false, executor));
    return r->shape[split] % r->kernels[split] ? reduce_part(problem, r, split, true, executor) : BO_OK;
}

bo_status bo_block_reduce(const int64_t *block_size, const bo_pooling *pooling, const bo_tensor *x,
                          const bo_tensor *y, const bo_executor *executor)
{
    int64_t outputs[BO_MAX_DIMS];
    BO_TRY(bo_check_shape("x", x->ndim, x->shape));
    for (int32_t axis = 0; axis < x->ndim; axis++) {
        BO_REQUIRE(block_size[axis] > 0, "block_size must be at least 1, got %lld",
                   BO_LONG(block_size[axis]));
        outputs[axis] = x->shape[axis] ? (x->shape[axis] - 1) / block_size[axis] + 1 : 0;
    }
    bo_problem problem;
    bo_order order;
    BO_TRY(bo_check_result("out", y, y->dtype, x->ndim, outputs));
    BO_TRY(bo_start_problem(&problem, pooling, x, y, NULL));
    if (bo_size(x) == 0) return BO_OK;
    bo_memory_order(x, &order);
    if (bo_may_overlap(x, y)) {
        bo_temporary result;
        BO_TRY(bo_open_temporary(&result, y->dtype, y, &order, "a result that overlaps its input"));
        return bo_close_temporary(bo_block_reduce(block_size, pooling, x, &result.tensor, executor), &result,
                                  y, &order, executor);
    }
    region all = {.x = *x, .y = *y};
    all.x.ndim = 0;
    for (int32_t place = 0; place < x->ndim; place++) {
        const int axis = order.axes[place];
        add_axis(&all, x->shape[axis], x->strides[axis], block_size[axis], y->strides[axis]);
    }
    return reduce_region(&problem, &all, executor);
}
