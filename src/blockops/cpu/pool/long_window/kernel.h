/* Long windows of few channels. Vectors lie along the window, and reduce into BO_MAX_LANES partial results
   a channel whatever the vector width, so that every CPU adds in the same order. */
#ifndef BO_POOL_LONG_WINDOW_KERNEL_H
#define BO_POOL_LONG_WINDOW_KERNEL_H

#include "pool/long_window/limits.h"
#include "pool/reducers/store.h"

enum {
    PERIOD_VECTORS = BO_MAX_LANES / LANES,
    MAX_PERIOD = BO_MAX_LANES * BO_LONG_WINDOW_MOST_INNER,
    WINDOW_AHEAD = 2048
};

typedef struct {
    const element *start, *array_end;
    int64_t rows[2], steps[2], length; /* of a row, in elements */
    int64_t kernel[3], rows_per_sum;
    constants c;
    destination to;
    result_context result;
} long_window;

/* Lane i of a period belongs to channel i % inner and to position i / inner. */
typedef struct {
    real values[MAX_PERIOD + LANES];
    lane_int tags[MAX_PERIOD + LANES];
} period;

/* Takes in the first `lanes` of `values`, whose taps count from `tap`. */
BO_INLINE partial take_values(const long_window *w, const reducer *r, partial so_far, vec values,
                              int64_t lanes, int64_t tap, vec given)
{
    partial term = r->load(&w->c, values);
    if (r->weigh) term.value = r->weigh(&w->c, term.value, &(tap_context){.given = given});
    if (lanes != LANES)
        term = choose_partial(int_less(lane_numbers(), int_splat(lanes)), term, identity_of(r));
    return r->combine(so_far, moved(r, term, int_splat(tap)));
}

BO_INLINE partial take_vector(const long_window *w, const reducer *r, partial so_far, const element *src,
                              int64_t lanes, int64_t tap, vec given)
{
    bo_prefetch(src, WINDOW_AHEAD);
    const vec values = lanes == LANES || w->array_end - src >= LANES ? load(src, LANES) : load(src, lanes);
    return take_values(w, r, so_far, values, lanes, tap, given);
}

BO_INLINE partial period_at(const period *p, int64_t at)
{
    return (partial){load_reals(p->values + at), load_ints(p->tags + at)};
}

BO_INLINE void set_period(const reducer *r, period *p, int64_t at, partial value)
{
    store_reals(p->values + at, value.value);
    if (has_tag(r)) store_ints(p->tags + at, value.tag);
}

BO_INLINE partial fold_vectors(const reducer *r, partial state[PERIOD_VECTORS])
{
    BO_UNROLL
    for (int half = PERIOD_VECTORS / 2; half > 0; half /= 2) {
        BO_UNROLL
        for (int v = 0; v < half; v++) state[v] = merge(r, state[v], state[v + half]);
    }
    return state[0];
}

/* Halves the period until one result a channel is left at its start. */
BO_INLINE void fold_period(const reducer *r, const int64_t inner, const bool is_single, partial *state,
                           period *result)
{
    if (is_single) {
        partial all = fold_vectors(r, state);
        BO_UNROLL
        for (int half = LANES / 2; half > 0; half /= 2)
            all = merge(r, all, pick(all, all, lane_numbers() ^ half));
        set_period(r, result, 0, all);
        return;
    }
    for (int64_t v = 0; v < inner * PERIOD_VECTORS; v++) set_period(r, result, v * LANES, state[v]);
    for (int64_t half = inner * BO_MAX_LANES / 2; half >= inner; half /= 2)
        for (int64_t at = 0; at < half; at += LANES)
            set_period(r, result, at, merge(r, period_at(result, at), period_at(result, at + half)));
}

/* `layout` holds each lane's position in its tags, and what it is given in its values. */
BO_INLINE void reduce_window(const long_window *w, const reducer *r, const int64_t inner,
                             const bool is_single, const period *layout, period *result)
{
    const int64_t vectors = inner * PERIOD_VECTORS, length = inner * BO_MAX_LANES,
                  block = length * BO_SUM_BLOCK;
    partial few[PERIOD_VECTORS], many[MAX_PERIOD / LANES], *state = is_single ? few : many;
    for (int64_t v = 0; v < vectors; v++) state[v] = identity_of(r);
    total totals[MAX_PERIOD / LANES];
    int64_t rows = 0;
    const bool is_long = IS_FLOAT && r->traits.is_sum && w->rows_per_sum;
    if (is_long) memset(totals, 0, (size_t)vectors * sizeof(total));
    for (int64_t depth = 0; depth < w->rows[0]; depth++)
        for (int64_t height = 0; height < w->rows[1]; height++) {
            const element *src = w->start + depth * w->steps[0] + height * w->steps[1];
            int64_t first_tap = (depth * w->kernel[1] + height) * w->kernel[2];
            for (int64_t begin = 0; begin < w->length;
                 begin += block, first_tap += BO_MAX_LANES * BO_SUM_BLOCK) {
                const int64_t end = bo_min(w->length, begin + block);
                for (int64_t v = 0; v < vectors; v++) {
                    partial so_far = state[v];
                    vec given = load_reals(layout->values + v * LANES);
                    int64_t at = begin + v * LANES, tap = first_tap;
                    for (; at + LANES <= end; at += length, tap += BO_MAX_LANES)
                        so_far = take_vector(w, r, so_far, src + at, LANES, tap, given);
                    state[v] = at < end ? take_vector(w, r, so_far, src + at, end - at, tap, given) : so_far;
                }
                if (!is_long || ++rows < w->rows_per_sum) continue;
                rows = 0;
                for (int64_t v = 0; v < vectors; v++) flush_sum(&totals[v], &state[v].value);
            }
        }
    for (int64_t v = 0; v < vectors; v++) {
        state[v] = moved(r, state[v], load_ints(layout->tags + v * LANES));
        if (is_long) state[v].value = finish_sum(&totals[v], state[v].value);
    }
    fold_period(r, inner, is_single, state, result);
}

