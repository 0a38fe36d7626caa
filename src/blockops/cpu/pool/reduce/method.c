/* The reduce method, for long windows that overlap little: one window after another, read front to back. A
   very long window is reduced in parts, which threads may share, and which are joined in order whoever made
   them. */
#include "pool/reduce/accumulator.h"
#include "pool/tiles.h"
#include "pool/windows.h"
#include "runtime/shares.h"

#include <stdatomic.h>

enum {
    TILE_BYTES = 256 << 10,
    MOST_CHANNELS = 2048,
    STAGE_BYTES = 32 << 10,
    LISTED_WINDOWS = 2048,
    AHEAD = 4 << 10,
    WINDOWS_PER_THREAD = 8
};

static bool has_segments(const bo_plan *plan)
{
    return plan->inner == 1 && pools_only_width(plan) && plan->most_taps[2] <= longest_segment(&plan->traits);
}

static char *result_at(const bo_pass *pass, int array, int64_t offset)
{
    const bo_plan *plan = pass->plan;
    return pass->arrays[array]
               ? bo_shifted(pass->arrays[array], offset * item_bytes(&plan->arithmetic, &plan->traits, array))
               : NULL;
}

static bo_stretch sources_in(const bo_pass *pass, const bo_box *box)
{
    if (pass->fetch) return pass->fetch(pass, box);
    return bo_stretch_from((bo_stretch){pass->arrays[BO_SRC], pass->arrays[BO_SAVED], pass->readable.end},
                           offset_at(pass->plan->src_pitch, box->begin), pass->plan->itemsize);
}

/* ---- Windows of one channel that are short enough to go several at a time ---- */

static void flush_segments(const bo_pass *pass, bo_segments *job, int64_t *to)
{
    const bo_reducer *reducer = pass->plan->reducer;
    job->dst = result_at(pass, BO_DST, *to);
    job->argmax = result_at(pass, BO_ARGMAX, *to);
    if (!reducer->reduce_segments(job)) reducer->fallback->reduce_segments(job);
    *to += job->count;
    job->count = 0;
}

/* The results of the tile lie end to end. */
static void pool_segments(const bo_pass *pass, bo_windows *windows, const bo_box *results)
{
    const bo_plan *plan = pass->plan;
    const bo_box sources = bo_sources_of(plan, results);
    const bo_stretch from = sources_in(pass, &sources);
    const int64_t images = box_length(results, BO_OUTER);
    int64_t to = offset_at(plan->dst_pitch, results->begin);
    bo_segments job;
    job.arithmetic = &plan->arithmetic;
    job.src = from.src;
    job.mask = from.mask;
    job.src_room = from.room;
    job.ahead = plan->is_out_of_cache ? AHEAD : 0;
    job.count = 0;
    bo_list_windows(windows, plan, 2, (bo_span){results->begin[BO_WIDTH], results->end[BO_WIDTH]});
    job.have_one_length = windows->run_count == 1;
    for (int64_t image = 0; image < images; image++)
        for (int64_t r = 0; r < windows->run_count; r++) {
            const bo_window_run run = windows->runs[r];
            for (int64_t done = 0, start = image * plan->src_pitch[BO_OUTER] + run.source;
                 done < run.count;) {
                const int64_t count = bo_min(run.count - done, BO_MOST_SEGMENTS - job.count);
                for (int64_t i = job.count, end = i + count; i < end; i++, start += run.source_step)
                    job.starts[i] = start, job.lengths[i] = (int32_t)run.taps,
                    job.labels[i] = (int32_t)run.label, job.divisors[i] = run.divisor;
                done += count;
                if ((job.count += count) == BO_MOST_SEGMENTS) flush_segments(pass, &job, &to);
            }
        }
    if (job.count) flush_segments(pass, &job, &to);
}

/* ---- Any window ---- */

/* One window of some channels of one image. */
typedef struct {
    const bo_pass *pass;
    bo_box box; /* its results */
    bo_window_run along[3];
} window;

static window window_at(const bo_pass *pass, const bo_box *tile, const int64_t at[BO_POOL_DIMS])
{
    window w = {pass, *tile, {{0}}};
    memcpy(w.box.begin, at, BO_INNER * sizeof *at);
    for (int axis = 0; axis < 3; axis++) w.along[axis] = bo_window_at(pass->plan, axis, at[BO_DEPTH + axis]);
    return w;
}

static int64_t stack_bytes(const bo_plan *plan)
{
    return bo_accumulator_bytes(plan->reducer, plan->tile[BO_INNER], taps_read(plan));
}

