/* Which loops of the direct method are compiled, and which serve each operation. */
#ifndef BO_POOL_SWEEPERS_H
#define BO_POOL_SWEEPERS_H

#include "fixed_sweep.h"

/* Each loop is (fetch, depths, rows, taps). Every one adds to the time that a build takes. */
// clang-format off
#if HAS_PERMUTE
#define IF_PERMUTE(loops) loops
#else
#define IF_PERMUTE(loops)
#endif
#define COMMON_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 1, 2, 2) X(__VA_ARGS__, ADJACENT, 1, 3, 3) X(__VA_ARGS__, ADJACENT, 1, 1, 4) \
    IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 2, 2) X(__VA_ARGS__, SHUFFLED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 3, 3) \
               X(__VA_ARGS__, PERMUTED, 1, 1, 3))
#define FORWARD_ONLY(X, ...) \
    X(__VA_ARGS__, ADJACENT, 2, 2, 2) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 2, 2, 2) X(__VA_ARGS__, PERMUTED, 1, 1, 4))
#define WIDE_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 5) X(__VA_ARGS__, ADJACENT, 0, 0, 7) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 4) X(__VA_ARGS__, PERMUTED, 0, 0, 5) \
               X(__VA_ARGS__, PERMUTED, 0, 0, 7))
#define BACKWARD_ONLY(X, ...) X(__VA_ARGS__, ADJACENT, 1, 1, 1) IF_PERMUTE(X(__VA_ARGS__, SHUFFLED, 1, 1, 1))
#define LAST_LOOPS(X, ...) \
    X(__VA_ARGS__, ADJACENT, 0, 0, 3) \
    IF_PERMUTE(X(__VA_ARGS__, PERMUTED, 0, 0, 2) X(__VA_ARGS__, PERMUTED, 0, 0, 3))

#define FORWARD_LOOPS(...) \
    COMMON_LOOPS(__VA_ARGS__) FORWARD_ONLY(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__) WIDE_LOOPS(__VA_ARGS__)
#define BACKWARD_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) COMMON_LOOPS(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__)
#define FEW_FORWARD_LOOPS(...) LAST_LOOPS(__VA_ARGS__) WIDE_LOOPS(__VA_ARGS__)
#define FEW_BACKWARD_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) LAST_LOOPS(__VA_ARGS__)
#define ALL_LOOPS(...) BACKWARD_ONLY(__VA_ARGS__) FORWARD_LOOPS(__VA_ARGS__)

#define DEFINE_LOOP(name, kind, fetch, depths, rows, taps) \
    static void name##_##fetch##_##depths##rows##taps(const bo_sweep *sweep) \
    { \
        sweep_fixed(sweep, (variant){kind, false, BO_##fetch, 1, depths, rows, taps}, name##_row); \
    }
#define LIST_LOOP(name, kind, fetch, depths, rows, taps) \
    {name##_##fetch##_##depths##rows##taps, BO_##fetch, depths, rows, taps},
#define DEFINE_LOOPS(LOOPS, name, kind) \
    LOOPS(DEFINE_LOOP, name, kind) \
    static const bo_fixed_loop name##_loops[] = {LOOPS(LIST_LOOP, name, kind){0}};

DEFINE_LOOPS(FORWARD_LOOPS, max, MAX)
#if !IS_FLOAT
DEFINE_LOOPS(FEW_FORWARD_LOOPS, argmax, ARGMAX)
#else
DEFINE_LOOPS(FORWARD_LOOPS, argmax, ARGMAX)
DEFINE_LOOPS(ALL_LOOPS, sum, SUM)
DEFINE_LOOPS(BACKWARD_LOOPS, routed, ROUTED_SUM)
DEFINE_LOOPS(FEW_BACKWARD_LOOPS, weighted, WEIGHTED_SUM)
DEFINE_LOOPS(FEW_FORWARD_LOOPS, lp, POWER_SUM)
DEFINE_LOOPS(FEW_BACKWARD_LOOPS, lp_grad, LP_GRAD_SUM)
#endif
// clang-format on

BO_INLINE bo_sweeper sweeper(bo_any_row any_row, const bo_fixed_loop *loops)
{
    return (bo_sweeper){any_row, loops, LANES, HAS_PERMUTE};
}

static bo_sweeper sweeper_for(const bo_pool *job)
{
#if IS_FLOAT
    if (job->op == BO_AVERAGE_GRAD && job->divisor == 0) return sweeper(weighted_row, weighted_loops);
    if (job->op == BO_AVERAGE || job->op == BO_AVERAGE_GRAD)
        return job->rows_per_sum ? sweeper(long_sum_row, NULL) : sweeper(sum_row, sum_loops);
    if (job->op == BO_MAX_GRAD) return sweeper(routed_row, routed_loops);
    if (job->op == BO_LP) return sweeper(lp_row, job->power == 2 && !job->rows_per_sum ? lp_loops : NULL);
    if (job->op == BO_LP_GRAD) return sweeper(lp_grad_row, job->power == 2 ? lp_grad_loops : NULL);
#endif
    return job->op == BO_MAX ? sweeper(max_row, max_loops) : sweeper(argmax_row, argmax_loops);
}

#endif
