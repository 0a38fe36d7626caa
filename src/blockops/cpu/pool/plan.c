/* Turns a problem into a plan. */
#include "base/tensor.h"
#include "pool/windows.h"
#include "runtime/shares.h"

static int64_t most_taps(const bo_axis *axis, bool is_backward)
{
    if (!is_backward) return bo_min(axis->kernel, bo_ceil_div(axis->size, axis->dilation));
    if (axis->adaptive) return bo_min(axis->outputs, bo_ceil_div(axis->outputs, axis->size) + 1);
    return bo_min(axis->outputs, bo_ceil_div(window_extent(axis), axis->stride * cover_step(axis)));
}

static void set_shapes(bo_plan *plan)
{
    plan->src_shape[BO_OUTER] = plan->dst_shape[BO_OUTER] = plan->outer;
    plan->src_shape[BO_INNER] = plan->dst_shape[BO_INNER] = plan->inner;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &plan->axes[i];
        plan->src_shape[BO_DEPTH + i] = plan->is_backward ? axis->outputs : axis->size;
        plan->dst_shape[BO_DEPTH + i] = plan->is_backward ? axis->size : axis->outputs;
        plan->most_taps[i] = most_taps(axis, plan->is_backward);
    }
    plan->src_size = 1;
    for (int64_t dim = BO_INNER, dst_size = 1; dim >= 0; dim--) {
        plan->src_pitch[dim] = plan->src_size;
        plan->dst_pitch[dim] = dst_size;
        plan->src_size *= plan->src_shape[dim];
        dst_size *= plan->dst_shape[dim];
    }
}

static void set_divisor(bo_plan *plan, double divisor)
{
    bool are_alike = true;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &plan->axes[i];
        are_alike &= !axis->adaptive && window_divisor(axis, 0, plan->counts_padding) == axis->kernel &&
                     window_divisor(axis, axis->outputs - 1, plan->counts_padding) == axis->kernel;
    }
    plan->divisor = divisor = divisor == 0 && are_alike ? (double)window_taps(plan) : divisor;
    const int64_t whole = divisor >= 1 && divisor <= 0x1p60 ? (int64_t)divisor : 0;
    plan->exact_inverse = whole && (double)whole == divisor && !(whole & (whole - 1)) ? 1 / divisor : 0;
}

/* Lanes are signed. Integers narrower than a lane are zero-extended, which suits the unsigned ones. */
static uint64_t order_flip(bo_dtype dtype, bool reverses)
{
    const int64_t itemsize = bo_itemsize(dtype);
    if (bo_is_float(dtype)) return (uint64_t)reverses << (dtype == BO_FLOAT64 ? 63 : 31);
    const uint64_t sign = (uint64_t)(bo_is_signed(dtype) == (itemsize < 4)) << (8 * itemsize - 1);
    return reverses ? ~sign : sign;
}

void bo_make_plan(bo_plan *plan, const bo_problem *problem, const bo_reduction_kernels *kernels,
                  const bo_executor *executor)
{
    const bo_reducer_kernels *reducer = problem->is_backward    ? kernels->gradient
                                        : problem->argmax_bytes ? kernels->argmax
                                                                : kernels->value;
    BO_ASSERT(reducer);
    plan->is_backward = problem->is_backward;
    plan->stores_reals = problem->stores_reals;
    plan->counts_padding = problem->pooling.counts_padding;
    plan->argmax_bytes = problem->argmax_bytes;
    plan->outer = problem->outer;
    plan->inner = problem->inner;
    plan->itemsize = bo_itemsize(problem->dtype);
    plan->real_bytes = bo_max(4, plan->itemsize);
    memcpy(plan->axes, problem->axes, sizeof plan->axes);
    plan->divisor = plan->exact_inverse = 0;
    plan->power = problem->pooling.power;
    plan->inverse_power = plan->power ? 1 / plan->power : 0;
    plan->order_flip = order_flip(problem->dtype, kernels->reverses_order);
    set_shapes(plan);
    if (reducer->traits->divides) {
        set_divisor(plan, problem->pooling.divisor);
        if (plan->is_backward && plan->divisor == 0) reducer = kernels->weighted_gradient;
    }
    plan->traits = *reducer->traits;
    bo_choose_method(plan, reducer);
    plan->threads = bo_threads_for(executor, plan->work);
    bo_cut_tiles(plan);
}
