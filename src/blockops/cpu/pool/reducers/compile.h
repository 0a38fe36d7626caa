/* Compiles the kernels for a reducer `name`, and lists them in `name##_kernels`. */
#ifndef BO_POOL_REDUCERS_COMPILE_H
#define BO_POOL_REDUCERS_COMPILE_H

#include "pool/broadcast/kernel.h"
#include "pool/fold/kernel.h"
#include "pool/march/kernel.h"
#include "pool/reduce/kernel.h"
#include "pool/separable/scan.h"

/* Loops of the march, as the fields of a bo_march_form: whether it is backward, its fetch, its taps along the
   width, its kernel and stride along the height, and a bit for each tap that a window may lack.
   The usual ones are for one size of window each, and
   are given only to the reducers that models spend their time in. */
// clang-format off
#define NO_LOOPS(X, name)
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64) || defined(BO_DTYPE_int32) || defined(BO_DTYPE_int64)
#define TRANSPOSING_LOOPS(X, name) X(name, false, TRANSPOSED, 0, 0, 0, 255)
#else
#define TRANSPOSING_LOOPS(X, name)
#endif
#if HAS_MASKED_STORES
#define PERMUTING_LOOPS(X, name) X(name, false, PERMUTED, 0, 0, 0, 255)
#define USUAL_PERMUTING_LOOPS(X, name) \
    X(name, false, PERMUTED, 2, 1, 1, 0) X(name, false, PERMUTED, 3, 1, 1, 0) X(name, false, PERMUTED, 2, 2, 2, 0) \
    X(name, false, PERMUTED, 3, 3, 2, 7) X(name, false, PERMUTED, 3, 3, 3, 0)
#else
#define PERMUTING_LOOPS(X, name)
#define USUAL_PERMUTING_LOOPS(X, name)
#endif
#define ANY_HEIGHT_LOOPS(X, name) \
    X(name, false, UNZIPPED, 2, 0, 0, 0) X(name, false, UNZIPPED, 3, 0, 0, 7) X(name, false, SHIFTED, 3, 0, 0, 7)
#define FIXED_HEIGHT_LOOPS(X, name) \
    X(name, false, UNZIPPED, 2, 1, 1, 0) X(name, false, UNZIPPED, 2, 2, 2, 0) X(name, false, UNZIPPED, 3, 3, 2, 5) \
    X(name, false, SHIFTED, 2, 2, 1, 3) X(name, false, SHIFTED, 3, 3, 1, 5)
#define FORWARD_LOOPS(X, name) ANY_HEIGHT_LOOPS(X, name) PERMUTING_LOOPS(X, name) TRANSPOSING_LOOPS(X, name)
#define USUAL_FORWARD_LOOPS(X, name) FIXED_HEIGHT_LOOPS(X, name) USUAL_PERMUTING_LOOPS(X, name) FORWARD_LOOPS(X, name)
#define HALVING_LOOPS(X, name) X(name, false, UNZIPPED, 2, 2, 2, 0) FORWARD_LOOPS(X, name)
#define WIDENED_LOOPS(X, name) USUAL_PERMUTING_LOOPS(X, name) PERMUTING_LOOPS(X, name)
#define NARROW_LOOPS(X, name) FIXED_HEIGHT_LOOPS(X, name) ANY_HEIGHT_LOOPS(X, name)
#define BACKWARD_LOOPS(X, name) X(name, true, SHUFFLED, 0, 0, 0, 255) X(name, true, SHIFTED, 3, 0, 0, 7)
#define USUAL_BACKWARD_LOOPS(X, name) \
    X(name, true, SHUFFLED, 2, 3, 2, 3) X(name, true, SHUFFLED, 2, 0, 0, 3) X(name, true, SHIFTED, 3, 3, 1, 7) \
    BACKWARD_LOOPS(X, name)

