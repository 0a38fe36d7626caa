/* Takes a tile through the rings, a cell of channels at a time. Nothing here depends on the dtype or the
   instruction set. */
#include "base/tensor.h"
#include "pool/channels/passage.h"
#include "runtime/kernels.h"

enum { NEAR_BYTES = 2 << 10, FAR_BYTES = 16 << 10 };

typedef struct {
    const bo_pass *pass;
    const bo_channel_loop *loops, *first_loop, *last_loop;
    int64_t lanes; /* that the loops and their strokes are for */
    char *scratch;
    bo_channel_shape shape;
    bo_channel_lists lists;
    bo_fold first, last; /* a whole window's stage is the last */
    bo_passage in, out;
    bo_passage input; /* of forward, which comes into the ring of the results' tags */
} walker;

/* Each read prefetches its counterpart some rows of results on, or else further along its row. */
static int64_t prefetch_bytes(const walker *w)
{
    const bo_plan *plan = w->pass->plan;
    const int64_t rows = w->shape.has_two_stages || plan->is_backward ? 1 : plan->axes[1].stride;
    const int64_t down = rows * plan->src_pitch[BO_HEIGHT] * plan->itemsize;
    const int64_t across = plan->most_taps[2] * plan->inner * plan->itemsize;
    const bool goes_down =
        plan->src_shape[BO_HEIGHT] > 1 && (down <= FAR_BYTES || w->lists.cell < plan->inner);
    return bo_round_up(NEAR_BYTES, goes_down ? down : across);
}

static void open_stages(walker *w)
{
    const bo_plan *plan = w->pass->plan;
    const bo_channel_shape *shape = &w->shape;
    const bo_channel_lists *lists = &w->lists;
    bo_fold across = {.plan = plan,
                      .windows = lists->windows,
                      .windows_end = lists->windows + lists->across.count,
                      .rows = shape->has_two_stages ? lists->across_rows : lists->down_rows,
                      .weights = lists->weights,
                      .src_step = lists->across.src_step,
                      .tap_step = tap_step(plan, 2),
                      .suffixes = w->scratch + shape->suffixes};
    bo_fold down = across;
    down.rows = lists->down_rows;
    w->first = shape->goes_down_first ? down : across;
    w->last = shape->goes_down_first || !shape->has_two_stages ? across : down;
    w->lanes = 0;
    w->last.src = w->first.dst = w->scratch + shape->middle.values;
    w->last.src_tags = w->first.dst_tags = w->scratch + shape->middle.tags;

    bo_fold *const reader = shape->has_two_stages ? &w->first : &w->last;
    if (shape->is_transposed) {
        bo_open_passage(&w->in, plan, BO_IN, &lists->sources, lists->cell, w->scratch);
        bo_open_passage(&w->out, plan, BO_OUT, &lists->results, lists->cell, w->scratch);
        reader->src = w->in.values.ring;
        reader->src_tags = w->in.tags.ring;
        w->last.dst = w->out.values.ring;
        w->last.dst_tags = w->out.tags.ring;
        if (!plan->traits.reads_input) return;
        w->input = w->out;
        w->input.values = w->out.tags;
        w->input.move_values = w->in.move_values;
        return;
    }
    w->last.is_uncached =
        w->pass->stores_uncached && plan->inner % BO_MAX_LANES == 0 && !w->shape.has_two_stages;
    if (!plan->prefetches) return;
    if (!plan->reaching.stages_src) reader->src_ahead = prefetch_bytes(w);
    if (!plan->reaching.stages_dst && !w->last.is_uncached)
        w->last.dst_ahead =
            lists->cell < plan->inner ? plan->dst_pitch[BO_HEIGHT] * plan->itemsize : NEAR_BYTES / 2;
}

