/* Windows of 3 by 3 that keep a channels-first plane's size. All the planes go as one stream of whole
   vectors, however short their rows, with masks for the taps in the padding. Sums add in the direct method's
   order. */
#ifndef BO_POOL_FLAT_KERNEL_H
#define BO_POOL_FLAT_KERNEL_H

#include "pool/flat/limits.h"
#include "pool/reducers/store.h"

enum { FLAT_AHEAD = 2048, MOST_STREAMS = 4 };

/* Each lane's place in a row or a plane of `period` elements. */
typedef struct {
    ivec at, step, period;
} cycle;

BO_INLINE cycle cycle_from(int64_t first, int64_t period)
{
    lane_int places[LANES];
    first = (first % period + period) % period;
    for (int i = 0; i < LANES; i++, first = first + 1 < period ? first + 1 : 0) places[i] = (lane_int)first;
    return (cycle){load_ints(places), int_splat(LANES % period), int_splat(period)};
}

BO_INLINE void advance(cycle *c)
{
    const ivec later = c->at + c->step;
    c->at = int_select(int_less(later, c->period), later, later - c->period);
}

/* Whether the taps `distance` before and after a place lie in its period. */
typedef struct {
    mask before, after;
} sides;

BO_INLINE sides sides_of(const cycle *c, int64_t distance)
{
    return (sides){int_less(int_splat(distance - 1), c->at), int_less(c->at, c->period - (lane_int)distance)};
}

BO_INLINE vec inputs_among(sides s)
{
    return zero_unless(s.before, splat(1)) + zero_unless(s.after, splat(1)) + 1;
}

BO_INLINE partial column_at(const reducer *r, const constants *c, const element *src, int64_t width,
                            sides rows, vec *doubt)
{
    const partial middle = moved(r, r->load(c, load(src, LANES)), int_splat(4));
    if (r->doubt) *doubt = r->doubt(*doubt, middle.value, false);
    const partial above = moved(r, r->load(c, load(src - width, LANES)), int_splat(1));
    const partial below = moved(r, r->load(c, load(src + width, LANES)), int_splat(7));
    return r->combine(r->combine(unless_padding(r, rows.before, above, middle), middle),
                      unless_padding(r, rows.after, below, middle));
}

BO_INLINE partial join_columns(const reducer *r, partial earlier, partial middle, partial later,
                               sides columns)
{
    const partial left = moved(r, slid(earlier, middle, LANES - 1), int_splat(-1));
    const partial right = moved(r, slid(middle, later, 1), int_splat(1));
    partial all = unless_padding(r, columns.before, left, middle);
    if (r->traits.is_sum) all = r->combine(identity_of(r), all);
    return merge(r, merge(r, all, middle), unless_padding(r, columns.after, right, middle));
}

/* Pools elements `at` to `end`, and as many again `apart` further on for each further stream. Streams that
   lie whole planes apart have the same masks. Returns false if a shortcut may have gone wrong. */
BO_INLINE bool pool_streams(const bo_pass *pass, const reducer *r, int64_t first, int64_t at, int64_t end,
                            const int streams, int64_t apart)
{
    const bo_plan *plan = pass->plan;
    const constants c = constants_of(plan);
    destination to = destination_of(pass);
    to.argmax_bytes = 1;
    const element *const src = pass->src;
    const int64_t width = plan->axes[2].size;
    const bool prefetches = plan->prefetches, counts = r->traits.divides && plan->divisor == 0;
    const bool counts_padding = plan->counts_padding;
    result_context result = {.divisor = splat(counts ? 9 : (real)plan->divisor)};
    cycle in_row = cycle_from(first + at, width),
          in_plane = cycle_from(first + at - LANES, plan->src_pitch[BO_OUTER]);
    partial earlier[MOST_STREAMS], middle[MOST_STREAMS];
    vec doubts[MOST_STREAMS] = {0};
    const sides earlier_rows = sides_of(&in_plane, width);
    advance(&in_plane);
    sides rows = sides_of(&in_plane, width);
    BO_UNROLL
    for (int i = 0; i < streams; i++) {
        earlier[i] = column_at(r, &c, src + at + i * apart - LANES, width, earlier_rows, &doubts[i % 2]);
        middle[i] = column_at(r, &c, src + at + i * apart, width, rows, &doubts[i % 2]);
    }
    for (; at < end; at += LANES) {
        const sides columns = sides_of(&in_row, 1);
        if (counts) {
            result.inputs = inputs_among(rows) * inputs_among(columns);
            if (!counts_padding) result.divisor = result.inputs;
        }
        advance(&in_row);
        advance(&in_plane);
        rows = sides_of(&in_plane, width);
        for (int i = 0; BO_RARELY(prefetches) && i < streams; i++) {
            bo_prefetch(src + at + i * apart + width, FLAT_AHEAD / streams);
            bo_prefetch((element *)to.values + at + i * apart, FLAT_AHEAD / streams);
        }
        BO_UNROLL
        for (int i = 0; i < streams; i++) {
            const partial later = column_at(r, &c, src + at + i * apart + LANES, width, rows, &doubts[i % 2]);
            store_result(r, &c, &to, at + i * apart, join_columns(r, earlier[i], middle[i], later, columns),
                         &result, LANES);
            earlier[i] = middle[i];
            middle[i] = later;
        }
    }
    return !r->doubt || !has_nan(doubts[0] + doubts[1]);
}

