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

/* Writes a few vectors past `length` bytes. `dst` may be the start of `head`. */
BO_INLINE void fold_line(const narrow_reducer *r, char *dst, line_taps head, line_taps tail, int64_t length)
{
    for (int64_t at = 0; at < length; at += COLUMN_VECTORS * VECTOR_BYTES) {
        bytes all[COLUMN_VECTORS] = {0};
        BO_UNROLL
        for (int part = 0; part < 2; part++)
            for (int64_t tap = 0; tap < (part ? tail : head).taps; tap++) {
                const char *src = (part ? tail : head).start + tap * (part ? tail : head).unit + at;
                BO_UNROLL
                for (int i = 0; i < COLUMN_VECTORS; i++)
                    all[i] = r->combine(all[i], load_low(src + i * VECTOR_BYTES, VECTOR_BYTES));
            }
        BO_UNROLL
        for (int i = 0; i < COLUMN_VECTORS; i++) store_low(dst + at + i * VECTOR_BYTES, all[i], VECTOR_BYTES);
    }
}

/* The steps that depend on the reducer. */
typedef struct {
    void (*take)(const source_rows *rows, char *line, const char *earlier);
    void (*fold)(char *dst, line_taps head, line_taps tail, int64_t length);
    const narrow_reducer *reducer;
} line_kernels;

/* A range of columns of results, in one plane. */
typedef struct {
    const bo_pass *pass;
    const line_kernels *kernels;
    char *lines;
    int64_t pitch, position;      /* the bytes of a line, and of one position in it */
    int64_t first, count;         /* the results */
    int64_t before, held, length; /* bytes of a line: the padding, the inputs after it, and all */
    source_rows rows;
    bo_row_copy picks;
    /* In tall windows, suffix line i is rows `base` + i to `split`, and the prefix is from there to `end`. */
    int64_t base, split, end;
} band;

static char *line_of(const band *b, int64_t index) { return b->lines + index * b->pitch; }

static void take_into(const band *b, int64_t line, int64_t first_row, int64_t count, const char *earlier)
{
    source_rows rows = b->rows;
    rows.src += first_row * b->pass->plan->src_pitch[BO_HEIGHT];
    rows.counts[1] = count;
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
    b->kernels->fold(line_of(b, BO_COLUMNS_LINE), (line_taps){suffix, prefix - suffix, 2}, (line_taps){0},
                     b->length);
    return line_of(b, BO_COLUMNS_LINE);
}

/* A long window is a few blocks of taps, and some left over. */
static const char *slide_along(const band *b, const char *line)
{
    const bo_axis *axis = &b->pass->plan->axes[2];
    const int64_t unit = axis->dilation * b->position, length = b->length - (axis->kernel - 1) * unit;
    char *const windows = line_of(b, BO_WINDOWS_LINE);
    line_taps head = {line, unit, axis->kernel}, tail = {0};
    if (axis->kernel == 1) return line;
    if (axis->kernel > FEW_LINE_TAPS) {
        int64_t block = 3;
        while ((block + 1) * (block + 1) <= axis->kernel) block++;
        const int64_t blocks = bo_div(axis->kernel, block);
        b->kernels->fold(windows, (line_taps){line, unit, block}, tail, length + (blocks - 1) * block * unit);
        head = (line_taps){windows, block * unit, blocks};
        tail = (line_taps){line + blocks * block * unit, unit, axis->kernel - blocks * block};
    }
    b->kernels->fold(windows, head, tail, length);
    return windows;
}

