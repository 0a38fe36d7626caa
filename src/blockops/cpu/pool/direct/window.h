/* The direct method's arithmetic for one item: every tap of up to BLOCK adjacent vectors. */
#ifndef BO_POOL_DIRECT_WINDOW_H
#define BO_POOL_DIRECT_WINDOW_H

#include "pool/direct/direct.h"
#include "pool/reducers/reducer.h"

/* Vectors that run together hide each other's latency, and share the cost of the loops. */
enum { BLOCK = 4 };
enum { TALL_ROWS = 4 };

/* Constants that select a specialised body. Only fixed_sweep.h sets the counts, where 0 stands for any. */
typedef struct {
    const reducer *r;
    bool is_long;
    bo_fetch fetch;
    int vectors, depths, rows, taps;
} variant;

/* A copy of what the loops read, which the compiler can see that no store changes. */
typedef struct {
    const element *src;
    const void *extras;
    int64_t steps[3], kernel[3], ahead, rows_per_sum;
    constants c;
    bool is_shared, has_dense_rows;

    int64_t counts[3], lanes;
    const bo_label *labels[2];
    const bo_column *columns;
} windows;

/* One row of the source, or of the extras, which are integers or reals that a `partial` only carries. */
typedef struct {
    const char *start;
    partial low, high;
} row;

BO_INLINE bool is_in_registers(const variant v) { return v.fetch == BO_SHUFFLED || v.fetch == BO_PERMUTED; }
BO_INLINE bool has_two_vectors(const variant v) { return v.fetch == BO_PERMUTED; }
BO_INLINE ivec ints_of(const bo_lanes *lanes) { return load_ints((const lane_int *)lanes); }

/* Whether whole rows can be combined before their taps are picked out. */
BO_INLINE bool goes_by_columns(const reducer *r) { return !r->weigh && !r->traits.has_argmax; }

BO_INLINE partial load_state(const windows *w, const variant v, bytes raw, const int size,
                             const bool is_extra)
{
    if (is_extra) return (partial){(vec)widen_lanes(raw, size, REAL_BYTES), int_splat(0)};
    return v.r->load(&w->c, decode(raw));
}

BO_INLINE row open_row(const windows *w, const variant v, int64_t at, const bool is_extra)
{
    const int size = is_extra ? v.r->extra_bytes : ELEMENT_BYTES;
    row r = {.start = (is_extra ? (const char *)w->extras : (const char *)w->src) + at * size};
    if (!is_in_registers(v)) return r;
    r.low = load_state(w, v, load_low(r.start, LANES * size), size, is_extra);
    if (!is_extra && w->ahead) {
        bo_prefetch(r.start, w->ahead * size);
        if (v.fetch == BO_PERMUTED && 2 * LANES * size > BO_CACHE_LINE)
            bo_prefetch(r.start, (w->ahead + LANES) * size);
    }
    if (v.fetch == BO_SHUFFLED) return r;
    r.high = load_state(w, v, load_low(r.start + LANES * size, LANES * size), size, is_extra);
    return r;
}

/* A tap of a row that is in registers. An argmax gets its tag afterwards. */
BO_INLINE partial pick_tap(const windows *w, const variant v, const row *r, int64_t tap)
{
    const ivec index = ints_of(&w->columns[tap].index);
    const partial picked = v.fetch == BO_PERMUTED ? pick(r->low, r->high, index)
                                                  : (partial){shuffle(r->low.value, index),
                                                              (ivec)shuffle((vec)r->low.tag, index)};
    return v.r->traits.sums_tags ? picked : (partial){picked.value, int_splat(0)};
}

BO_INLINE partial read_tap(const windows *w, const variant v, const row *r, int64_t tap, const int vector,
                           const bool is_extra)
{
    const int size = is_extra ? v.r->extra_bytes : ELEMENT_BYTES;
    if (is_in_registers(v)) return pick_tap(w, v, r, tap);
    if (v.fetch == BO_GATHERED && w->is_shared)
        return load_state(w, v, gather(r->start, ints_of(&w->columns[tap].index), size), size, is_extra);
    const char *start = r->start + (tap * w->steps[2] + vector * LANES) * size;
    if (!is_extra && vector * LANES * size % BO_CACHE_LINE == 0) bo_prefetch(start, w->ahead * size);
    return load_state(w, v, load_lanes(start, v.fetch == BO_GATHERED ? w->lanes : LANES, size), size,
                      is_extra);
}

