#include "pool/march/strips.h"
#include "pool/windows.h"

/* After so many strips, the lanes of the interior have the same taps again. */
static int64_t strips_per_period(const bo_plan *plan, int64_t period)
{
    const int64_t items = period * plan->inner;
    return bo_div(items, common_divisor(items, plan->reducer->lanes));
}

static int64_t results_per_strip(const bo_plan *plan, bo_fetch fetch)
{
    const int64_t lanes = plan->reducer->lanes;
    return fetch == BO_PERMUTED ? windows_per_permutation(plan, lanes) * plan->inner : lanes;
}

int64_t bo_most_strips(const bo_plan *plan)
{
    const bo_interior interior = bo_interior_of(plan, 2);
    const int64_t at_edges = plan->dst_shape[BO_WIDTH] - (interior.end - interior.begin);
    return bo_min(bo_ceil_div(plan->tile[BO_WIDTH] * plan->inner,
                              results_per_strip(plan, plan->fastest_loop->form.fetch)),
                  2 * at_edges + strips_per_period(plan, interior.period) + 4);
}

static void set_number(bo_lanes *lanes, int64_t lane, const bo_plan *plan, double value)
{
    if (!bo_is_float(plan->arithmetic.dtype))
        set_integer(lanes, lane, plan->traits.lane_bytes, (int64_t)value);
    else if (plan->traits.lane_bytes == 8) lanes->f64[lane] = value;
    else lanes->f32[lane] = (float)value;
}

static int listed_taps(const bo_plan *plan, bo_fetch fetch)
{
    if (fetch == BO_PERMUTED || fetch == BO_TRANSPOSED)
        return (int)bo_min(BO_MOST_STRIP_TAPS, plan->axes[2].kernel);
    return fetch == BO_SHUFFLED ? (int)bo_max(2, plan->most_taps[2]) : 3;
}

/* Where tap 0 of a result would lie if there were no edges. */
static int64_t first_place(const bo_plan *plan, int64_t result)
{
    const bo_axis *axis = &plan->axes[2];
    return plan->is_backward ? result + axis->before - (axis->kernel - 1) : window_start(axis, result);
}

/* Lanes `lanes` have the window `run`, whose first tap is number `skipped` of the strip. */
static void describe_lanes(bo_strip *strip, const bo_plan *plan, const bo_window_run *run, int64_t skipped,
                           bo_span lanes, int taps)
{
    const int64_t size = plan->traits.lane_bytes;
    const bo_label_kind labels = plan->traits.labels;
    for (int tap = 0; tap < taps; tap++) {
        const bool is_live = skipped <= tap && tap < skipped + run->taps;
        if (!is_live)
            memset(strip->is_live[tap].bytes + lanes.begin * size, 0,
                   (size_t)((lanes.end - lanes.begin) * size));
        /* Padding before a window has the label of its first input, which is right if all its values tie with
         * it. */
        const int64_t label = labels == BO_ROUTE && !is_live
                                  ? BO_NO_ROUTE
                                  : run->label + bo_max(0, tap - skipped) * run->label_step;
        const double weight =
            labels == BO_WEIGHT && is_live ? bo_weight_at(plan, 2, run->source + tap - skipped) : 0;
        for (int64_t lane = lanes.begin; labels && lane < lanes.end; lane++) {
            if (labels == BO_WEIGHT) set_number(&strip->labels[tap], lane, plan, weight);
            else set_integer(&strip->labels[tap], lane, size, label);
        }
    }
    for (int64_t lane = lanes.begin; divisors_differ(plan) && lane < lanes.end; lane++) {
        set_number(&strip->divisors, lane, plan, run->divisor);
        set_number(&strip->inputs, lane, plan, run->inputs);
    }
}

