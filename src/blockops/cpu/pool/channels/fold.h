/* The channels method's loops that take each window's taps one by one. Sums add in the direct method's order.
 */
#ifndef BO_POOL_CHANNELS_FOLD_H
#define BO_POOL_CHANNELS_FOLD_H

#include "pool/channels/block.h"

/* The taps of one result, counted from the first. A form that knows its rows has them in `near`, where no
   store changes them. */
typedef struct {
    const bo_source_row *rows;
    bo_source_row near[BO_FEW_TAPS];
    const double *weights;
    int64_t row_count, taps, step, weight_step;
    int32_t label, label_step;
} taps_of_window;

/* Inlining copies a body before it knows the form, so the two ways through a window are kept apart. */
typedef block (*window_loop)(block_context *x, const form f, const taps_of_window *w, spot from);

BO_INLINE const bo_source_row *row_of(const form f, const taps_of_window *w, int64_t index)
{
    return f.rows ? &w->near[index] : &w->rows[index];
}

BO_INLINE spot tap_at(const form f, const taps_of_window *w, spot from, int64_t row, int64_t tap)
{
    return further_src(f, from, row_of(f, w, row)->src + tap * w->step);
}

BO_INLINE block read_term(block_context *x, const form f, const taps_of_window *w, spot from, int64_t index,
                          int64_t tap)
{
    const bo_source_row *row = row_of(f, w, index);
    from = tap_at(f, w, from, index, tap);
    if (!(f.rows && f.taps) && f.stage != BO_LAST && BO_RARELY(x->src_ahead))
        prefetch_block(f, from, x->src_ahead);
    if (f.r->traits.labels == BO_WEIGHTS)
        return read_block(x, f, from, (ivec)splat((real)w->weights[tap * w->weight_step]),
                          (ivec)splat((real)row->weight));
    const int32_t label =
        (goes_across(f) ? 0 : row->label) + (goes_down(f) ? 0 : w->label + (int32_t)tap * w->label_step);
    return read_block(x, f, from, int_splat(label), int_splat(0));
}

BO_INLINE bool sums_columns(const form f) { return f.r->traits.is_sum && !f.r->weigh; }

BO_INLINE block any_window(block_context *x, const form f, const taps_of_window *w, spot from)
{
    const bool by_columns = sums_columns(f) ? !goes_across(f) : goes_down(f);
    const int64_t rows = f.rows ? f.rows : w->row_count, taps = f.taps ? f.taps : w->taps;
    const int64_t outer_count = by_columns ? taps : rows, inner_count = by_columns ? rows : taps;
    block all = identity_block(f);
    /* The first tap is the argmax if nothing beats the identity. */
    EACH_VECTOR(f, i) all.at[i] = moved(f.r, all.at[i], int_splat(row_of(f, w, 0)->label + w->label));
    int64_t outer = 0;
    do {
        block part = read_term(x, f, w, from, by_columns ? 0 : outer, by_columns ? outer : 0);
        /* A column is summed on its own, and a first extremum needs no comparing. */
        if (f.r->traits.is_sum ? !by_columns : f.stage == BO_WHOLE) part = combine_blocks(f, all, part);
        for (int64_t inner = 1; inner < inner_count; inner++)
            part = combine_blocks(
                f, part, read_term(x, f, w, from, by_columns ? inner : outer, by_columns ? outer : inner));
        if (f.r->traits.is_sum && by_columns && f.stage == BO_WHOLE) part = combine_blocks(f, all, part);
        /* GCC would keep a block that is copied whole in memory. */
        EACH_VECTOR(f, i) all.at[i] = (partial){part.at[i].value, part.at[i].tag};
    } while (++outer < outer_count);
    return all;
}

