/* The direct method's kernel for one reducer, and the lists of fixed loops that it may be given. */
#ifndef BO_POOL_DIRECT_KERNEL_H
#define BO_POOL_DIRECT_KERNEL_H

#include "pool/direct/fixed_sweep.h"

/* Each loop is (fetch, depths, rows, taps). They are most of the time that a build takes, so float32
   has nearly all of those for one size of window. */
// clang-format off
#if HAS_PERMUTE
#define IF_PERMUTE(loops) loops
#else
#define IF_PERMUTE(loops)
#endif
#define SQUARE_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 1, 2, 2) X(__VA_ARGS__, ADJACENT, 1, 3, 3) X(__VA_ARGS__, ADJACENT, 1, 1, 4) \
    IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 2, 2) X(__VA_ARGS__, SHUFFLED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 1, 3))
/* Rows without depths stand for a loop that has planes first. It needs stores that are masked. */
#if VECTOR_BYTES == 64
#define PLANE_LOOPS(X, ...) \
    X(__VA_ARGS__, SHUFFLED, 0, 2, 2) X(__VA_ARGS__, SHUFFLED, 0, 3, 3) \
    X(__VA_ARGS__, PERMUTED, 0, 2, 2) X(__VA_ARGS__, PERMUTED, 0, 3, 3)
#define ONE_TAP_PLANE_LOOPS(X, ...) X(__VA_ARGS__, SHUFFLED, 0, 1, 1)
#else
#define PLANE_LOOPS(...)
#define ONE_TAP_PLANE_LOOPS(...)
#endif
#define TILE_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 2, 2, 2) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 2, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 1, 4))
#define PAIR_LOOPS(X, ...) X(__VA_ARGS__, ADJACENT, 1, 2, 2) IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 1, 2, 2))
#define COVER_LOOPS(X, ...) X(__VA_ARGS__, ADJACENT, 1, 2, 2) IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 2, 2))
#define ONE_TAP_LOOPS(X, ...) X(__VA_ARGS__, ADJACENT, 1, 1, 1) IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 1, 1))
#define NARROW_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 3) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 2) X(__VA_ARGS__, PERMUTED, 0, 0, 3))
#define WIDE_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 5) X(__VA_ARGS__, ADJACENT, 0, 0, 7) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 4) X(__VA_ARGS__, PERMUTED, 0, 0, 5) \
               X(__VA_ARGS__, PERMUTED, 0, 0, 7))

#if defined(BO_DTYPE_float32)
#define IF_FLOAT32(loops) loops
#define UNLESS_FLOAT32(loops)
#else
#define IF_FLOAT32(loops)
#define UNLESS_FLOAT32(loops) loops
#endif
#define MAX_LOOPS(...) \
    IF_FLOAT32(PLANE_LOOPS(__VA_ARGS__)) \
    IF_FLOAT32(SQUARE_LOOPS(__VA_ARGS__) TILE_LOOPS(__VA_ARGS__)) \
    NARROW_LOOPS(__VA_ARGS__) IF_FLOAT32(WIDE_LOOPS(__VA_ARGS__))
#if IS_FLOAT
#define ARGMAX_LOOPS MAX_LOOPS
#else
#define ARGMAX_LOOPS(...)
#endif
#define MEAN_LOOPS(...) \
    IF_FLOAT32(ONE_TAP_PLANE_LOOPS(__VA_ARGS__)) ONE_TAP_LOOPS(__VA_ARGS__) \
    UNLESS_FLOAT32(COVER_LOOPS(__VA_ARGS__)) MAX_LOOPS(__VA_ARGS__)
#define BACKWARD_LOOPS(...) \
    IF_FLOAT32(ONE_TAP_PLANE_LOOPS(__VA_ARGS__) PLANE_LOOPS(__VA_ARGS__)) \
    ONE_TAP_LOOPS(__VA_ARGS__) IF_FLOAT32(SQUARE_LOOPS(__VA_ARGS__)) \
    UNLESS_FLOAT32(COVER_LOOPS(__VA_ARGS__)) NARROW_LOOPS(__VA_ARGS__)
