#include "pool/windows.h"

/* A gradient's interior is listed as a run for each phase of the stride, up to this many. */
enum { MOST_PHASES = 16, LISTED_ROWS = 4096, MOST_LEFT_OVER = 16 };

bo_window_run bo_window_at(const bo_plan *plan, int index, int64_t result)
{
    const bo_axis *axis = &plan->axes[index];
    const bo_taps taps = plan->is_backward ? cover_of(axis, result) : window_of(axis, result);
    bo_window_run run = {result, 1, 1, taps.first, 0, taps.count, 0, 0, 1, (double)taps.count, .phases = 1};
    if (divisors_differ(plan))
        run.divisor = (double)window_divisor(axis, result, plan->arithmetic.pooling.counts_padding);
    if (!plan->arithmetic.argmax_bytes || !taps.count) return run;
    /* An argmax counts in C order over the whole window. */
    const int64_t scale = (index < 1 ? plan->axes[1].kernel : 1) * (index < 2 ? plan->axes[2].kernel : 1);
    run.label = taps.skipped * scale;
    run.label_step = scale;
    if (plan->is_backward) {
        const int64_t start = window_start(axis, taps.first);
        run.label = bo_div(result - start, axis->dilation) * scale;
        if (taps.count > 1)
            run.label_step =
                -bo_div(window_start(axis, taps.first + cover_step(axis)) - start, axis->dilation) * scale;
    }
    return run;
}

double bo_weight_at(const bo_plan *plan, int axis, int64_t source)
{
    return 1 / (double)window_divisor(&plan->axes[axis], source, plan->arithmetic.pooling.counts_padding);
}

/* Forward, a few inputs after a row's last window count as its sources, so that rows still lie end to end. */
static bool takes_whole_rows(const bo_plan *plan, int index, int64_t results)
{
    const bo_axis *axis = &plan->axes[index];
    return index == 2 && !plan->is_backward && results == axis->outputs &&
           axis->size - window_end(axis, results - 1) <= bo_min(axis->kernel, MOST_LEFT_OVER);
}

bo_span bo_sources_along(const bo_plan *plan, int index, bo_span results)
{
    const bo_axis *axis = &plan->axes[index];
    if (takes_whole_rows(plan, index, results.end - results.begin)) return (bo_span){0, axis->size};
    if (!plan->is_backward)
        return (bo_span){bo_max(0, window_start(axis, results.begin)),
                         bo_min(axis->size, window_end(axis, results.end - 1))};
    /* Inputs between windows have no sources, but no box is empty. */
    const bo_taps over = windows_over(axis, results.begin, results.end - 1);
    const int64_t begin = bo_min(over.first, axis->outputs - 1);
    return (bo_span){
        begin,
        bo_max(begin + 1, over.first + over.count < axis->outputs ? over.first + over.count : axis->outputs)};
}

int64_t bo_most_sources(const bo_plan *plan, int dim, int64_t results)
{
    if (dim == BO_OUTER || dim == BO_INNER) return results;
    const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
    if (takes_whole_rows(plan, dim - BO_DEPTH, results)) return axis->size;
    const int64_t sources = axis->adaptive
                                ? bo_ceil_div(results * plan->src_shape[dim], plan->dst_shape[dim]) + 2
                            : plan->is_backward ? bo_ceil_div(results + window_extent(axis) - 1, axis->stride)
                                                : (results - 1) * axis->stride + window_extent(axis);
    return bo_min(sources, plan->src_shape[dim]);
}

bo_interior bo_interior_of(const bo_plan *plan, int index)
{
    const bo_axis *axis = &plan->axes[index];
    if (axis->adaptive) return (bo_interior){0, 0, 1, 0};
    const bo_span whole = whole_windows(axis);
    if (!plan->is_backward)
        return (bo_interior){whole.begin, bo_max(whole.begin, whole.end), 1, axis->stride};
    const bo_span alike = plan->traits.labels == BO_WEIGHT ? whole : (bo_span){0, axis->outputs};
    const int64_t begin = bo_max(0, (alike.begin - 1) * axis->stride + window_extent(axis) - axis->before);
    return (bo_interior){begin, bo_max(begin, bo_min(axis->size, alike.end * axis->stride - axis->before)),
                         axis->stride, 1};
}

/* ---- One axis ---- */

/* Whether neighbouring inputs that lie in the same windows have the same gradient, or at least the same taps.
 */
static bool repeats_results(const bo_plan *plan, int axis)
{
    return plan->is_backward && plan->traits.labels != BO_ROUTE && plan->axes[axis].dilation == 1;
}

static bool lists_phases(const bo_plan *plan, int axis, int64_t period, bool scans)
{
    return period == 1 || (!scans && (period <= MOST_PHASES || !repeats_results(plan, axis)));
}

