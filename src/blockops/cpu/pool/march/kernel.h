/* The loops of the march. */
#ifndef BO_POOL_MARCH_KERNEL_H
#define BO_POOL_MARCH_KERNEL_H

#include "pool/march/march.h"
#include "pool/reducers/reducer.h"
#include "simd/transpose.h"

enum { KEPT_TAPS = 3 };

BO_INLINE void prefetch_next_mask(const reducer *r, const context *c)
{
    if (reads_mask(r, c))
        bo_prefetch((const void *)((uintptr_t)c->prefetched / ELEMENT_BYTES + c->mask_shift), 0);
}

/* Going down a strip defeats the CPU's own prefetching. So while one band is worked on, a later one of the
   larger array is prefetched, front to back and at the same pace. */
BO_INLINE void prefetch_next(context *c, const int step)
{
    if (!BO_RARELY(c->ahead)) return;
    BO_UNROLL
    for (int i = 0; i < step; i += BO_CACHE_LINE) bo_prefetch(c->prefetched, i);
    c->prefetched = bo_shifted(c->prefetched, step);
}

/* The other arrays, and rows that are taken front to back, need only be prefetched a little way on. */
BO_INLINE void prefetch_later(const context *c, const element *first, const int count)
{
    if (!BO_RARELY(c->ahead)) return;
    BO_UNROLL
    for (int i = 0; i < count * ELEMENT_BYTES; i += BO_CACHE_LINE) bo_prefetch(first, c->ahead + i);
}

BO_INLINE void prefetch_saved(const reducer *r, const context *c, const char *saved, int64_t at)
{
    if ((r->traits.skips_gaps ? c->has_mask : r->traits.saved_bytes == 1) && BO_RARELY(c->ahead))
        bo_prefetch(saved + at, r->traits.skips_gaps ? c->ahead : c->ahead / ELEMENT_BYTES);
}

/* A strip, with what its first few taps need in registers. */
typedef struct {
    const bo_strip *table;
    const element *src[KEPT_TAPS]; /* at each tap */
    const char *saved[KEPT_TAPS];
    ivec index, is_live[KEPT_TAPS], labels[KEPT_TAPS];
    ivec tap_step;
    int64_t start, results;
    int taps, prefetch_step;
    bool has_edges;
} strip;

/* Two neighbouring integers that fit a lane are parted by a mask and a shift, and stay in order. */
BO_INLINE bool loads_pairs(const reducer *r)
{
    return !IS_FLOAT && r->traits.lane_bytes >= 2 * ELEMENT_BYTES;
}

BO_INLINE ivec in_lane_order(const reducer *r, const bo_march_form form, ivec lanes)
{
    return form.fetch == BO_UNZIPPED && !loads_pairs(r) ? (ivec)reorder_unzipped((bytes)lanes) : lanes;
}

BO_INLINE strip open_strip(const reducer *r, const bo_march_form form, const bo_strip *table)
{
    strip s = {table, .taps = form.taps ? form.taps : table->taps};
    if (form.fetch == BO_PERMUTED || form.fetch == BO_TRANSPOSED)
        s.has_edges = table->has_edges, s.tap_step = int_splat(table->tap_step), s.start = table->src[0],
        s.results = table->results;
    if (form.fetch == BO_TRANSPOSED)
        s.prefetch_step = (int)bo_min(
            BO_CACHE_LINE, bo_ceil_div(BO_CACHE_LINE * table->lane_step, bo_round_up(s.taps, PIECE_LANES)));
    if (form.fetch == BO_SHUFFLED || form.fetch == BO_PERMUTED) s.index = ints_of(&table->index);
    BO_UNROLL
    for (int t = 0; t < form.taps; t++) {
        s.is_live[t] = in_lane_order(r, form, ints_of(&table->is_live[t]));
        if (r->traits.labels) s.labels[t] = in_lane_order(r, form, ints_of(&table->labels[t]));
    }
    return s;
}

