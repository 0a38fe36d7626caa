/* The direct method's arithmetic for one item: every tap of up to BLOCK adjacent vectors. */
#ifndef BO_POOL_WINDOW_H
#define BO_POOL_WINDOW_H

#include "direct.h"
#include "reduce.h"

/* Vectors that run together hide each other's latency, and share the cost of the loops. */
enum { BLOCK = 4 };
enum { TALL_ROWS = 4 };

/* Constants that select a specialised body. Only fixed_sweep.h sets the counts, where 0 stands for any. */
typedef struct {
    reduction kind;
    bool is_long;
    bo_fetch fetch;
    int vectors, depths, rows, taps;
} variant;

/* A copy of what the loops read, which the compiler can see that no store changes. */
typedef struct {
    const element *src;
    const uint8_t *argmax;
    const real *norms;
    int64_t steps[3], kernel[3], ahead, rows_per_sum;
    uint64_t sign_flip;
    real power;
    bool is_shared;

    int64_t counts[3], lanes;
    const bo_label *labels[2];
    const bo_tap *taps;
} windows;

/* One row of one array. */
typedef struct {
    const char *start;
    vec low, high;
} row;

BO_INLINE bool is_in_registers(const variant v) { return v.fetch == BO_SHUFFLED || v.fetch == BO_PERMUTED; }
BO_INLINE ivec ints_of(const bo_lanes *lanes) { return load_ints((const lane_int *)lanes); }

BO_INLINE vec decode_as(const windows *w, bytes raw, const int size, const bool is_element)
{
    return is_element ? reorder(decode(raw), w->sign_flip) : (vec)widen_lanes(raw, size, REAL_BYTES);
}

BO_INLINE row open_row(const windows *w, const variant v, const void *array, int64_t at, const int size,
                       const bool is_element)
{
    row r = {.start = (const char *)array + at * size};
    if (!is_in_registers(v)) return r;
    r.low = decode_as(w, load_low(r.start, LANES * size), size, is_element);
    if (is_element) bo_prefetch(r.start, w->ahead * size);
    if (v.fetch == BO_SHUFFLED) return r;
    r.high = decode_as(w, load_low(r.start + LANES * size, LANES * size), size, is_element);
    if (2 * LANES * size > BO_CACHE_LINE) bo_prefetch(r.start, (w->ahead + LANES) * size);
    return r;
}

BO_INLINE vec read_tap(const windows *w, const variant v, const row *r, int64_t tap, const int vector,
                       const int size, const bool is_element)
{
    if (v.fetch == BO_SHUFFLED) return shuffle(r->low, ints_of(&w->taps[tap].index));
    if (v.fetch == BO_PERMUTED) return permute(r->low, r->high, ints_of(&w->taps[tap].index));
    if (v.fetch == BO_GATHERED && w->is_shared)
        return decode_as(w, gather(r->start, ints_of(&w->taps[tap].index), size), size, is_element);
    const char *start = r->start + (tap * w->steps[2] + vector * LANES) * size;
    if (is_element && vector * LANES * size % BO_CACHE_LINE == 0) bo_prefetch(start, w->ahead * size);
    return decode_as(w, load_lanes(start, v.fetch == BO_GATHERED ? w->lanes : LANES, size), size, is_element);
}

BO_INLINE vec if_live(const windows *w, const variant v, int64_t tap, vec value)
{
    if (v.fetch == BO_ADJACENT || (v.fetch == BO_GATHERED && !w->is_shared)) return value;
    return (vec)((ivec)value & ints_of(&w->taps[tap].live));
}

BO_INLINE row open_values(const windows *w, const variant v, int64_t at, int64_t depth, int64_t height)
{
    return open_row(w, v, w->src, at + depth * w->steps[0] + height * w->steps[1], ELEMENT_BYTES, true);
}

BO_INLINE void add_column(const windows *w, const variant v, int64_t at, const row *top, int64_t tap,
                          partial results[BLOCK])
{
    vec column[BLOCK];
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) column[i] = read_tap(w, v, top, tap, i, ELEMENT_BYTES, true);
    for (int64_t depth = 0; !is_in_registers(v) && depth < w->counts[0]; depth++)
        for (int64_t height = depth == 0; height < w->counts[1]; height++) {
            const row r = open_values(w, v, at, depth, height);
            BO_UNROLL
            for (int i = 0; i < v.vectors; i++)
                column[i] =
                    combine_values(v.kind, column[i], read_tap(w, v, &r, tap, i, ELEMENT_BYTES, true));
        }
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++)
        if (v.kind == SUM) results[i].value += if_live(w, v, tap, column[i]);
        else results[i].value = maximum(results[i].value, column[i]);
}

/* Going down the columns first spares all rows but one their permutations. */
BO_INLINE void reduce_by_columns(const windows *w, const variant v, int64_t at, partial results[BLOCK])
{
    row top = open_values(w, v, at, 0, 0);
    for (int64_t depth = 0; is_in_registers(v) && depth < w->counts[0]; depth++)
        for (int64_t height = depth == 0; height < w->counts[1]; height++) {
            const row r = open_values(w, v, at, depth, height);
            top.low = combine_values(v.kind, top.low, r.low);
            if (v.fetch == BO_PERMUTED) top.high = combine_values(v.kind, top.high, r.high);
        }
    for (int64_t tap = 0; tap < w->counts[2]; tap++) add_column(w, v, at, &top, tap, results);
}

