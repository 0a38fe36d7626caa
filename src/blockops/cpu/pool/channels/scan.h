/* The channels method's loop for windows that overlap much. Windows that hold one pivot are each a
   suffix of what lies before it and a prefix of what follows (van Herk; Gil and Werman), and share those. */
#ifndef BO_POOL_CHANNELS_SCAN_H
#define BO_POOL_CHANNELS_SCAN_H

#include "pool/channels/block.h"

/* One line of sources, across or down. */
typedef struct {
    const bo_source_row *rows;
    spot from, to;
    int64_t step;
    partial *suffixes;
    vec divisor; /* the other axis's factor */
} scan_track;

BO_INLINE spot position_at(const form f, const scan_track *t, int64_t position)
{
    return further_src(f, t->from, goes_down(f) ? t->rows[position].src : position * t->step);
}

BO_INLINE block read_position(block_context *x, const form f, const scan_track *t, int64_t position,
                              ivec label)
{
    return read_block(x, f, position_at(f, t, position), label, int_splat(0));
}

BO_INLINE void keep_suffix(const form f, partial *place, block suffix)
{
    EACH_VECTOR(f, i)
    {
        place[i].value = suffix.at[i].value;
        if (has_tag(f.r)) place[i].tag = suffix.at[i].tag;
    }
}

/* Tags count from the pivot, until a window's result is stored. */
BO_INLINE void scan_windows(block_context *x, const form f, const scan_track *t, const bo_extent *window,
                            const bo_extent *end)
{
    const int32_t label_step = window->label_step;
    do {
        const int64_t start = window->first, pivot = start + window->count - 1;
        ivec label = int_splat(0);
        block suffix = read_position(x, f, t, pivot, label), prefix = identity_block(f);
        partial *kept = t->suffixes;
        for (int64_t position = pivot;; kept += f.vectors) {
            keep_suffix(f, kept, suffix);
            if (--position < start) break;
            suffix = combine_blocks(f, read_position(x, f, t, position, label -= label_step), suffix);
        }
        label = int_splat(0);
        int64_t next = pivot + 1, before = pivot - start;
        do {
            for (const int64_t stop = pivot - before + window->count; next < stop; next++)
                prefix = combine_blocks(f, prefix, read_position(x, f, t, next, label += label_step));
            EACH_VECTOR(f, i) suffix.at[i] = t->suffixes[before * f.vectors + i];
            const result_context result = {.divisor = t->divisor * real_of(window->divisor),
                                           .skipped = int_splat(window->label + before * label_step)};
            const spot to = further_dst(x, f, t->to, window->dst);
            if (BO_RARELY(x->prefetches))
                prefetch_block(f, f.stage == BO_LAST ? to : position_at(f, t, next - 1),
                               f.stage == BO_LAST ? x->dst_ahead : x->src_ahead);
            write_block(x, f, to, combine_blocks(f, suffix, prefix), &result);
        } while (++window != end && (before = pivot - window->first) >= 0);
    } while (window != end);
}

/* The strokes are over the channels of one position, or in the stage that goes down, of all. */
BO_INLINE bool scan_lines(const bo_fold *fold, const form f, const bo_extent *lines,
                          const bo_extent *lines_end)
{
    block_context x = block_context_of(fold, fold->plan->argmax_bytes);
    scan_track t = {.rows = fold->rows, .step = fold->src_step, .suffixes = fold->suffixes};
    for (const bo_extent *line = lines; line != (goes_down(f) ? lines + 1 : lines_end); line++)
        for (const bo_stroke *stroke = fold->strokes; stroke != fold->strokes_end; stroke++)
            for (int64_t i = 0; i < stroke->blocks; i++) {
                const int64_t from = stroke->src + i * stroke->src_step,
                              to = stroke->dst + i * stroke->dst_step;
                t.from = further_src(f, (spot){(char *)fold->src, (char *)fold->src_tags},
                                     from + (goes_down(f) ? 0 : t.rows[line->first].src));
                t.to = further_dst(&x, f, (spot){fold->dst, fold->dst_tags},
                                   to + (goes_down(f) ? 0 : line->dst));
                t.divisor = splat(real_of(line->divisor));
                scan_windows(&x, f, &t, goes_down(f) ? lines : fold->windows,
                             goes_down(f) ? lines_end : fold->windows_end);
            }
    return !f.r->doubt || !has_nan(x.doubt);
}

#endif