void bo_carve_windows(bo_windows *windows, const bo_plan *plan, int axis, bool scans, char *memory,
                      int64_t *used)
{
    const int64_t results = plan->tile[BO_DEPTH + axis], sources = plan->src_box[BO_DEPTH + axis],
                  step = tap_step(plan, axis);
    int64_t runs = results;
    if (results > MOST_PHASES) {
        const bo_interior interior = bo_interior_of(plan, axis);
        const int64_t at_edges = plan->dst_shape[BO_DEPTH + axis] - (interior.end - interior.begin);
        if (lists_phases(plan, axis, interior.period, scans))
            runs = bo_min(runs, at_edges + interior.period * (scans ? step : 1));
        else if (repeats_results(plan, axis)) runs = bo_min(runs, 2 * sources + 3);
    }
    *windows = (bo_windows){.tap_step = step,
                            .stride = plan->is_backward ? 0 : plan->axes[axis].stride,
                            .block = scans ? scan_block(plan, axis) : 0};
    windows->runs = bo_carve(memory, used, runs * (int64_t)sizeof(bo_window_run));
    if (plan->traits.labels == BO_WEIGHT)
        windows->weights = bo_carve(memory, used, sources * (int64_t)sizeof(double));
}

/* How many inputs from the run's own lie in the same windows. */
static int64_t repeats_of(const bo_axis *axis, int64_t input)
{
    const bo_taps over = windows_over(axis, input, input);
    const int64_t next = over.first + over.count;
    const int64_t until = next < axis->outputs ? window_start(axis, next) : axis->size;
    return (over.count ? bo_min(until, window_end(axis, over.first)) : until) - input;
}

/* Lists every `step`th result from `first`. */
static void list_runs(bo_windows *windows, const bo_plan *plan, int axis, int64_t first, int64_t step)
{
    const bo_interior interior = bo_interior_of(plan, axis);
    const bool has_phases = lists_phases(plan, axis, interior.period, windows->block),
               repeats = repeats_results(plan, axis);
    const int64_t end = windows->results.end, interior_end = bo_min(end, interior.end);
    for (int64_t at = first; at < end;) {
        bo_window_run *run = windows->runs + windows->run_count;
        if (has_phases && interior.begin <= at && at < interior_end) {
            const int64_t period = interior.period * step,
                          phases = bo_min(interior.period, interior_end - at);
            for (int64_t phase = 0; phase < phases; phase++, run++) {
                *run = bo_window_at(plan, axis, at + phase);
                run->result_step = period;
                run->source_step = run->taps ? interior.advance * step : 0;
                run->count = bo_ceil_div(interior_end - at - phase, period);
            }
            windows->runs[windows->run_count].phases = phases;
            windows->run_count += phases;
            windows->is_in_order &= interior.period == 1 || interior_end - at <= period;
            at += bo_round_up(interior_end - at, step);
        } else {
            *run = bo_window_at(plan, axis, at);
            if (repeats)
                run->count =
                    bo_min(repeats_of(&plan->axes[axis], at),
                           (has_phases && at < interior.begin ? bo_min(end, interior.begin) : end) - at);
            windows->run_count++;
            at += run->count * step;
        }
    }
}

static void list_weights(bo_windows *windows, const bo_plan *plan, int index)
{
    const bo_axis *axis = &plan->axes[index];
    const bo_span whole = axis->adaptive ? (bo_span){0, 0} : whole_windows(axis), sources = windows->sources;
    const double usual = 1 / (double)axis->kernel;
    for (int64_t at = sources.begin; at < sources.end; at++)
        windows->weights[at - sources.begin] =
            whole.begin <= at && at < whole.end ? usual : bo_weight_at(plan, index, at);
}

/* Gives each run from `first` on its place among the blocks of a scan. */
static void place_splits(bo_windows *windows, bo_window_run *first)
{
    const int64_t step = windows->tap_step, block = windows->block;
    int64_t open_split = -1; /* that of the last window so far, in taps */
    for (bo_window_run *run = first; run < windows->runs + windows->run_count; run++) {
        const int64_t tap = bo_div(run->source, step), split = run->taps ? bo_round_up(tap, block) : tap;
        run->before = split - tap;
        run->advance = bo_div(run->source_step, step);
        run->split = !run->taps            ? 0
                     : split == open_split ? -1
                                           : run->source + run->before * step - windows->sources.begin;
        open_split = run->taps ? bo_round_up(tap + (run->count - 1) * run->advance, block) : -1;
    }
}

bool bo_have_same_windows(const bo_plan *plan, int axis, bo_span a, bo_span b)
{
    if (a.end - a.begin != b.end - b.begin) return false;
    if (a.begin == b.begin) return true;
    const bo_interior interior = bo_interior_of(plan, axis);
    return interior.begin <= bo_min(a.begin, b.begin) && bo_max(a.end, b.end) <= interior.end &&
           (a.begin - b.begin) % interior.period == 0;
}

