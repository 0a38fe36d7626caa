/* The arithmetic of window.h for one vector of a small window, whose size is known when compiling.
   It adds in the same order. */
#ifndef BO_POOL_FIXED_WINDOW_H
#define BO_POOL_FIXED_WINDOW_H

#include "window.h"

enum { MOST_FIXED_ROWS = 4, NO_TAPS = -1 };

typedef struct {
    row top;                         /* all the rows so far, if they are in registers */
    vec columns[BO_MOST_FIXED_TAPS]; /* or else the same, tap by tap */
    partial result;
    /* NaN if the item needs `any_row`: a maximum met a NaN, or Lp a value that it must scale.
       Adding finds NaNs faster than comparing does, and errs on the safe side. */
    vec checksum;
    vec input;
} progress;

BO_INLINE int known_rows(const variant v) { return v.taps == NO_TAPS ? 0 : v.rows ? v.depths * v.rows : 1; }

BO_INLINE vec tap_of(const windows *w, const variant v, const row *r, const int tap, const int size,
                     const bool is_element)
{
    if (v.fetch == BO_SHUFFLED) return shuffle(r->low, ints_of(&w->taps[tap].index));
    if (v.fetch == BO_PERMUTED) return permute(r->low, r->high, ints_of(&w->taps[tap].index));
    const char *start = r->start + tap * w->steps[2] * size;
    if (is_element) bo_prefetch(start, w->ahead * size);
    return decode_as(w, load_low(start, LANES * size), size, is_element);
}

BO_INLINE vec join(const reduction kind, vec so_far, vec later)
{
    return kind == SUM ? so_far + later : hasty_maximum(so_far, later);
}

BO_INLINE void add_to_checksum(progress *p, const reduction kind, vec value, const bool is_first)
{
#if IS_FLOAT
    if (kind == POWER_SUM)
        p->checksum =
            (vec)((ivec)p->checksum | int_select(equal(value, splat(0)) | squares_safely(magnitude(value)),
                                                 int_splat(0), int_splat(-1)));
    else p->checksum = is_first ? value : p->checksum + value;
#else
    (void)p, (void)kind, (void)value, (void)is_first;
#endif
}

/* Lp has p = 2 here. `extra` is the argmax, or the norm, and `input` is a magnitude. */
BO_INLINE vec term_of(const windows *w, const variant v, const int tap, vec value, vec extra, ivec label,
                      vec input)
{
    const ivec own_label = ints_of(&w->taps[tap].label);
    if (v.kind == ROUTED_SUM) return zero_unless(int_equal((ivec)extra - label, own_label), value);
    return if_live(w, v, tap,
                   value * (v.kind == POWER_SUM     ? value
                            : v.kind == LP_GRAD_SUM ? input / extra
                                                    : (vec)own_label * (vec)label));
}

BO_INLINE void take_row(const windows *w, const variant v, int64_t at, ivec label, const bool is_first,
                        progress *p)
{
    const row r = open_row(w, v, w->src, at, ELEMENT_BYTES, true);
    if (v.fetch != BO_ADJACENT) add_to_checksum(p, v.kind, r.low, is_first);
    if (v.fetch == BO_PERMUTED) add_to_checksum(p, v.kind, r.high, false);
    if ((v.kind == MAX || v.kind == SUM) && v.fetch != BO_ADJACENT) {
        p->top.low = is_first ? r.low : join(v.kind, p->top.low, r.low);
        p->top.high = is_first ? r.high : join(v.kind, p->top.high, r.high);
        return;
    }
    const int extra_bytes = v.kind == ROUTED_SUM ? 1 : REAL_BYTES;
    const bool has_extras = v.kind == ROUTED_SUM || v.kind == LP_GRAD_SUM;
    const row extras = has_extras ? open_row(w, v, v.kind == ROUTED_SUM ? (const void *)w->argmax : w->norms,
                                             at, extra_bytes, false)
                                  : r;
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const vec value = tap_of(w, v, &r, tap, ELEMENT_BYTES, true);
        partial *const result = &p->result;
        if (v.fetch == BO_ADJACENT) add_to_checksum(p, v.kind, value, is_first && tap == 0);
        if (v.kind == MAX || v.kind == SUM) {
            p->columns[tap] = is_first ? value : join(v.kind, p->columns[tap], value);
        } else if (v.kind == ARGMAX && is_first && tap == 0) {
            result->value = value;
        } else if (v.kind == ARGMAX) {
            result->tap = int_select(less(result->value, value), add_taps(label, tap), result->tap);
            result->value = hasty_maximum(result->value, value);
        } else {
            const vec extra = has_extras ? tap_of(w, v, &extras, tap, extra_bytes, false) : value;
            result->value += term_of(w, v, tap, value, extra, label, p->input);
        }
    }
}

BO_INLINE progress reduce_fixed(const windows *w, const variant v, const ivec labels[MOST_FIXED_ROWS],
                                int64_t at, vec input)
{
    progress p = {.input = input};
    if (v.taps == NO_TAPS) return p;
    const int rows = known_rows(v);
    BO_UNROLL
    for (int i = 0; i < rows; i++)
        take_row(w, v, at + (i ? i / v.rows * w->steps[0] + i % v.rows * w->steps[1] : 0), labels[i], i == 0,
                 &p);
    for (int64_t depth = 0, height = 1; !v.rows && depth < w->counts[0]; depth++, height = 0)
        for (; height < w->counts[1]; height++)
            take_row(w, v, at + depth * w->steps[0] + height * w->steps[1],
                     row_label(w, v.kind, depth, height), false, &p);
    if (v.kind != MAX && v.kind != SUM) return p;
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const vec column =
            v.fetch == BO_ADJACENT ? p.columns[tap] : tap_of(w, v, &p.top, tap, ELEMENT_BYTES, true);
        if (v.kind == SUM) p.result.value += if_live(w, v, tap, column);
        else p.result.value = tap ? hasty_maximum(p.result.value, column) : column;
    }
    return p;
}

#endif
