/* Cuts tiles into pieces whose results lie end to end. Nothing here depends on the dtype. */
#include "base/status.h"
#include "pool/halves/halves.h"

enum { NEAR_BYTES = 2 << 10, FAR_BYTES = 64 << 10, ROW_END = 8 * BO_MAX_LANES };

/* Each read prefetches its counterpart some rows of results on, or else further along its row. */
static int64_t prefetch_distance(const bo_plan *plan, int64_t down)
{
    const int64_t near = NEAR_BYTES / plan->itemsize;
    return down * plan->itemsize > FAR_BYTES ? near : bo_round_up(near, down);
}

static const bo_halved_loop *loop_for(const bo_halving *h, const bo_halver *halver)
{
    const bo_plan *plan = h->pass->plan;
    const bool is_short = h->results <= plan->lanes << plan->is_backward;
    for (const bo_halved_loop *loop = halver->loops; loop < halver->loops + halver->loop_count; loop++) {
        const int64_t spare_rows = loop->rows - plan->most_taps[1];
        if (loop->taps == plan->axes[2].kernel && loop->depths == bo_max(1, h->depth.count) &&
            is_short >= loop->is_short && 0 <= spare_rows &&
            spare_rows <= bo_takes_a_row_less(loop->taps, loop->rows))
            return loop;
    }
    return NULL;
}

/* Whether whole vectors may be loaded and stored for a line, and for all before it. */
static bool is_safe(const bo_halving *h, int64_t plane, const bo_extent *line)
{
    const bo_plan *plan = h->pass->plan;
    const int64_t src = h->src + plane * plan->src_pitch[BO_OUTER];
    /* With dilation or gaps, a line's sources may come before an earlier line's. */
    const bool rises = plan->axes[1].dilation == 1 && line->count;
    const int64_t row = rises ? line->first + line->count - 1 : h->last_row;
    return src + (plan->most_taps[0] - 1) * h->steps[0] + row * plan->src_pitch[BO_HEIGHT] +
                   (plan->is_backward ? h->results / 2 : 2 * h->results) + 2 * plan->lanes <=
               h->pass->src_size &&
           h->dst + plane * plan->dst_pitch[BO_OUTER] + line->dst + h->results + plan->lanes <= h->limit;
}

static void run_loop(bo_halving h, const bo_halved_loop *loop)
{
    const bo_plan *plan = h.pass->plan;
    h.repeats = bo_max(0, bo_min(h.alike_end - h.alike, h.lines_end - h.alike)) >> plan->is_backward;
    h.alike_end = h.alike + (h.repeats << plan->is_backward);
    if (h.repeats == 0) h.alike = h.alike_end = h.lines_end;
    if (h.alike == h.lines && h.alike_end == h.lines_end &&
        h.repeats * h.advance == plan->src_pitch[BO_OUTER]) {
        h.repeats *= h.planes;
        h.planes = 1;
    }
    loop->run(&h);
}

/* Gives the loop what it can safely overrun. */
static void halve_planes(bo_halving *h, const bo_halver *halver)
{
    const bo_plan *plan = h->pass->plan;
    const bo_halved_loop *loop = loop_for(h, halver);
    const bo_extent *const end = h->lines_end;
    int64_t left = loop ? 0 : h->planes;
    while (left < h->planes && !is_safe(h, h->planes - left - 1, end - 1)) left++;
    if (loop) bo_thread_trace.loops_run |= 1ull << (loop - halver->loops);
    if ((h->planes -= left)) run_loop(*h, loop);
    for (; left > 0; left--) {
        h->src += h->planes * plan->src_pitch[BO_OUTER];
        h->dst += h->planes * plan->dst_pitch[BO_OUTER];
        h->planes = 1;
        for (h->lines_end = loop ? end : h->lines;
             h->lines_end != h->lines && !is_safe(h, 0, h->lines_end - 1);)
            h->lines_end--;
        if (h->lines_end != h->lines) run_loop(*h, loop);
        for (const bo_extent *line = h->lines_end; line != end; line++)
            halver->any_row(h, line, h->src + line->first * plan->src_pitch[BO_HEIGHT], h->dst + line->dst);
    }
}

