#include "pool/broadcast/pattern.h"
#include "pool/windows.h"

enum {
    MOST_VECTORS = 64,    /* of a pattern, so that it is quick to make and stays in the first-level cache */
    ALIGNED_VECTORS = 16, /* the most that a pattern grows to, in order to be whole vectors */
    LEAST_USES = 16,
    NEAR_BYTES = 24 << 10,
    STREAMED_BYTES = 4 << 10, /* memory must be written nearly front to back */
};

bo_repeat bo_repeat_of(const bo_plan *plan)
{
    bo_repeat repeat = {.sources = plan->src_pitch[BO_OUTER]};
    memcpy(repeat.shape, plan->dst_shape, sizeof repeat.shape);
    repeat.shape[BO_OUTER] = 1;
    /* An image repeats. If windows fill its outermost axis exactly, so does one window along that. */
    int first = 0;
    while (first < 2 && plan->axes[first].size == 1) first++;
    const bo_axis *axis = &plan->axes[first];
    if (!axis->adaptive && !axis->before && axis->dilation == 1 && axis->stride == axis->kernel &&
        axis->size == axis->outputs * axis->kernel) {
        repeat.shape[BO_DEPTH + first] = axis->kernel;
        repeat.sources = plan->src_pitch[BO_DEPTH + first];
    }
    const int64_t results = bo_count(BO_POOL_DIMS, repeat.shape), lanes = plan->reducer->lanes;
    const bool is_dense = !plan->access.src_pitch && !plan->access.stages_src && !plan->access.stages_dst;
    const bool has_short_rows = plan->dst_shape[BO_WIDTH] * plan->inner < 2 * lanes;
    if (is_dense && has_short_rows && plan->inner < lanes && results <= MOST_VECTORS * lanes &&
        plan->dst_size >= LEAST_USES * bo_max(results, ALIGNED_VECTORS * lanes))
        repeat.results = results;
    return repeat;
}

/* Of each result of the repeat: its source, or -1 if it lies in no window, and its label. */
static void describe_results(const bo_plan *plan, const bo_repeat *repeat, int32_t *sources, int32_t *labels)
{
    const bo_axis *width = &plan->axes[2];
    for (int64_t d = 0; d < repeat->shape[BO_DEPTH]; d++)
        for (int64_t h = 0; h < repeat->shape[BO_HEIGHT]; h++) {
            const bo_window_run slice = bo_window_at(plan, 0, d), row = bo_window_at(plan, 1, h);
            const int64_t start =
                slice.source * plan->src_pitch[BO_DEPTH] + row.source * plan->src_pitch[BO_HEIGHT];
            const int64_t windows = slice.taps && row.taps ? width->outputs : 0;
            for (int64_t x = 0, window = 0, tap = 0; x < repeat->shape[BO_WIDTH]; x++) {
                for (int64_t channel = 0; channel < plan->inner; channel++) {
                    *sources++ = window < windows ? (int32_t)(start + window * plan->inner + channel) : -1;
                    *labels++ = (int32_t)(slice.label + row.label + tap);
                }
                if (++tap == width->kernel) tap = 0, window++;
            }
        }
}

bool bo_list_pattern(bo_pattern *pattern, const bo_plan *plan)
{
    const bo_repeat repeat = bo_repeat_of(plan);
    if (!repeat.results) return false;
    const int64_t lanes = plan->reducer->lanes, size = plan->traits.lane_bytes;
    /* A pattern of whole vectors keeps every store aligned. */
    int64_t copies = bo_div(lanes, common_divisor(repeat.results, lanes));
    if (copies * repeat.results > ALIGNED_VECTORS * lanes) copies = bo_ceil_div(2 * lanes, repeat.results);
    const int64_t count = copies * repeat.results;
    int32_t sources[MOST_VECTORS * BO_MAX_LANES], labels[MOST_VECTORS * BO_MAX_LANES];
    describe_results(plan, &repeat, sources, labels);
    for (int64_t i = repeat.results; i < count; i++) {
        const int32_t earlier = sources[i - repeat.results];
        sources[i] = earlier < 0 ? earlier : earlier + (int32_t)repeat.sources;
        labels[i] = labels[i - repeat.results];
    }

    const bool is_routed = plan->traits.labels == BO_ROUTE;
    pattern->sources = copies * repeat.sources;
    pattern->results = count;
    pattern->at_once =
        bo_ceil_div(plan->is_out_of_cache ? STREAMED_BYTES : NEAR_BYTES, count * plan->itemsize);
    pattern->step_count = 0;
    for (int64_t first = 0, results; first < count; first += results) {
        if (pattern->step_count == BO_MOST_PATTERN_STEPS) return false;
        bo_pattern_step *const step = pattern->steps + pattern->step_count++;
        /* It takes as many results as have their sources within one vector. */
        int64_t least = INT32_MAX, most = 0;
        for (results = 0; results < bo_min(lanes, count - first); results++) {
            const int64_t source = sources[first + results];
            if (source < 0) continue;
            if (bo_max(most, source) - bo_min(least, source) >= lanes) break;
            least = bo_min(least, source), most = bo_max(most, source);
        }
        *step = (bo_pattern_step){.src = least > most ? 0 : least, .dst = first};
        for (int64_t lane = 0; lane < results; lane++) {
            const bool is_live = sources[first + lane] >= 0;
            set_integer(&step->index, lane, size, is_live ? sources[first + lane] - least : 0);
            set_integer(&step->labels, lane, size,
                        !is_routed ? -is_live
                        : is_live  ? labels[first + lane]
                                   : BO_NO_ROUTE);
        }
    }
    return true;
}
