/* The lines method's first step: down the columns of the source, into a line. */
#ifndef BO_POOL_LINES_COLUMNS_H
#define BO_POOL_LINES_COLUMNS_H

#include "pool/reducers/narrow.h"

enum { COLUMN_VECTORS = 4 };

/* Some rows of the source, at each of some depths. */
typedef struct {
    const bo_plan *plan;
    const element *src;
    int64_t counts[2], steps[2];
    int64_t length, ahead; /* in elements */
} source_rows;

/* Where the columns go. A line gets exactly their lanes, combined with those of `earlier` unless that is
   NULL. If neighbours pair up into whole windows, there is no need for a line, and these are results. */
typedef struct {
    char *start;
    const char *earlier;
    int shift;
    bytes flip;
} column_sink;

BO_INLINE bytes load_columns(const narrow_reducer *r, const element *src, int64_t count, bytes flip,
                             const bool pairs, const bool is_partial)
{
    const bytes raw =
        is_partial ? load_some(src, count * ELEMENT_BYTES) : load_low(src, (int)count * ELEMENT_BYTES);
    if (!pairs) return r->load(widen_lanes(raw, ELEMENT_BYTES, r->lane_bytes), flip);
    const doubled_lanes both = (doubled_lanes)raw;
    return r->combine(r->load((bytes)(both & (element)-1), flip),
                      r->load((bytes)(both >> 8 * ELEMENT_BYTES), flip));
}

/* Takes `vectors` times `count` elements of each row, from element `at`. */
BO_INLINE void take_columns(const narrow_reducer *r, const source_rows *rows, const column_sink *to,
                            int64_t at, int64_t count, const int vectors, const bool pairs,
                            const bool is_partial)
{
    bytes all[COLUMN_VECTORS] = {0};
    for (int64_t depth = 0; depth < rows->counts[0]; depth++)
        for (int64_t height = 0; height < rows->counts[1]; height++) {
            const element *src = rows->src + depth * rows->steps[0] + height * rows->steps[1] + at;
            BO_UNROLL
            for (int i = 0; i < vectors; i++) {
                if (i * count * ELEMENT_BYTES % BO_CACHE_LINE == 0)
                    bo_prefetch(src + i * count, rows->ahead * ELEMENT_BYTES);
                all[i] =
                    r->combine(all[i], load_columns(r, src + i * count, count, to->flip, pairs, is_partial));
            }
        }
    const int size = pairs ? ELEMENT_BYTES : r->lane_bytes;
    const int64_t each = (count >> pairs) * size, first = (at >> pairs) * size;
    BO_UNROLL
    for (int i = 0; i < vectors; i++) {
        bytes lanes = all[i];
        if (pairs)
            lanes = narrow_lanes(r->finish(lanes, to->flip, to->shift), sizeof(doubled), ELEMENT_BYTES);
        else if (to->earlier)
            lanes = r->combine(lanes, load_low(to->earlier + first + i * each, VECTOR_BYTES));
        if (pairs && i * each % BO_CACHE_LINE == 0) bo_prefetch(to->start + first + i * each, RESULTS_AHEAD);
        if (is_partial) store_some(to->start + first, lanes, each);
        else store_low(to->start + first + i * each, lanes, (int)each);
    }
}

BO_INLINE void take_all_columns(const narrow_reducer *r, const source_rows rows, char *start,
                                const char *earlier, int shift, const bool pairs)
{
    const column_sink to = {start, earlier, shift,
                            flips(rows.plan, pairs ? (int)sizeof(doubled) : r->lane_bytes)};
    const int64_t count = VECTOR_BYTES / (pairs ? ELEMENT_BYTES : r->lane_bytes);
    int64_t at = 0;
    for (; at + COLUMN_VECTORS * count <= rows.length; at += COLUMN_VECTORS * count)
        take_columns(r, &rows, &to, at, count, COLUMN_VECTORS, pairs, false);
    for (; at + count <= rows.length; at += count) take_columns(r, &rows, &to, at, count, 1, pairs, false);
    if (at < rows.length) take_columns(r, &rows, &to, at, rows.length - at, 1, pairs, true);
}

#endif