/* `h` is at column 0. In backward, `begin` is even. */
static void halve_columns(bo_halving h, const bo_halver *halver, int64_t begin, int64_t end)
{
    const bo_plan *plan = h.pass->plan;
    const int64_t lead = plan->axes[2].kernel - 2 - plan->axes[2].before;
    const int64_t source = plan->is_backward ? begin / 2 : 2 * begin + lead,
                  result = begin + plan->is_backward * lead;
    h.src += source;
    h.dst += result;
    h.sources = h.depth.count ? plan->src_shape[BO_WIDTH] - source : -1;
    h.results = end - result;
    h.has_lead = plan->is_backward ? lead : source > 0;
    h.has_earlier_window = source > 0;
    halve_planes(&h, halver);
}

/* The last row of a piece takes the slower, checked loop. If it is the only row, just its end does. */
static void halve_piece(const bo_halving *h, const bo_halver *halver, int64_t begin, int64_t end)
{
    const bool is_lone_row = h->planes == 1 && h->lines + 1 == h->lines_end && end - begin >= 2 * ROW_END;
    const int64_t middle = is_lone_row ? (end - ROW_END) & -2 * BO_MAX_LANES : begin;
    if (is_lone_row) halve_columns(*h, halver, begin, middle);
    halve_columns(*h, halver, middle, end);
}

/* The loops repeat whole squares. In backward those have two lines, of which the first lies in one window. */
static void list_lines(bo_halving *h, const bo_box *box, const bo_box *sources, bo_extent *lines)
{
    const bo_plan *plan = h->pass->plan;
    const bo_axis *axis = &plan->axes[1];
    const bo_span alike = bo_list_axis(plan, 1, box, sources, 1, plan->dst_pitch[BO_HEIGHT], lines).alike;
    h->last_row = box_length(sources, BO_HEIGHT) - 1;
    h->alike = h->alike_end = lines;
    if (axis->kernel != plan->axes[2].kernel || alike.begin >= alike.end || plan->tile_counts[BO_WIDTH] > 1 ||
        (plan->is_backward && (axis->stride != 2 || axis->dilation > 1)))
        return;
    h->alike += alike.begin + (plan->is_backward &&
                               (box->begin[BO_HEIGHT] + alike.begin + axis->before + axis->kernel) % 2);
    h->alike_end += alike.end;
}

static void halve_box(bo_halving *h, const bo_halver *halver, const bo_box *box, const bo_box *sources,
                      const bo_extent *lines)
{
    const bo_plan *plan = h->pass->plan;
    const int64_t height = box_length(box, BO_HEIGHT), rows = plan->tile_counts[BO_WIDTH] == 1 ? height : 1;
    const bool has_whole_planes = rows * box_length(box, BO_WIDTH) == plan->dst_pitch[BO_OUTER];
    h->planes = has_whole_planes ? box_length(box, BO_OUTER) : 1;
    for (int64_t outer = box->begin[BO_OUTER]; outer < box->end[BO_OUTER]; outer += h->planes)
        for (int64_t depth = box->begin[BO_DEPTH]; depth < box->end[BO_DEPTH]; depth++) {
            h->depth = bo_extent_of(plan, 0, depth, sources->begin[BO_DEPTH]);
            h->src = offset_of(plan->src_pitch, outer, sources->begin[BO_DEPTH] + h->depth.first,
                               sources->begin[BO_HEIGHT], 0);
            h->dst = offset_of(plan->dst_pitch, outer, depth, box->begin[BO_HEIGHT], 0);
            for (int64_t row = 0; row < height; row += rows) {
                h->lines = lines + row;
                h->lines_end = h->lines + rows;
                h->limit = bo_end_of_piece(plan, box,
                                           (int64_t[BO_INNER]){outer, depth, box->begin[BO_HEIGHT] + row});
                halve_piece(h, halver, box->begin[BO_WIDTH], box->end[BO_WIDTH]);
            }
        }
}

void bo_walk_halves(const bo_pass *pass, bo_halver halver, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    bo_halving h = {.pass = pass,
                    .advance = plan->src_pitch[BO_HEIGHT] * (plan->is_backward ? 1 : plan->axes[1].stride)};
    h.ahead = plan->prefetches ? prefetch_distance(plan, h.advance) : 0;
    for (int axis = 0; axis < 2; axis++)
        h.steps[axis] = tap_step(plan, axis) * plan->src_pitch[BO_DEPTH + axis];
    bo_thread_trace.loops_listed |= (1ull << halver.loop_count) - 1;
    for (int64_t index = begin, listed = -1; index < end; index++) {
        const bo_box box = tile_at(plan, index), sources = bo_sources_of(plan, box);
        if (listed != box.begin[BO_HEIGHT]) list_lines(&h, &box, &sources, scratch);
        listed = box.begin[BO_HEIGHT];
        halve_box(&h, &halver, &box, &sources, scratch);
    }
}