/* Offsets then count from source `from`. Without a fixed number of taps, there is only one pointer. */
BO_INLINE void aim_strip(const reducer *r, const bo_march_form form, strip *s, const bo_tile *tile,
                         int64_t from)
{
    BO_UNROLL
    for (int t = 0; t < bo_max(1, form.taps); t++) {
        const int64_t at =
            from +
            (form.taps
                 ? s->table->src[form.fetch == BO_PERMUTED || (form.fetch == BO_UNZIPPED && t == 1) ? 0 : t]
                 : 0);
        s->src[t] = (const element *)bo_shifted(tile->arrays[BO_SRC], at * ELEMENT_BYTES);
        s->saved[t] = bo_shifted(tile->arrays[BO_SAVED], at * r->traits.saved_bytes);
    }
}

/* The even or the odd ones of two vectors of items. */
BO_INLINE vec load_alternate(const reducer *r, context *c, const element *src, const bool is_odd,
                             const bool is_new)
{
    const int size = r->traits.lane_bytes;
    if (loads_pairs(r)) {
        const bytes pairs =
            widen_lanes(load_low(src, 2 * lanes_of(r) * ELEMENT_BYTES), 2 * ELEMENT_BYTES, size);
        if (size == 2) return (vec)(is_odd ? (vec_u16)pairs >> 8 : (vec_u16)pairs & 0xff);
        return (vec)(is_odd ? (uvec)pairs >> 4 * bo_min(size, 2 * ELEMENT_BYTES)
                            : (uvec)pairs & (lane_uint)(element)-1);
    }
    const vec both[2] = {load_values(r, src, lanes_of(r)), load_values(r, src + lanes_of(r), lanes_of(r))};
    if (is_new) look_for_nan(r, c, both, 2);
    return (vec)unzip((bytes)both[0], (bytes)both[1], size, is_odd);
}

/* The same of a mask. */
BO_INLINE vec alternate_mask(const reducer *r, const bo_march_form form, const char *mask, const bool is_odd)
{
    const ivec pairs = (ivec)widen_lanes(load_low(mask, 2 * LANES), 2, REAL_BYTES);
    return (vec)in_lane_order(r, form, is_odd ? pairs >> 8 : pairs & 0xff);
}

/* Lane i has item `index[i]` of two vectors. */
BO_INLINE vec load_permuted(const reducer *r, context *c, const element *src, ivec index, const bool is_new)
{
    const vec both[2] = {load_values(r, src, LANES), load_values(r, src + LANES, LANES)};
    if (is_new) look_for_nan(r, c, both, 2);
    return permute(both[0], both[1], index);
}

/* Tap `t` of the source row at offset `at`. */
BO_INLINE tap fetch_tap(const reducer *r, const bo_march_form form, context *c, const strip *s, int64_t at,
                        int t)
{
    const int64_t from = at + (form.taps ? 0 : s->table->src[t]);
    const element *src = s->src[form.taps ? t : 0];
    const char *saved = s->saved[form.taps ? t : 0];
    tap fetched = {0};
    if (form.fetch == BO_SHUFFLED) fetched = shuffled_tap(r, c, src, saved, from, LANES, s->index);
    else if (form.fetch == BO_PERMUTED)
        fetched.value = load_permuted(r, c, s->src[0] + from, s->index + t * s->tap_step, t == 0);
    else if (form.fetch == BO_UNZIPPED) fetched.value = load_alternate(r, c, src + from, t > 0, t == 0);
    else
        fetched =
            (tap){load_values(r, src + from, lanes_of(r)), .saved = load_saved(r, c, saved, from, LANES)};
    if (form.fetch == BO_UNZIPPED && reads_mask(r, c))
        fetched.saved = alternate_mask(r, form, saved + from, t > 0);
    if (r->traits.labels) fetched.label = form.taps ? s->labels[t] : ints_of(&s->table->labels[t]);
    const int loaded = (form.fetch == BO_UNZIPPED || form.fetch == BO_PERMUTED ? 2 : 1) * lanes_of(r);
    if (t == 0 && !form.is_backward && form.rows && form.fetch != BO_PERMUTED) {
        prefetch_next_mask(r, c);
        prefetch_next(c, loaded * ELEMENT_BYTES);
    } else if (t == 0) {
        prefetch_later(c, src + from, loaded);
        prefetch_saved(r, c, saved, from);
    }
    return fetched;
}

