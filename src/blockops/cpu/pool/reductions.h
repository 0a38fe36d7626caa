/* Which reducers make each reduction, and which methods and fixed loops are compiled for each. */
#ifndef BO_POOL_REDUCTIONS_H
#define BO_POOL_REDUCTIONS_H

#include "pool/direct/kernel.h"
#include "pool/long_window/kernel.h"
#include "pool/reducers/extremum.h"
#include "pool/separable/kernel.h"
#if IS_FLOAT
#include "pool/reducers/lp.h"
#include "pool/scatter/kernel.h"
#endif

// clang-format off
/* A reducer that every forward method takes. Its fixed loops run `quick`. */
#define DEFINE_FORWARD(name, quick, LOOPS) \
    DEFINE_DIRECT(name, quick, LOOPS, NULL) DEFINE_LONG_WINDOW(name) DEFINE_SEPARABLE(name) \
    DEFINE_KERNELS(name, [BO_DIRECT] = name##_direct, [BO_LONG_WINDOW] = name##_long_window, \
                   [BO_SEPARABLE] = name##_separable)
#define DEFINE_KERNELS(name, ...) static const bo_reducer_kernels name##_kernels = {&name.traits, {__VA_ARGS__}};

/* The same as `general`, with other fixed loops. */
#define DEFINE_VARIANT(name, general, quick, LOOPS) \
    DEFINE_SWEEPER(name, general, quick, LOOPS, NULL) \
    static const bo_reducer_kernels name##_kernels = {&general.traits, {[BO_DIRECT] = name##_direct, \
        [BO_LONG_WINDOW] = general##_long_window, [BO_SEPARABLE] = general##_separable}};

#if IS_FLOAT
DEFINE_FORWARD(max, quick_max, MAX_LOOPS)
DEFINE_FORWARD(argmax, quick_argmax, ARGMAX_LOOPS)
DEFINE_VARIANT(min, max, quick_ordered, MIN_LOOPS)
DEFINE_VARIANT(argmin, argmax, quick_argordered, MIN_LOOPS)

DEFINE_FORWARD(mean, mean, MEAN_LOOPS)
static const bo_reducer_kernels mean_gradient_kernels = {
    &mean.traits, {[BO_DIRECT] = mean_direct, [BO_SEPARABLE] = mean_separable}};

/* The separable method divides each gradient as it comes in, so it needs no weights. */
DEFINE_DIRECT(weighted, weighted, RARE_BACKWARD_LOOPS, NULL)
DEFINE_KERNELS(weighted, [BO_DIRECT] = weighted_direct, [BO_SEPARABLE] = mean_separable)

DEFINE_DIRECT(routed, routed, BACKWARD_LOOPS, NULL)
DEFINE_KERNELS(routed, [BO_DIRECT] = routed_direct, [BO_SCATTER] = scatter)

DEFINE_DIRECT(lp, quick_lp, RARE_FORWARD_LOOPS, is_euclidean)
DEFINE_LONG_WINDOW(lp)
DEFINE_KERNELS(lp, [BO_DIRECT] = lp_direct, [BO_LONG_WINDOW] = lp_long_window)

DEFINE_DIRECT(lp_gradient, quick_lp_gradient, RARE_BACKWARD_LOOPS, is_euclidean)
DEFINE_KERNELS(lp_gradient, [BO_DIRECT] = lp_gradient_direct)

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {.value = &max_kernels, .argmax = &argmax_kernels, .gradient = &routed_kernels},
    [BO_MIN] = {.value = &min_kernels, .argmax = &argmin_kernels, .gradient = &routed_kernels,
                .reverses_order = true},
    [BO_MEAN] = {.value = &mean_kernels, .gradient = &mean_gradient_kernels,
                 .weighted_gradient = &weighted_kernels},
    [BO_LP] = {.value = &lp_kernels, .gradient = &lp_gradient_kernels},
};
#else
DEFINE_FORWARD(max, quick_ordered, MAX_LOOPS)
DEFINE_FORWARD(argmax, quick_argordered, ARGMAX_LOOPS)

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {.value = &max_kernels, .argmax = &argmax_kernels},
    [BO_MIN] = {.value = &max_kernels, .argmax = &argmax_kernels, .reverses_order = true},
};
#endif
// clang-format on

#endif