BO_INLINE block unrolled_window(block_context *x, const form f, const taps_of_window *w, spot from)
{
    const int rows = f.rows ? f.rows : 1, taps = f.taps ? f.taps : 1, count = rows * taps;
    block all = identity_block(f), column = all;
    /* One addition a window waits for the last window's. Adding to -0 costs nothing. */
    const vec earlier_doubt = x->doubt;
    x->doubt = splat(-0.0f);
    BO_UNROLL
    for (int i = 0; i < count; i++) {
        const int row = sums_columns(f) ? i % rows : i / taps, tap = sums_columns(f) ? i / rows : i % taps;
        const block term = read_term(x, f, w, from, row, tap);
        column = sums_columns(f) && row ? combine_blocks(f, column, term) : term;
        if (sums_columns(f) && row < rows - 1) continue;
        all = (f.r->traits.is_sum ? goes_down(f) : i == 0) ? column : combine_blocks(f, all, column);
    }
    x->doubt = f.r->doubt ? f.r->doubt(earlier_doubt, x->doubt, false) : earlier_doubt;
    return all;
}

BO_INLINE void prefetch_window(const block_context *x, const form f, const taps_of_window *w, spot from,
                               spot to)
{
    const int taps = f.stage == BO_LAST ? 0 : f.rows * f.taps;
    BO_UNROLL
    for (int i = 0; i < taps; i++)
        prefetch_block(f, tap_at(f, w, from, i % bo_max(1, f.rows), i / bo_max(1, f.rows)), x->src_ahead);
    if (f.stage != BO_FIRST && x->dst_ahead) prefetch_block(f, to, x->dst_ahead);
}

/* A line of results. */
typedef struct {
    taps_of_window w;
    spot from, to;
    vec divisor, inputs;
} line_context;

BO_INLINE form with_reducer(form f, const reducer *r)
{
    f.r = r;
    return f;
}

BO_INLINE void fold_stroke(block_context *x, const form f, const window_loop fold_window, const bo_fold *fold,
                           line_context *line, const bo_stroke *stroke)
{
    const bo_extent *window = stroke->window;
    const result_context result = {line->divisor * real_of(window->divisor),
                                   line->inputs * real_of(window->inputs), splat(0), int_splat(0)};
    const int64_t src_step = stroke->src_step, dst_step = stroke->dst_step;
    spot from = further_src(f, line->from, stroke->src), to = further_dst(x, f, line->to, stroke->dst);
    taps_of_window *const w = &line->w;
    w->taps = window->count;
    w->label = window->label;
    w->label_step = window->label_step;
    w->weights = fold->weights + window->first;
    for (int64_t left = stroke->blocks;;) {
        /* Else the compiler gives each tap a pointer of its own, and runs out of registers. */
        __asm__("" : "+r"(from.values));
        if (BO_RARELY(x->prefetches)) prefetch_window(x, f, w, from, to);
        if (f.r->survey) x->surveyed = fold_window(x, with_reducer(f, f.r->survey), w, from);
        prepare_block(x, f, to);
        write_block(x, f, to, fold_window(x, f, w, from), &result);
        if (--left == 0) return;
        from = further_src(f, from, src_step);
        to = further_dst(x, f, to, dst_step);
    }
}

/* Only in backward can a result have no taps. */
BO_NOINLINE void clear_strokes(const bo_fold *fold, const bo_extent *line, const bo_stroke *stroke,
                               const bo_stroke *end, int64_t lanes, int64_t size)
{
    for (; stroke != end; stroke++) {
        char *to = (char *)fold->dst + (line->dst + stroke->dst) * size;
        const int64_t step = stroke->dst_step * size;
        for (int64_t left = stroke->blocks; left > 0; left--, to += step)
            for (int64_t done = 0; done < lanes * size; done += LANES * ELEMENT_BYTES)
                store_low(to + done, (bytes){0}, LANES * ELEMENT_BYTES);
    }
}

BO_INLINE form with_counts(form f, const int rows, const int taps)
{
    f.rows = rows;
    f.taps = taps;
    return f;
}

