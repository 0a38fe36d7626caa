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
#include "pool/flat/kernel.h"
#define IF_FLOAT(...) __VA_ARGS__
#else
#define IF_FLOAT(...)
#endif

// clang-format off
#define DEFINE_KERNELS(name, loops, ...) \
    static const bo_reducer_kernels name##_kernels = { \
        &name.traits, {[BO_CHANNELS] = bo_walk_channels, __VA_ARGS__}, NULL, loops, LANES, HAS_PERMUTE};

/* Every forward method of `general`, with the direct kernel of `name`. `lines` and `loops` may be NULL. */
#define LIST_FORWARD(name, general, lines, loops) \
    static const bo_reducer_kernels name##_kernels = {&general.traits, { \
        [BO_DIRECT] = name##_direct, [BO_LONG_WINDOW] = general##_long_window, \
        [BO_CHANNELS] = bo_walk_channels, [BO_ROWS] = bo_scan_rows, IF_FLOAT([BO_FLAT] = general##_flat,) \
        [BO_SEPARABLE] = general##_separable, [BO_TALLY] = bo_tally_windows, [BO_LINES] = lines, \
    }, &general##_tally, loops, LANES, HAS_PERMUTE};
#define DEFINE_METHODS(name, ...) \
    DEFINE_DIRECT(name, __VA_ARGS__) DEFINE_LONG_WINDOW(name) DEFINE_SEPARABLE(name) DEFINE_TALLY(name) \
    IF_FLOAT(DEFINE_FLAT(name))

/* A reducer that every forward method takes. Its fixed loops run `quick`. */
#define DEFINE_FORWARD(name, quick, LOOPS, loops) \
    DEFINE_METHODS(name, quick, LOOPS, NULL) LIST_FORWARD(name, name, NULL, loops)
/* The same as `general`, with other fixed loops. */
#define DEFINE_VARIANT(name, general, quick, LOOPS) \
    DEFINE_SWEEPER(name, general, quick, LOOPS, NULL) LIST_FORWARD(name, general, NULL, &CHANNELS.name)

#if IS_FLOAT
#include "pool/expand/kernel.h"
#include "pool/reducers/lp.h"
#include "pool/scatter/kernel.h"

DEFINE_FORWARD(max, quick_max, MAX_LOOPS, &CHANNELS.max)
DEFINE_FORWARD(argmax, quick_argmax, ARGMAX_LOOPS, &CHANNELS.argmax)
DEFINE_VARIANT(min, max, quick_ordered, MIN_LOOPS)
DEFINE_VARIANT(argmin, argmax, quick_argordered, MIN_LOOPS)
DEFINE_FORWARD(mean, mean, MEAN_LOOPS, &CHANNELS.mean)

/* The 16-bit types are staged as float32 instead. */
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64)
DEFINE_FORWARD(nanmax, nanmax, SKIPPING_LOOPS, &CHANNELS.nanmax)
DEFINE_FORWARD(nanargmax, nanargmax, MIN_LOOPS, NULL)
DEFINE_FORWARD(nanmean, nanmean, SKIPPING_LOOPS, &CHANNELS.nanmean)
#define SKIPPING_EXTREMA .skipping_value = &nanmax_kernels, .skipping_argmax = &nanargmax_kernels,
#define SKIPPING_MEAN .skipping_value = &nanmean_kernels,
#else
#define SKIPPING_EXTREMA
#define SKIPPING_MEAN
#endif

DEFINE_EXPAND(mean)
static const bo_reducer_kernels mean_gradient_kernels = {
    &mean.traits,
    {[BO_CHANNELS] = bo_walk_channels, [BO_DIRECT] = mean_direct, [BO_SEPARABLE] = mean_separable,
     [BO_EXPAND] = mean_expand, [BO_FLAT] = mean_flat},
    NULL, &CHANNELS.mean, LANES, HAS_PERMUTE};

/* The separable method divides each gradient as it comes in, so it needs no weights. */
DEFINE_DIRECT(weighted, weighted, RARE_BACKWARD_LOOPS, NULL)
DEFINE_KERNELS(weighted, &CHANNELS.weighted, [BO_DIRECT] = weighted_direct, [BO_SEPARABLE] = mean_separable)

DEFINE_DIRECT(routed, routed, BACKWARD_LOOPS, NULL)
DEFINE_EXPAND(routed)
DEFINE_FLAT(routed)
DEFINE_KERNELS(routed, &CHANNELS.routed, [BO_DIRECT] = routed_direct, [BO_SCATTER] = scatter,
               [BO_EXPAND] = routed_expand, [BO_FLAT] = routed_flat)

DEFINE_DIRECT(lp, quick_lp, RARE_FORWARD_LOOPS, is_euclidean)
DEFINE_LONG_WINDOW(lp)
DEFINE_KERNELS(lp, NULL, [BO_DIRECT] = lp_direct, [BO_LONG_WINDOW] = lp_long_window)

DEFINE_DIRECT(lp_gradient, quick_lp_gradient, RARE_BACKWARD_LOOPS, is_euclidean)
DEFINE_KERNELS(lp_gradient, NULL, [BO_DIRECT] = lp_gradient_direct)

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

DEFINE_METHODS(max, quick_ordered, MAX_LOOPS, NULL)
DEFINE_FORWARD(argmax, quick_argordered, ARGMAX_LOOPS, NULL)

#if defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
#include "pool/lines/kernel.h"
DEFINE_LINES(narrow_max)
DEFINE_LINES(narrow_sum)
DEFINE_METHODS(integer_sum, quick_integer_sum, NARROW_LOOPS, fits_one_word)
LIST_FORWARD(max, max, narrow_max_lines, NULL)
LIST_FORWARD(integer_sum, integer_sum, narrow_sum_lines, NULL)
#else
DEFINE_FORWARD(integer_sum, integer_sum, PAIR_LOOPS, NULL)
LIST_FORWARD(max, max, NULL, NULL)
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
