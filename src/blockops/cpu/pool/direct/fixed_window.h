/* The arithmetic of window.h for one vector of a small window, whose size is known when compiling.
   It adds in the same order. */
#ifndef BO_POOL_DIRECT_FIXED_WINDOW_H
#define BO_POOL_DIRECT_FIXED_WINDOW_H

#include "pool/direct/window.h"

enum { MOST_FIXED_ROWS = 4, NO_TAPS = -1 };

typedef struct {
    row top;                             /* all the rows so far, if they are in registers */
    partial columns[BO_MOST_FIXED_TAPS]; /* or else the same, tap by tap */
    partial result;
    vec doubt; /* a NaN leaves the item to `any_row` */
} progress;

BO_INLINE int known_rows(const variant v) { return v.taps == NO_TAPS ? 0 : v.rows ? v.depths * v.rows : 1; }

BO_INLINE partial tap_of(const windows *w, const variant v, const row *r, const int tap, const bool is_extra)
{
    const int size = is_extra ? v.r->extra_bytes : ELEMENT_BYTES;
    if (v.fetch != BO_ADJACENT) return pick_tap(w, v, r, tap);
    const char *start = r->start + tap * w->steps[2] * size;
    return load_state(w, v, load_low(start, LANES * size), size, is_extra);
}

BO_INLINE void note_doubt(progress *p, const reducer *r, partial loaded, const bool is_first)
{
    if (r->doubt) p->doubt = r->doubt(p->doubt, loaded.value, is_first);
}

/* A sum starts from +0, as in window.h. Anything else may as well start from its first term. */
BO_INLINE void add_term(progress *p, const reducer *r, partial term, const bool is_first)
{
    p->result = is_first && !r->traits.is_sum ? term : r->combine(p->result, term);
}

BO_INLINE void take_row(const windows *w, const variant v, int64_t at, ivec label, vec given,
                        const bool is_first, progress *p)
{
    const row_terms r = open_terms(w, v, at, label, given);
    if (v.fetch != BO_ADJACENT) note_doubt(p, v.r, r.values.low, is_first);
    if (has_two_vectors(v)) note_doubt(p, v.r, r.values.high, false);
    if (goes_by_columns(v.r) && v.fetch != BO_ADJACENT) {
        if (is_first) p->top = r.values;
        else combine_rows(v, &p->top, &r.values);
        return;
    }
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const partial loaded = tap_of(w, v, &r.values, tap, false);
        if (v.fetch == BO_ADJACENT) note_doubt(p, v.r, loaded, is_first && tap == 0);
        if (goes_by_columns(v.r)) {
            p->columns[tap] = is_first ? loaded : v.r->combine(p->columns[tap], loaded);
        } else {
            const vec extra = v.r->extra_bytes ? tap_of(w, v, &r.extras, tap, true).value : loaded.value;
            add_term(p, v.r, term_of(w, v, &r, tap, loaded, extra), is_first && tap == 0);
        }
    }
}

BO_INLINE void reduce_fixed(const windows *w, const variant v, const ivec labels[MOST_FIXED_ROWS], int64_t at,
                            vec given, progress *p)
{
    p->result = identity_of(v.r);
    p->doubt = splat(0);
    if (v.taps == NO_TAPS) return;
    const int rows = known_rows(v);
    BO_UNROLL
    for (int i = 0; i < rows; i++)
        take_row(w, v, i ? row_at(w, at, i / v.rows, i % v.rows) : at, labels[i], given, i == 0, p);
    for (int64_t depth = 0, height = 1; !v.rows && depth < w->counts[0]; depth++, height = 0)
        for (; height < w->counts[1]; height++)
            take_row(w, v, row_at(w, at, depth, height), row_label(w, v.r, depth, height), given, false, p);
    if (!goes_by_columns(v.r)) return;
    BO_UNROLL
    for (int tap = 0; tap < v.taps; tap++) {
        const partial column = v.fetch == BO_ADJACENT ? p->columns[tap] : pick_tap(w, v, &p->top, tap);
        add_term(p, v.r, if_live(w, v, tap, column), tap == 0);
    }
}

#endif
