/* Heavily overlapping windows: copy a padded tile to a buffer, slide along each axis, and keep the
   results that the stride lands on. The gradient of an average is the same sum, of its outputs
   spaced a stride apart. */
#ifndef BO_POOL_SEPARABLE_KERNEL_H
#define BO_POOL_SEPARABLE_KERNEL_H

#include "pool/reducers/store.h"
#include "pool/separable/slide.h"

/* Positions `first` to `first + count` of an array lie in the buffer from `place`, `step` apart. */
typedef struct {
    int64_t first, count, place, step;
} placement;

typedef struct {
    const bo_pass *pass;
    const bo_plan *plan;
    int64_t outer, channel, channels, pitch[3], size;
    placement sources[3], results[3];
    buffer buffers[BO_BUFFERS];
} tile_state;

BO_NOINLINE void place_tile(tile_state *t, const bo_box *box)
{
    const bo_plan *plan = t->plan;
    const bool backward = plan->is_backward;
    t->channel = box->begin[BO_INNER];
    t->size = t->channels = box->end[BO_INNER] - t->channel;
    for (int i = 2; i >= 0; i--) {
        const bo_axis *axis = &plan->axes[i];
        int64_t first = box->begin[BO_DEPTH + i], count = box->end[BO_DEPTH + i] - first;
        int64_t extent = buffer_extent(plan, i, count), step = backward ? axis->stride : 1;
        int64_t origin =
            backward ? first + axis->before - window_extent(axis) + 1 : window_start(axis, first);
        int64_t begin = bo_ceil_div(bo_max(0, origin), step);
        int64_t end = bo_min(plan->src_shape[BO_DEPTH + i], bo_ceil_div(bo_max(0, origin + extent), step));
        t->sources[i] = (placement){begin, bo_max(0, end - begin), begin * step - origin, step};
        t->results[i] = (placement){first, count, 0, backward ? 1 : axis->stride};
        t->pitch[i] = t->size;
        t->size *= extent;
    }
}

/* The last axis's factor of each window's divisor, for `channels` lanes a position. */
BO_NOINLINE void list_divisors(const tile_state *t, const placement *columns, bool counts_padding,
                               real *divisors)
{
    const bo_span whole = whole_windows(&t->plan->axes[2]);
    for (int64_t i = 0, alike; i < columns->count; i += alike) {
        const int64_t at = columns->first + i;
        const vec divisor = splat((real)window_divisor(&t->plan->axes[2], at, counts_padding));
        alike = at < whole.begin || at >= whole.end ? 1 : bo_min(whole.end - at, columns->count - i);
        for (int64_t lane = 0; lane < alike * t->channels; lane += LANES)
            store_reals(divisors + i * t->channels + lane, divisor);
    }
}

BO_NOINLINE real row_divisor(const bo_plan *plan, int64_t depth, int64_t height, bool counts_padding)
{
    return (real)(window_divisor(&plan->axes[0], depth, counts_padding) *
                  window_divisor(&plan->axes[1], height, counts_padding));
}

/* A window whose result is the identity may have picked padding. Its first input is right. */
BO_NOINLINE ivec first_inputs(const tile_state *t, int64_t depth, int64_t height, int64_t element_in_row)
{
    const bo_axis *axes = t->plan->axes;
    int64_t row_tap =
        (window_of(&axes[0], depth).skipped * axes[1].kernel + window_of(&axes[1], height).skipped) *
        axes[2].kernel;
    lane_int taps[LANES];
    for (int lane = 0; lane < LANES; lane++)
        taps[lane] = (lane_int)(row_tap + window_of(&axes[2], t->results[2].first +
                                                                  bo_div(element_in_row + lane, t->channels))
                                              .skipped);
    return load_ints(taps);
}

/* What a transfer needs for one row, where the compiler can see that no store changes it. */
typedef struct {
    const element *src;
    destination to;
    constants c;
    buffer tile;
    int64_t src_size, ahead, depth, height;
    const real *divisors; /* if they vary along the row */
    vec divisor, inputs;
} mover;

