/* Lists where the taps of a range of results lie along one axis, for any dtype and vector width. */
#include "base/tensor.h"
#include "pool/direct/direct.h"

enum { BAND_BYTES = 4 << 10, STRIP_BYTES = 32 << 10, LANE_OFFSET_LIMIT = 1 << 30, WIDTH = 2 };

static bool has_labels(const bo_plan *plan) { return plan->traits.labels != BO_NO_LABELS; }

static int64_t pattern_bytes(const bo_plan *plan, int axis, bool is_shared)
{
    int64_t taps = has_labels(plan) || is_shared ? plan->most_taps[axis] : 0;
    return axis == WIDTH ? (int64_t)sizeof(bo_strip) + taps * (int64_t)sizeof(bo_column)
                         : (int64_t)sizeof(bo_band) + taps * (int64_t)sizeof(bo_label);
}

static int64_t arena_bytes(const bo_plan *plan, int axis)
{
    int64_t bytes = bo_max(axis == WIDTH ? STRIP_BYTES : BAND_BYTES, pattern_bytes(plan, axis, false));
    return bo_round_up(bytes, BO_CACHE_LINE);
}

int64_t bo_direct_scratch(const bo_plan *plan)
{
    return arena_bytes(plan, 0) + arena_bytes(plan, 1) + arena_bytes(plan, WIDTH);
}

int64_t bo_strip_width(const bo_plan *plan, int64_t lanes, bool can_permute)
{
    const bo_axis *axis = &plan->axes[WIDTH];
    int64_t fitting = bo_div(lanes, plan->inner), extent = window_extent(axis);
    int64_t stride = usual_stride(axis);
    /* Lane offsets are 32 bits, and the blocks of a long sum must be the same in every lane. */
    if (fitting < 2 || plan->most_taps[WIDTH] > BO_SUM_BLOCK ||
        stride + extent > LANE_OFFSET_LIMIT / BO_MAX_LANES)
        return 1;
    if (plan->is_backward) return can_permute || plan->inner == 1 ? fitting : 1;
    int64_t spare = bo_div(2 * lanes, plan->inner) - extent;
    int64_t permuted = can_permute && spare >= 0 ? bo_min(fitting, bo_div(spare, stride) + 1) : 0;
    if (stride == 1 && 2 * permuted < fitting) return fitting;
    /* A gather costs about a cycle a lane, and a permutation or a plain load two a vector. */
    return permuted >= 2 ? permuted : plan->inner == 1 ? fitting : 1;
}

static void find_interior(bo_list *list, const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[list->axis];
    list->interior = interior_of(plan, list->axis);
    list->period = list->width;
    list->advance = list->width * axis->stride;
    if (plan->is_backward) {
        list->advance = bo_div(list->width, common_divisor(list->width, axis->stride));
        list->period = list->advance * axis->stride;
    }
}

char *bo_start_list(bo_list *list, const bo_plan *plan, int axis, int64_t lanes, bool can_permute,
                    char *scratch)
{
    list->count = list->begin = list->end = 0;
    list->axis = axis;
    list->width = axis == WIDTH ? bo_strip_width(plan, lanes, can_permute) : 1;
    list->lanes = lanes;
    list->tap_step = tap_step(plan, axis);
    list->can_permute = can_permute;
    list->patterns = scratch;
    find_interior(list, plan);
    /* A list of whole periods can be shifted to serve as the next. */
    const int64_t lag = bo_div(list->period, list->width);
    list->capacity = lag > BO_MAX_ITEMS ? BO_MAX_ITEMS : bo_div(BO_MAX_ITEMS, lag) * lag;
    return scratch + arena_bytes(plan, axis);
}

static bo_label label_of(const bo_plan *plan, int index, int64_t input, int64_t output)
{
    const bo_axis *axis = &plan->axes[index];
    if (plan->traits.labels == BO_WEIGHTS)
        return (bo_label){.weight = 1 / (double)window_divisor(axis, output, plan->counts_padding)};
    BO_ASSERT(plan->traits.labels == BO_ROUTES);
    return (bo_label){.tap = bo_div(input - window_start(axis, output), axis->dilation) *
                             taps_after(plan, index)};
}