BO_INLINE state tap_state(const reducer *r, const bo_march_form form, const context *c, const strip *s,
                          tap fetched, int t, int64_t row_label, vec input)
{
    fetched.input = input;
    if (r->traits.labels == BO_ROUTE) fetched.label += (lane_int)row_label;
    state own = r->lift(c, &fetched);
    /* A tap that is lacking has a route that no argmax takes. */
    if (form.masked >> t & 1 && r->traits.labels != BO_ROUTE)
        own = if_live(r, form.taps ? s->is_live[t] : ints_of(&s->table->is_live[t]), own);
    return labelled(r, own, fetched.label);
}

BO_INLINE void fetch_row(const reducer *r, const bo_march_form form, context *c, const strip *s, int64_t at,
                         tap taps[KEPT_TAPS])
{
    BO_UNROLL
    for (int t = 0; t < form.taps; t++) taps[t] = fetch_tap(r, form, c, s, at, t);
    if (form.fetch == BO_SHIFTED)
        look_for_nan(r, c, (vec[]){taps[0].value, taps[1].value, taps[form.taps - 1].value}, form.taps);
    else if (form.fetch == BO_UNZIPPED && form.taps == 3) look_for_nan(r, c, &taps[2].value, 1);
}

BO_INLINE state combine_row(const reducer *r, const bo_march_form form, const context *c, const strip *s,
                            const tap taps[KEPT_TAPS], int64_t row_label, vec input)
{
    state all = tap_state(r, form, c, s, taps[0], 0, row_label, input);
    BO_UNROLL
    for (int t = 1; t < form.taps; t++)
        all = r->combine(c, all, tap_state(r, form, c, s, taps[t], t, row_label, input));
    return all;
}

/* The state of tap `t`, for a strip with any number of taps. `number` has `t` in each lane. */
BO_INLINE state listed_tap(const reducer *r, const strip *s, state own, int t, ivec number)
{
    if (!BO_RARELY(s->has_edges)) return labelled(r, own, number);
    return labelled(r, if_live(r, ints_of(&s->table->is_live[t]), own), ints_of(&s->table->labels[t]));
}

/* Finding gaps costs more than permuting, so it is done once for each load, and not for each tap. */
BO_INLINE state permuted_tap(const reducer *r, const context *c, const tap both[2], ivec index)
{
    if (!r->traits.skips_gaps)
        return r->lift(c, &(tap){.value = permute(both[0].value, both[1].value, index)});
    const state low = r->lift(c, &both[0]), high = r->lift(c, &both[1]);
    state picked = {0};
    FOR_EACH_WORD(r, w) picked.word[w] = permute(low.word[w], high.word[w], index);
    return picked;
}

BO_INLINE state reduce_permuted_row(const reducer *r, context *c, const strip *s, int64_t at)
{
    const element *src = s->src[0] + at + s->start;
    const tap both[2] = {
        {load_values(r, src, LANES), .saved = load_saved(r, c, s->saved[0], at + s->start, LANES)},
        {load_values(r, src + LANES, LANES),
         .saved = load_saved(r, c, s->saved[0], at + s->start + LANES, LANES)}};
    prefetch_later(c, src, 2 * LANES);
    prefetch_saved(r, c, s->saved[0], at + s->start);
    look_for_nan(r, c, (vec[]){both[0].value, both[1].value}, 2);
    ivec index = s->index, number = int_splat(0);
    state all = listed_tap(r, s, permuted_tap(r, c, both, index), 0, number);
    BO_UNROLL
    for (int t = 1; t < BO_MOST_STRIP_TAPS; t++) {
        if (t >= s->taps) break;
        index += s->tap_step, number += 1;
        all = r->combine(c, all, listed_tap(r, s, permuted_tap(r, c, both, index), t, number));
    }
    return all;
}

/* Each lane has the bytes of a mask for the next PIECE_LANES taps of its window. */
BO_INLINE ivec masks_of_windows(const char *mask, int64_t lane_step)
{
    if (lane_step == PIECE_LANES)
        return (ivec)widen_lanes(load_low(mask, LANES * PIECE_LANES), PIECE_LANES, REAL_BYTES);
    ivec masks = {0};
    BO_UNROLL
    for (int i = 0; i < LANES; i++) masks[i] = (lane_int)load_word(mask + i * lane_step, PIECE_LANES);
    return masks;
}