/* Points the stages at `channels` channels or planes, whose tile starts at `from` and `to`. */
static void aim(walker *w, int64_t from, int64_t to, int64_t channels)
{
    const bo_pass *pass = w->pass;
    const bo_plan *plan = pass->plan;
    const bool reads_input = plan->traits.reads_input;
    char *const src = bo_shifted(pass->src, from * plan->itemsize);
    char *const src_tags = bo_shifted(pass->extras, from * (reads_input ? plan->real_bytes : 1));
    char *const dst = bo_shifted(pass->dst, to * bo_itemsize(plan->result_dtype));
    char *const dst_tags = reads_input ? bo_shifted(pass->input, to * plan->itemsize)
                                       : bo_shifted(pass->argmax, to * plan->argmax_bytes);
    if (!w->shape.is_transposed) {
        bo_fold *const reader = w->shape.has_two_stages ? &w->first : &w->last;
        reader->src = src;
        reader->src_tags = src_tags;
        w->last.dst = dst;
        w->last.dst_tags = dst_tags;
        return;
    }
    w->in.values.array = src;
    w->in.tags.array = src_tags;
    w->out.values.array = dst;
    w->out.tags.array = dst_tags;
    w->in.values.planes = w->in.tags.planes = w->out.values.planes = w->out.tags.planes = channels;
    w->in.values.room = w->in.tags.room = pass->src_size - from;
    /* Whole planes that lie end to end are written in rising order, so each may run into the next. */
    w->out.values.room = w->out.tags.room = w->out.run == w->out.values.pitch ? channels * w->out.run : 0;
    w->input.values.array = dst_tags;
    w->input.values.planes = channels;
    /* A staged input is no larger than the tile. */
    w->input.values.room = plan->reaching.stages_dst ? (channels - 1) * plan->dst_pitch[BO_OUTER]
                                                     : plan->outer * plan->dst_pitch[BO_OUTER] - to;
}

/* Wide blocks share the cost of counting taps, unless stepping back would repeat much of the work. */
static bool fills_blocks(int64_t lanes, int64_t block)
{
    return block == BO_SQUARE || (lanes >= block && 2 * (-lanes & (block - 1)) <= lanes);
}

/* Chooses the loop of a stage, and cuts the strokes for it. */
static const bo_channel_loop *prepare_stage(const walker *w, bo_stage stage, bo_fold *fold)
{
    const bo_plan *plan = w->pass->plan;
    const bool goes_down = stage == BO_WHOLE || (stage == BO_FIRST) == w->shape.goes_down_first;
    const bool goes_across = stage == BO_WHOLE || !goes_down;
    const bool scans = goes_down ? w->shape.scans_down : w->shape.scans_across;
    const int64_t taps =
        bo_max(goes_down * plan->most_taps[0] * plan->most_taps[1], goes_across * plan->most_taps[2]);
    bo_row_of_results row = goes_across ? w->lists.across : w->lists.down;
    static const bo_extent start = {0};
    if (scans && goes_across) row = (bo_row_of_results){.windows = &start, .count = 1};
    const bool is_one_run = !goes_across && row.src_step == w->lanes && row.dst_step == w->lanes;
    const bo_channel_loop *loop = w->loops;
    for (;; loop++) {
        BO_ASSERT(loop->run);
        const bool suits = scans ? loop->kind == BO_SCAN
                                 : loop->kind == BO_FOLD || (loop->kind == BO_FEW && taps <= BO_FEW_TAPS);
        if (suits && loop->stage == stage &&
            fills_blocks(is_one_run ? row.count * w->lanes : w->lanes, loop->block))
            break;
    }
    bo_thread_trace.loops_run |= 1ull << (loop - w->loops);
    bo_stroke *const strokes = w->lists.strokes[stage == BO_FIRST];
    fold->strokes = strokes;
    fold->strokes_end = bo_cut_strokes(&row, w->lanes, loop->block, strokes);
    return loop;
}

static void prepare_stages(walker *w)
{
    if (w->shape.has_two_stages) w->first_loop = prepare_stage(w, BO_FIRST, &w->first);
    w->last_loop = prepare_stage(w, w->shape.has_two_stages ? BO_LAST : BO_WHOLE, &w->last);
}

static bool pool_cell(walker *w)
{
    const bo_channel_shape *shape = &w->shape;
    const bo_channel_lists *lists = &w->lists;
    const bo_extent *down = lists->down_lines, *across = lists->across_lines;
    const int64_t src_width = shape->is_transposed ? box_length(&lists->sources, BO_WIDTH) : 0;
    const int64_t height = box_length(&lists->results, BO_HEIGHT);
    const int64_t width = box_length(&lists->results, BO_WIDTH);
    const bool brings_input = shape->is_transposed && w->pass->plan->traits.reads_input;
    w->in.done = w->out.done = w->input.done = 0;
    for (int64_t line = 0, depth_end = height, rows = 0, end; line < lists->line_count; line = end) {
        depth_end += line == depth_end ? height : 0;
        end = bo_min(line + shape->band, depth_end);
        const int64_t needed = lists->needs[end - 1];
        if (!shape->has_two_stages) {
            bo_bring_in(&w->in, needed * src_width);
            if (brings_input) bo_bring_in(&w->input, end * width);
            if (!w->last_loop->run(&w->last, down + line, down + end)) return false;
        } else if (shape->goes_down_first) {
            bo_bring_in(&w->in, needed * src_width);
            w->first_loop->run(&w->first, down + line, down + end);
            w->last_loop->run(&w->last, across + line, across + end);
        } else {
            for (int64_t next; rows < needed; rows = next) {
                next = bo_min(needed, rows + shape->chunk);
                bo_bring_in(&w->in, next * src_width);
                if (!w->first_loop->run(&w->first, across + rows, across + next)) return false;
            }
            w->last_loop->run(&w->last, down + line, down + end);
        }
        if (shape->is_transposed) bo_send_out(&w->out, end * width);
    }
    return true;
}