static bo_accumulator start(const window *w, const bo_reducer *reducer, char *memory)
{
    const bo_plan *plan = w->pass->plan;
    bo_accumulator a = {&plan->arithmetic,
                        reducer,
                        box_length(&w->box, BO_INNER),
                        w->along[0].label + w->along[1].label + w->along[2].label,
                        plan->is_out_of_cache ? AHEAD : 0,
                        .steps_per_row = bo_steps_per_row(plan->most_taps[2], plan->inner)};
    bo_start_accumulator(&a, memory);
    return a;
}

static void add_box(const bo_pass *pass, bo_accumulator *a, const bo_box *box, int64_t label)
{
    const bo_plan *plan = pass->plan;
    const int64_t *pitch = plan->src_pitch;
    const bo_stretch from = sources_in(pass, box);
    for (int64_t row = 0; row < box_length(box, BO_HEIGHT); row++)
        bo_add_steps(a, bo_stretch_from(from, row * pitch[BO_HEIGHT], plan->itemsize),
                     box_length(box, BO_WIDTH), pitch[BO_WIDTH], label + row * plan->axes[2].kernel);
}

/* A part has some of a window's rows, or if those are few, some of its columns. */
static void add_part_of_window(const window *w, int64_t part, bo_accumulator *a)
{
    const bo_plan *plan = w->pass->plan;
    const bo_window_run *depth = &w->along[0], *height = &w->along[1], *width = &w->along[2];
    const int64_t most_rows = plan->src_box[BO_HEIGHT], steps = plan->src_box[BO_WIDTH];
    bo_span rows = {0, depth->taps * height->taps}, columns = {0, width->taps};
    bo_span *const cut = rows.end >= plan->parts ? &rows : &columns;
    const int64_t length =
        bo_round_up(bo_ceil_div(cut->end, plan->parts), cut == &rows ? 1 : a->steps_per_row);
    *cut = (bo_span){part * length, bo_min(cut->end, (part + 1) * length)};
    bo_box box = w->box;
    box.end[BO_OUTER] = box.begin[BO_OUTER] + 1;
    for (int64_t row = rows.begin, count; row < rows.end; row += count) {
        const int64_t d = bo_div(row, height->taps), h = row - d * height->taps;
        count = bo_min(most_rows, bo_min(height->taps - h, rows.end - row));
        for (int64_t x = columns.begin; x < columns.end; x += steps) {
            if (bo_should_stop((double)(count * steps * a->channels * plan->itemsize * plan->traits.cost)))
                return;
            box.begin[BO_DEPTH] = depth->source + d * plan->axes[0].dilation;
            box.end[BO_DEPTH] = box.begin[BO_DEPTH] + 1;
            box.begin[BO_HEIGHT] = height->source + h;
            box.end[BO_HEIGHT] = box.begin[BO_HEIGHT] + count;
            box.begin[BO_WIDTH] = width->source + x;
            box.end[BO_WIDTH] = width->source + bo_min(x + steps, columns.end);
            add_box(w->pass, a, &box,
                    a->first_label + (d * plan->axes[1].kernel + h) * plan->axes[2].kernel + x);
        }
    }
}

static bool store(const window *w, bo_accumulator *a)
{
    const int64_t to = offset_at(w->pass->plan->dst_pitch, w->box.begin);
    const bo_window_run *along = w->along;
    return bo_store_accumulator(a, result_at(w->pass, BO_DST, to), result_at(w->pass, BO_ARGMAX, to),
                                along[0].divisor * along[1].divisor * along[2].divisor,
                                along[0].inputs * along[1].inputs * along[2].inputs);
}

static bool pool_window(const window *w, const bo_reducer *reducer, char *scratch)
{
    const bo_plan *plan = w->pass->plan;
    bo_accumulator all = start(w, reducer, scratch);
    if (plan->parts == 1) add_part_of_window(w, 0, &all);
    for (int64_t part = 0; plan->parts > 1 && part < plan->parts; part++) {
        bo_accumulator own = start(w, reducer, scratch + stack_bytes(plan));
        add_part_of_window(w, part, &own);
        if (own.needs_fallback) return false;
        bo_add_part(&all, bo_close_part(&own));
    }
    return store(w, &all);
}

/* The parts of one window, in the memory that all shares see. That starts as zeros. */
typedef struct {
    _Atomic int64_t done;
    _Atomic bool needs_fallback;
    _Alignas(BO_CACHE_LINE) char states[];
} shared_window;

static int64_t part_bytes(const bo_plan *plan)
{
    return bo_states_bytes(plan->reducer, plan->tile[BO_INNER]);
}
static int64_t shared_window_bytes(const bo_plan *plan)
{
    return (int64_t)sizeof(shared_window) + plan->parts * part_bytes(plan);
}

