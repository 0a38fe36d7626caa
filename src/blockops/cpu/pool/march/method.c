/* Walks a tile for the march. Its loops load and store whole vectors, so the few lines at either end of an
   array whose vectors would reach outside it are taken apart from the rest. */
#include "pool/fold/schedule.h"
#include "pool/march/strips.h"
#include "pool/tiles.h"
#include "pool/windows.h"

enum {
    TILE_BYTES = 256 << 10,
    BAND_BYTES = 8 << 10, /* of the rows that stay in cache while the strips take turns */
    LEAST_BAND = 8,
    MOST_ROWS = 9,
    LONGEST_ROW = 8 << 10, /* positions */
    LONGEST_ADAPTIVE_ROW = 512,
    MOST_CHANNELS = 4096,
    FEW_CHANNELS = 8,
    MOST_OVERLAP = 3,
    LONGEST_PERMUTED = 5,
    LONGEST_TRANSPOSED = 32,
};

typedef struct {
    bo_place place;
    bo_lines lines;
    bo_windows windows; /* for the fold */
    bo_schedule *schedule;
    bo_strip *strips, *strips_end;
    bo_span listed, reach;
    char *copies[BO_INPUT];
} workspace;

static bool has_rows(const bo_plan *plan, int rows, int stride)
{
    const bo_axis *height = &plan->axes[1], *depth = &plan->axes[0];
    if (rows == 1) return pools_only_width(plan);
    return is_unpooled(depth) && depth->size == 1 && !height->adaptive && height->kernel == rows &&
           height->stride == stride && height->before <= 1;
}

static bool has_only_whole_windows(const bo_axis *axis)
{
    const bo_span whole = whole_windows(axis);
    return whole.end - whole.begin == axis->outputs;
}

static bool fits(const bo_plan *plan, bo_fetch fetch, const bo_march_form *form)
{
    const bo_axis *axis = &plan->axes[2];
    if (form->fetch != fetch || (form->rows && !has_rows(plan, form->rows, form->stride))) return false;
    if (fetch == BO_PERMUTED || fetch == BO_TRANSPOSED)
        return !form->taps || (form->taps == axis->kernel && (form->masked || has_only_whole_windows(axis)));
    if (fetch == BO_SHUFFLED) return !form->taps || form->taps >= plan->most_taps[2];
    if (plan->is_backward) return form->masked == 7 || (axis->outputs == axis->size && axis->before == 1);
    const int64_t last = window_start(axis, axis->outputs - 1);
    const unsigned lacking = (axis->before > 0) | (last + 1 >= axis->size) << 1 |
                             (axis->kernel < 3 || last + 2 >= axis->size) << 2;
    return form->taps >= axis->kernel && !(lacking & ((1u << form->taps) - 1) & ~form->masked);
}

/* The first that fits. With `takes_any_line`, one that goes by the list of lines. */
static const bo_march_loop *find_loop(const bo_plan *plan, const bo_reducer *reducer, bo_fetch fetch,
                                      bool takes_any_line)
{
    for (const bo_march_loop *loop = reducer->march_loops; loop->run; loop++)
        if (!(takes_any_line && loop->form.rows > 1) && fits(plan, fetch, &loop->form)) return loop;
    return NULL;
}