/* Moves `lanes` elements between `at` in an array and `place` in the buffer, at `column` of a row. */
BO_INLINE void move_vector(const tile_state *t, const mover *m, const reducer *r, const bool is_out,
                           const bool divides, int64_t at, int64_t place, int64_t column, int64_t lanes)
{
    const mask is_inside = int_less(lane_numbers(), int_splat(lanes));
    result_context result = {.divisor = m->divisor};
    /* Lanes past a row may hold anything, and integers must not overflow. */
    if (divides && m->divisors && IS_FLOAT) result.divisor *= load_reals(m->divisors + column);
    else if (divides && m->divisors)
        result.divisor = (vec)((uvec)m->divisor * (uvec)load_reals(m->divisors + column));
    if (r->traits.counts_numbers && m->divisors)
        result.inputs = m->inputs * load_reals(t->buffers[1].values + column);
    bo_prefetch_far(is_out ? (const element *)m->to.values + at : m->src + at, m->ahead);
    if (!is_out) {
        const bool is_whole = lanes == LANES || at + LANES <= m->src_size;
        partial loaded = r->load(&m->c, is_whole ? load(m->src + at, LANES) : load(m->src + at, lanes));
        if (divides) loaded.value = r->finish(&m->c, loaded, &result);
        /* Lanes past a piece are padding, or belong to a piece that is still to come. */
        if (lanes != LANES) loaded = choose_partial(is_inside, loaded, identity_of(r));
        store_reals(m->tile.values + place, loaded.value);
        if (r->traits.sums_tags) store_ints(m->tile.tags + place, loaded.tag);
        return;
    }
    partial all = read_buffer(r, m->tile, place, 0);
    if (IS_FLOAT && r->traits.is_sum) all.value += 0; /* every method's sums start from +0 */
    const mask is_identity = int_equal((ivec)all.value, (ivec)splat(r->identity)) & is_inside;
    if (r->traits.has_argmax && BO_RARELY(any(is_identity)))
        all.tag = int_select(is_identity, first_inputs(t, m->depth, m->height, column), all.tag);
    store_result(r, &m->c, &m->to, at, all, &result, lanes);
}

/* Copies the sources in, or the results out. One of the two `divides`. */
BO_INLINE void transfer(const tile_state *t, const reducer *r, const bool is_out, const bool divides)
{
    const bo_plan *plan = t->plan;
    const placement *p = is_out ? t->results : t->sources;
    const int64_t *pitch = is_out ? plan->dst_pitch : plan->src_pitch;
    const bool is_one_piece = p[2].step == 1 && t->channels == plan->inner;
    const int64_t row_length = t->channels * p[2].count, length = is_one_piece ? row_length : t->channels;
    const int64_t whole = length / LANES * LANES, array_step = pitch[BO_WIDTH],
                  buffer_step = p[2].step * t->channels;
    const int64_t array_pitch = pitch[BO_HEIGHT], buffer_pitch = p[1].step * t->pitch[1],
                  end = p[1].first + p[1].count;
    const int64_t ahead = t->channels < plan->inner         ? t->channels
                          : is_one_piece && p[1].count == 1 ? length
                                                            : plan->tile[BO_HEIGHT] * array_pitch;
    mover m = {
        .src = t->pass->src,
        .to = destination_of(t->pass),
        .c = constants_of(plan),
        .tile = t->buffers[0],
        .src_size = t->pass->src_size,
        .ahead = ahead * ELEMENT_BYTES,
        .divisors = divides && plan->divisor == 0 ? t->buffers[2].values : NULL,
        .divisor = splat(divides ? as_lane(plan->divisor) : 1),
    };
    if (!divides)
        m.c = (constants){.order_flip = m.c.order_flip, .inverse = 1, .multiplies = true, .plan = plan};
    const bool counts_inputs = r->traits.counts_numbers && m.divisors;
    if (m.divisors) list_divisors(t, &p[2], plan->counts_padding, t->buffers[2].values);
    if (counts_inputs) list_divisors(t, &p[2], false, t->buffers[1].values);
    for (int64_t d = 0; d < p[0].count; d++) {
        m.depth = p[0].first + d;
        int64_t row_at = offset_of(pitch, t->outer, m.depth, p[1].first, p[2].first) + t->channel;
        int64_t row_place =
            (p[0].place + d * p[0].step) * t->pitch[0] + p[1].place * t->pitch[1] + p[2].place * t->channels;
        for (m.height = p[1].first; m.height < end;
             m.height++, row_at += array_pitch, row_place += buffer_pitch) {
            if (m.divisors) m.divisor = splat(row_divisor(plan, m.depth, m.height, plan->counts_padding));
            if (counts_inputs) m.inputs = splat(row_divisor(plan, m.depth, m.height, false));
            for (int64_t column = 0, at = row_at, place = row_place; column < row_length;
                 column += length, at += array_step, place += buffer_step) {
                for (int64_t i = 0; i < whole; i += LANES)
                    move_vector(t, &m, r, is_out, divides, at + i, place + i, column + i, LANES);
                if (whole < length)
                    move_vector(t, &m, r, is_out, divides, at + whole, place + whole, column + whole,
                                length % LANES);
            }
        }
    }
}