static bool has_lists_for(const walker *w, const bo_box *box, int64_t cell)
{
    bool is_same = w->lists.cell == cell;
    for (int dim = BO_DEPTH; is_same && dim <= BO_WIDTH; dim++)
        is_same = w->lists.results.begin[dim] == box->begin[dim];
    return is_same;
}

static void pool_channels(walker *w, const bo_box *box, int64_t outer, int64_t channel, int64_t count)
{
    const bo_plan *plan = w->pass->plan;
    const int64_t cell = w->shape.is_transposed ? (count + BO_SQUARE - 1) & -BO_SQUARE : w->shape.cell;
    if (!has_lists_for(w, box, cell)) {
        bo_list_channels(plan, &w->shape, box, cell, &w->lists);
        open_stages(w);
    }
    const int64_t *from = w->lists.sources.begin, *to = box->begin;
    aim(w, offset_of(plan->src_pitch, outer, from[BO_DEPTH], from[BO_HEIGHT], from[BO_WIDTH]) + channel,
        offset_of(plan->dst_pitch, outer, to[BO_DEPTH], to[BO_HEIGHT], to[BO_WIDTH]) + channel, count);
    const int64_t lanes = w->shape.is_transposed ? cell : count;
    if (lanes != w->lanes) {
        w->lanes = lanes;
        prepare_stages(w);
    }
    /* Data that has one NaN tends to have more, so the shortcut is not tried again. */
    while (!pool_cell(w)) {
        w->loops = plan->channel_loops->careful;
        prepare_stages(w);
    }
}

void bo_walk_channels(const bo_pass *pass, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_channel_kernels *kernels = bo_current_kernels()->typed[plan->dtype]->channels;
    walker w;
    w.pass = pass;
    const bo_channel_loops *loops = plan->channel_loops;
    w.loops = !loops->allows_shortcut || loops->allows_shortcut(plan) ? loops->first_choice : loops->careful;
    w.scratch = scratch;
    bo_thread_trace.loops_listed |= (1ull << loops->count) - 1;
    w.lists.cell = 0;
    w.shape = plan->channels;
    bo_place_lists(plan, w.scratch + w.shape.lists, &w.lists);
    w.in.move_values = kernels->values_in;
    w.out.move_values = bo_current_kernels()->typed[plan->result_dtype]->channels->values_out;
    w.in.move_tags = plan->traits.labels == BO_ROUTES ? kernels->tags_in : NULL;
    if (plan->traits.reads_input)
        w.in.move_tags = bo_current_kernels()->typed[bo_compute_dtype(plan->dtype)]->channels->values_in;
    w.out.move_tags = !plan->traits.has_argmax  ? NULL
                      : plan->argmax_bytes == 1 ? kernels->tags_out
                                                : kernels->wide_tags_out;
    for (int64_t index = begin, cell = w.shape.cell; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const int64_t outer_end = box.end[BO_OUTER], channel_end = box.end[BO_INNER];
        for (int64_t outer = box.begin[BO_OUTER]; outer < outer_end;
             outer += w.shape.is_transposed ? cell : 1) {
            if (w.shape.is_transposed) {
                pool_channels(&w, &box, outer, 0, bo_min(cell, outer_end - outer));
                continue;
            }
            /* A last cell that would be too narrow steps back. */
            for (int64_t next = box.begin[BO_INNER]; next < channel_end; next += cell) {
                const int64_t channel = bo_min(next, channel_end - BO_SQUARE);
                pool_channels(&w, &box, outer, channel, bo_min(cell, channel_end - channel));
            }
        }
    }
}