static bo_fetch forward_fetch(const bo_plan *plan, int64_t rows)
{
    const bo_axis *axis = &plan->axes[2];
    if (axis->adaptive || axis->stride == 1) return BO_NO_FETCH;
    /* These loops read a source again for each window over it, where going axis by axis would not. */
    const double vertical_overlap = overlap_along(plan, 0) * overlap_along(plan, 1);
    if (plan->inner == 1 && axis->stride == 2 && (axis->kernel == 2 || axis->kernel == 3) &&
        axis->before <= 1)
        return vertical_overlap <= MOST_OVERLAP ? BO_UNZIPPED : BO_NO_FETCH;
    if (vertical_overlap * overlap_along(plan, 2) > MOST_OVERLAP) return BO_NO_FETCH;

    /* A permutation takes an instruction a tap, and has the fewer windows the wider they are. */
    const int64_t span = bo_max(axis->kernel, axis->stride);
    const bool suits_permuting = axis->outputs * plan->inner >= 4 &&
                                 span <= (plan->itemsize == 1 && rows > 1 ? 3 : LONGEST_PERMUTED) &&
                                 span * plan->inner <= BO_MAX_LANES;

    /* A transposition needs windows for a vector, and repeats for each row. Only an argmax or a volume makes
     * many rows worth that. */
    const bool has_tables = axis->kernel <= BO_MOST_STRIP_TAPS || has_only_whole_windows(axis);
    const int64_t most_rows = plan->traits.labels || plan->most_taps[0] > 1 ? MOST_ROWS : 5;
    const bool suits_transposing = plan->inner == 1 && plan->itemsize >= 4 && has_tables &&
                                   span < LONGEST_TRANSPOSED && axis->outputs >= 14 && rows <= most_rows;

    /* A permutation leaves lanes empty, which matters once a tap takes several instructions. */
    if (suits_transposing && plan->traits.skips_gaps) return BO_TRANSPOSED;
    if (suits_permuting && find_loop(plan, in_compute_lanes(plan->reducer), BO_PERMUTED, true))
        return BO_PERMUTED;
    if (suits_transposing) return BO_TRANSPOSED;
    /* This target has no loop that permutes. For a sum it still answers as a target with one does. The march
     * then refuses, and the separable method stands aside for the fold, which adds in the same order. */
    return suits_permuting && plan->traits.rounds ? BO_PERMUTED : BO_NO_FETCH;
}

static bo_fetch backward_fetch(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    /* The sources of a vector must lie within one, so there may not be more outputs than inputs. */
    if (plan->inner >= FEW_CHANNELS || plan->most_taps[2] > BO_MOST_STRIP_TAPS ||
        (axis->adaptive && (axis->outputs > axis->size || plan->most_taps[2] > 2)))
        return BO_NO_FETCH;
    /* Each phase of the stride needs a table. A sum can also go axis by axis, which is faster past a few
     * taps. */
    if (!plan->traits.is_separable) return axis->stride <= 64 ? BO_SHUFFLED : BO_NO_FETCH;
    const bool has_few_taps =
        taps_read(plan) <= (plan->traits.labels == BO_WEIGHT ? 2 : 4) && plan->most_taps[2] <= 2;
    return has_few_taps && axis->stride <= 16 ? BO_SHUFFLED : BO_NO_FETCH;
}

bo_fetch bo_fetch_for(const bo_plan *plan)
{
    const bo_axis *axes = plan->axes, *axis = &axes[2];
    const int64_t rows = plan->most_taps[0] * plan->most_taps[1];
    if (!plan->reducer->march_loops->run || axes[0].dilation > 1 || axes[1].dilation > 1 ||
        axis->dilation > 1 || rows > MOST_ROWS)
        return BO_NO_FETCH;
    /* Routes must fit a byte, and be evenly spaced. */
    if (plan->traits.labels == BO_ROUTE &&
        (plan->arithmetic.argmax_bytes > 1 || (axes[0].adaptive && plan->most_taps[0] > 2) ||
         (axes[1].adaptive && plan->most_taps[1] > 2)))
        return BO_NO_FETCH;
    /* A table of divisors has no room for narrow lanes. */
    if (plan->traits.lane_bytes < 4 && divisors_differ(plan)) return BO_NO_FETCH;
    const bool is_narrow = axis->kernel == 3 || (axis->kernel == 2 && !plan->is_backward);
    if (!axis->adaptive && is_narrow && axis->stride == 1 && axis->before <= 1 &&
        plan->inner <= MOST_CHANNELS) {
        /* Where rows overlap, it beats going axis by axis only if it keeps them in registers. */
        const bo_march_loop *loop = find_loop(plan, plan->reducer, BO_SHIFTED, false);
        const bool needs_no_rows =
            axis->kernel == 3 && plan->inner < FEW_CHANNELS && (rows == 1 || !plan->traits.is_separable);
        if (loop && (loop->form.rows > 1 || needs_no_rows)) return BO_SHIFTED;
    }
    return plan->is_backward ? backward_fetch(plan) : forward_fetch(plan, rows);
}