BO_INLINE state reduce_transposed_row(const reducer *r, context *c, const strip *s, int64_t at)
{
    const bo_strip *table = s->table;
    const int64_t step = table->lane_step * ELEMENT_BYTES;
    const bool has_labels = r->traits.labels;
    const char *src = (const char *)(s->src[0] + at + table->src[0]);
    state all = has_labels ? labelled(r, r->identity(), ints_of(&table->labels[0])) : r->identity();
    ivec label = int_splat(0);
    for (int first = 0; first < s->taps; first += PIECE_LANES, src += sizeof(piece)) {
        vec taps[PIECE_LANES];
        BO_UNROLL
        for (int i = 0; i < PIECE_LANES; i++) {
            int64_t offsets[PIECES];
            BO_UNROLL
            for (int j = 0; j < PIECES; j++) offsets[j] = j * PIECE_LANES * step;
            taps[i] = (vec)load_pieces(src + i * step, offsets);
        }
        BO_UNROLL
        for (int i = 0; i < PIECE_LANES * VECTOR_BYTES; i += BO_CACHE_LINE)
            bo_prefetch(c->prefetched = bo_shifted(c->prefetched, s->prefetch_step), 0);
        look_for_nan(r, c, taps, PIECE_LANES);
        transpose_in_pieces(taps);
        prefetch_next_mask(r, c);
        const ivec masks = reads_mask(r, c)
                               ? masks_of_windows(s->saved[0] + at + table->src[0] + first, table->lane_step)
                               : int_splat(0);
        BO_UNROLL
        for (int i = 0; i < PIECE_LANES; i++, label += 1) {
            if (i && first + i >= s->taps) break;
            const tap own = {taps[i], .saved = (vec)(masks & (lane_int)(0xffu << 8 * i))};
            all = r->combine(c, all, listed_tap(r, s, r->lift(c, &own), first + i, label));
        }
    }
    return all;
}

BO_INLINE state reduce_row(const reducer *r, const bo_march_form form, context *c, const strip *s, int64_t at,
                           int64_t row_label, vec input)
{
    if (form.fetch == BO_PERMUTED && !form.taps) return reduce_permuted_row(r, c, s, at);
    if (form.fetch == BO_TRANSPOSED) return reduce_transposed_row(r, c, s, at);
    if (form.taps) {
        tap taps[KEPT_TAPS];
        fetch_row(r, form, c, s, at, taps);
        return combine_row(r, form, c, s, taps, row_label, input);
    }
    state all = tap_state(r, form, c, s, fetch_tap(r, form, c, s, at, 0), 0, row_label, input);
    for (int t = 1; t < s->taps; t++)
        all = r->combine(c, all,
                         tap_state(r, form, c, s, fetch_tap(r, form, c, s, at, t), t, row_label, input));
    return all;
}

BO_INLINE void store_strip(const reducer *r, const bo_march_form form, context *c, const strip *s,
                           const bo_line *line, int64_t to, state all)
{
    window_sizes sizes = {0};
    if (r->traits.divides && BO_RARELY(!c->has_divisor))
        sizes = (window_sizes){as_lane(line->divisor), as_lane(line->inputs),
                               (const real *)&s->table->divisors, (const real *)&s->table->inputs};
    FOR_EACH_WORD(r, w) all.word[w] = (vec)in_lane_order(r, form, (ivec)all.word[w]);
    if (form.is_backward) prefetch_next(c, LANES * ELEMENT_BYTES);
    else prefetch_later(c, (element *)c->dst + to, lanes_of(r));
    r->store(c, to, all, &sizes, form.fetch == BO_PERMUTED ? s->results : lanes_of(r));
}