/* A tile is one window, and comes once for each part. The share that ends the last one joins them all. */
static void pool_shared_part(const bo_pass *pass, int64_t index, char *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_box tile = bo_tile_at(plan, index / plan->parts);
    const window w = window_at(pass, &tile, tile.begin);
    shared_window *shared = (shared_window *)(pass->shared + index / plan->parts * shared_window_bytes(plan));
    bo_accumulator a = start(&w, plan->reducer, scratch);
    add_part_of_window(&w, index % plan->parts, &a);
    memcpy(shared->states + index % plan->parts * part_bytes(plan), bo_close_part(&a),
           (size_t)(plan->traits.words * a.word));
    if (a.needs_fallback) shared->needs_fallback = true;
    if (++shared->done < plan->parts) return;
    a = start(&w, plan->reducer, scratch);
    for (int64_t part = 0; part < plan->parts; part++)
        bo_add_part(&a, shared->states + part * part_bytes(plan));
    if (shared->needs_fallback || !store(&w, &a)) pool_window(&w, plan->reducer->fallback, scratch);
}

static void pool_windows(const bo_pass *pass, const bo_box *tile, char *scratch)
{
    int64_t at[BO_POOL_DIMS];
    memcpy(at, tile->begin, sizeof at);
    for (int dim = BO_WIDTH; dim >= 0;) {
        const window w = window_at(pass, tile, at);
        if (!pool_window(&w, pass->plan->reducer, scratch))
            pool_window(&w, pass->plan->reducer->fallback, scratch);
        for (dim = BO_WIDTH; dim >= 0 && ++at[dim] == tile->end[dim]; dim--) at[dim] = tile->begin[dim];
    }
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    const bo_plan *plan = pass->plan;
    bo_windows windows;
    if (has_segments(plan)) bo_carve_windows(&windows, plan, 2, false, scratch, &(int64_t){0});
    for (int64_t index = begin; index < end; index++) {
        if (plan->shared_bytes) {
            pool_shared_part(pass, index, scratch);
            continue;
        }
        const bo_box tile = bo_tile_at(plan, index);
        if (has_segments(plan)) pool_segments(pass, &windows, &tile);
        else pool_windows(pass, &tile, scratch);
    }
}

/* ---- The plan ---- */

static bool accepts(const bo_plan *plan)
{
    return !plan->is_backward && plan->traits.is_separable && plan->axes[1].dilation == 1 &&
           plan->axes[2].dilation == 1;
}

static bool needs_compute_lanes(const bo_plan *plan BO_UNUSED) { return true; }

static int64_t longest_sum(const bo_plan *plan BO_UNUSED) { return BO_LONGEST_SUMMED_SEGMENT / BO_MAX_LANES; }

static void prepare(bo_plan *plan)
{
    bo_tile_limits limits = {plan->access.stages_src ? BO_STAGE_BYTES : TILE_BYTES,
                             .is_contiguous = has_segments(plan)};
    plan->parts = bo_parts_of(taps_read(plan), plan->inner);
    plan->scratch_bytes = 0;
    if (has_segments(plan)) {
        if (plan->axes[2].adaptive) limits.most[BO_WIDTH] = LISTED_WINDOWS;
        bo_cut_tiles(plan, &limits);
        bo_carve_windows(&(bo_windows){0}, plan, 2, false, NULL, &plan->scratch_bytes);
        return;
    }
    const int64_t windows = plan->dst_size / plan->inner;
    const bool shares_parts = plan->parts > 1 && windows % plan->threads &&
                              windows < WINDOWS_PER_THREAD * plan->threads && plan->access.slices == 1 &&
                              !plan->access.stages_dst;
    limits.least[BO_INNER] = limits.most[BO_INNER] = MOST_CHANNELS;
    if (shares_parts) limits.unit[BO_INNER] = bo_min(plan->inner, MOST_CHANNELS / 2);
    for (int dim = BO_OUTER; shares_parts && dim < BO_INNER; dim++) limits.most[dim] = 1;
    bo_cut_tiles(plan, &limits);
    plan->scratch_bytes = bo_min(2, plan->parts) * stack_bytes(plan);
    if (shares_parts) {
        plan->shared_bytes = plan->tiles * shared_window_bytes(plan);
        plan->tiles *= plan->parts;
    }
    /* It reads a few rows, or a piece of one, between asking whether to stop. That is also what it stages. */
    const int64_t channels = plan->tile[BO_INNER],
                  piece_bytes = plan->access.stages_src ? STAGE_BYTES : 32 * STAGE_BYTES;
    const int64_t steps = bo_round_up(bo_ceil_div(piece_bytes, channels * plan->itemsize),
                                      bo_max(8, bo_steps_per_row(plan->most_taps[2], plan->inner)));
    const int64_t box[] = {1, 1, bo_min(plan->most_taps[1], bo_max(1, steps / plan->most_taps[2])),
                           bo_min(steps, plan->most_taps[2]), channels};
    memcpy(plan->src_box, box, sizeof box);
}

const bo_method bo_reduce = {"reduce", accepts, longest_sum, prepare, run, true, needs_compute_lanes};