/* A repeated tap does no harm to an extremum, and has a route that no argmax takes. */
BO_INLINE partial if_live(const windows *w, const variant v, int64_t tap, partial p)
{
    if (!v.r->traits.is_sum || v.r->traits.labels == BO_ROUTES) return p;
    if (v.fetch == BO_ADJACENT || (v.fetch == BO_GATHERED && !w->is_shared)) return p;
    const ivec live = ints_of(&w->columns[tap].live);
    return (partial){(vec)((ivec)p.value & live), p.tag & live};
}

BO_INLINE int64_t row_at(const windows *w, int64_t at, int64_t depth, int64_t height)
{
    return at + depth * w->steps[0] + height * w->steps[1];
}

BO_INLINE void add_column(const windows *w, const variant v, int64_t at, const row *top, int64_t tap,
                          partial results[BLOCK])
{
    partial column[BLOCK];
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) column[i] = read_tap(w, v, top, tap, i, false);
    for (int64_t depth = 0; !is_in_registers(v) && depth < w->counts[0]; depth++)
        for (int64_t height = depth == 0; height < w->counts[1]; height++) {
            const row r = open_row(w, v, row_at(w, at, depth, height), false);
            BO_UNROLL
            for (int i = 0; i < v.vectors; i++)
                column[i] = v.r->combine(column[i], read_tap(w, v, &r, tap, i, false));
        }
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) results[i] = v.r->combine(results[i], if_live(w, v, tap, column[i]));
}

BO_INLINE void combine_rows(const variant v, row *so_far, const row *later)
{
    so_far->low = v.r->combine(so_far->low, later->low);
    if (has_two_vectors(v)) so_far->high = v.r->combine(so_far->high, later->high);
}

/* Going down the columns first spares all rows but one their permutations. */
BO_INLINE void reduce_by_columns(const windows *w, const variant v, int64_t at, partial results[BLOCK])
{
    row top = open_row(w, v, at, false);
    for (int64_t depth = 0; is_in_registers(v) && depth < w->counts[0]; depth++)
        for (int64_t height = depth == 0; height < w->counts[1]; height++) {
            const row r = open_row(w, v, row_at(w, at, depth, height), false);
            combine_rows(v, &top, &r);
        }
    for (int64_t tap = 0; tap < w->counts[2]; tap++) add_column(w, v, at, &top, tap, results);
}

/* The argmax of a row's first tap, or in backward the row's part of a bo_label. */
BO_INLINE ivec row_label(const windows *w, const reducer *r, int64_t depth, int64_t height)
{
    if (r->traits.labels == BO_WEIGHTS)
        return (ivec)splat((real)(w->labels[0][depth].weight * w->labels[1][height].weight));
    if (r->traits.labels == BO_ROUTES) return int_splat(w->labels[0][depth].tap + w->labels[1][height].tap);
    return int_splat((depth * w->kernel[1] + height) * w->kernel[2]);
}

/* What one row of a window contributes from. */
typedef struct {
    row values, extras;
    ivec label;
    vec given;
} row_terms;

BO_INLINE row_terms open_terms(const windows *w, const variant v, int64_t at, ivec label, vec given)
{
    row_terms r = {.values = open_row(w, v, at, false), .label = label, .given = given};
    if (v.r->extra_bytes) r.extras = open_row(w, v, at, true);
    return r;
}

BO_INLINE partial term_of(const windows *w, const variant v, const row_terms *r, int64_t tap, partial loaded,
                          vec extra)
{
    if (v.r->weigh) {
        const ivec label = v.r->traits.labels ? ints_of(&w->columns[tap].label) : r->label;
        loaded.value = v.r->weigh(&w->c, loaded.value, &(tap_context){extra, r->given, r->label, label});
    }
    return moved(v.r, if_live(w, v, tap, loaded), add_tags(r->label, int_splat(tap)));
}