/* Any line, a strip after another. */
BO_INLINE void march_along(const reducer *r, const bo_march_form form, context *c, const strip *s,
                           const bo_line line, int64_t from, int64_t to)
{
    const int64_t src_step = s->table->src_step, dst_step = s->table->dst_step;
    from += line.src;
    to += line.dst;
    for (int64_t left = s->table->count; left > 0;
         left--, from = opaque(from + src_step), to = opaque(to + dst_step)) {
        const vec input = load_input(r, c, to, LANES);
        state all = r->identity();
        if (form.rows == 1) all = reduce_row(r, form, c, s, from, 0, input);
        for (int64_t i = 0; form.rows != 1 && i < line.row_count; i++) {
            const bo_row *row = line.rows + i;
            const state own =
                labelled(r, reduce_row(r, form, c, s, from + row->offset, row->label, input),
                         r->traits.labels == BO_WEIGHT ? weight_label(row->weight) : int_splat(row->label));
            all = i ? r->combine(c, all, own) : own;
        }
        store_strip(r, form, c, s, &line, to, all);
    }
}

/* Some lines, as offsets in a strip of one image. They are the same for all strips. */
typedef struct {
    int64_t src, src_end; /* the first source row, which may be padding, and the end of the tile's rows */
    int64_t dst, dst_begin,
        dst_end; /* backward, the lines under the first row may start before the band's own */
    int64_t src_pitch, dst_pitch, row_taps;
    const bo_line *lines;
    int64_t line_count;
} band;

/* A row in the padding has the identity, and the label of the row after it. */
BO_INLINE state reduce_next_row(const reducer *r, const bo_march_form form, context *c, const strip *s,
                                const band *b, int64_t *from)
{
    state row =
        r->traits.labels ? labelled(r, r->identity(), s->labels[0] + (lane_int)b->row_taps) : r->identity();
    if (!BO_RARELY((uint64_t)*from >= (uint64_t)b->src_end))
        row = reduce_row(r, form, c, s, *from, 0, splat(0));
    *from = opaque(*from + b->src_pitch);
    return row;
}

/* Forward, the rows that the next window shares stay in registers. */
BO_INLINE void march_down(const reducer *r, const bo_march_form form, context *c, const strip *s,
                          const band *b, int64_t start)
{
    const int shared = form.rows - form.stride;
    const bo_line *line = b->lines;
    int64_t from = b->src, to = start + b->dst;
    state kept[KEPT_TAPS];
    BO_UNROLL
    for (int i = 0; i < shared; i++) kept[i] = reduce_next_row(r, form, c, s, b, &from);
    for (const int64_t end = start + b->dst_end; to < end; to = opaque(to + b->dst_pitch)) {
        BO_UNROLL
        for (int i = shared; i < form.rows; i++) kept[i] = reduce_next_row(r, form, c, s, b, &from);
        state all = kept[0];
        BO_UNROLL
        for (int i = 1; i < form.rows; i++)
            all = r->combine(c, all, labelled(r, kept[i], int_splat(i * b->row_taps)));
        store_strip(r, form, c, s, line, to, all);
        if (r->traits.divides && BO_RARELY(!c->has_divisor)) line++;
        BO_UNROLL
        for (int i = 0; i < shared; i++) kept[i] = kept[i + form.stride];
    }
}

/* Backward, each source row adds to the sums of the lines under its windows, and the first of those are then
 * done. */
BO_INLINE void spread_down(const reducer *r, const bo_march_form form, context *c, const strip *s,
                           const band *b, int64_t start)
{
    const int shared = form.rows - form.stride;
    const int64_t begin = start + b->dst_begin, end = start + b->dst_end;
    int64_t from = b->src, to = start + b->dst;
    state sums[KEPT_TAPS];
    BO_UNROLL
    for (int i = 0; i < form.rows; i++) sums[i] = r->identity();
    do {
        if (!BO_RARELY(from >= b->src_end)) {
            tap taps[KEPT_TAPS];
            fetch_row(r, form, c, s, from, taps);
            BO_UNROLL
            for (int i = 0; i < form.rows; i++) {
                const state own = combine_row(r, form, c, s, taps, i * b->row_taps, splat(0));
                sums[i] = i < shared ? r->combine(c, sums[i], own) : own;
            }
        }
        BO_UNROLL
        for (int i = 0; i < form.stride; i++, to = opaque(to + b->dst_pitch))
            if (!BO_RARELY(to < begin || (i && to >= end))) store_strip(r, form, c, s, NULL, to, sums[i]);
        BO_UNROLL
        for (int i = 0; i < form.rows; i++) sums[i] = i < shared ? sums[i + form.stride] : r->identity();
        from = opaque(from + b->src_pitch);
    } while (to < end);
}