/* The strip that starts at item `first` of the whole row, which ends at position `end`. */
static void describe_strip(bo_strip *strip, const bo_plan *plan, bo_fetch fetch, int64_t first, int64_t end,
                           int64_t first_source)
{
    const int64_t inner = plan->inner, lanes = plan->reducer->lanes;
    const int taps = listed_taps(plan, fetch);
    const bo_interior interior = bo_interior_of(plan, 2);
    int64_t position = bo_div(first, inner), channel = first - position * inner, places[BO_MAX_LANES],
            least = INT64_MAX;
    bo_span live = {taps, 0};
    if (fetch != BO_SHUFFLED) least = first_place(plan, position) * inner + channel;
    memset(strip->is_live, 0xff, (size_t)taps * sizeof(bo_lanes));
    for (int64_t lane = 0, positions; lane < lanes; position += positions, channel = 0) {
        const bo_window_run run = bo_window_at(plan, 2, bo_min(position, end - 1));
        const bool is_alike =
            fetch != BO_SHUFFLED && interior.begin <= position && position < bo_min(end, interior.end);
        positions = position >= end ? lanes : is_alike ? bo_min(end, interior.end) - position : 1;
        const bo_span own = {lane, bo_min(lanes, lane + positions * inner - channel)};
        const int64_t skipped =
            fetch == BO_SHUFFLED || !run.taps ? 0 : run.source - first_place(plan, bo_min(position, end - 1));
        describe_lanes(strip, plan, &run, skipped, own, taps);
        if (run.taps) live = (bo_span){bo_min(live.begin, skipped), bo_max(live.end, skipped + run.taps)};
        for (; fetch == BO_SHUFFLED && lane < own.end; lane++, channel++) {
            places[lane] = run.taps && position < end ? run.source * inner + channel : INT64_MAX;
            least = bo_min(least, places[lane]);
        }
        lane = own.end;
    }
    if (!live.end) least = first_source * inner, live = (bo_span){0, 1};
    for (int64_t lane = 0; fetch == BO_SHUFFLED && lane < lanes; lane++)
        set_integer(&strip->index, lane, plan->traits.lane_bytes,
                    places[lane] == INT64_MAX ? 0 : places[lane] - least);
    strip->taps = (int)live.end;
    strip->results = bo_min(results_per_strip(plan, fetch), end * inner - first);
    if (fetch == BO_PERMUTED || fetch == BO_TRANSPOSED) {
        strip->has_edges = first < interior.begin * inner || first + strip->results > interior.end * inner;
        strip->lane_step = plan->axes[2].stride * inner;
        strip->tap_step = inner;
        live.begin = 0;
    }
    for (int64_t lane = 0, start = 0, item = 0; fetch == BO_PERMUTED && lane < lanes; lane++) {
        set_integer(&strip->index, lane, plan->traits.lane_bytes, lane < strip->results ? start + item : 0);
        if (++item == inner) item = 0, start += strip->lane_step;
    }
    /* A tap that no lane has is loaded from where another is, so that it reaches no further. */
    for (int tap = 0; tap < taps; tap++)
        strip->src[tap] = least + ((fetch == BO_UNZIPPED ? tap == 2 && live.end > 2
                                                         : bo_max(live.begin, bo_min(tap, live.end - 1))) -
                                   first_source) *
                                      inner;
}

bo_strip *bo_list_strips(bo_strip *strips, const bo_plan *plan, bo_fetch fetch, bo_span results,
                         int64_t first_source, bo_span *reach)
{
    const int64_t inner = plan->inner, lanes = results_per_strip(plan, fetch), begin = results.begin * inner,
                  end = results.end * inner;
    const bo_interior interior = bo_interior_of(plan, 2);
    const int64_t period = fetch == BO_SHUFFLED ? strips_per_period(plan, interior.period) : 1;
    const bo_axis *axis = &plan->axes[2];
    const int64_t loaded = fetch == BO_TRANSPOSED
                               ? (lanes - 1) * axis->stride + bo_round_up(axis->kernel, 16 / plan->itemsize)
                           : fetch == BO_UNZIPPED || fetch == BO_PERMUTED ? 2 * plan->reducer->lanes
                                                                          : lanes;
    const int last_tap = fetch == BO_PERMUTED || fetch == BO_TRANSPOSED ? 0 : listed_taps(plan, fetch) - 1;
    *reach = (bo_span){INT64_MAX, 0};
    for (int64_t next = begin, alike; next < end; next += alike * lanes) {
        /* A last strip that would be partial steps back. */
        const int64_t first = bo_max(begin, bo_min(next, end - lanes)), position = bo_div(first, inner);
        const bool is_inside = interior.begin <= position && position < interior.end;
        alike =
            bo_max(1, bo_div(bo_min(end, (is_inside ? interior.end : position + 1) * inner) - first, lanes));
        for (int64_t phase = 0; phase < bo_min(period, alike); phase++, strips++) {
            describe_strip(strips, plan, fetch, first + phase * lanes, results.end, first_source);
            strips->dst = first + phase * lanes - begin;
            strips->count = bo_ceil_div(alike - phase, period);
            strips->dst_step = period * lanes;
            strips->src_step = bo_div(period * lanes * interior.advance, interior.period);
            reach->begin = bo_min(reach->begin, strips->src[0]);
            reach->end =
                bo_max(reach->end, strips->src[last_tap] + (strips->count - 1) * strips->src_step + loaded);
        }
    }
    return strips;
}
