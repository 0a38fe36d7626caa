/* The direct method's loops for small windows. These do so little for each vector that counting
   taps and checking bounds would take most of the time. */
#ifndef BO_POOL_DIRECT_FIXED_SWEEP_H
#define BO_POOL_DIRECT_FIXED_SWEEP_H

#include "pool/direct/fixed_window.h"
#include "pool/direct/sweep.h"

enum { STORE_AHEAD = 1024 };

/* An item's vectors share out its rows in the order of memory, which the CPU's own prefetchers then follow.
 */
BO_INLINE void prefetch_item(const windows *w, const variant v, int64_t at, int64_t channel)
{
    const int taps = v.taps * LANES * ELEMENT_BYTES, lines = (taps + BO_CACHE_LINE - 1) / BO_CACHE_LINE;
    at += w->ahead + channel * (w->has_dense_rows ? v.taps : 1);
    for (int64_t depth = 0; depth < (v.rows ? v.depths : w->counts[0]); depth++)
        for (int64_t row = 0; row < (v.rows ? v.rows : w->counts[1]); row++) {
            const char *const start = bo_shifted(w->src, row_at(w, at, depth, row) * ELEMENT_BYTES);
            BO_UNROLL
            for (int i = 0; i < lines; i++) bo_prefetch(start, i * BO_CACHE_LINE);
            for (int tap = 1; BO_RARELY(!w->has_dense_rows) && tap < v.taps; tap++)
                bo_prefetch(start, tap * w->steps[2] * ELEMENT_BYTES);
        }
}

/* Returns false if it leaves the item to `any_row`. */
BO_INLINE bool pool_item(const windows *w, const outputs *out, const variant v,
                         const ivec labels[MOST_FIXED_ROWS], const bo_strip *strip, int64_t at, int64_t to,
                         int64_t last_channel)
{
    for (int64_t channel = 0;; channel = bo_min(channel + LANES, last_channel)) {
        const vec given = v.r->traits.reads_input ? load(out->input + to + channel, LANES) : splat(0);
        progress p;
        reduce_fixed(w, v, labels, at + channel, prepared(w, v.r, given), &p);
        if (v.r->doubt && BO_RARELY(has_nan(p.doubt))) return false;
        if (BO_RARELY(w->ahead)) {
            if (v.fetch == BO_ADJACENT && v.taps != NO_TAPS) prefetch_item(w, v, at, channel);
            if (!out->to.is_uncached)
                bo_prefetch(out->to.values, (to + channel) * ELEMENT_BYTES + STORE_AHEAD);
        }
        store_strip(w, out, v.r, strip, to + channel, p.result, given, LANES);
        if (v.fetch != BO_ADJACENT || channel >= last_channel) return true;
    }
}

BO_INLINE variant with_taps(variant v, const int rows, const int taps)
{
    v.taps = (rows || !v.rows) && taps ? taps : NO_TAPS;
    v.rows = rows;
    return v;
}

/* Returns the first item that it leaves to `any_row`, or `end`. */
BO_INLINE const bo_item *pool_items(windows *w, const outputs *out, const variant v, const bo_item *item,
                                    const bo_item *end, int64_t src, int64_t dst, int64_t last_channel)
{
    ivec labels[MOST_FIXED_ROWS] = {0};
    const int rows = known_rows(v);
    BO_UNROLL
    for (int i = 0; i < rows; i++) labels[i] = row_label(w, v.r, i ? i / v.rows : 0, i ? i % v.rows : 0);
    do {
        const bo_strip *strip = item->strip;
        const int64_t at = src + item->src, to = dst + item->dst;
        w->columns = strip->columns;
        if (v.fetch != BO_ADJACENT || v.taps == NO_TAPS || !BO_RARELY(item->adjacent_taps != v.taps)) {
            if (!pool_item(w, out, v, labels, strip, at, to, last_channel)) break;
        } else if (item->adjacent_taps != v.taps - 1 || !pool_item(w, out, with_taps(v, v.rows, v.taps - 1),
                                                                   labels, strip, at, to, last_channel)) {
            break;
        }
    } while (++item != end);
    return item;
}