BO_INLINE line_context open_line(const block_context *x, const form f, const bo_fold *fold,
                                 const bo_extent *line)
{
    const bo_source_row *rows = fold->rows + line->first;
    const int64_t first_row = f.rows ? rows->src : 0;
    line_context l = {
        {rows, .row_count = line->count, .step = fold->tap_step * fold->src_step,
         .weight_step = fold->tap_step},
        further_src(f, (spot){(char *)fold->src, (char *)fold->src_tags}, first_row),
        further_dst(x, f, (spot){fold->dst, fold->dst_tags}, line->dst),
        splat(real_of(line->divisor)),
        splat(real_of(line->inputs)),
    };
    BO_UNROLL
    for (int i = 0; i < f.rows; i++)
        l.w.near[i] = (bo_source_row){rows[i].src - first_row, rows[i].label, rows[i].weight};
    return l;
}

/* These two write zeros where there is nothing to add, and say whether they did. */
BO_INLINE bool clears_line(const form f, const bo_fold *fold, const bo_extent *line)
{
    if (!f.r->traits.is_sum || goes_across(f) || !BO_RARELY(line->count == 0)) return false;
    clear_strokes(fold, line, fold->strokes, fold->strokes_end, f.vectors * LANES,
                  f.stage == BO_FIRST ? REAL_BYTES : ELEMENT_BYTES);
    return true;
}

BO_INLINE bool clears_stroke(const form f, const bo_fold *fold, const bo_extent *line,
                             const bo_stroke *stroke)
{
    if (!f.r->traits.is_sum || goes_down(f) || !BO_RARELY(stroke->window->count == 0)) return false;
    clear_strokes(fold, line, stroke, stroke + 1, f.vectors * LANES, ELEMENT_BYTES);
    return true;
}

BO_INLINE bool finish_lines(const block_context *x, const form f)
{
    if (may_be_uncached(f) && x->is_uncached) finish_uncached_stores();
    return !f.r->doubt || !has_nan(x->doubt);
}

BO_INLINE bool fold_any(const bo_fold *fold, form f, const bo_extent *line, const bo_extent *end)
{
    block_context x = block_context_of(fold, 1);
    f = with_counts(f, goes_across(f), goes_down(f));
    for (; line != end; line++) {
        if (clears_line(f, fold, line)) continue;
        line_context l = open_line(&x, f, fold, line);
        for (const bo_stroke *stroke = fold->strokes, *const last = fold->strokes_end; stroke != last;
             stroke++)
            if (!clears_stroke(f, fold, line, stroke)) fold_stroke(&x, f, any_window, fold, &l, stroke);
    }
    return finish_lines(&x, f);
}

BO_INLINE void fold_few_taps(block_context *x, const form f, const bo_fold *fold, const bo_extent *line)
{
    line_context l = open_line(x, f, fold, line);
    for (const bo_stroke *stroke = fold->strokes, *const last = fold->strokes_end; stroke != last; stroke++) {
        const int32_t taps = goes_down(f) ? 1 : stroke->window->count;
        if (taps == 3) fold_stroke(x, with_counts(f, f.rows, 3), unrolled_window, fold, &l, stroke);
        else if (taps == 2) fold_stroke(x, with_counts(f, f.rows, 2), unrolled_window, fold, &l, stroke);
        else if (!clears_stroke(f, fold, line, stroke))
            fold_stroke(x, with_counts(f, f.rows, 1), unrolled_window, fold, &l, stroke);
    }
}

BO_INLINE bool fold_few(const bo_fold *fold, const form f, const bo_extent *line, const bo_extent *end)
{
    block_context x = block_context_of(fold, 1);
    for (; line != end; line++) {
        const int32_t rows = goes_across(f) ? 1 : line->count;
        if (rows == 3) fold_few_taps(&x, with_counts(f, 3, 0), fold, line);
        else if (rows == 2) fold_few_taps(&x, with_counts(f, 2, 0), fold, line);
        else if (!clears_line(f, fold, line)) fold_few_taps(&x, with_counts(f, 1, 0), fold, line);
    }
    return finish_lines(&x, f);
}

#endif
