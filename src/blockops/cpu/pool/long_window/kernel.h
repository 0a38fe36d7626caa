/* The long-window method's walk over a tile. */
#ifndef BO_POOL_LONG_WINDOW_KERNEL_H
#define BO_POOL_LONG_WINDOW_KERNEL_H

#include "pool/long_window/batch.h"
#include "pool/sources.h"

/* Sets all of `w` but its start, and returns the offset of the window in an image. */
BO_NOINLINE int64_t open_window(const bo_pass *pass, const int64_t at[3], long_window *w)
{
    const bo_plan *plan = pass->plan;
    const int64_t *pitch = plan->src_pitch;
    const bo_axis *axes = plan->axes;
    bo_whole_window window;
    bo_find_window(plan, at, &window);
    const bo_reach depth = window.reach[0], height = window.reach[1], width = window.reach[2];
    *w = (long_window){
        .array_end = (const element *)pass->src + pass->src_size,
        .rows = {depth.count, height.count},
        .steps = {axes[0].dilation * pitch[BO_DEPTH], axes[1].dilation * pitch[BO_HEIGHT]},
        .length = width.count * plan->inner,
        .kernel = {axes[0].kernel, axes[1].kernel, axes[2].kernel},
        .rows_per_sum = plan->rows_per_sum,
        .prefetches = plan->prefetches,
        .c = constants_of(plan),
        .to = destination_of(pass),
        .result = {.divisor = splat(as_lane(window.divisor)),
                   .inputs = splat(as_lane(window.inputs)),
                   .skipped = int_splat(window.skipped)},
    };
    return offset_of(pitch, 0, depth.first, height.first, width.first);
}

typedef struct {
    period layout, result, surveyed;
} periods;

BO_INLINE void pool_image(const long_window *w, const reducer *r, const int64_t inner, const bool is_single,
                          periods *p, int64_t to)
{
    if (IS_FLOAT && r->survey) {
        reduce_window(w, r->survey, inner, is_single, &p->layout, &p->surveyed);
        for (int64_t channel = 0; channel < inner; channel++) {
            const real given = r->prepare(&w->c, splat(p->surveyed.values[channel]))[0];
            for (int i = 0; i < BO_MAX_LANES; i++) p->layout.values[i * inner + channel] = given;
        }
    }
    reduce_window(w, r, inner, is_single, &p->layout, &p->result);
    for (int64_t channel = 0; channel < inner; channel += LANES) {
        result_context result = w->result;
        result.given = load_reals(p->surveyed.values + channel);
        store_result(r, &w->c, &w->to, to + channel, period_at(&p->result, channel), &result,
                     bo_min(LANES, inner - channel));
    }
}

typedef int64_t (*batch_loop)(const long_window *w, int64_t count, int64_t pitch, int64_t to,
                              int64_t to_pitch);

/* The order of memory matters sooner where that is far. */
BO_INLINE bool suits_turns(const long_window *w)
{
    return w->length > (w->prefetches ? 2 : 16) * BO_MAX_LANES;
}

/* Returns how many windows it did before a shortcut failed. A last batch that would be partial steps back. */
BO_INLINE int64_t pool_batches(const long_window *given, const reducer *r, const bool goes_in_turn,
                               int64_t count, int64_t pitch, int64_t to, int64_t to_pitch)
{
    long_window w = *given;
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t first = bo_min(next, count - LANES);
        w.start = given->start + first * pitch;
        if (!pool_batch(&w, r, goes_in_turn, pitch, to + first * to_pitch, to_pitch)) return next;
    }
    return count;
}