/* reduce_window() of one channel and no long sum, short of folding the lanes of its last vector. */
BO_INLINE partial reduce_to_vector(const long_window *w, const reducer *r, const element *start)
{
    const int64_t whole = w->length / BO_MAX_LANES * BO_MAX_LANES, rest = w->length - whole;
    partial state[PERIOD_VECTORS];
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) state[v] = identity_of(r);
    for (int64_t height = 0, tap = 0; height < w->rows[1];
         height++, start += w->steps[1], tap += w->kernel[2]) {
        for (int64_t at = 0; at < whole; at += BO_MAX_LANES) {
            BO_UNROLL
            for (int v = 0; v < PERIOD_VECTORS; v++)
                state[v] = take_vector(w, r, state[v], start + at + v * LANES, LANES, tap + at, splat(0));
        }
        BO_UNROLL
        for (int v = 0; v < PERIOD_VECTORS; v++)
            if (rest > v * LANES)
                state[v] = take_values(w, r, state[v], load(start + whole + v * LANES, LANES),
                                       rest - v * LANES, tap + whole, splat(0));
    }
    bo_prefetch(start - w->steps[1] + whole, WINDOW_AHEAD);
    BO_UNROLL
    for (int v = 0; v < PERIOD_VECTORS; v++) state[v] = moved(r, state[v], lane_numbers() + v * LANES);
    return fold_vectors(r, state);
}

/* The same window of LANES images, with one tree of permutations for them all. It loads whole
   vectors past the last window. */
BO_INLINE void pool_images(const bo_plan *plan, const long_window *w, const reducer *r, int64_t to)
{
    partial images[LANES];
    for (int i = 0; i < LANES; i++)
        images[i] = reduce_to_vector(w, r, w->start + i * plan->src_pitch[BO_OUTER]);
    BO_UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        const ivec front = lane_numbers() + (lane_numbers() & -half);
        BO_UNROLL
        for (int i = 0; i < half; i++)
            images[i] = merge(r, pick(images[2 * i], images[2 * i + 1], front),
                              pick(images[2 * i], images[2 * i + 1], front + half));
    }
    const int64_t pitch = plan->dst_pitch[BO_OUTER];
    const partial all = images[0];
    if (pitch == 1) store_result(r, &w->c, &w->to, to, all, &w->result, LANES);
    for (int i = 0; pitch > 1 && i < LANES; i++)
        store_result(r, &w->c, &w->to, to + i * pitch, pick(all, all, int_splat(i)), &w->result, 1);
}

typedef void (*image_batch)(const bo_plan *plan, const long_window *w, int64_t to);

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

/* One output position, in every image of the tile. */
BO_INLINE void pool_position(const bo_pass *pass, const reducer *r, image_batch batch, const bo_box *box,
                             const int64_t at[3], periods *p)
{
    const bo_plan *plan = pass->plan;
    const int64_t from_pitch = plan->src_pitch[BO_OUTER], to_pitch = plan->dst_pitch[BO_OUTER];
    const bool is_single = plan->inner == 1 && !r->survey;
    long_window w;
    int64_t from = box->begin[BO_OUTER] * from_pitch + open_window(pass, at, &w);
    int64_t to = offset_of(plan->dst_pitch, box->begin[BO_OUTER], at[0], at[1], at[2]);
    int64_t left = box->end[BO_OUTER] - box->begin[BO_OUTER];
    const bool has_batches = is_single && w.rows[0] == 1 && !(r->traits.is_sum && w.rows_per_sum);
    for (; has_batches && left >= LANES && from + LANES * from_pitch + LANES <= pass->src_size;
         left -= LANES, from += LANES * from_pitch, to += LANES * to_pitch) {
        w.start = (const element *)pass->src + from;
        batch(plan, &w, to);
    }
    for (; left > 0; left--, from += from_pitch, to += to_pitch) {
        w.start = (const element *)pass->src + from;
        if (is_single) pool_image(&w, r, 1, true, p, to);
        else pool_image(&w, r, plan->inner, false, p, to);
    }
}

BO_INLINE void long_window_tiles(const bo_pass *pass, const reducer *r, image_batch batch, int64_t begin,
                                 int64_t end)
{
    const bo_plan *plan = pass->plan;
    periods p = {0};
    for (int64_t lane = 0; r->traits.has_argmax && lane < plan->inner * BO_MAX_LANES; lane++)
        p.layout.tags[lane] = (lane_int)bo_div(lane, plan->inner);
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        int64_t at[3];
        for (at[0] = box.begin[BO_DEPTH]; at[0] < box.end[BO_DEPTH]; at[0]++)
            for (at[1] = box.begin[BO_HEIGHT]; at[1] < box.end[BO_HEIGHT]; at[1]++)
                for (at[2] = box.begin[BO_WIDTH]; at[2] < box.end[BO_WIDTH]; at[2]++)
                    pool_position(pass, r, batch, &box, at, &p);
    }
}

#define DEFINE_LONG_WINDOW(name)                                                                             \
    BO_NOINLINE void name##_batch(const bo_plan *plan, const long_window *w, int64_t to)                     \
    {                                                                                                        \
        pool_images(plan, w, &name, to);                                                                     \
    }                                                                                                        \
    static void name##_long_window(const bo_pass *pass, int64_t begin, int64_t end, void *scratch BO_UNUSED) \
    {                                                                                                        \
        long_window_tiles(pass, &name, name##_batch, begin, end);                                            \
    }

#endif
