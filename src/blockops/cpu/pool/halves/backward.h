/* One row of the halves method's gradient. Inputs take turns: one lies in a window alone, and the next may
   lie in that and the following one. */
#ifndef BO_POOL_HALVES_BACKWARD_H
#define BO_POOL_HALVES_BACKWARD_H

#include "pool/halves/row.h"

typedef struct {
    vec lone, shared;
    vec following; /* a mean adds each column of windows on its own */
} input_pairs;

/* Some neighbouring windows of a row, and those that follow each. */
typedef struct {
    int64_t at, following_at;
    mask exist, following_exist;
} window_lanes;

BO_INLINE vec share_of(const halver *h, const halved_form f, int64_t at, mask exists, int32_t row_label,
                       const int tap)
{
    const vec grad = zero_unless(exists, decode(load_within(h, f, h->src, at, ELEMENT_BYTES)));
    if (!f.r->weigh) return grad;
    const bytes routes = widen_lanes(load_within(h, f, h->routes, at, 1), 1, REAL_BYTES);
    return f.r->weigh(&h->c, grad,
                      &(tap_context){(vec)routes, .row_label = int_splat(row_label), int_splat(tap)});
}

BO_INLINE void take_windows(const halver *h, const halved_form f, const window_lanes *w, int64_t row_at,
                            int32_t label, input_pairs *p)
{
    p->lone += share_of(h, f, w->at + row_at, w->exist, label, f.taps - 2);
    p->shared += share_of(h, f, w->at + row_at, w->exist, label, f.taps - 1);
    if (f.taps == 3)
        *(f.r->weigh ? &p->shared : &p->following) +=
            share_of(h, f, w->following_at + row_at, w->following_exist, label, 0);
}

BO_INLINE input_pairs gather_windows(const halver *h, const halved_form f, const bo_extent *line,
                                     const window_lanes w)
{
    input_pairs p = {splat(0), splat(0), splat(-0.0f)};
    const int32_t label = h->first_label + line->label;
    BO_UNROLL
    for (int row = 0; row < f.rows; row++)
        take_windows(h, f, &w, row * h->steps[1], label + row * line->label_step, &p);
    for (int32_t depth = 0; !f.rows && depth < h->depths; depth++)
        for (int32_t row = 0; row < line->count; row++)
            take_windows(h, f, &w, depth * h->steps[0] + row * h->steps[1],
                         label + depth * h->slice_taps + row * line->label_step, &p);
    p.shared += p.following;
    return p;
}

BO_INLINE void store_inputs(const halver *h, const halved_form f, int64_t to, vec sums)
{
    store_within(h, f, to, (partial){sums, int_splat(0)}, &(result_context){.divisor = h->divisor});
}

BO_INLINE void prefetch_doubled(const halver *h)
{
    bo_prefetch(h->src, h->ahead * ELEMENT_BYTES);
    if (h->to.is_uncached) return;
    bo_prefetch(h->to.values, HALVED_AHEAD);
    if (2 * LANES * ELEMENT_BYTES > BO_CACHE_LINE)
        bo_prefetch(h->to.values, LANES * ELEMENT_BYTES + HALVED_AHEAD);
}

BO_INLINE bool double_row(halver moving, const halved_form f, const bo_extent *line, int64_t from, int64_t to)
{
    const halver *const h = &moving;
    move_arrays(&moving, f.r, from, to);
    const ivec windows = int_splat(h->sources);
    ivec window = lane_numbers();
    if (f.taps == 3 && h->has_lead) {
        const mask exist = int_less(window, windows), none = int_less(window, int_splat(0));
        const window_lanes first = {0, 0, none, exist}, later = {-1, 0, int_less(window, windows + 1), exist};
        store_inputs(h, f, -1,
                     BO_RARELY(h->has_earlier_window) ? gather_windows(h, f, line, later).shared
                                                      : gather_windows(h, f, line, first).shared);
    }
    for (int64_t left = h->results; f.rows || left > 0;
         move_arrays(&moving, f.r, LANES, 2 * LANES), window += (lane_int)LANES) {
        const window_lanes w = {0, 1, int_less(window, windows), int_less(window, windows - 1)};
        const input_pairs p = gather_windows(h, f, line, w);
        if (BO_RARELY(h->ahead)) prefetch_doubled(h);
        store_inputs(h, f, 0, interleave_lanes(p.lone, p.shared, false));
        if (left > LANES) store_inputs(h, f, LANES, interleave_lanes(p.lone, p.shared, true));
        if (f.is_short || (left -= 2 * LANES) <= 0) break;
    }
    return true;
}

#endif