bool bo_list_windows(bo_windows *windows, const bo_plan *plan, int axis, bo_span results)
{
    if (windows->results.begin == results.begin && windows->results.end == results.end) return false;
    windows->results = results;
    windows->sources = bo_sources_along(plan, axis, results);
    /* The blocks of a scan stay where they are. */
    if (!windows->block && bo_have_same_windows(plan, axis, windows->listed, results)) return false;
    windows->listed = results;
    windows->run_count = 0;
    windows->is_in_order = true;
    /* Dilated windows share taps only with those a whole number of dilations away, so each such set is
       scanned by itself. Blocks lie on a grid along the whole axis, so that the tiles do not change the order
       of a sum. */
    const int64_t sets = windows->block ? windows->tap_step : 1;
    for (int64_t set = 0; set < sets && results.begin + set < results.end; set++) {
        bo_window_run *const start = windows->runs + windows->run_count;
        list_runs(windows, plan, axis, results.begin + set, sets);
        if (windows->block) place_splits(windows, start);
    }
    for (bo_window_run *run = windows->runs; run < windows->runs + windows->run_count; run++) {
        run->result -= results.begin;
        run->source = run->taps ? run->source - windows->sources.begin : 0;
    }
    if (windows->weights) list_weights(windows, plan, axis);
    return true;
}

/* ---- Lines ---- */

int64_t bo_most_lines(const bo_plan *plan)
{
    return bo_max(1, LISTED_ROWS / bo_max(4, plan->most_taps[0] * plan->most_taps[1]));
}

void bo_carve_lines(bo_lines *lines, const bo_plan *plan, char *memory, int64_t *used)
{
    const int64_t count = plan->tile[BO_DEPTH] * plan->tile[BO_HEIGHT];
    for (int axis = 0; axis < 2; axis++)
        bo_carve_windows(&lines->windows[axis], plan, axis, false, memory, used);
    lines->lines = bo_carve(memory, used, count * (int64_t)sizeof(bo_line));
    lines->rows =
        bo_carve(memory, used, count * plan->most_taps[0] * plan->most_taps[1] * (int64_t)sizeof(bo_row));
    lines->pitches[0] = 0;
}

/* The lines of one run along depth and one along height share their rows. Returns the end of those. */
static bo_row *list_lines_of(bo_lines *lines, const bo_window_run *d, const bo_window_run *h, bo_row *rows,
                             const bo_tile *tile)
{
    const bo_windows *depths = &lines->windows[0], *heights = &lines->windows[1];
    const int64_t *src = tile->src_pitch, *dst = tile->dst_pitch;
    bo_row *row = rows;
    for (int64_t i = 0; i < d->taps; i++)
        for (int64_t j = 0; j < h->taps; j++) {
            const int64_t depth = i * depths->tap_step, height = j * heights->tap_step;
            *row++ = (bo_row){depth * src[BO_DEPTH] + height * src[BO_HEIGHT],
                              d->label + i * d->label_step + h->label + j * h->label_step,
                              depths->weights
                                  ? depths->weights[d->source + depth] * heights->weights[h->source + height]
                                  : 1};
        }
    const double divisor = d->divisor * h->divisor, inputs = d->inputs * h->inputs;
    for (int64_t i = 0; i < d->count; i++) {
        const int64_t depth = d->result + i * d->result_step, count = h->count;
        const int64_t from_step = h->source_step * src[BO_HEIGHT], step = h->result_step,
                      to_step = step * dst[BO_HEIGHT];
        int64_t from = (d->source + i * d->source_step) * src[BO_DEPTH] + h->source * src[BO_HEIGHT],
                to = depth * dst[BO_DEPTH] + h->result * dst[BO_HEIGHT];
        bo_line *const first = lines->lines + depth * tile->dst_shape[BO_HEIGHT] + h->result;
        for (int64_t j = 0; j < count; j++, from += from_step, to += to_step)
            first[j * step] = (bo_line){from, to, rows, row - rows, divisor, inputs};
    }
    return row;
}

void bo_list_lines(bo_lines *lines, const bo_plan *plan, const bo_box *results, bo_tile *tile)
{
    const int64_t pitches[4] = {tile->src_pitch[BO_DEPTH], tile->src_pitch[BO_HEIGHT],
                                tile->dst_pitch[BO_DEPTH], tile->dst_pitch[BO_HEIGHT]};
    const bo_windows *depths = &lines->windows[0], *heights = &lines->windows[1];
    bool is_new = false;
    for (int axis = 0; axis < 2; axis++)
        is_new |= bo_list_windows(&lines->windows[axis], plan, axis,
                                  (bo_span){results->begin[BO_DEPTH + axis], results->end[BO_DEPTH + axis]});
    tile->lines = lines->lines;
    tile->line_count = tile->dst_shape[BO_DEPTH] * tile->dst_shape[BO_HEIGHT];
    if (!is_new && !memcmp(pitches, lines->pitches, sizeof pitches)) return;
    memcpy(lines->pitches, pitches, sizeof pitches);
    bo_row *rows = lines->rows;
    for (int64_t d = 0; d < depths->run_count; d++)
        for (int64_t h = 0; h < heights->run_count; h++)
            rows = list_lines_of(lines, depths->runs + d, heights->runs + h, rows, tile);
}