BO_INLINE bool pool_in_streams(const bo_pass *pass, const reducer *r, int64_t first, int64_t count,
                               const int streams)
{
    const int64_t plane = pass->plan->src_pitch[BO_OUTER],
                  period = plane * LANES / common_divisor(plane, LANES);
    const int64_t apart = streams > 1 ? count / streams / period * period : 0, done = streams * apart;
    return (!apart || pool_streams(pass, r, first, 0, apart, streams, apart)) &&
           (done == count || pool_streams(pass, r, first, done, count, 1, 0));
}

/* The loop sees a NaN in the row of a result alone. */
BO_INLINE bool has_nan_around(const element *src, int64_t count, int64_t width)
{
    vec sum = splat(0);
    for (int64_t i = 0; i <= width; i += LANES)
        sum += load(src - LANES - i, LANES) + load(src + count + i, LANES);
    return has_nan(sum);
}

BO_INLINE void pool_flat(const bo_pass *pass, const reducer *r, const reducer *quick, int64_t first,
                         int64_t count)
{
#if defined(BO_DTYPE_float32)
    const int streams = has_tag(r) && VECTOR_REGISTERS < 32 ? 2 : MOST_STREAMS;
    if (quick->doubt && !pass->plan->order_flip &&
        !has_nan_around(pass->src, count, pass->plan->axes[2].size) &&
        pool_in_streams(pass, quick, first, count, streams))
        return;
    pool_in_streams(pass, r, first, count, quick->doubt ? 1 : streams);
#else
    (void)quick;
    pool_in_streams(pass, r, first, count, 1);
#endif
}

/* No argmax points into the padding, so this needs no masks. */
BO_INLINE void route_flat(const bo_pass *pass, const reducer *r, int64_t count)
{
    const constants c = constants_of(pass->plan);
    const int64_t width = pass->plan->axes[2].size;
    const bool prefetches = pass->plan->prefetches;
    const element *src = pass->src;
    const uint8_t *argmax = pass->extras;
    for (element *dst = pass->dst, *const end = dst + count; dst < end;
         dst += LANES, src += LANES, argmax += LANES) {
        partial all = identity_of(r);
        if (BO_RARELY(prefetches)) {
            bo_prefetch(src + width, FLAT_AHEAD);
            bo_prefetch(dst, FLAT_AHEAD / 2);
        }
        BO_UNROLL
        for (int i = 0; i < 9; i++) {
            const int64_t at = (i / 3 - 1) * width + i % 3 - 1;
            const tap_context tap = {.extra = (vec)widen_lanes(load_low(argmax + at, LANES), 1, REAL_BYTES),
                                     .column_label = int_splat(8 - i)};
            all = r->combine(all, (partial){r->weigh(&c, load(src + at, LANES), &tap), int_splat(0)});
        }
        store(dst, all.value, LANES);
    }
}

#define DEFINE_FLAT(name, quick)                                                                      \
    static void name##_flat_loop(const bo_pass *pass, int64_t first, int64_t count)                   \
    {                                                                                                 \
        if (name.traits.labels == BO_ROUTES) route_flat(pass, &name, count);                          \
        else pool_flat(pass, &name, &quick, first, count);                                            \
    }                                                                                                 \
    static void name##_flat(const bo_pass *pass, int64_t begin, int64_t end, void *scratch BO_UNUSED) \
    {                                                                                                 \
        bo_flat_tiles(pass, name##_flat_loop, begin, end);                                            \
    }

#endif
