/* Long rows of narrow integers. For each row of results: reduce down the columns into a line, slide along
   the line, and pick out the windows that the stride lands on. */
#ifndef BO_POOL_LINES_KERNEL_H
#define BO_POOL_LINES_KERNEL_H

#include "pool/lines/columns.h"
#include "pool/lines/limits.h"
#include "staging/copy.h"

enum { FEW_LINE_TAPS = 8, LINE_AHEAD_BYTES = 2048 };

/* Taps of a line, `unit` bytes apart. */
typedef struct {
    const char *start;
    int64_t unit, taps;
} line_taps;

/* `length` bytes of lanes, each the taps of `head` and then of `tail`. */
typedef struct {
    line_taps head, tail;
    int64_t length;
} line_windows;

/* Lanes may overrun by a few vectors, and `dst` may be the start of `head`. Results are stored exactly. */
BO_INLINE void fold_line(const narrow_reducer *r, char *dst, const line_windows w, bytes flip, int shift,
                         const bool finishes)
{
    const int ratio = r->lane_bytes / ELEMENT_BYTES;
    for (int64_t at = 0; at < w.length; at += COLUMN_VECTORS * VECTOR_BYTES) {
        bytes all[COLUMN_VECTORS] = {0};
        BO_UNROLL
        for (int part = 0; part < 2; part++) {
            const line_taps taps = part ? w.tail : w.head;
            for (int64_t tap = 0; tap < taps.taps; tap++) {
                BO_UNROLL
                for (int i = 0; i < COLUMN_VECTORS; i++)
                    all[i] = r->combine(
                        all[i], load_low(taps.start + tap * taps.unit + at + i * VECTOR_BYTES, VECTOR_BYTES));
            }
        }
        BO_UNROLL
        for (int64_t i = 0, first = at; i < COLUMN_VECTORS; i++, first += VECTOR_BYTES) {
            if (!finishes) store_low(dst + first, all[i], VECTOR_BYTES);
            if (!finishes || first >= w.length) continue;
            char *const results = dst + (uint64_t)first / ratio;
            if (i * VECTOR_BYTES / ratio % BO_CACHE_LINE == 0) bo_prefetch(results, RESULTS_AHEAD);
            store_bytes(results, narrow_lanes(r->finish(all[i], flip, shift), r->lane_bytes, ELEMENT_BYTES),
                        (int64_t)((uint64_t)(w.length - first) / ratio), VECTOR_BYTES / ratio);
        }
    }
}

/* The steps that depend on the reducer. `halve` and `finish` give results, by the reducer's shift. */
typedef struct {
    void (*take)(const source_rows *rows, char *line, const char *earlier);
    void (*halve)(const source_rows *rows, char *results, int shift);
    void (*fold)(char *line, const line_windows *windows);
    void (*finish)(const bo_plan *plan, char *results, const line_windows *windows, int shift);
    const narrow_reducer *reducer;
} line_kernels;

/* A range of columns of results, in one plane. */
typedef struct {
    const bo_pass *pass;
    const line_kernels *kernels;
    char *lines;
    int64_t pitch, position;         /* the bytes of a line, and of one position in it */
    int64_t first, count;            /* the results */
    int64_t before, held, length;    /* bytes of a line: the padding, the inputs after it, and all */
    bool has_one_divisor, has_pairs; /* the second if every window is two neighbours */
    source_rows rows;
    bo_row_copy pick_lanes, pick_results;
    /* In tall windows, suffix line i is rows `base` + i to `split`, and the prefix is from there to `end`. */
    int64_t base, split, end;
} band;

static char *line_of(const band *b, int64_t index) { return b->lines + index * b->pitch; }

static source_rows rows_from(const band *b, int64_t first, int64_t count)
{
    source_rows rows = b->rows;
    rows.src += first * b->pass->plan->src_pitch[BO_HEIGHT];
    rows.counts[1] = count;
    return rows;
}

static void take_into(const band *b, int64_t line, int64_t first_row, int64_t count, const char *earlier)
{
    const source_rows rows = rows_from(b, first_row, count);
    b->kernels->take(&rows, line_of(b, line) + b->before, earlier ? earlier + b->before : NULL);
}

/* As in van Herk's method, each window is a suffix of one block of rows and a prefix of the next. */
static const char *reduce_tall(band *b, bo_reach window)
{
    const int64_t end = window.first + window.count;
    if (window.first >= b->split) {
        b->base = window.first;
        b->split = b->end = end;
        for (int64_t i = window.count - 1; i >= 0; i--)
            take_into(b, BO_SUFFIX_LINES + i, b->base + i, 1,
                      i + 1 < window.count ? line_of(b, BO_SUFFIX_LINES + i + 1) : NULL);
    }
    const char *suffix = line_of(b, BO_SUFFIX_LINES + window.first - b->base),
               *prefix = line_of(b, BO_PREFIX_LINE);
    if (end > b->end) take_into(b, BO_PREFIX_LINE, b->end, end - b->end, b->end > b->split ? prefix : NULL);
    b->end = end;
    if (end == b->split) return suffix;
    b->kernels->fold(line_of(b, BO_COLUMNS_LINE),
                     &(line_windows){{suffix, prefix - suffix, 2}, {0}, b->length});
    return line_of(b, BO_COLUMNS_LINE);
}