BO_INLINE band band_at(const bo_march_form form, const bo_march_job *job, int64_t first)
{
    const bo_tile *tile = job->tile;
    const int64_t src_pitch = tile->src_pitch[BO_HEIGHT], dst_pitch = tile->dst_pitch[BO_HEIGHT],
                  count = bo_min(job->band, job->lines.end - first);
    int64_t row = job->origin + first * form.stride, line = first;
    if (form.is_backward && form.rows > 1) {
        row = (uint64_t)bo_max(0, first - job->origin - (form.rows - form.stride)) / form.stride;
        line = job->origin + row * form.stride;
    }
    return (band){row * src_pitch,
                  tile->src_shape[BO_HEIGHT] * src_pitch,
                  line * dst_pitch,
                  first * dst_pitch,
                  (first + count) * dst_pitch,
                  src_pitch,
                  dst_pitch,
                  job->row_taps,
                  tile->lines + bo_min(first, tile->line_count),
                  count};
}

/* Takes one pattern of strips down a band of some images. */
BO_INLINE void march_strips(const reducer *r, const bo_march_form form, context *c, const bo_tile *tile,
                            const bo_strip *table, const band b, bo_span images)
{
    strip s = open_strip(r, form, table);
    const int64_t src_pitch = tile->src_pitch[BO_OUTER], dst_pitch = tile->dst_pitch[BO_OUTER];
    int64_t from = images.begin * src_pitch, to = images.begin * dst_pitch + table->dst;
    if (form.rows <= 1) {
        aim_strip(r, form, &s, tile, 0);
        for (int64_t left = images.end - images.begin; left > 0; left--, from += src_pitch, to += dst_pitch)
            for (int64_t i = 0; i < b.line_count; i++) march_along(r, form, c, &s, b.lines[i], from, to);
        return;
    }
    /* The longer of the two loops goes inside. */
    const int64_t count = images.end - images.begin;
    const bool has_images_inside = count > table->count;
    const int64_t src_step = has_images_inside ? src_pitch : table->src_step,
                  dst_step = has_images_inside ? dst_pitch : table->dst_step;
    for (int64_t outer = 0; outer < bo_min(count, table->count); outer++) {
        int64_t src = from + outer * (has_images_inside ? table->src_step : src_pitch),
                dst = to + outer * (has_images_inside ? table->dst_step : dst_pitch);
        for (int64_t left = bo_max(count, table->count); left > 0; left--, src += src_step, dst += dst_step) {
            aim_strip(r, form, &s, tile, opaque(src));
            if (form.is_backward) spread_down(r, form, c, &s, &b, opaque(dst));
            else march_down(r, form, c, &s, &b, opaque(dst));
        }
    }
}

BO_INLINE bool march(const reducer *r, const bo_march_form form, const bo_march_job *job)
{
    context c = tile_context(job->tile);
    c.ahead = job->tile->ahead;
    c.mask_shift =
        (uintptr_t)job->tile->arrays[BO_SAVED] - (uintptr_t)job->tile->arrays[BO_SRC] / ELEMENT_BYTES;
    for (int64_t image = job->images.begin; image < job->images.end; image += job->group)
        for (int64_t first = job->lines.begin; first < job->lines.end; first += job->band) {
            const band b = band_at(form, job, first);
            const bo_tile *tile = job->tile;
            const int64_t start =
                form.is_backward
                    ? image * tile->dst_pitch[BO_OUTER] + (form.rows > 1 ? b.dst_begin : b.lines->dst)
                    : image * tile->src_pitch[BO_OUTER] + (form.rows > 1 ? b.src : b.lines->src);
            c.prefetched = bo_shifted(tile->arrays[form.is_backward ? BO_DST : BO_SRC],
                                      start * ELEMENT_BYTES + job->band_ahead);
            for (const bo_strip *table = job->strips; table < job->strips_end; table++)
                march_strips(r, form, &c, job->tile, table, b,
                             (bo_span){image, bo_min(image + job->group, job->images.end)});
        }
    return !any(c.needs_fallback);
}

#endif