static bo_item make_band(const bo_list *list, const bo_plan *plan, int64_t at, bo_band *band)
{
    const bo_reach reach = reach_of(plan, list->axis, at);
    band->skipped = reach.skipped * taps_after(plan, list->axis);
    band->divisor = divisor_of(plan, list->axis, at);
    band->inputs = (double)reach.count;
    for (int64_t tap = 0; has_labels(plan) && tap < reach.count; tap++)
        band->labels[tap] = label_of(plan, list->axis, at, reach.first + tap * list->tap_step);
    return (bo_item){.src = reach.count ? reach.first : 0, .taps = reach.count, .band = band};
}

BO_INLINE void set_ints(bo_lanes *lanes, const bo_plan *plan, int64_t first, int64_t count, int64_t value,
                        int step)
{
    if (plan->real_bytes == 4)
        for (int64_t i = 0; i < count; i++) lanes->i32[first + i] = (int32_t)(value + i * step);
    else
        for (int64_t i = 0; i < count; i++) lanes->i64[first + i] = value + i * step;
}

BO_INLINE void set_reals(bo_lanes *lanes, const bo_plan *plan, int64_t first, int64_t count, double value)
{
    if (!bo_is_float(plan->dtype))
        set_ints(lanes, plan, first, count, value > 0 && value < 0x1p31 ? (int64_t)value : 0, 0);
    else if (plan->real_bytes == 4)
        for (int64_t i = 0; i < count; i++) lanes->f32[first + i] = (float)value;
    else
        for (int64_t i = 0; i < count; i++) lanes->f64[first + i] = value;
}

static bo_item make_strip(const bo_list *list, const bo_plan *plan, int64_t at, int64_t width,
                          bo_strip *strip)
{
    const int64_t group = bo_min(plan->inner, list->lanes), step = list->tap_step;
    const int64_t tabled = has_labels(plan) || list->width > 1 ? plan->most_taps[WIDTH] : 0;
    bo_item item = {.src = INT64_MAX, .strip = strip};
    bo_reach reaches[BO_MAX_LANES];
    int64_t last = 0;
    for (int64_t i = 0; i < width; i++) {
        const bo_reach reach = reaches[i] = reach_of(plan, WIDTH, at + i);
        if (reach.count == 0) continue;
        item.src = bo_min(item.src, reach.first);
        item.taps = bo_max(item.taps, reach.count);
        last = bo_max(last, reach.first + (reach.count - 1) * step);
    }
    /* An item with no taps may still be loaded, wherever its list is shifted. */
    if (item.taps == 0)
        item.src = bo_min(bo_div(at + plan->axes[WIDTH].before, plan->axes[WIDTH].stride),
                          plan->axes[WIDTH].outputs - 1);
    memset(strip, 0, sizeof *strip + (size_t)tabled * sizeof(bo_column));

    bool is_adjacent = true;
    for (int64_t i = 0, lane = 0; i < width; i++, lane += group) {
        const bo_reach reach = reaches[i];
        is_adjacent &= reach.count == item.taps && (reach.count == 0 || reach.first - item.src == i);
        if (plan->traits.counts_numbers) set_reals(&strip->inputs, plan, lane, group, (double)reach.count);
        else set_ints(&strip->skipped, plan, lane, group, reach.skipped, 0);
        set_reals(&strip->divisors, plan, lane, group, divisor_of(plan, WIDTH, at + i));
        for (int64_t t = 0; t < tabled; t++) {
            bo_column *tap = &strip->columns[t];
            const int64_t source = reach.count ? reach.first + bo_min(t, reach.count - 1) * step : item.src;
            set_ints(&tap->index, plan, lane, group, (source - item.src) * plan->inner, 1);
            set_ints(&tap->live, plan, lane, group, -(t < reach.count), 0);
            if (!has_labels(plan)) continue;
            const bo_label label = t < reach.count ? label_of(plan, WIDTH, at + i, source) : (bo_label){0};
            if (plan->traits.labels == BO_WEIGHTS) set_reals(&tap->label, plan, lane, group, label.weight);
            else set_ints(&tap->label, plan, lane, group, t < reach.count ? label.tap : -(1 << 30), 0);
        }
    }
    const int64_t span = bo_max(0, last - item.src) * plan->inner + group;
    strip->lanes = width * group;
    strip->fetch = is_adjacent                                    ? BO_ADJACENT
                   : !list->can_permute || span > 2 * list->lanes ? BO_GATHERED
                   : span > list->lanes                           ? BO_PERMUTED
                                                                  : BO_SHUFFLED;
    strip->span = span;
    item.adjacent_taps = is_adjacent ? item.taps : -1;
    return item;
}