/* Those of stride 1 along a line. A long one is a few blocks of taps, and some left over. */
static line_windows windows_along(const band *b, const char *line)
{
    const bo_axis *axis = &b->pass->plan->axes[2];
    const int64_t unit = axis->dilation * b->position, length = b->length - (axis->kernel - 1) * unit;
    if (axis->kernel <= FEW_LINE_TAPS) return (line_windows){{line, unit, axis->kernel}, {0}, length};
    int64_t block = 3;
    while ((block + 1) * (block + 1) <= axis->kernel) block++;
    const int64_t blocks = bo_div(axis->kernel, block);
    char *const joined = line_of(b, BO_WINDOWS_LINE);
    b->kernels->fold(joined, &(line_windows){{line, unit, block}, {0}, length + (blocks - 1) * block * unit});
    return (line_windows){{joined, block * unit, blocks},
                          {line + blocks * block * unit, unit, axis->kernel - blocks * block},
                          length};
}

static bool divisors_vary(const bo_plan *plan) { return plan->traits.divides && plan->divisor == 0; }

/* How many windows of a row end within the input, or with `counts_padding` within its padding. */
static int64_t windows_within(const bo_axis *axis, bool counts_padding)
{
    const int64_t last_start =
        axis->before + axis->size + (counts_padding ? axis->after : 0) - window_extent(axis);
    return last_start < 0 ? 0 : bo_div(last_start, axis->stride) + 1;
}

/* Results with one divisor go together, which is all of them but those at the ends. */
static void store_line(const band *b, const char *line, int64_t to, int64_t row_divisor)
{
    const bo_plan *plan = b->pass->plan;
    const bo_axis *axis = &plan->axes[2];
    for (int64_t i = 0, count = b->count; i < b->count; i += count) {
        int64_t divisor = as_lane(plan->divisor);
        if (divisors_vary(plan)) {
            const int64_t taps = window_divisor(axis, b->first + i, plan->counts_padding);
            count = taps < axis->kernel
                        ? 1
                        : bo_min(b->count, windows_within(axis, plan->counts_padding) - b->first) - i;
            divisor = taps * row_divisor;
        }
        b->kernels->reducer->store(b->pass, to + i * plan->inner, line + i * b->position, count * plan->inner,
                                   divisor);
    }
}

static void pool_row(band *b, bo_reach window, int64_t to, int64_t row_divisor)
{
    const bo_plan *plan = b->pass->plan;
    const line_kernels *kernels = b->kernels;
    const bool skips = plan->axes[2].stride > 1 && b->count > 1;
    const int shift =
        b->has_one_divisor ? kernels->reducer->shift_for(plan, row_divisor * plan->axes[2].kernel) : -1;
    char *const results = (char *)b->pass->dst + to * ELEMENT_BYTES, *const picked =
                                                                         line_of(b, BO_PICKED_LINE);
    if (b->has_pairs && shift >= 0) {
        const source_rows rows = rows_from(b, window.first, window.count);
        kernels->halve(&rows, results, shift);
        return;
    }
    const char *line = line_of(b, BO_COLUMNS_LINE);
    if (is_tall(plan)) line = reduce_tall(b, window);
    else take_into(b, BO_COLUMNS_LINE, window.first, window.count, NULL);
    const line_windows windows = windows_along(b, line);
    char *const all = line_of(b, BO_WINDOWS_LINE);
    if (shift >= 0) {
        kernels->finish(plan, skips ? all : results, &windows, shift);
        if (skips) bo_copy_row(&b->pick_results, results, all, b->count);
    } else {
        kernels->fold(all, &windows);
        if (skips) bo_copy_row(&b->pick_lanes, picked, all, b->count);
        store_line(b, skips ? picked : all, to, row_divisor);
    }
}

static void pool_plane(band *b, const bo_box *box, int64_t outer, int64_t depth, const element *src)
{
    const bo_plan *plan = b->pass->plan;
    const bo_axis *axes = plan->axes;
    const bo_reach depths = window_of(&axes[0], depth);
    const int64_t depth_divisor = window_divisor(&axes[0], depth, plan->counts_padding);
    b->rows.src = src + offset_of(plan->src_pitch, outer, depths.first, 0, 0);
    b->rows.counts[0] = depths.count;
    b->split = 0;
    for (int64_t height = box->begin[BO_HEIGHT]; height < box->end[BO_HEIGHT]; height++)
        pool_row(b, window_of(&axes[1], height), offset_of(plan->dst_pitch, outer, depth, height, b->first),
                 depth_divisor * window_divisor(&axes[1], height, plan->counts_padding));
}