bool bo_march_keeps_rows(const bo_plan *plan)
{
    const bo_march_loop *loop = find_loop(plan, plan->reducer, bo_fetch_for(plan), false);
    return loop && loop->form.rows > 1;
}

/* ---- One tile ---- */

static bool fold_part(workspace *w, bo_tile *tile)
{
    bo_list_windows(&w->windows, w->place.pass->plan, 2, results_along(&w->place, 2));
    tile->windows = &w->windows;
    return bo_fold_tile(tile, w->schedule);
}

/* Whether whole vectors fit around the source rows from offset `first` to `last`, and from a line that has so
   many after it in the tile. */
static bool is_safe(const workspace *w, const bo_tile *tile, int64_t first, int64_t last, int64_t later_lines)
{
    const bo_span readable = w->place.pass->readable;
    return (later_lines + 1) * tile->dst_shape[BO_WIDTH] * tile->dst_shape[BO_INNER] >=
               tile->reducer->lanes &&
           first + w->reach.begin >= tile->src_room - (readable.end - readable.begin) &&
           last + w->reach.end <= tile->src_room;
}

static bool is_safe_line(const workspace *w, const bo_tile *tile, int64_t image, int64_t index)
{
    const bo_line *line = tile->lines + index;
    const int64_t src = image * tile->src_pitch[BO_OUTER] + line->src;
    return is_safe(w, tile, src, src + (line->row_count ? line->rows[line->row_count - 1].offset : 0),
                   (tile->dst_shape[BO_OUTER] - image) * tile->line_count - index - 1);
}

static bool is_safe_image(const workspace *w, const bo_tile *tile, int64_t image)
{
    const int64_t *shape = tile->src_shape, *pitch = tile->src_pitch, src = image * pitch[BO_OUTER];
    return is_safe(w, tile, src,
                   src + (shape[BO_DEPTH] - 1) * pitch[BO_DEPTH] + (shape[BO_HEIGHT] - 1) * pitch[BO_HEIGHT],
                   (shape[BO_OUTER] - image - 1) * tile->line_count);
}

/* A short line is folded. A long one marches over copies of its rows, which have zeros around them. */
static bool pool_unsafe_line(workspace *w, const bo_tile *tile, const bo_march_loop *loop, int64_t image,
                             bo_line line)
{
    bo_tile lone = *tile;
    bo_move_tile(&lone, image * tile->src_pitch[BO_OUTER] + line.src,
                 image * tile->dst_pitch[BO_OUTER] + line.dst);
    line.src = line.dst = 0;
    lone.lines = &line;
    lone.line_count = lone.dst_shape[BO_OUTER] = lone.dst_shape[BO_DEPTH] = lone.dst_shape[BO_HEIGHT] = 1;
    if (tile->dst_shape[BO_WIDTH] * tile->dst_shape[BO_INNER] < tile->reducer->lanes)
        return fold_part(w, &lone);
    const int64_t span = w->reach.end - w->reach.begin, first = bo_max(0, w->reach.begin);
    const int64_t count = bo_min(w->reach.end, tile->src_shape[BO_WIDTH] * tile->src_shape[BO_INNER]) - first;
    bo_row rows[MOST_ROWS];
    for (int array = 0; array < BO_INPUT; array++) {
        if (!lone.arrays[array]) continue;
        const int64_t size = tile_item_bytes(tile, array), before = first - w->reach.begin;
        for (int64_t i = 0; i < line.row_count; i++) {
            char *const copy = w->copies[array] + i * span * size;
            memset(copy, 0, (size_t)(before * size));
            memcpy(copy + before * size, lone.arrays[array] + (line.rows[i].offset + first) * size,
                   (size_t)(count * size));
            memset(copy + (before + count) * size, 0, (size_t)((span - before - count) * size));
            rows[i] = (bo_row){i * span, line.rows[i].label, line.rows[i].weight};
        }
        lone.arrays[array] = bo_shifted(w->copies[array], -w->reach.begin * size);
    }
    line.rows = rows;
    return loop->run(&(bo_march_job){&lone, w->strips, w->strips_end, {0, 1}, {0, 1}, .band = 1, .group = 1});
}