BO_INLINE void sweep_fixed(const bo_sweep *sweep, const variant v, const bo_any_row any_row)
{
    windows w = windows_of(sweep);
    outputs out = outputs_of(sweep->pass, 0);
    out.to.argmax_bytes = 1;
    out.to.is_uncached = ELEMENT_BYTES == REAL_BYTES && v.r->traits.is_sum && sweep->is_uncached;
    const bo_band depth = *sweep->depth->band;
    const bo_item *const columns = sweep->columns, *const end = sweep->columns_end;
    const int64_t last_channel = sweep->channels - LANES;
    int64_t plane_src = sweep->src, plane_dst = sweep->dst;
    for (int64_t left = sweep->planes; left > 0; left--) {
        for (const bo_item *row = sweep->rows; row != sweep->rows_end; row++) {
            const int64_t src = plane_src + row->src, dst = plane_dst + row->dst;
            const bo_item *item = columns;
            enter_row(&w, &out, &depth, row);
            do {
                if (!BO_RARELY(v.rows ? row->taps != v.rows : row->taps == 0))
                    item = pool_items(&w, &out, v, item, end, src, dst, last_channel);
                else if (v.rows && row->taps == v.rows - 1)
                    item = pool_items(&w, &out, with_taps(v, v.rows - 1, v.taps), item, end, src, dst,
                                      last_channel);
                if (!BO_RARELY(item != end)) break;
                const bo_item *const next = row->taps < bo_max(1, v.rows - 1) ? end : item + 1;
                any_row(sweep, row, item, next, src, dst, INT64_MAX);
                item = next;
            } while (item != end);
        }
        plane_src += sweep->src_pitch;
        plane_dst += sweep->dst_pitch;
    }
}

/* ---- Small planes, whose rows are too short to repay starting one ---- */

/* One item of one row in every plane, with its tables in registers. It stores its own lanes alone. */
BO_INLINE void pool_in_planes(const bo_sweep *sweep, windows *w, const outputs *out, const variant v,
                              const bo_item *row, const bo_item *item, const bo_any_row any_row)
{
    ivec labels[MOST_FIXED_ROWS] = {0};
    BO_UNROLL
    for (int i = 0; i < v.rows; i++) labels[i] = row_label(w, v.r, 0, i);
    const bo_strip strip = *item->strip;
    bo_column columns[BO_MOST_FIXED_TAPS];
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) columns[tap] = item->strip->columns[tap];
    w->columns = columns;
    const int64_t src_pitch = sweep->src_pitch, dst_pitch = sweep->dst_pitch,
                  lanes = bo_min(strip.lanes, LANES);
    int64_t at = sweep->src + row->src + item->src, to = sweep->dst + row->dst + item->dst;
    for (int64_t left = sweep->planes; left > 0;) {
        for (; left > 0; left--, at += src_pitch, to += dst_pitch) {
            progress p;
            reduce_fixed(w, v, labels, at, splat(0), &p);
            if (v.r->doubt && BO_RARELY(has_nan(p.doubt))) break;
            store_strip(w, out, v.r, &strip, to, p.result, splat(0), lanes);
        }
        for (; left > 0; left--, at += src_pitch, to += dst_pitch)
            any_row(sweep, row, item, item + 1, at - item->src, to - item->dst, to + lanes);
    }
}

BO_INLINE void sweep_planes_first(const bo_sweep *sweep, const variant v, const bo_any_row any_row)
{
    windows w = windows_of(sweep);
    outputs out = outputs_of(sweep->pass, 0);
    out.to.argmax_bytes = 1;
    w.ahead = 0;
    for (const bo_item *row = sweep->rows; row != sweep->rows_end; row++) {
        enter_row(&w, &out, sweep->depth->band, row);
        for (const bo_item *item = sweep->columns; item != sweep->columns_end; item++) {
            if (row->taps == v.rows) pool_in_planes(sweep, &w, &out, v, row, item, any_row);
            else if (v.rows > 1 && row->taps == v.rows - 1)
                pool_in_planes(sweep, &w, &out, with_taps(v, v.rows - 1, v.taps), row, item, any_row);
            else
                for (int64_t plane = 0; plane < sweep->planes; plane++) {
                    const int64_t dst = sweep->dst + plane * sweep->dst_pitch + row->dst;
                    any_row(sweep, row, item, item + 1, sweep->src + plane * sweep->src_pitch + row->src, dst,
                            dst + item->dst + item->strip->lanes);
                }
        }
    }
}

#endif