#define MIN_LOOPS(...) IF_FLOAT32(NARROW_LOOPS(__VA_ARGS__))
#define SKIPPING_LOOPS(...) IF_FLOAT32(PAIR_LOOPS(__VA_ARGS__)) NARROW_LOOPS(__VA_ARGS__)
#define RARE_FORWARD_LOOPS(...) IF_FLOAT32(NARROW_LOOPS(__VA_ARGS__) WIDE_LOOPS(__VA_ARGS__))
#define RARE_BACKWARD_LOOPS(...) \
    IF_FLOAT32(ONE_TAP_LOOPS(__VA_ARGS__) COVER_LOOPS(__VA_ARGS__) NARROW_LOOPS(__VA_ARGS__))

#define DEPTHS(depths, rows) (depths ? depths : rows > 0)
#define HAS_PLANES_FIRST(depths, rows) (depths == 0 && rows > 0)
#define DEFINE_LOOP(name, quick, way, depth_count, row_count, tap_count) \
    static void quick##_##way##_##depth_count##row_count##tap_count(const bo_sweep *sweep) \
    { \
        (HAS_PLANES_FIRST(depth_count, row_count) ? sweep_planes_first : sweep_fixed)( \
            sweep, \
            (variant){&quick, false, BO_##way, 1, DEPTHS(depth_count, row_count), row_count, tap_count}, \
            name##_row); \
    }
#define LIST_LOOP(name, quick, way, depth_count, row_count, tap_count) \
    {quick##_##way##_##depth_count##row_count##tap_count, BO_##way, DEPTHS(depth_count, row_count), \
     row_count, tap_count, HAS_PLANES_FIRST(depth_count, row_count)},

#define DEFINE_ROW(row_name, name, is_needed, is_long) \
    BO_NOINLINE void row_name(const bo_sweep *sweep, const bo_item *row, const bo_item *columns, \
                              const bo_item *columns_end, int64_t src, int64_t dst, int64_t limit) \
    { \
        if (is_needed) sweep_any_row(sweep, &name, is_long, name##_wide, row, columns, columns_end, \
                                     src, dst, limit); \
    }

#define DEFINE_ROWS(name) \
    BO_NOINLINE void name##_wide(windows w, outputs out, const bo_strip *strip, int64_t at, int64_t to, \
                                 int64_t channels) \
    { \
        if (takes_wide_sums(&name)) pool_wide_sums(&w, &out, &name, strip, at, to, channels); \
    } \
    DEFINE_ROW(name##_row, name, true, always_sums_in_blocks(&name)) \
    DEFINE_ROW(name##_long_row, name, takes_wide_sums(&name), true)

/* Defines name##_direct, on the rows of reducer `general`. The fixed loops run `quick`, in plans that
   `suits_quick`, if given, allows. */
#define DEFINE_SWEEPER(name, general, quick, LOOPS, suits_quick) \
    LOOPS(DEFINE_LOOP, general, quick) \
    static void name##_direct(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    { \
        static const bo_fixed_loop loops[] = {LOOPS(LIST_LOOP, general, quick){0}}; \
        const bo_sweeper sweeper = sweeper_for(pass->plan, &general, general##_row, general##_long_row, loops, \
                                               sizeof loops / sizeof *loops - 1, suits_quick); \
        bo_walk_tiles(pass, sweeper, begin, end, scratch); \
        if (pass->stores_uncached) finish_uncached_stores(); \
    }
#define DEFINE_DIRECT(name, ...) DEFINE_ROWS(name) DEFINE_SWEEPER(name, name, __VA_ARGS__)
// clang-format on

/* Inlining leaves out a `long_row` that the reducer has no use for. */
BO_INLINE bo_sweeper sweeper_for(const bo_plan *plan, const reducer *r, bo_any_row any_row,
                                 bo_any_row long_row, const bo_fixed_loop *loops, int loop_count,
                                 bool (*suits_quick)(const bo_plan *))
{
    if (takes_wide_sums(r) && plan->rows_per_sum) return (bo_sweeper){long_row, NULL, 0, LANES, HAS_PERMUTE};
    const bool has_loops =
        !(always_sums_in_blocks(r) && plan->rows_per_sum) && (!suits_quick || suits_quick(plan));
    return (bo_sweeper){any_row, loops, has_loops ? loop_count : 0, LANES, HAS_PERMUTE};
}

#endif