/* Results with one divisor go together, which is all of them but those at the ends. */
static void store_line(const band *b, const char *line, int64_t to, int64_t row_divisor)
{
    const bo_plan *plan = b->pass->plan;
    const bo_axis *axis = &plan->axes[2];
    const bool varies = plan->traits.divides && plan->divisor == 0;
    const int64_t last_start =
        axis->before + axis->size + (plan->counts_padding ? axis->after : 0) - window_extent(axis);
    for (int64_t i = 0, count = b->count; i < b->count; i += count) {
        int64_t divisor = bo_is_float(plan->result_dtype) ? 0 : (int64_t)plan->divisor;
        if (varies) {
            const int64_t taps = window_divisor(axis, b->first + i, plan->counts_padding);
            count = taps < axis->kernel
                        ? 1
                        : bo_min(b->count, bo_div(last_start, axis->stride) + 1 - b->first) - i;
            divisor = taps * row_divisor;
        }
        b->kernels->reducer->store(b->pass, to + i * plan->inner, line + i * b->position, count * plan->inner,
                                   divisor);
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
    for (int64_t height = box->begin[BO_HEIGHT]; height < box->end[BO_HEIGHT]; height++) {
        const bo_reach window = window_of(&axes[1], height);
        const char *line = line_of(b, BO_COLUMNS_LINE);
        if (is_tall(plan)) line = reduce_tall(b, window);
        else take_into(b, BO_COLUMNS_LINE, window.first, window.count, NULL);
        if (!b->rows.takes_pairs) line = slide_along(b, line);
        if (!b->rows.takes_pairs && axes[2].stride > 1) {
            bo_copy_row(&b->picks, line_of(b, BO_PICKED_LINE), line, b->count);
            line = line_of(b, BO_PICKED_LINE);
        }
        store_line(b, line, offset_of(plan->dst_pitch, outer, depth, height, b->first),
                   depth_divisor * window_divisor(&axes[1], height, plan->counts_padding));
    }
}

static void pool_band(band *b, const bo_box *box)
{
    const bo_plan *plan = b->pass->plan;
    const bo_axis *axis = &plan->axes[2];
    const int64_t start = window_start(axis, b->first), end = window_end(axis, b->first + b->count - 1);
    const int64_t first_input = bo_max(0, start), inputs = bo_min(end, axis->size) - first_input;
    b->before = (first_input - start) * b->position;
    b->held = (b->rows.takes_pairs ? b->count : inputs) * b->position;
    b->length = (b->rows.takes_pairs ? b->count : end - start) * b->position;
    b->rows.length = inputs * plan->inner;
    for (int64_t line = 0; b->held < b->length && line < line_count(plan); line++) {
        memset(line_of(b, line), 0, (size_t)b->before);
        memset(line_of(b, line) + b->before + b->held, 0, (size_t)(b->length - b->before - b->held));
    }
    for (int64_t outer = box->begin[BO_OUTER]; outer < box->end[BO_OUTER]; outer++)
        for (int64_t depth = box->begin[BO_DEPTH]; depth < box->end[BO_DEPTH]; depth++)
            pool_plane(b, box, outer, depth, (const element *)b->pass->src + first_input * plan->inner);
}

static void pool_lines(const bo_pass *pass, const line_kernels *kernels, int64_t begin, int64_t end,
                       void *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_axis *axes = plan->axes, *axis = &axes[2];
    const int64_t *pitch = plan->src_pitch, lane = kernels->reducer->lane_bytes,
                  position = position_bytes(plan);
    const int64_t next_rows = pitch[BO_HEIGHT] * axes[1].stride, near = LINE_AHEAD_BYTES / ELEMENT_BYTES;
    band b = {
        .pass = pass, .kernels = kernels, .lines = scratch, .pitch = line_pitch(plan), .position = position};
    b.rows = (source_rows){
        .plan = plan,
        .steps = {axes[0].dilation * pitch[BO_DEPTH], axes[1].dilation * pitch[BO_HEIGHT]},
        .ahead = axes[1].size == 1 ? near : bo_round_up(near, next_rows),
        .takes_pairs = plan->inner == 1 && axis->kernel == 2 && axis->stride == 2 && axis->dilation == 1 &&
                       !axis->before,
    };
    if (!b.rows.takes_pairs && axis->stride > 1)
        bo_plan_row_copy(&b.picks, lane, false, (bo_copy_axis){plan->inner, lane, lane},
                         (bo_copy_axis){0, axis->stride * position, position});
    const int64_t fitting = (line_bytes(plan) / position - window_extent(axis)) / axis->stride + 1;
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const int64_t width = box.end[BO_WIDTH] - box.begin[BO_WIDTH];
        const int64_t most = bo_ceil_div(width, bo_ceil_div(width, fitting));
        for (b.first = box.begin[BO_WIDTH]; b.first < box.end[BO_WIDTH]; b.first += most) {
            b.count = bo_min(most, box.end[BO_WIDTH] - b.first);
            pool_band(&b, &box);
        }
    }
}

// clang-format off
#define DEFINE_LINES(name) \
    static void name##_take(const source_rows *rows, char *line, const char *earlier) \
    { \
        take_source_rows(&name, *rows, line, earlier); \
    } \
    static void name##_fold(char *dst, line_taps head, line_taps tail, int64_t length) \
    { \
        fold_line(&name, dst, head, tail, length); \
    } \
    static void name##_lines(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    { \
        pool_lines(pass, &(line_kernels){name##_take, name##_fold, &name}, begin, end, scratch); \
    }
// clang-format on

#endif