BO_INLINE void add_tap(const windows *w, const variant v, const row_terms *r, int64_t tap,
                       partial results[BLOCK])
{
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) {
        const partial loaded = read_tap(w, v, &r->values, tap, i, false);
        const vec extra = v.r->extra_bytes ? read_tap(w, v, &r->extras, tap, i, true).value : loaded.value;
        results[i] = v.r->combine(results[i], term_of(w, v, r, tap, loaded, extra));
    }
}

BO_INLINE void reduce_by_rows(const windows *w, const variant v, int64_t at, vec given,
                              partial results[BLOCK])
{
    for (int64_t depth = 0; depth < w->counts[0]; depth++) {
        int64_t height = 0;
        do {
            const row_terms r =
                open_terms(w, v, row_at(w, at, depth, height), row_label(w, v.r, depth, height), given);
            for (int64_t tap = 0; tap < w->counts[2]; tap++) add_tap(w, v, &r, tap, results);
        } while (++height < w->counts[1]);
    }
}

/* For tall windows in registers, as reduce_by_columns is. Each column remembers its winning row. */
BO_INLINE partial argmax_by_columns(const windows *w, const variant v, int64_t at)
{
    row all = {.low = identity_of(v.r), .high = identity_of(v.r)};
    for (int64_t depth = 0; depth < w->counts[0]; depth++)
        for (int64_t height = 0; height < w->counts[1]; height++) {
            row r = open_row(w, v, row_at(w, at, depth, height), false);
            r.low.tag = r.high.tag = row_label(w, v.r, depth, height);
            combine_rows(v, &all, &r);
        }
    partial best = pick(all.low, all.high, ints_of(&w->columns[0].index));
    for (int64_t tap = 1; tap < w->counts[2]; tap++)
        best = merge(v.r, best,
                     moved(v.r, pick(all.low, all.high, ints_of(&w->columns[tap].index)), int_splat(tap)));
    return best;
}

BO_INLINE void reduce_by_blocks(const windows *w, const variant v, int64_t at, vec given,
                                partial results[BLOCK])
{
    total totals[BLOCK];
    if (w->rows_per_sum) memset(totals, 0, (size_t)v.vectors * sizeof *totals);
    int64_t blocks = 0;
    for (int64_t depth = 0; depth < w->counts[0]; depth++)
        for (int64_t height = 0; height < w->counts[1]; height++) {
            const row_terms r =
                open_terms(w, v, row_at(w, at, depth, height), row_label(w, v.r, depth, height), given);
            for (int64_t tap = 0; tap < w->counts[2];) {
                for (const int64_t end = bo_min(tap + BO_SUM_BLOCK, w->counts[2]); tap < end; tap++)
                    add_tap(w, v, &r, tap, results);
                if (++blocks != w->rows_per_sum) continue;
                blocks = 0;
                BO_UNROLL
                for (int i = 0; i < v.vectors; i++) flush_sum(&totals[i], &results[i].value);
            }
        }
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++)
        if (w->rows_per_sum) results[i].value = finish_sum(&totals[i], results[i].value);
}

BO_INLINE void reduce_windows(const windows *w, const variant v, int64_t at, vec given,
                              partial results[BLOCK])
{
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) results[i] = identity_of(v.r);
    if (w->counts[0] * w->counts[1] * w->counts[2] == 0) return;
    if (IS_FLOAT && v.is_long) reduce_by_blocks(w, v, at, given, results);
    else if (goes_by_columns(v.r)) reduce_by_columns(w, v, at, results);
    else if (v.r->traits.has_argmax && v.fetch == BO_PERMUTED && w->counts[0] * w->counts[1] >= TALL_ROWS)
        results[0] = argmax_by_columns(w, v, at);
    else reduce_by_rows(w, v, at, given, results);
}

#endif