#define DEFINE_LOOP(name, is_backward, fetch, taps, rows, stride, masked) \
    static bool name##_##fetch##taps##rows##stride(const bo_march_job *job) \
    { \
        return march(&name, (bo_march_form){is_backward, BO_##fetch, taps, rows, stride, masked}, job); \
    }
#define LIST_LOOP(name, is_backward, fetch, taps, rows, stride, masked) \
    {name##_##fetch##taps##rows##stride, {is_backward, BO_##fetch, taps, rows, stride, masked}},

#define COMPILE_FOLD(name, LOOPS) \
    LOOPS(DEFINE_LOOP, name) \
    static const bo_march_loop name##_loops[] = {LOOPS(LIST_LOOP, name){0}}; \
    BO_NOINLINE bool name##_carefully(const fold_place *at, int64_t src_end, int64_t dst_end) \
    { \
        return fold_carefully(&name, *at, src_end, dst_end); \
    } \
    static bool name##_fold(const bo_tile *tile, const bo_schedule *schedule) \
    { \
        return fold(&name, name##_carefully, tile, schedule); \
    }
#define COMPILE_ADJACENT_FOLD(name) \
    static bool name##_adjacent(const bo_tile *tile, const bo_schedule *schedule) { return fold_adjacent(&name, tile, schedule); }
#define COMPILE_ADJACENT(name) \
    COMPILE_ADJACENT_FOLD(name) \
    static bool name##_scan_adjacent(const bo_tile *tile, void *suffixes) { return scan_adjacent(&name, tile, suffixes); }
#define LIST_ADJACENT(name) .fold_adjacent = name##_adjacent, .scan_adjacent = name##_scan_adjacent
#define COMPILE_SCAN(name) \
    static bool name##_scan(const bo_tile *tile, void *suffixes) { return scan(&name, tile, suffixes); }
#define LIST_KERNELS(name, ...) \
    static const bo_reducer name##_kernels = {&name.traits, VECTOR_BYTES / name##_LANE_BYTES, HAS_PERMUTE, .fold = name##_fold, \
                                              .march_loops = name##_loops, __VA_ARGS__};

/* A separable reducer of forward, with every method. Further arguments set fields of its bo_reducer. */
#define COMPILE_IN_LANES(name, lane_bytes, LOOPS, ...) \
    enum { name##_LANE_BYTES = lane_bytes }; \
    COMPILE_FOLD(name, LOOPS) COMPILE_SCAN(name) \
    static void name##_clear(char *states, int64_t word, int64_t lanes, int64_t label) { clear(&name, states, word, lanes, label); } \
    static bool name##_accumulate(const bo_rows *rows) { return accumulate(&name, rows); } \
    static bool name##_segments(const bo_segments *job) { return lane_bytes == REAL_BYTES && reduce_segments(&name, job); } \
    LIST_KERNELS(name, .scan = name##_scan, .clear = name##_clear, .accumulate = name##_accumulate, \
                 .reduce_segments = name##_segments, __VA_ARGS__)
#define COMPILE_FORWARD(name, LOOPS, ...) COMPILE_IN_LANES(name, REAL_BYTES, LOOPS, __VA_ARGS__)

#define COMPILE_BACKWARD(name, LOOPS, ...) \
    enum { name##_LANE_BYTES = REAL_BYTES }; \
    COMPILE_FOLD(name, LOOPS) \
    static void name##_broadcast(const bo_broadcasting *job) { broadcast(&name, job); } \
    LIST_KERNELS(name, .broadcast = name##_broadcast, __VA_ARGS__)
#define COMPILE_WEIGHTED(name, LOOPS, ...) \
    enum { name##_LANE_BYTES = REAL_BYTES }; \
    COMPILE_FOLD(name, LOOPS) COMPILE_SCAN(name) LIST_KERNELS(name, .scan = name##_scan, __VA_ARGS__)
// clang-format on

/* The 16-bit floats skip NaN and other gaps by way of float32. */
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64)
#define SKIPS_NAN 1
#else
#define SKIPS_NAN 0
#endif

#endif
