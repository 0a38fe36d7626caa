/* The vector loops of a tally. */
#ifndef BO_POOL_TALLY_KERNEL_H
#define BO_POOL_TALLY_KERNEL_H

#include "pool/reducers/store.h"
#include "pool/tally/tally.h"

/* Wide rows are taken a few at a time, so that memory is read nearly front to back. */
enum { WIDE_ROWS_A_PASS = 4, NARROW_ROWS_A_PASS = 16, NARROW_ROW_BYTES = 128, TALLY_AHEAD = 2048 };

BO_INLINE partial read_lanes(const reducer *r, bo_tally_lanes lanes, int64_t at)
{
    return (partial){load_reals((real *)lanes.values + at),
                     has_tag(r) ? load_ints((lane_int *)lanes.tags + at) : int_splat(0)};
}

BO_INLINE void write_lanes(const reducer *r, bo_tally_lanes lanes, int64_t at, partial state)
{
    store_reals((real *)lanes.values + at, state.value);
    if (has_tag(r)) store_ints((lane_int *)lanes.tags + at, state.tag);
}

BO_INLINE void clear_lanes(const reducer *r, const bo_tally_lanes lanes, int64_t first_tap)
{
    const partial identity = moved(r, identity_of(r), int_splat(first_tap));
    for (int64_t at = 0; at < lanes.count + LANES; at += LANES) write_lanes(r, lanes, at, identity);
}

BO_INLINE void take_column(const reducer *r, const constants *c, bo_tally_lanes lanes, const bo_rows *rows,
                           int64_t at, int64_t ahead, const bool is_partial)
{
    const int64_t count = is_partial ? rows->lanes - at : LANES;
    partial so_far = read_lanes(r, lanes, at);
    for (int64_t row = 0; row < rows->count; row++) {
        const element *src = (const element *)(rows->src + row * rows->pitch) + at;
        const bool has_room = !is_partial || (const element *)rows->array_end - src >= LANES;
        bo_prefetch(src, ahead);
        partial term = r->load(c, has_room ? load(src, LANES) : load(src, count));
        if (is_partial)
            term = choose_partial(int_less(lane_numbers(), int_splat(count)), term, identity_of(r));
        so_far = r->combine(so_far, moved(r, term, int_splat(rows->tap + row * rows->taps_a_row)));
    }
    write_lanes(r, lanes, at, so_far);
}

/* The usual case of the above: whole vectors of a few rows, at a cost that is mostly their loads. */
BO_INLINE void take_columns_of_few(const reducer *r, const constants *c, bo_tally_lanes lanes,
                                   const bo_rows *rows, const int count, int64_t ahead)
{
    const int64_t pitch = rows->pitch;
    ivec taps[NARROW_ROWS_A_PASS];
    BO_UNROLL
    for (int row = 0; row < count; row++) taps[row] = int_splat(rows->tap + row * rows->taps_a_row);
    const char *src = rows->src;
    for (int64_t at = 0; at < rows->lanes; at += LANES, src += LANES * ELEMENT_BYTES) {
        for (int line = 0; BO_RARELY(ahead) && line < count * LANES * ELEMENT_BYTES; line += BO_CACHE_LINE)
            bo_prefetch(rows->src, ahead + at * count * ELEMENT_BYTES + line);
        partial so_far = read_lanes(r, lanes, at);
        BO_UNROLL
        for (int row = 0; row < count; row++)
            so_far = r->combine(
                so_far,
                moved(r, r->load(c, kept_in_register(load((const element *)(src + row * pitch), LANES))),
                      taps[row]));
        write_lanes(r, lanes, at, so_far);
    }
}

