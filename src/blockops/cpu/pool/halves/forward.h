/* One row of the halves method's results: down the columns, and then across their even and odd ones. */
#ifndef BO_POOL_HALVES_FORWARD_H
#define BO_POOL_HALVES_FORWARD_H

#include "pool/halves/row.h"

typedef struct {
    partial low, high;
    vec doubt;
} column_pairs;

#ifdef load_pairs
BO_INLINE bool loads_parted(const halved_form f) { return f.rows; }
#else
BO_INLINE bool loads_parted(const halved_form f BO_UNUSED) { return false; }
#endif

BO_INLINE void prefetch_pairs(const halver *h, int64_t at)
{
    bo_prefetch(h->src + at, h->ahead * ELEMENT_BYTES);
    if (2 * LANES * ELEMENT_BYTES > BO_CACHE_LINE)
        bo_prefetch(h->src + at, (h->ahead + LANES) * ELEMENT_BYTES);
}

/* Two vectors of a row, or else one column in every lane. */
BO_INLINE void take_row_of_pairs(const halver *h, const halved_form f, const bool is_one_column, int64_t at,
                                 int64_t tap, const bool is_first, column_pairs *p)
{
    const reducer *r = f.r;
    vec low =
        is_one_column ? splat(value_at(h->src + at)) : decode(load_within(h, f, h->src, at, ELEMENT_BYTES));
    vec high = is_one_column ? low : decode(load_within(h, f, h->src, at + LANES, ELEMENT_BYTES));
#ifdef load_pairs
    if (loads_parted(f) && !is_one_column) load_pairs(h->src + at, &low, &high);
#endif
    partial front = moved(r, r->load(&h->c, low), int_splat(tap)),
            back = moved(r, r->load(&h->c, high), int_splat(tap));
    if (r->doubt)
        p->doubt = r->doubt(p->doubt, is_one_column ? front.value : r->doubt(front.value, back.value, false),
                            is_first);
    p->low = is_first ? front : r->combine(p->low, front);
    p->high = is_first ? back : r->combine(p->high, back);
    if (!f.rows && h->ahead) prefetch_pairs(h, at);
}

BO_INLINE column_pairs down_columns(const halver *h, const halved_form f, const bool is_one_column,
                                    const bo_extent *line, int64_t at)
{
    column_pairs p = {0};
    const int64_t *steps = h->steps, slice_taps = h->slice_taps;
    take_row_of_pairs(h, f, is_one_column, at, 0, true, &p);
    const int rows = f.depths * f.rows;
    BO_UNROLL
    for (int i = 1; i < rows; i++)
        take_row_of_pairs(h, f, is_one_column, at + i / f.rows * steps[0] + i % f.rows * steps[1],
                          i / f.rows * slice_taps + i % f.rows * f.taps, false, &p);
    for (int64_t depth = 0, row = 1; !f.rows && depth < h->depths; depth++, row = 0)
        for (; row < line->count; row++)
            take_row_of_pairs(h, f, is_one_column, at + depth * steps[0] + row * steps[1],
                              depth * slice_taps + row * f.taps, false, &p);
    return p;
}

/* With a stride of 2 down, the last two rows of a slice are the new ones. */
BO_INLINE void prefetch_halved(const halver *h, const halved_form f)
{
    const int rows = f.depths * f.rows;
    BO_UNROLL
    for (int i = f.rows == 3; i < rows; i++)
        prefetch_pairs(h, i / f.rows * h->steps[0] + i % f.rows * h->steps[1]);
    bo_prefetch(h->to.values, HALVED_AHEAD);
}

BO_INLINE partial every_other_column(const halved_form f, const column_pairs *p, const bool is_odd)
{
    if (loads_parted(f)) return is_odd ? p->high : p->low;
    return (partial){every_other_lane(p->low.value, p->high.value, is_odd),
                     (ivec)every_other_lane((vec)p->low.tag, (vec)p->high.tag, is_odd)};
}

/* Returns false if it took a shortcut that may have gone wrong. Tags count from the even column. */
BO_INLINE bool halve_row(halver moving, const halved_form f, const bo_extent *line, int64_t from, int64_t to)
{
    const halver *const h = &moving;
    move_arrays(&moving, f.r, from, to);
    const reducer *r = f.r;
    result_context result = {h->divisor, .skipped = int_splat(h->first_label + line->label + f.taps - 2)};
    const real rows = h->slices_divisor * real_of(line->divisor);
    if (r->traits.divides && BO_RARELY(h->counts_rows)) result.divisor = splat(rows * (real)f.taps);
    partial earlier = identity_of(r);
    vec doubt = splat(-0.0f);
    if (f.taps == 3 && h->has_lead) {
        const column_pairs first = down_columns(h, f, true, line, -1);
        earlier = first.low;
        doubt = first.doubt;
    } else if (r->traits.has_argmax) {
        earlier.tag = int_splat(INT16_MAX); /* padding loses every tie */
    }
    ivec evens_at = lane_numbers() * 2;
    for (int64_t left = h->results;; move_arrays(&moving, r, 2 * LANES, LANES)) {
        if (BO_RARELY(h->ahead)) prefetch_halved(h, f);
        const column_pairs p = down_columns(h, f, false, line, 0);
        if (r->doubt) doubt = r->doubt(doubt, p.doubt, false);
        const partial evens = every_other_column(f, &p, false), odds = every_other_column(f, &p, true);
        partial all = evens, right = moved(r, odds, int_splat(1));
        if (f.taps == 3) {
            const mask has_right = int_less(evens_at, int_splat(h->sources - 1));
            all = merge(r, moved(r, slid(earlier, odds, LANES - 1), int_splat(-1)), evens);
            right = unless_padding(r, has_right, right, evens);
            if (r->traits.divides && BO_RARELY(h->counts_columns)) {
                const mask has_left = int_less(int_splat(-h->has_lead), evens_at);
                result.divisor =
                    (zero_unless(has_left, splat(1)) + zero_unless(has_right, splat(1)) + 1) * rows;
            }
            earlier = odds;
            evens_at += 2 * LANES;
        }
        all = merge(r, all, right);
        if (r->traits.is_sum) all = r->combine(identity_of(r), all);
        store_within(h, f, 0, all, &result);
        if (f.is_short || (left -= LANES) <= 0) return !r->doubt || !has_nan(doubt);
    }
}

#endif