static bool are_pairs(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    return axis->kernel == 2 && axis->stride == 2 && axis->dilation == 1 && !axis->before &&
           plan->inner == 1 && !is_tall(plan);
}

static void pool_band(band *b, const bo_box *box)
{
    const bo_plan *plan = b->pass->plan;
    const bo_axis *axis = &plan->axes[2];
    const int64_t start = window_start(axis, b->first), end = window_end(axis, b->first + b->count - 1);
    const int64_t first_input = bo_max(0, start), inputs = bo_min(end, axis->size) - first_input;
    b->before = (first_input - start) * b->position;
    b->held = inputs * b->position;
    b->length = (end - start) * b->position;
    b->rows.length = inputs * plan->inner;
    b->has_pairs = are_pairs(plan) && end <= axis->size;
    b->has_one_divisor =
        !divisors_vary(plan) ||
        (window_divisor(axis, b->first, plan->counts_padding) == axis->kernel &&
         window_divisor(axis, b->first + b->count - 1, plan->counts_padding) == axis->kernel);
    for (int64_t line = 0; b->held < b->length && line < line_count(plan); line++) {
        memset(line_of(b, line), 0, (size_t)b->before);
        memset(line_of(b, line) + b->before + b->held, 0, (size_t)(b->length - b->before - b->held));
    }
    for (int64_t outer = box->begin[BO_OUTER]; outer < box->end[BO_OUTER]; outer++)
        for (int64_t depth = box->begin[BO_DEPTH]; depth < box->end[BO_DEPTH]; depth++)
            pool_plane(b, box, outer, depth, (const element *)b->pass->src + first_input * plan->inner);
}

static void plan_picks(bo_row_copy *picks, const bo_plan *plan, int64_t size)
{
    const int64_t position = plan->inner * size;
    bo_plan_row_copy(picks, size, false, (bo_copy_axis){plan->inner, size, size},
                     (bo_copy_axis){0, plan->axes[2].stride * position, position});
}

static void pool_lines(const bo_pass *pass, const line_kernels *kernels, int64_t begin, int64_t end,
                       void *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_axis *axes = plan->axes, *axis = &axes[2];
    const int64_t *pitch = plan->src_pitch, position = position_bytes(plan);
    const int64_t next_rows = pitch[BO_HEIGHT] * axes[1].stride, near = LINE_AHEAD_BYTES / ELEMENT_BYTES;
    band b = {
        .pass = pass, .kernels = kernels, .lines = scratch, .pitch = line_pitch(plan), .position = position};
    b.rows = (source_rows){
        .plan = plan,
        .steps = {axes[0].dilation * pitch[BO_DEPTH], axes[1].dilation * pitch[BO_HEIGHT]},
        .ahead = axes[1].size == 1 ? near : bo_round_up(near, next_rows),
    };
    if (axis->stride > 1 && axis->outputs > 1) {
        plan_picks(&b.pick_lanes, plan, kernels->reducer->lane_bytes);
        plan_picks(&b.pick_results, plan, ELEMENT_BYTES);
    }
    const int64_t fitting = (line_bytes(plan) / position - window_extent(axis)) / axis->stride + 1;
    /* Windows that overhang go apart from the others, which then have a quicker way. */
    const int64_t whole = are_pairs(plan) || divisors_vary(plan) ? windows_within(axis, false) : 0;
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const int64_t width = box.end[BO_WIDTH] - box.begin[BO_WIDTH];
        const int64_t most = bo_ceil_div(width, bo_ceil_div(width, fitting));
        for (b.first = box.begin[BO_WIDTH]; b.first < box.end[BO_WIDTH]; b.first += b.count) {
            b.count = bo_min(most, box.end[BO_WIDTH] - b.first);
            if (b.first < whole) b.count = bo_min(b.count, whole - b.first);
            pool_band(&b, &box);
        }
    }
}

// clang-format off
#define DEFINE_LINES(name) \
    static void name##_take(const source_rows *rows, char *line, const char *earlier) \
    { \
        take_all_columns(&name, *rows, line, earlier, 0, false); \
    } \
    static void name##_halve(const source_rows *rows, char *results, int shift) \
    { \
        take_all_columns(&name, *rows, results, NULL, shift, true); \
    } \
    static void name##_fold(char *line, const line_windows *windows) \
    { \
        fold_line(&name, line, *windows, (bytes){0}, 0, false); \
    } \
    static void name##_finish(const bo_plan *plan, char *results, const line_windows *windows, int shift) \
    { \
        fold_line(&name, results, *windows, flips(plan, name.lane_bytes), shift, true); \
    } \
    static void name##_lines(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    { \
        pool_lines(pass, &(line_kernels){name##_take, name##_halve, name##_fold, name##_finish, &name}, begin, end, scratch); \
    }
// clang-format on

#endif