static void list_strips(workspace *w, const bo_plan *plan)
{
    const bo_span results = results_along(&w->place, 2);
    if (bo_have_same_windows(plan, 2, w->listed, results)) return;
    w->listed = results;
    w->strips_end = bo_list_strips(w->strips, plan, plan->fastest_loop->form.fetch, results,
                                   w->place.sources.begin[BO_WIDTH], &w->reach);
}

/* Whether the windows along the height go on from each image into the next. */
static bool are_images_one_column(const bo_plan *plan, const bo_tile *tile)
{
    const bo_march_form *form = &plan->fastest_loop->form;
    return tile->reducer == plan->reducer && form->rows > 1 && form->rows == form->stride &&
           !plan->axes[1].before && !divisors_differ(plan) &&
           tile->src_shape[BO_HEIGHT] == tile->line_count * form->rows &&
           tile->src_pitch[BO_OUTER] == tile->src_shape[BO_HEIGHT] * tile->src_pitch[BO_HEIGHT] &&
           tile->dst_pitch[BO_OUTER] == tile->line_count * tile->dst_pitch[BO_HEIGHT];
}

static bool march_as_one_image(const bo_march_loop *loop, bo_march_job job)
{
    bo_tile column = *job.tile;
    column.src_shape[BO_HEIGHT] *= column.src_shape[BO_OUTER];
    job.tile = &column;
    job.lines = (bo_span){job.images.begin * column.line_count, job.images.end * column.line_count};
    job.images = (bo_span){0, 1};
    return loop->run(&job);
}

static bool march_tile(bo_place *place, bo_tile *tile)
{
    workspace *w = (workspace *)place;
    const bo_plan *plan = place->pass->plan;
    const bo_march_loop *fast = plan->fastest_loop, *any = plan->any_line_loop;
    bo_list_lines(&w->lines, plan, &place->results, tile);
    if (tile->reducer != plan->reducer &&
        !(fast = any = find_loop(plan, tile->reducer, fast->form.fetch, true)))
        return fold_part(w, tile);
    list_strips(w, plan);
    if (tile->reducer == plan->reducer) {
        for (int i = 0; plan->reducer->march_loops[i].run; i++) bo_thread_trace.loops_listed |= 1ull << i;
        bo_thread_trace.loops_run |= 1ull << (fast - plan->reducer->march_loops);
    }

    const bo_axis *height = &plan->axes[1];
    const int64_t first_result = place->results.begin[BO_HEIGHT],
                  first_source = place->sources.begin[BO_HEIGHT];
    const int64_t row_bytes = bo_max(tile->src_shape[BO_WIDTH] * (plan->is_backward ? 1 : height->stride),
                                     tile->dst_shape[BO_WIDTH]) *
                              plan->inner * plan->itemsize;
    /* The first-level cache holds only a few rows that lie a multiple of a page apart. */
    const int64_t least_band = height->stride >= height->kernel ? 2 : row_bytes % 4096 ? LEAST_BAND : 3;
    bo_march_job job = {tile,
                        w->strips,
                        w->strips_end,
                        .origin = plan->is_backward ? window_start(height, first_source) - first_result
                                                    : window_start(height, first_result) - first_source,
                        .row_taps = plan->axes[2].kernel,
                        .band = bo_max(least_band, bo_div(BAND_BYTES, row_bytes))};
    job.band_ahead = bo_max(BAND_BYTES / 2, job.band * row_bytes);
    const int64_t lines = tile->line_count;
    job.group = bo_max(1, bo_div(job.band, lines));
    int64_t safe_end = tile->dst_shape[BO_OUTER];
    while (safe_end > 0 && !is_safe_image(w, tile, safe_end - 1)) safe_end--;
    for (int64_t image = 0; image < tile->dst_shape[BO_OUTER]; image = job.images.end) {
        const bool are_safe = is_safe_image(w, tile, image);
        job.images = (bo_span){image, are_safe ? safe_end : image + 1};
        if (are_safe && are_images_one_column(plan, tile)) {
            if (!march_as_one_image(fast, job)) return false;
            continue;
        }
        for (int64_t first = 0, end; first < lines; first = end + 1) {
            for (end = are_safe ? lines : first; end < lines && is_safe_line(w, tile, image, end);) end++;
            job.lines = (bo_span){first, end};
            if (first < end && !fast->run(&job)) return false;
            if (end < lines && !pool_unsafe_line(w, tile, any, image, tile->lines[end])) return false;
        }
    }
    return true;
}

