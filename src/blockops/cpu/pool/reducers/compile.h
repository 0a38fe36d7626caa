/* Compiles the kernels for a reducer `name`, and lists them in `name##_kernels`. */
#ifndef BO_POOL_REDUCERS_COMPILE_H
#define BO_POOL_REDUCERS_COMPILE_H

#include "pool/fold/kernel.h"
#include "pool/march/kernel.h"
#include "pool/reduce/kernel.h"
#include "pool/separable/scan.h"

/* Loops of the march, as the fields of a bo_march_form. The usual ones are for one size of window each, and
   are given only to the reducers that models spend their time in. */
// clang-format off
#define NO_LOOPS(X, name)
#define FORWARD_LOOPS(X, name) X(name, false, UNZIPPED, 2, 0, 0, 0) X(name, false, UNZIPPED, 3, 0, 0, 7) X(name, false, SHIFTED, 3, 0, 0, 7)
#define USUAL_FORWARD_LOOPS(X, name) \
    X(name, false, UNZIPPED, 2, 1, 1, 0) X(name, false, UNZIPPED, 2, 2, 2, 0) X(name, false, UNZIPPED, 3, 3, 2, 5) \
    X(name, false, SHIFTED, 3, 3, 1, 5) FORWARD_LOOPS(X, name)
#define BACKWARD_LOOPS(X, name) X(name, true, SHUFFLED, 1, 0, 0, 1) X(name, true, SHUFFLED, 0, 0, 0, 255) X(name, true, SHIFTED, 3, 0, 0, 7)
#define USUAL_BACKWARD_LOOPS(X, name) \
    X(name, true, SHUFFLED, 1, 1, 1, 1) X(name, true, SHUFFLED, 1, 2, 2, 1) X(name, true, SHUFFLED, 2, 3, 2, 3) \
    X(name, true, SHIFTED, 3, 3, 1, 7) BACKWARD_LOOPS(X, name)

#define DEFINE_LOOP(name, is_backward, fetch, taps, rows, stride, masked) \
    static bool name##_##fetch##taps##rows##stride(const bo_march_job *job) \
    { \
        return march(&name, (bo_march_form){BO_##fetch, taps, rows, stride, masked}, is_backward, job); \
    }
#define LIST_LOOP(name, is_backward, fetch, taps, rows, stride, masked) \
    {name##_##fetch##taps##rows##stride, {BO_##fetch, taps, rows, stride, masked}},

#define COMPILE_FOLD(name, LOOPS, repeats) \
    LOOPS(DEFINE_LOOP, name) \
    static const bo_march_loop name##_loops[] = {LOOPS(LIST_LOOP, name){0}}; \
    static bool name##_fold(const bo_tile *tile) { return fold(&name, repeats, tile); }
#define COMPILE_SCAN(name) \
    static bool name##_scan(const bo_tile *tile, void *suffixes) { return scan(&name, tile, suffixes); }
#define LIST_KERNELS(name, ...) \
    static const bo_reducer name##_kernels = {&name.traits, VECTOR_BYTES / name##_LANE_BYTES, .fold = name##_fold, \
                                              .march_loops = name##_loops, __VA_ARGS__};

/* A separable reducer of forward, with every method. Further arguments set fields of its bo_reducer. */
#define COMPILE_IN_LANES(name, lane_bytes, LOOPS, ...) \
    enum { name##_LANE_BYTES = lane_bytes }; \
    COMPILE_FOLD(name, LOOPS, false) COMPILE_SCAN(name) \
    static void name##_clear(char *states, int64_t word, int64_t lanes, int64_t label) { clear(&name, states, word, lanes, label); } \
    static bool name##_accumulate(const bo_rows *rows) { return accumulate(&name, rows); } \
    static bool name##_segments(const bo_segments *job) { return lane_bytes == REAL_BYTES && reduce_segments(&name, job); } \
    LIST_KERNELS(name, .scan = name##_scan, .clear = name##_clear, .accumulate = name##_accumulate, \
                 .reduce_segments = name##_segments, __VA_ARGS__)
#define COMPILE_FORWARD(name, LOOPS, ...) COMPILE_IN_LANES(name, REAL_BYTES, LOOPS, __VA_ARGS__)

#define COMPILE_SEPARABLE_BACKWARD(name, LOOPS) \
    enum { name##_LANE_BYTES = REAL_BYTES }; \
    COMPILE_FOLD(name, LOOPS, true) COMPILE_SCAN(name) LIST_KERNELS(name, .scan = name##_scan)
#define COMPILE_BACKWARD(name, LOOPS, ...) \
    enum { name##_LANE_BYTES = REAL_BYTES }; \
    COMPILE_FOLD(name, LOOPS, false) LIST_KERNELS(name, __VA_ARGS__)
// clang-format on

/* The 16-bit floats skip NaN by way of float32. */
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64)
#define SKIPS_NAN 1
#else
#define SKIPS_NAN 0
#endif

#endif
