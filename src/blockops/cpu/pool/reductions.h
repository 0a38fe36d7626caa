/* The reductions that this dtype has. */
#ifndef BO_POOL_REDUCTIONS_H
#define BO_POOL_REDUCTIONS_H

#include "pool/reducers/extremum.h"
#if IS_FLOAT
#include "pool/reducers/lp.h"
#include "pool/reducers/sum.h"
#else
#include "pool/reducers/integer_sum.h"
#endif

static const bo_reduction_kernels reductions[BO_REDUCTIONS] = {
    [BO_MAX] = {choose_extremum, .has_argmax = true, .can_skip_nan = true},
    [BO_MIN] = {choose_extremum, .has_argmax = true, .can_skip_nan = true, .reverses_order = true},
    [BO_MEAN] = {choose_mean, .can_skip_nan = true},
    [BO_SUM] = {choose_mean, .can_skip_nan = true},
#if IS_FLOAT
    [BO_LP] = {choose_norm, .gradient_reads_input = true},
#endif
};

#endif
