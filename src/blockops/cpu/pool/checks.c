#include "pool/checks.h"
#include "pool/planner.h"

#include <float.h>
#include <math.h>

bo_status bo_check_pooling(const bo_pooling *pooling, bool is_double)
{
    /* It and its inverse must be finite in the type of the arithmetic, or zeros would give NaN. */
    const double divisor = fabs(pooling->divisor);
    BO_REQUIRE(divisor == 0 || (is_double ? divisor >= DBL_MIN : FLT_MIN <= divisor && divisor <= FLT_MAX),
               "divisor_override %g is outside the range of %s", pooling->divisor,
               is_double ? "float64" : "float32");
    BO_REQUIRE(pooling->reduction != BO_LP || (1e-6 <= pooling->power && pooling->power <= 1e6),
               "p must be between 1e-6 and 1e6, got %g", pooling->power);
    BO_REQUIRE(0 <= pooling->ddof && pooling->ddof <= 0x1p60, "ddof must be between 0 and 2**60, got %g",
               pooling->ddof);
    return BO_OK;
}

bo_status bo_check_argmax(const bo_geometry *geometry, const bo_tensor *argmax)
{
    bo_dtype dtype;
    BO_TRY(bo_argmax_dtype(geometry, &dtype));
    return bo_check_tensor("the argmax", argmax, dtype, geometry->ndim, geometry->output_shape);
}

bo_dtype bo_pooled_dtype(bo_reduction reduction, bo_dtype input)
{
    if (reduction == BO_COUNT) return BO_INT64;
    if (bo_is_float(input)) return input;
    if (is_variance(reduction) || (reduction == BO_MEDIAN && input == BO_BOOL)) return BO_FLOAT64;
    if (reduction != BO_SUM) return input;
    return bo_is_signed(input) || input == BO_BOOL ? BO_INT64 : BO_UINT64;
}

static bo_status check_result_dtype(const bo_pooling *pooling, const bo_tensor *x, const bo_tensor *y)
{
    const bo_reduction reduction = pooling->reduction;
    const bool is_mean = reduction == BO_MEAN;
    if (pooling->gives_floats) {
        BO_REQUIRE(is_mean || reduction == BO_SUM || reduction == BO_MEDIAN || is_variance(reduction),
                   "dtype is for a mean, a sum, a median or a variance");
        return bo_check_floats("out", y);
    }
    if (is_mean && x->dtype == BO_BOOL)
        return bo_fail(BO_BAD_TYPE,
                       "the mean of bool needs a float type as its dtype, such as dtype='float32'");
    if (is_mean && !bo_is_float(x->dtype) && pooling->divisor != 0)
        return bo_fail(BO_BAD_TYPE, "with divisor_override, a mean of %s needs a float type as its dtype",
                       bo_dtype_name(x->dtype));
    return bo_check_tensor("out", y, bo_pooled_dtype(pooling->reduction, x->dtype), y->ndim, y->shape);
}

/* The dtype of the kernel, to which staging converts the input. */
static bo_dtype kernel_dtype(const bo_problem *problem, bo_dtype input, bo_dtype result)
{
    if (!bo_is_float(input))
        return is_variance(problem->pooling.reduction) && bo_itemsize(input) == 4 ? BO_FLOAT64 : input;
    if (result == BO_FLOAT64) return result;
    return problem->pooling.skips_nan || has_gaps(problem) ? bo_compute_dtype(input) : input;
}

/* Kernels store their own type, a wide integer, or an unrounded float. Staging makes any other. */
static bo_dtype stored_dtype(const bo_problem *problem, bo_dtype result)
{
    if (result == problem->dtype || !bo_is_float(result)) return result;
    if (bo_is_float(problem->dtype)) return bo_compute_dtype(problem->dtype);
    return is_variance(problem->pooling.reduction) ? BO_FLOAT64 : bo_compute_dtype(result);
}

static void complete_gaps(bo_pooling *pooling)
{
    bo_gaps *const gaps = &pooling->gaps;
    const bool needs_values = pooling->reduction != BO_SUM && pooling->reduction != BO_COUNT;
    if (needs_values) gaps->min_count = bo_max(gaps->min_count, (int64_t)pooling->ddof + 1);
    if (!gaps->has_nodata) *gaps = (bo_gaps){gaps->min_count, .missing = NAN};
}

bo_status bo_start_problem(bo_problem *problem, const bo_pooling *pooling, bo_masked x, bo_masked y,
                           const bo_tensor *argmax)
{
    const bo_dtype input = x.values->dtype, result = y.values->dtype;
    if (pooling->reduction == BO_LP) BO_TRY(bo_check_floats("x", x.values));
    BO_REQUIRE(!argmax || bo_kernels_for(input, pooling->reduction)->has_argmax,
               "this reduction has no argmax");
    BO_REQUIRE(!pooling->skips_nan || pooling->reduction != BO_LP, "this reduction cannot skip NaN");
    BO_TRY(check_result_dtype(pooling, x.values, y.values));
    BO_TRY(bo_check_pooling(pooling, input == BO_FLOAT64 || result == BO_FLOAT64));
    problem->pooling = *pooling;
    problem->pooling.skips_nan &= bo_is_float(input);
    complete_gaps(&problem->pooling);
    problem->has_mask = x.mask;
    problem->marks_missing = y.mask;
    problem->dtype = kernel_dtype(problem, input, result);
    problem->result_dtype = stored_dtype(problem, result);
    problem->is_backward = false;
    problem->lp_part = BO_LP_NORM;
    problem->argmax_bytes = argmax ? (int)bo_itemsize(argmax->dtype) : problem->marks_missing;
    return BO_OK;
}

void bo_widen_long_variance(bo_problem *problem)
{
    const bo_axis *axes = problem->axes;
    const int64_t size = bo_itemsize(problem->dtype);
    if (size == 4 ? axes[0].kernel + axes[1].kernel + axes[2].kernel > BO_LONGEST_PLAIN_SUM
                  : size < 4 && window_taps(axes) >> BO_COUNT_BITS(size))
        problem->dtype = problem->result_dtype = BO_FLOAT64;
}
