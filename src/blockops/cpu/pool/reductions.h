/* Which reducers make each reduction, and which methods and fixed loops are compiled for each. */
#ifndef BO_POOL_REDUCTIONS_H
#define BO_POOL_REDUCTIONS_H

#include "pool/channels/kernels.h"
#include "pool/direct/kernel.h"
#include "pool/long_window/kernel.h"
#include "pool/reducers/extremum.h"
#include "pool/separable/kernel.h"
#include "pool/tally/kernel.h"

#if IS_FLOAT
#include "pool/columns/kernel.h"
#include "pool/flat/kernel.h"
#include "pool/halves/kernel.h"
#define IF_FLOAT(...) __VA_ARGS__
#else
#define IF_FLOAT(...)
#endif

// clang-format off
#define DEFINE_KERNELS(name, loops, ...) \
    static const bo_reducer_kernels name##_kernels = { \
        &name.traits, {[BO_CHANNELS] = bo_walk_channels, __VA_ARGS__}, NULL, loops, LANES, HAS_PERMUTE};

/* Every forward method of `general`, with the direct kernel of `name`. `loops` may be NULL, and
   the last argument adds methods. */
#define LIST_FORWARD(name, general, loops, ...) \
    static const bo_reducer_kernels name##_kernels = {&general.traits, { \
        [BO_DIRECT] = name##_direct, [BO_LONG_WINDOW] = general##_long_window, \
        [BO_CHANNELS] = bo_walk_channels, [BO_ROWS] = bo_scan_rows, IF_FLOAT([BO_FLAT] = general##_flat,) \
        [BO_SEPARABLE] = general##_separable, [BO_TALLY] = bo_tally_windows, __VA_ARGS__ \
    }, &general##_tally, loops, LANES, HAS_PERMUTE};
#define DEFINE_METHODS(name, quick, batched, ...) \
    DEFINE_DIRECT(name, quick, __VA_ARGS__) DEFINE_LONG_WINDOW(name, batched) DEFINE_SEPARABLE(name) DEFINE_TALLY(name) \
    IF_FLOAT(DEFINE_FLAT(name, quick))

/* A reducer that every forward method takes. Its fixed loops run `quick`, and its batches of long
   windows `batched`, which also serves its variants. */
#define DEFINE_FORWARD(name, quick, batched, LOOPS, loops, ...) \
    DEFINE_METHODS(name, quick, batched, LOOPS, NULL) LIST_FORWARD(name, name, loops, __VA_ARGS__)
/* The same as `general`, with other fixed loops. */
#define DEFINE_VARIANT(name, general, quick, LOOPS, ...) \
    DEFINE_SWEEPER(name, general, quick, LOOPS, NULL) \
    LIST_FORWARD(name, general, &CHANNELS.name, __VA_ARGS__)

#if IS_FLOAT
#include "pool/reducers/lp.h"
#include "pool/scatter/kernel.h"
#include "pool/tiled/kernel.h"

DEFINE_HALVES(max_halves, halve_row, max, quick_max, FORWARD_HALVINGS)
DEFINE_HALVES(argmax_halves, halve_row, argmax, quick_argmax, FORWARD_HALVINGS)
DEFINE_HALVES(mean_halves, halve_row, mean, mean, FORWARD_HALVINGS)
DEFINE_HALVES(mean_doubles, double_row, mean, mean, BACKWARD_HALVINGS)
DEFINE_HALVES(routed_doubles, double_row, routed, routed, BACKWARD_HALVINGS)
DEFINE_COLUMNS(max)
DEFINE_COLUMNS(mean)

DEFINE_FORWARD(max, quick_max, quick_ordered, MAX_LOOPS, &CHANNELS.max, [BO_HALVES] = max_halves,
               [BO_TILED] = max_tiled, [BO_COLUMNS] = max_columns)
DEFINE_FORWARD(argmax, quick_argmax, quick_argordered, ARGMAX_LOOPS, &CHANNELS.argmax, [BO_HALVES] = argmax_halves,
               [BO_TILED] = max_tiled)
DEFINE_VARIANT(min, max, quick_ordered, MIN_LOOPS, [BO_COLUMNS] = max_columns)
DEFINE_VARIANT(argmin, argmax, quick_argordered, MIN_LOOPS, )
DEFINE_FORWARD(mean, mean, mean, MEAN_LOOPS, &CHANNELS.mean, [BO_HALVES] = mean_halves,
               [BO_TILED] = mean_tiled, [BO_COLUMNS] = mean_columns)

