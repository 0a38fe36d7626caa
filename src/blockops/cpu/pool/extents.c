#include "pool/extents.h"

static bo_real as_real(const bo_plan *plan, double value)
{
    return plan->real_bytes == 4 ? (bo_real){.f32 = (float)value} : (bo_real){.f64 = value};
}

bo_extent bo_extent_of(const bo_plan *plan, int index, int64_t at, int64_t first_source)
{
    const bo_axis *axis = &plan->axes[index];
    const bo_reach reach = reach_of(plan, index, at);
    const int64_t scale = plan->argmax_bytes ? taps_after(plan, index) : 0;
    int64_t label = reach.skipped, label_step = 1;
    if (plan->traits.labels == BO_ROUTES && reach.count) {
        const int64_t start = window_start(axis, reach.first);
        label = bo_div(at - start, axis->dilation);
        label_step = -bo_div(window_start(axis, reach.first + tap_step(plan, index)) - start, axis->dilation);
    }
    return (bo_extent){.first = (int32_t)(reach.count ? reach.first - first_source : 0),
                       .count = (int32_t)reach.count,
                       .label = (int32_t)(label * scale),
                       .label_step = (int32_t)(label_step * scale),
                       .divisor = as_real(plan, divisor_of(plan, index, at)),
                       .inputs = as_real(plan, (double)reach.count)};
}

/* Working out a window takes divisions, so in the interior each is copied from one a stride before. */
bo_row_of_results bo_list_axis(const bo_plan *plan, int index, const bo_box *results, const bo_box *sources,
                               int64_t src_step, int64_t dst_step, bo_extent *extents)
{
    const int dim = BO_DEPTH + index;
    const int64_t begin = results->begin[dim], count = box_length(results, dim);
    const int64_t stride = plan->axes[index].stride;
    const int64_t period = plan->is_backward ? stride : 1, advance = plan->is_backward ? 1 : stride;
    const bo_span interior = interior_of(plan, index);
    const bo_span alike = {bo_max(0, interior.begin - begin), bo_min(count, interior.end - begin)};
    for (int64_t at = 0; at < count; at++) {
        if (at < alike.begin + period || at >= alike.end) {
            extents[at] = bo_extent_of(plan, index, begin + at, sources->begin[dim]);
        } else {
            const volatile bo_extent *earlier =
                extents + at - period; /* a wide load of narrow stores would stall */
            extents[at] = (bo_extent){.first = earlier->first + (int32_t)advance,
                                      .count = earlier->count,
                                      .label = earlier->label,
                                      .label_step = earlier->label_step,
                                      .divisor.f64 = earlier->divisor.f64,
                                      .inputs.f64 = earlier->inputs.f64};
        }
        extents[at].dst = at * dst_step;
    }
    return (bo_row_of_results){extents, count, src_step, dst_step, alike, period, advance};
}