/* Pools `count` windows like `w`, the first of which starts at `from`. */
BO_INLINE void pool_alike(const bo_pass *pass, const reducer *r, batch_loop batches, long_window *w,
                          periods *p, int64_t count, int64_t from, int64_t pitch, int64_t to,
                          int64_t to_pitch)
{
    const bo_plan *plan = pass->plan;
    const bool is_single = plan->inner == 1 && !r->survey;
    const int64_t vectors = (w->length + BO_MAX_LANES - 1) / BO_MAX_LANES;
    int64_t batched = 0;
    if (is_single && w->rows[0] == 1 && w->rows[1] * vectors <= BO_SUM_BLOCK &&
        !(r->traits.is_sum && w->rows_per_sum)) {
        const int64_t reach = from + (w->rows[1] - 1) * w->steps[1] + vectors * BO_MAX_LANES;
        for (batched = count; batched && reach + (batched - 1) * pitch > pass->src_size;) batched--;
    }
    for (int64_t done = 0; done < count;) {
        w->start = (const element *)pass->src + from + done * pitch;
        if (batched - done >= LANES)
            done += batches(w, batched - done, pitch, to + done * to_pitch, to_pitch);
        for (const int64_t end = bo_min(count, done + LANES); done < end; done++) {
            w->start = (const element *)pass->src + from + done * pitch;
            if (is_single) pool_image(w, r, 1, true, p, to + done * to_pitch);
            else pool_image(w, r, plan->inner, false, p, to + done * to_pitch);
        }
    }
}

/* Windows are alike in every image, and along the interior of a row. */
BO_INLINE void long_window_tiles(const bo_pass *pass, const reducer *r, batch_loop batches, int64_t begin,
                                 int64_t end)
{
    const bo_plan *plan = pass->plan;
    const bo_span interior = interior_of(plan, 2);
    periods p;
    memset(p.layout.values, 0, (size_t)(plan->inner * BO_MAX_LANES) * sizeof(real));
    if (r->survey) p.surveyed = (period){0};
    if (plan->inner > 1) p.result = (period){0};
    for (int64_t lane = 0; lane < plan->inner * BO_MAX_LANES; lane++)
        p.layout.tags[lane] = r->traits.has_argmax ? (lane_int)bo_div(lane, plan->inner) : 0;
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const int64_t images = box_length(&box, BO_OUTER);
        int64_t at[3], alike;
        for (at[0] = box.begin[BO_DEPTH]; at[0] < box.end[BO_DEPTH]; at[0]++)
            for (at[1] = box.begin[BO_HEIGHT]; at[1] < box.end[BO_HEIGHT]; at[1]++)
                for (at[2] = box.begin[BO_WIDTH]; at[2] < box.end[BO_WIDTH]; at[2] += alike) {
                    alike = at[2] < interior.begin ? 1 : bo_min(interior.end, box.end[BO_WIDTH]) - at[2];
                    const bool goes_along = alike >= LANES || alike > images;
                    if (!goes_along) alike = 1;
                    long_window w;
                    const int64_t from = open_window(pass, at, &w),
                                  to = offset_of(plan->dst_pitch, 0, at[0], at[1], at[2]);
                    for (int64_t outer = box.begin[BO_OUTER]; outer < box.end[BO_OUTER];
                         outer += goes_along ? 1 : images)
                        pool_alike(pass, r, batches, &w, &p, goes_along ? alike : images,
                                   from + outer * plan->src_pitch[BO_OUTER],
                                   goes_along ? plan->axes[2].stride * plan->src_pitch[BO_WIDTH]
                                              : plan->src_pitch[BO_OUTER],
                                   to + outer * plan->dst_pitch[BO_OUTER],
                                   plan->dst_pitch[goes_along ? BO_WIDTH : BO_OUTER]);
                }
    }
}

/* Windows that go in turn run `quick`. */
#define DEFINE_LONG_WINDOW(name, quick)                                                                      \
    BO_NOINLINE int64_t name##_batches(const long_window *w, int64_t count, int64_t pitch, int64_t to,       \
                                       int64_t to_pitch)                                                     \
    {                                                                                                        \
        if (suits_turns(w)) return pool_batches(w, &quick, true, count, pitch, to, to_pitch);                \
        return pool_batches(w, &name, false, count, pitch, to, to_pitch);                                    \
    }                                                                                                        \
    static void name##_long_window(const bo_pass *pass, int64_t begin, int64_t end, void *scratch BO_UNUSED) \
    {                                                                                                        \
        long_window_tiles(pass, &name, name##_batches, begin, end);                                          \
    }

#endif