/* The end of the inputs from `at` that take the same share of the very same windows. */
static int64_t alike_end(const bo_plan *plan, int index, int64_t at)
{
    const bo_axis *axis = &plan->axes[index];
    if (!plan->is_backward || plan->traits.labels == BO_ROUTES || axis->dilation > 1) return 0;
    bo_reach cover = cover_of(axis, at);
    int64_t next = cover.first + cover.count;
    int64_t change = next < axis->outputs ? window_start(axis, next) : axis->size;
    return cover.count ? bo_min(change, window_end(axis, cover.first)) : change;
}

static bool is_interior(const bo_list *list, int64_t begin, int64_t end)
{
    return list->interior.begin <= begin && end <= list->interior.end;
}

/* Moves the list as it is, if its items serve at `begin` too. */
static bool shift_list(bo_list *list, const bo_plan *plan, int64_t begin, int64_t end)
{
    const int64_t length = list->end - list->begin, shift = begin - list->begin;
    if (length != end - begin && (length > end - begin || length != list->capacity * list->width))
        return false;
    if (shift == 0) return true;
    if (shift < 0 || begin + length > alike_end(plan, list->axis, list->begin)) {
        if (!is_interior(list, list->begin, list->end) || !is_interior(list, begin, begin + length) ||
            shift % list->period)
            return false;
        list->src += shift / list->period * list->advance * plan->src_pitch[BO_DEPTH + list->axis];
    }
    list->dst += shift * plan->dst_pitch[BO_DEPTH + list->axis];
    list->begin += shift;
    list->end += shift;
    return true;
}

/* Field by field: a wider load of what was just stored in parts would stall. */
BO_INLINE void repeat_item(bo_item *item, const volatile bo_item *earlier, int64_t advance, int64_t dst)
{
    *item = (bo_item){earlier->src + advance, dst, earlier->taps, earlier->adjacent_taps, {earlier->band}};
}

void bo_fill_list(bo_list *list, const bo_plan *plan, int64_t begin, int64_t end)
{
    if (shift_list(list, plan, begin, end)) return;
    const int64_t src_pitch = plan->src_pitch[BO_DEPTH + list->axis],
                  dst_pitch = plan->dst_pitch[BO_DEPTH + list->axis];
    const int64_t width = list->width, lag = bo_div(list->period, width),
                  bytes = pattern_bytes(plan, list->axis, width > 1);
    const int64_t advance = list->advance * src_pitch, stop = bo_min(end, begin + list->capacity * width);
    const int64_t repeats_from = bo_max(begin, list->interior.begin) + list->period,
                  repeats_until = bo_min(stop, list->interior.end);
    int64_t at = begin, alike_until = 0, used = 0, span = 0, taps = 0;
    bo_item *item = list->items;
    for (; at < stop; item++, at += width) {
        const int64_t dst = (at - begin) * dst_pitch;
        if (repeats_from <= at && at + width <= repeats_until) {
            repeat_item(item, item - lag, advance, dst);
        } else if (at + width <= alike_until) {
            repeat_item(item, item - 1, 0, dst);
        } else {
            if (used + bytes > arena_bytes(plan, list->axis)) break;
            void *pattern = list->patterns + used;
            *item = list->axis == WIDTH ? make_strip(list, plan, at, bo_min(width, end - at), pattern)
                                        : make_band(list, plan, at, pattern);
            item->src *= src_pitch;
            item->dst = dst;
            alike_until = bo_min(end, alike_end(plan, list->axis, at));
            used += bytes;
            if (list->axis == WIDTH) span = bo_max(span, item->strip->span);
            taps = bo_max(taps, item->taps);
        }
    }
    const bool permutes = width > 1 && list->can_permute && span <= 2 * list->lanes;
    list->fetch = !permutes ? BO_ADJACENT : span > list->lanes ? BO_PERMUTED : BO_SHUFFLED;
    list->taps = taps;
    list->count = item - list->items;
    list->begin = begin;
    list->end = bo_min(at, end);
    list->src = 0;
    list->dst = begin * dst_pitch;
}
