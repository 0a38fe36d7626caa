/* The tiled method's gradient for one channel's long windows: a broadcast and a few stores for each. Windows
   are written in rising order, so a vector may run into the next. */
#ifndef BO_POOL_TILED_BROADCAST_H
#define BO_POOL_TILED_BROADCAST_H

#include "pool/reducers/reducer.h"

enum { BROADCAST_AHEAD = 1024 };

typedef struct {
    const element *grad;
    const uint8_t *argmax;
    constants c;
    result_context result;
} broadcaster;

BO_INLINE vec shares_of(const broadcaster *b, const reducer *r, vec grad, ivec winner, ivec taps)
{
    partial all = r->combine(identity_of(r), r->load(&b->c, grad));
    if (r->weigh)
        all.value = r->weigh(&b->c, all.value, &(tap_context){.extra = (vec)winner, .column_label = taps});
    return r->finish(&b->c, all, &b->result);
}

/* Inputs `at` to `end` of a row. Whole vectors may be stored below `limit`. */
BO_INLINE void broadcast_row(const broadcaster *b, const reducer *r, const bo_plan *plan, element *dst,
                             int64_t at, int64_t end, int64_t limit)
{
    const int64_t taps = plan->axes[2].kernel, covered = bo_min(end, taps * plan->axes[2].outputs);
    const int64_t last_start = bo_min(covered - taps, limit - ((taps + LANES - 1) & -LANES));
    const bool prefetches = plan->prefetches;
    for (int64_t window = bo_div(at, taps); at < covered; window++) {
        for (const bool is_at_start = at == window * taps; is_at_start && at <= last_start;
             at += taps, window++) {
            const vec grad = splat(value_at(b->grad + window));
            const ivec winner = int_splat(r->weigh ? b->argmax[window] : 0);
            element *place = dst + at, *const stop = place + taps;
            for (ivec tap = lane_numbers();; tap += (lane_int)LANES) {
                if (BO_RARELY(prefetches)) bo_prefetch(place, BROADCAST_AHEAD);
                store(place, shares_of(b, r, grad, winner, tap), LANES);
                if ((place += LANES) >= stop) break;
            }
        }
        for (const int64_t stop = bo_min(covered, (window + 1) * taps); at < stop;
             at = bo_min(stop, at + LANES))
            store(dst + at,
                  shares_of(b, r, splat(value_at(b->grad + window)),
                            int_splat(r->weigh ? b->argmax[window] : 0),
                            lane_numbers() + (lane_int)(at - window * taps)),
                  bo_min(LANES, stop - at));
    }
    if (at < end) memset(dst + at, 0, (size_t)(end - at) * ELEMENT_BYTES);
}

BO_INLINE void broadcast_tiles(const bo_pass *pass, const reducer *r, int64_t begin, int64_t end)
{
    const bo_plan *plan = pass->plan;
    const int64_t pitch = plan->dst_pitch[BO_OUTER];
    broadcaster b = {.c = constants_of(plan), .result = {.divisor = splat((real)plan->divisor)}};
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const int64_t first = box.begin[BO_WIDTH], last = box.end[BO_WIDTH];
        for (int64_t outer = box.begin[BO_OUTER]; outer < box.end[BO_OUTER]; outer++) {
            const int64_t from = outer * plan->src_pitch[BO_OUTER];
            b.grad = bo_shifted(pass->src, from * ELEMENT_BYTES);
            b.argmax = bo_shifted(pass->extras, from);
            broadcast_row(&b, r, plan, bo_shifted(pass->dst, outer * pitch * ELEMENT_BYTES), first, last,
                          last + (last - first == pitch ? (box.end[BO_OUTER] - 1 - outer) * pitch : 0));
        }
    }
}

#endif
