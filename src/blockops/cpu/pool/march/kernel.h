/* The loops of the march. */
#ifndef BO_POOL_MARCH_KERNEL_H
#define BO_POOL_MARCH_KERNEL_H

#include "pool/march/march.h"
#include "pool/reducers/reducer.h"

enum { KEPT_TAPS = 3 };

/* A strip, with what its first few taps need in registers. */
typedef struct {
    const bo_strip *table;
    const element *src;
    const char *saved;
    int64_t offsets[KEPT_TAPS], ahead;
    ivec index, is_live[KEPT_TAPS], labels[KEPT_TAPS];
    int taps;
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

BO_INLINE ivec ints_of(const bo_lanes *lanes) { return (ivec)load_reals((const real *)lanes); }

BO_INLINE strip open_strip(const reducer *r, const bo_march_form form, const bo_tile *tile,
                           const bo_strip *table)
{
    strip s = {table, (const element *)tile->arrays[BO_SRC], tile->arrays[BO_SAVED], .ahead = tile->ahead,
               .taps = form.taps ? form.taps : table->taps};
    if (form.fetch == BO_SHUFFLED) s.index = ints_of(&table->index);
    BO_UNROLL
    for (int t = 0; t < form.taps; t++) {
        s.offsets[t] = table->src[t];
        s.is_live[t] = in_lane_order(r, form, ints_of(&table->is_live[t]));
        if (r->traits.labels) s.labels[t] = in_lane_order(r, form, ints_of(&table->labels[t]));
    }
    return s;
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

/* Tap `t` of the source row at offset `at`. */
BO_INLINE tap fetch_tap(const reducer *r, const bo_march_form form, context *c, const strip *s, int64_t at,
                        int t)
{
    const int64_t from =
        at + (!form.taps ? s->table->src[t] : s->offsets[form.fetch == BO_UNZIPPED && t == 1 ? 0 : t]);
    tap fetched = {.label = !r->traits.labels ? int_splat(0)
                            : form.taps       ? s->labels[t]
                                              : ints_of(&s->table->labels[t])};
    if (t == 0) bo_prefetch(s->src + from, s->ahead);
    if (form.fetch == BO_UNZIPPED) {
        fetched.value = load_alternate(r, c, s->src + from, t > 0, t == 0);
        return fetched;
    }
    fetched.value = load_values(r, s->src + from, lanes_of(r));
    fetched.saved = load_saved(r, s->saved, from, LANES);
    if (form.fetch == BO_SHUFFLED)
        fetched.value = shuffle(fetched.value, s->index), fetched.saved = shuffle(fetched.saved, s->index);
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
    if (form.fetch == BO_SHIFTED) look_for_nan(r, c, (vec[]){taps[0].value, taps[1].value, taps[2].value}, 3);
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

BO_INLINE state reduce_row(const reducer *r, const bo_march_form form, context *c, const strip *s, int64_t at,
                           int64_t row_label, vec input)
{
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
    if (r->traits.divides && !c->divisor)
        sizes = (window_sizes){as_lane(line->divisor), as_lane(line->inputs),
                               (const real *)&s->table->divisors, (const real *)&s->table->inputs};
    FOR_EACH_WORD(r, w) all.word[w] = (vec)in_lane_order(r, form, (ivec)all.word[w]);
    if (r->traits.rounds) bo_prefetch(c->dst, to * ELEMENT_BYTES + s->ahead);
    r->store(c, to, all, &sizes, lanes_of(r));
}

/* Any line, a strip after another. */
BO_INLINE void march_along(const reducer *r, const bo_march_form form, context *c, const strip *s,
                           const bo_line line, int64_t from, int64_t to)
{
    const int64_t src_step = s->table->src_step, dst_step = s->table->dst_step;
    from += line.src;
    to += line.dst + s->table->dst;
    for (int64_t left = s->table->count; left > 0; left--, from += src_step, to += dst_step) {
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

/* A row in the padding has the identity, and the label of the row after it. */
BO_INLINE state reduce_row_or_padding(const reducer *r, const bo_march_form form, context *c, const strip *s,
                                      int64_t from, int64_t row, int64_t rows, int64_t pitch,
                                      int64_t row_taps)
{
    if (BO_RARELY((uint64_t)row >= (uint64_t)rows))
        return r->traits.labels ? labelled(r, r->identity(), s->labels[0] + (lane_int)row_taps)
                                : r->identity();
    return reduce_row(r, form, c, s, from + row * pitch, 0, splat(0));
}

/* Forward, the rows that the next window shares stay in registers. */
BO_INLINE void march_down(const reducer *r, const bo_march_form form, context *c, const strip *s,
                          const bo_march_job *job, bo_span lines, int64_t from, int64_t to)
{
    const bo_tile *tile = job->tile;
    const int shared = form.rows - form.stride;
    const int64_t rows = tile->src_shape[BO_HEIGHT], pitch = tile->src_pitch[BO_HEIGHT],
                  dst_pitch = tile->dst_pitch[BO_HEIGHT], row_taps = job->row_taps;
    const bo_line *line = tile->lines + lines.begin, *const end = tile->lines + lines.end;
    int64_t row = job->origin + lines.begin * form.stride;
    state kept[KEPT_TAPS];
    BO_UNROLL
    for (int i = 0; i < shared; i++)
        kept[i] = reduce_row_or_padding(r, form, c, s, from, row + i, rows, pitch, row_taps);
    for (to += lines.begin * dst_pitch; line < end; line++, row += form.stride, to += dst_pitch) {
        BO_UNROLL
        for (int i = shared; i < form.rows; i++)
            kept[i] = reduce_row_or_padding(r, form, c, s, from, row + i, rows, pitch, row_taps);
        state all = kept[0];
        BO_UNROLL
        for (int i = 1; i < form.rows; i++)
            all = r->combine(c, all, labelled(r, kept[i], int_splat(i * row_taps)));
        store_strip(r, form, c, s, line, to, all);
        BO_UNROLL
        for (int i = 0; i < shared; i++) kept[i] = kept[i + form.stride];
    }
}

/* Backward, each source row adds to the sums of the lines under its windows, and the first of those are then
 * done. */
BO_INLINE void spread_down(const reducer *r, const bo_march_form form, context *c, const strip *s,
                           const bo_march_job *job, bo_span lines, int64_t from, int64_t to)
{
    const bo_tile *tile = job->tile;
    const int shared = form.rows - form.stride;
    const int64_t rows = tile->src_shape[BO_HEIGHT], pitch = tile->src_pitch[BO_HEIGHT],
                  dst_pitch = tile->dst_pitch[BO_HEIGHT], row_taps = job->row_taps;
    int64_t row = (uint64_t)bo_max(0, lines.begin - job->origin - shared) / form.stride;
    state sums[KEPT_TAPS];
    BO_UNROLL
    for (int i = 0; i < form.rows; i++) sums[i] = r->identity();
    for (int64_t line = job->origin + row * form.stride; line < lines.end; row++, line += form.stride) {
        if (!BO_RARELY(row >= rows)) {
            tap taps[KEPT_TAPS];
            fetch_row(r, form, c, s, from + row * pitch, taps);
            BO_UNROLL
            for (int i = 0; i < form.rows; i++) {
                const state own = combine_row(r, form, c, s, taps, i * row_taps, splat(0));
                sums[i] = i < shared ? r->combine(c, sums[i], own) : own;
            }
        }
        BO_UNROLL
        for (int i = 0; i < form.stride; i++)
            if ((uint64_t)(line + i - lines.begin) < (uint64_t)(lines.end - lines.begin))
                store_strip(r, form, c, s, NULL, to + (line + i) * dst_pitch, sums[i]);
        BO_UNROLL
        for (int i = 0; i < form.rows; i++) sums[i] = i < shared ? sums[i + form.stride] : r->identity();
    }
}

BO_INLINE bool march(const reducer *r, const bo_march_form form, const bool is_backward,
                     const bo_march_job *given)
{
    const bo_march_job job = *given;
    const bo_tile *tile = job.tile;
    context c =
        context_of(tile->arithmetic, tile->arrays[BO_DST], tile->arrays[BO_ARGMAX], tile->arrays[BO_INPUT]);
    const int64_t band = form.rows > 1 ? job.band : 1;
    for (int64_t image = job.images.begin; image < job.images.end; image++) {
        const int64_t from = image * tile->src_pitch[BO_OUTER], to = image * tile->dst_pitch[BO_OUTER];
        for (int64_t first = job.lines.begin; first < job.lines.end; first += band)
            for (const bo_strip *table = job.strips; table < job.strips_end; table++) {
                const strip s = open_strip(r, form, tile, table);
                const bo_span lines = {first, bo_min(first + band, job.lines.end)};
                if (form.rows <= 1) march_along(r, form, &c, &s, tile->lines[first], from, to);
                for (int64_t i = 0; form.rows > 1 && i < table->count; i++) {
                    if (is_backward)
                        spread_down(r, form, &c, &s, &job, lines, from + i * table->src_step,
                                    to + table->dst + i * table->dst_step);
                    else
                        march_down(r, form, &c, &s, &job, lines, from + i * table->src_step,
                                   to + table->dst + i * table->dst_step);
                }
            }
    }
    return !any(c.needs_fallback);
}

#endif