BO_INLINE void take_all(const reducer *r, const bo_plan *plan, const bo_tally_lanes lanes, bo_rows rows)
{
    const constants c = constants_of(plan);
    const int64_t row_bytes = rows.lanes * ELEMENT_BYTES;
    const int64_t a_pass = row_bytes > NARROW_ROW_BYTES ? WIDE_ROWS_A_PASS : NARROW_ROWS_A_PASS;
    const int64_t ahead = rows.pitch * (row_bytes * a_pass < TALLY_AHEAD ? 2 * a_pass : a_pass);
    for (int64_t left = rows.count; left > 0; left -= a_pass) {
        rows.count = bo_min(left, a_pass);
        /* Lanes past the last channel may hold anything. */
        const bool has_room = rows.array_end - rows.src >= a_pass * rows.pitch + VECTOR_BYTES;
        const bool is_usual =
            rows.count == a_pass && rows.pitch == row_bytes && rows.lanes == lanes.count && has_room;
        const int64_t far_ahead = plan->prefetches ? bo_max(ahead, TALLY_AHEAD) : 0;
        if (is_usual && a_pass == WIDE_ROWS_A_PASS) {
            take_columns_of_few(r, &c, lanes, &rows, WIDE_ROWS_A_PASS, far_ahead);
        } else if (is_usual && !has_tag(r)) {
            take_columns_of_few(r, &c, lanes, &rows, NARROW_ROWS_A_PASS, far_ahead);
        } else {
            int64_t at = 0;
            for (; at + LANES <= rows.lanes; at += LANES) take_column(r, &c, lanes, &rows, at, ahead, false);
            if (at < rows.lanes) take_column(r, &c, lanes, &rows, at, ahead, true);
        }
        rows.src += rows.count * rows.pitch;
        rows.tap += rows.count * rows.taps_a_row;
    }
}

BO_UNUSED static void flush_lanes(const bo_tally_lanes *lanes, bool is_last)
{
    for (int64_t at = 0; at < lanes->count; at += LANES) {
        total *const sum = (total *)(lanes->totals + at);
        vec block = load_reals((real *)lanes->values + at);
        if (is_last) block = finish_sum(sum, block);
        else flush_sum(sum, &block);
        store_reals((real *)lanes->values + at, block);
    }
}

BO_INLINE void merge_lanes(const reducer *r, const bo_tally_lanes lanes, const bo_tally_lanes other)
{
    for (int64_t at = 0; at < lanes.count; at += LANES)
        write_lanes(r, lanes, at, merge(r, read_lanes(r, lanes, at), read_lanes(r, other, at)));
}

BO_INLINE void store_tally(const reducer *r, const bo_pass *pass, const bo_tally_lanes lanes, int64_t to,
                           double divisor, double inputs)
{
    const constants c = constants_of(pass->plan);
    const destination d = destination_of(pass);
    const result_context result = {.divisor = splat(as_lane(divisor)), .inputs = splat(as_lane(inputs))};
    for (int64_t at = 0; at < lanes.count; at += LANES)
        store_result(r, &c, &d, to + at, read_lanes(r, lanes, at), &result, bo_min(LANES, lanes.count - at));
}

// clang-format off
#define DEFINE_TALLY(name) \
    static void name##_clear(const bo_tally_lanes *lanes, int64_t tap) { clear_lanes(&name, *lanes, tap); } \
    static void name##_take(const bo_plan *plan, const bo_tally_lanes *lanes, const bo_rows *rows) \
    { \
        take_all(&name, plan, *lanes, *rows); \
    } \
    static void name##_merge(const bo_tally_lanes *lanes, const bo_tally_lanes *other) \
    { \
        merge_lanes(&name, *lanes, *other); \
    } \
    static void name##_store(const bo_pass *pass, const bo_tally_lanes *lanes, int64_t at, double divisor, \
                             double inputs) \
    { \
        store_tally(&name, pass, *lanes, at, divisor, inputs); \
    } \
    static const bo_tally_kernels name##_tally = {name##_clear, name##_take, IS_FLOAT ? flush_lanes : NULL, \
                                                  name##_merge, name##_store};
// clang-format on

#endif