/* What one row of a window contributes from. `given` is Lp's scale, or in backward its input. */
typedef struct {
    row values, extras;
    ivec label;
    vec given;
} row_terms;

BO_INLINE void add_tap(const windows *w, const variant v, const row_terms *r, int64_t tap,
                       partial results[BLOCK])
{
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) {
        vec value = read_tap(w, v, &r->values, tap, i, ELEMENT_BYTES, true);
#if IS_FLOAT
        if (v.kind == MAX_MAGNITUDE) value = magnitude(value);
        if (v.kind == POWER_SUM) value = lp_term(value, r->given, w->power);
        if (v.kind == WEIGHTED_SUM) value *= (vec)ints_of(&w->taps[tap].label) * (vec)r->label;
        if (v.kind == LP_GRAD_SUM)
            value *= lp_term(r->given, read_tap(w, v, &r->extras, tap, i, REAL_BYTES, false), w->power - 1);
        if (v.kind == ROUTED_SUM) {
            ivec argmax = (ivec)read_tap(w, v, &r->extras, tap, i, 1, false);
            value = zero_unless(int_equal(argmax, ints_of(&w->taps[tap].label) + r->label), value);
        }
#endif
        if (is_sum(v.kind) && v.kind != ROUTED_SUM) value = if_live(w, v, tap, value);
        results[i] = combine(v.kind, results[i], (partial){value, add_taps(r->label, tap)});
    }
}

/* The argmax of a row's first tap, or in backward the row's share of a bo_label. */
BO_INLINE ivec row_label(const windows *w, const reduction kind, int64_t depth, int64_t height)
{
    if (kind == WEIGHTED_SUM)
        return (ivec)splat((real)(w->labels[0][depth].weight * w->labels[1][height].weight));
    if (kind == ROUTED_SUM) return int_splat(w->labels[0][depth].tap + w->labels[1][height].tap);
    return int_splat((depth * w->kernel[1] + height) * w->kernel[2]);
}

BO_INLINE row_terms open_terms(const windows *w, const variant v, int64_t at, int64_t depth, int64_t height,
                               vec given)
{
    row_terms r = {.values = open_values(w, v, at, depth, height),
                   .label = row_label(w, v.kind, depth, height),
                   .given = given};
    at += depth * w->steps[0] + height * w->steps[1];
    if (v.kind == LP_GRAD_SUM) r.extras = open_row(w, v, w->norms, at, REAL_BYTES, false);
    if (v.kind == ROUTED_SUM) r.extras = open_row(w, v, w->argmax, at, 1, false);
    return r;
}

BO_INLINE void reduce_by_rows(const windows *w, const variant v, int64_t at, vec given,
                              partial results[BLOCK])
{
    for (int64_t depth = 0; depth < w->counts[0]; depth++) {
        int64_t height = 0;
        do {
            const row_terms r = open_terms(w, v, at, depth, height, given);
            for (int64_t tap = 0; tap < w->counts[2]; tap++) add_tap(w, v, &r, tap, results);
        } while (++height < w->counts[1]);
    }
}

/* For tall windows in registers, as reduce_by_columns is. Each column remembers its winning row. */
BO_INLINE partial argmax_by_columns(const windows *w, const variant v, int64_t at)
{
    partial low = {neutral(ARGMAX), int_splat(0)}, high = low;
    for (int64_t depth = 0; depth < w->counts[0]; depth++)
        for (int64_t height = 0; height < w->counts[1]; height++) {
            const row r = open_values(w, v, at, depth, height);
            const ivec label = row_label(w, ARGMAX, depth, height);
            low = combine(ARGMAX, low, (partial){r.low, label});
            high = combine(ARGMAX, high, (partial){r.high, label});
        }
    partial best = pick(low, high, ints_of(&w->taps[0].index));
    for (int64_t tap = 1; tap < w->counts[2]; tap++) {
        const partial column = pick(low, high, ints_of(&w->taps[tap].index));
        best = merge(ARGMAX, best, (partial){column.value, add_taps(column.tap, tap)});
    }
    return best;
}

#if IS_FLOAT
BO_INLINE void reduce_by_blocks(const windows *w, const variant v, int64_t at, vec given,
                                partial results[BLOCK])
{
    total totals[BLOCK] = {0};
    int64_t blocks = 0;
    for (int64_t depth = 0; depth < w->counts[0]; depth++)
        for (int64_t height = 0; height < w->counts[1]; height++) {
            const row_terms r = open_terms(w, v, at, depth, height, given);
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
#endif

BO_INLINE void reduce_windows(const windows *w, const variant v, int64_t at, vec given,
                              partial results[BLOCK])
{
    BO_UNROLL
    for (int i = 0; i < v.vectors; i++) results[i] = (partial){neutral(v.kind), int_splat(0)};
    if (w->counts[0] * w->counts[1] * w->counts[2] == 0) return;
#if IS_FLOAT
    if (v.is_long) reduce_by_blocks(w, v, at, given, results);
#endif
    if (v.is_long) return;
    if (v.kind == MAX || v.kind == SUM) reduce_by_columns(w, v, at, results);
    else if (v.kind == ARGMAX && v.fetch == BO_PERMUTED && w->counts[0] * w->counts[1] >= TALL_ROWS)
        results[0] = argmax_by_columns(w, v, at);
    else reduce_by_rows(w, v, at, given, results);
}

#endif
