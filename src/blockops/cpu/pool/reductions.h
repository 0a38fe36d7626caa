/* The reductions that this dtype has reducers for. */
#ifndef BO_POOL_REDUCTIONS_H
#define BO_POOL_REDUCTIONS_H

#include "pool/reducers/extremum.h"
#if IS_FLOAT
#include "pool/reducers/lp.h"
#endif

#if IS_FLOAT && !SKIPS_NAN
#define choose_valid_extremum choose_extremum
#define choose_valid_mean choose_mean
#elif IS_FLOAT
#include "pool/reducers/valid_extremum.h"
#include "pool/reducers/valid_sum.h"
#else
#include "pool/reducers/valid_extremum.h"
#include "pool/reducers/valid_integer_sum.h"
#endif

#if SKIPS_NAN || IS_64_BIT
#include "pool/reducers/variance.h"
#elif defined(BO_DTYPE_int8) || defined(BO_DTYPE_int16)
#include "pool/reducers/narrow_variance.h"
#else
#define choose_variance NULL
#endif

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {choose_valid_extremum, .has_argmax = true},
    [BO_MIN] = {choose_valid_extremum, .has_argmax = true, .reverses_order = true},
    [BO_MEAN] = {.choose = choose_valid_mean},
    [BO_SUM] = {.choose = choose_valid_mean},
#if IS_FLOAT
    [BO_LP] = {choose_norm, .gradient_reads_input = true},
#endif
    [BO_VAR] = {.choose = choose_variance},
    [BO_STD] = {.choose = choose_variance},
    [BO_COUNT] = {.choose = choose_valid_extremum},
    [BO_FIRST] = {.has_argmax = true},
    [BO_LAST] = {.has_argmax = true},
};

#endif