BO_INLINE void pool_tile(tile_state *t, const reducer *r, const slide_loops *loops)
{
    const bo_plan *plan = t->plan;
    const buffer tile = t->buffers[0];
    for (int64_t at = 0, size = t->size; at < size; at += BO_BUFFER_VECTORS * LANES) {
        BO_UNROLL
        for (int i = 0; i < BO_BUFFER_VECTORS; i++) write_buffer(r, tile, at + i * LANES, identity_of(r));
    }
    const bool weighs = r->traits.divides && !r->traits.sums_tags && plan->traits.labels == BO_WEIGHTS;
    if (weighs) transfer(t, r, false, true);
    else transfer(t, r, false, false);
    /* Outer axes shorten the buffer most, but ties resolve in C order only if the last goes first. */
    for (int64_t done = 0, count = t->size, tap_weight = 1; done < 3; done++) {
        const int64_t i = r->traits.has_argmax ? 2 - done : done;
        const slider s = {plan->axes[i].kernel, plan->axes[i].dilation * t->pitch[i], tap_weight};
        count -= (s.taps - 1) * s.unit;
        tap_weight *= s.taps;
        if (s.taps > 1) slide(loops, t->buffers, s, count);
    }
    if (r->traits.divides && !weighs) transfer(t, r, true, true);
    else transfer(t, r, true, false);
}

BO_INLINE void separable_tiles(const bo_pass *pass, const reducer *r, const slide_loops *loops, int64_t begin,
                               int64_t end, real *scratch)
{
    const bo_plan *plan = pass->plan;
    tile_state t = {.pass = pass, .plan = plan};
    const int64_t capacity = buffer_capacity(plan);
    /* Vectors run past the ends of results, where stale subnormals would slow the arithmetic. */
    if (!pass->is_staged) memset(scratch, 0, (size_t)plan->scratch_bytes);
    for (int i = 0; i < BO_BUFFERS; i++)
        t.buffers[i] = (buffer){scratch + i * capacity,
                                has_tag(r) ? (lane_int *)scratch + (BO_BUFFERS + i) * capacity : NULL};
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        place_tile(&t, &box);
        for (t.outer = box.begin[BO_OUTER]; t.outer < box.end[BO_OUTER]; t.outer++) pool_tile(&t, r, loops);
    }
}

// clang-format off
#define DEFINE_SEPARABLE(name) \
    static void name##_fold(buffer dst, const tap_range *head, const tap_range *tail, int64_t count) \
    { \
        fold_taps(&name, dst, *head, *tail, count); \
    } \
    static void name##_scan(buffer dst, buffer src, slider s, int64_t count) \
    { \
        scan_blocks(&name, dst, src, s, count); \
    } \
    static void name##_separable(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    { \
        const slide_loops loops = {name##_fold, name##_scan, \
                                   IS_FLOAT && name.traits.is_sum ? BO_CHAINED_SUM_TAPS : 0}; \
        separable_tiles(pass, &name, &loops, begin, end, scratch); \
    }
// clang-format on

#endif