/* The 16-bit types are staged as float32 instead. */
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64)
DEFINE_FORWARD(nanmax, nanmax, nanmax, SKIPPING_LOOPS, &CHANNELS.nanmax, )
DEFINE_FORWARD(nanargmax, nanargmax, nanargmax, MIN_LOOPS, NULL, )
DEFINE_FORWARD(nanmean, nanmean, nanmean, SKIPPING_LOOPS, &CHANNELS.nanmean, )
#define SKIPPING_EXTREMA .skipping_value = &nanmax_kernels, .skipping_argmax = &nanargmax_kernels,
#define SKIPPING_MEAN .skipping_value = &nanmean_kernels,
#else
#define SKIPPING_EXTREMA
#define SKIPPING_MEAN
#endif

static const bo_reducer_kernels mean_gradient_kernels = {
    &mean.traits,
    {[BO_CHANNELS] = bo_walk_channels, [BO_DIRECT] = mean_direct, [BO_SEPARABLE] = mean_separable,
     [BO_TILED] = mean_tiled, [BO_FLAT] = mean_flat, [BO_HALVES] = mean_doubles},
    NULL, &CHANNELS.mean, LANES, HAS_PERMUTE};

/* The separable method divides each gradient as it comes in, so it needs no weights. */
DEFINE_DIRECT(weighted, weighted, RARE_BACKWARD_LOOPS, NULL)
DEFINE_KERNELS(weighted, &CHANNELS.weighted, [BO_DIRECT] = weighted_direct, [BO_SEPARABLE] = mean_separable)

DEFINE_DIRECT(routed, routed, BACKWARD_LOOPS, NULL)
DEFINE_FLAT(routed, routed)
DEFINE_KERNELS(routed, &CHANNELS.routed, [BO_DIRECT] = routed_direct, [BO_SCATTER] = scatter,
               [BO_TILED] = max_tiled, [BO_FLAT] = routed_flat, [BO_HALVES] = routed_doubles)

DEFINE_DIRECT(lp, quick_lp, RARE_FORWARD_LOOPS, is_euclidean)
DEFINE_LONG_WINDOW(lp, lp)
DEFINE_KERNELS(lp, &CHANNELS.lp, [BO_DIRECT] = lp_direct, [BO_LONG_WINDOW] = lp_long_window)

DEFINE_DIRECT(lp_gradient, quick_lp_gradient, RARE_BACKWARD_LOOPS, is_euclidean)
DEFINE_KERNELS(lp_gradient, &CHANNELS.lp_gradient, [BO_DIRECT] = lp_gradient_direct)

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {.value = &max_kernels, .argmax = &argmax_kernels, .gradient = &routed_kernels,
                SKIPPING_EXTREMA},
    [BO_MIN] = {.value = &min_kernels, .argmax = &argmin_kernels, .gradient = &routed_kernels,
                SKIPPING_EXTREMA .reverses_order = true},
    [BO_MEAN] = {.value = &mean_kernels, .gradient = &mean_gradient_kernels, SKIPPING_MEAN
                 .weighted_gradient = &weighted_kernels},
    [BO_SUM] = {.value = &mean_kernels, .gradient = &mean_gradient_kernels, SKIPPING_MEAN},
    [BO_LP] = {.value = &lp_kernels, .gradient = &lp_gradient_kernels},
};

#else

DEFINE_METHODS(max, quick_ordered, quick_ordered, MAX_LOOPS, NULL)
DEFINE_FORWARD(argmax, quick_argordered, quick_argordered, ARGMAX_LOOPS, NULL, )

#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
#include "pool/lines/kernel.h"
DEFINE_LINES(narrow_max)
DEFINE_LINES(narrow_sum)
DEFINE_METHODS(integer_sum, quick_integer_sum, integer_sum, NARROW_LOOPS, fits_one_word)
LIST_FORWARD(max, max, NULL, [BO_LINES] = narrow_max_lines)
LIST_FORWARD(integer_sum, integer_sum, NULL, [BO_LINES] = narrow_sum_lines)
#else
DEFINE_FORWARD(integer_sum, integer_sum, integer_sum, PAIR_LOOPS, NULL, )
LIST_FORWARD(max, max, NULL, )
#endif

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {.value = &max_kernels, .argmax = &argmax_kernels},
    [BO_MIN] = {.value = &max_kernels, .argmax = &argmax_kernels, .reverses_order = true},
    [BO_MEAN] = {.value = &integer_sum_kernels},
    [BO_SUM] = {.value = &integer_sum_kernels},
};
#endif
// clang-format on

#endif