static int64_t carve(workspace *w, const bo_plan *plan, char *memory)
{
    int64_t used = 0;
    const int64_t copied = plan->most_taps[0] * plan->most_taps[1] *
                           ((plan->src_box[BO_WIDTH] + BO_MOST_STRIP_TAPS) * plan->inner +
                            (3 + bo_min(LONGEST_TRANSPOSED, plan->axes[2].stride)) * plan->reducer->lanes +
                            2 * BO_MOST_STRIP_TAPS);
    bo_carve_lines(&w->lines, plan, memory, &used);
    bo_carve_windows(&w->windows, plan, 2, false, memory, &used);
    w->schedule = carve_schedule(memory, &used);
    w->strips = bo_carve(memory, &used, bo_most_strips(plan) * (int64_t)sizeof(bo_strip));
    for (int array = 0; array < BO_INPUT; array++)
        w->copies[array] =
            bo_carve(memory, &used, copied * item_bytes(&plan->arithmetic, &plan->traits, array));
    w->listed = (bo_span){0, 0};
    return used;
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    workspace w;
    carve(&w, pass->plan, scratch);
    bo_walk_tiles(pass, begin, end, &w.place, march_tile);
}

/* ---- The plan ---- */

static bool accepts(const bo_plan *plan)
{
    const bo_fetch fetch = bo_fetch_for(plan);
    if (fetch == BO_PERMUTED) {
        const bo_reducer *wide = in_compute_lanes(plan->reducer);
        return windows_per_permutation(plan, wide->lanes) && find_loop(plan, wide, fetch, true);
    }
    return fetch && (fetch != BO_SHUFFLED || plan->inner <= plan->reducer->lanes) &&
           find_loop(plan, plan->reducer, fetch, true);
}

static bool needs_compute_lanes(const bo_plan *plan) { return bo_fetch_for(plan) == BO_PERMUTED; }

static int64_t longest_sum(const bo_plan *plan BO_UNUSED) { return MOST_ROWS; }

static void prepare(bo_plan *plan)
{
    const bo_fetch fetch = bo_fetch_for(plan);
    const int64_t lanes = plan->reducer->lanes;
    plan->fastest_loop = find_loop(plan, plan->reducer, fetch, false);
    plan->any_line_loop = find_loop(plan, plan->reducer, fetch, true);
    bo_tile_limits limits = {TILE_BYTES, .most_lines = bo_most_lines(plan)};
    limits.least[BO_INNER] = limits.unit[BO_INNER] = plan->inner;
    limits.unit[BO_WIDTH] = bo_ceil_div(lanes, plan->inner) * bo_interior_of(plan, 2).period;
    limits.most[BO_WIDTH] = plan->axes[2].adaptive ? LONGEST_ADAPTIVE_ROW : LONGEST_ROW;
    if (plan->fastest_loop->form.rows > plan->fastest_loop->form.stride)
        limits.least[BO_HEIGHT] = LEAST_BAND, limits.least[BO_WIDTH] = 16;
    /* A row shorter than a vector runs over into the next, so the results of a tile must lie end to end. */
    if (plan->dst_shape[BO_WIDTH] * plan->inner < lanes) limits.is_contiguous = true;
    bo_cut_tiles(plan, &limits);
    workspace w;
    plan->scratch_bytes = carve(&w, plan, NULL);
}

const bo_method bo_march = {"march", accepts, longest_sum, prepare, run, false, needs_compute_lanes};
