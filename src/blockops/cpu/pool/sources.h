/* The sources of a plan's results, forward and backward alike. An axis is 0 to 2, for depth to width. */
#ifndef BO_POOL_SOURCES_H
#define BO_POOL_SOURCES_H

#include "pool/windows.h"

BO_INLINE bo_reach reach_of(const bo_plan *plan, int axis, int64_t result)
{
    return plan->is_backward ? cover_of(&plan->axes[axis], result) : window_of(&plan->axes[axis], result);
}

BO_INLINE int64_t taps_after(const bo_plan *plan, int axis)
{
    return (axis < 1 ? plan->axes[1].kernel : 1) * (axis < 2 ? plan->axes[2].kernel : 1);
}

BO_INLINE double divisor_of(const bo_plan *plan, int axis, int64_t output)
{
    if (plan->traits.divides && !plan->is_backward && plan->divisor == 0)
        return (double)window_divisor(&plan->axes[axis], output, plan->counts_padding);
    return axis == 2 ? plan->divisor : 1;
}

/* The most sources along a dim that so many results can need. */
BO_INLINE int64_t sources_for(const bo_plan *plan, int dim, int64_t results)
{
    if (dim == BO_OUTER || dim == BO_INNER) return results;
    const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
    const int64_t sources = axis->adaptive
                                ? bo_ceil_div(results * plan->src_shape[dim], plan->dst_shape[dim]) + 2
                            : plan->is_backward ? bo_ceil_div(results + window_extent(axis), axis->stride) + 1
                                                : (results - 1) * axis->stride + window_extent(axis);
    return bo_min(sources, plan->src_shape[dim]);
}

BO_INLINE int64_t tap_step(const bo_plan *plan, int axis)
{
    return plan->is_backward ? cover_step(&plan->axes[axis]) : plan->axes[axis].dilation;
}

/* The results whose sources are as those of others a whole number of strides away. */
BO_INLINE bo_span interior_of(const bo_plan *plan, int index)
{
    const bo_axis *axis = &plan->axes[index];
    const int64_t extent = window_extent(axis);
    const bo_span whole = whole_windows(axis);
    if (axis->adaptive) return (bo_span){0, 0};
    if (!plan->is_backward) return whole;
    const bo_span alike = plan->traits.labels == BO_WEIGHTS ? whole : (bo_span){0, axis->outputs};
    return (bo_span){(alike.begin - 1) * axis->stride + extent - axis->before,
                     alike.end * axis->stride - axis->before};
}

BO_INLINE int64_t box_length(const bo_box *box, int dim) { return box->end[dim] - box->begin[dim]; }

/* Where a box's results stop lying end to end, from its row `at` on. Vectors may overrun up to there. */
int64_t bo_end_of_piece(const bo_plan *plan, const bo_box *box, const int64_t at[BO_INNER]);

/* All that a box of results may read. */
bo_box bo_sources_of(const bo_plan *plan, bo_box box);

#endif
