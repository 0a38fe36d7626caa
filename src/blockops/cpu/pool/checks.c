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
    if (reduction != BO_SUM || bo_is_float(input)) return input;
    return bo_is_signed(input) || input == BO_BOOL ? BO_INT64 : BO_UINT64;
}

static bo_status check_result_dtype(const bo_pooling *pooling, const bo_tensor *x, const bo_tensor *y)
{
    const bool is_mean = pooling->reduction == BO_MEAN;
    if (pooling->gives_floats) {
        BO_REQUIRE(is_mean || pooling->reduction == BO_SUM, "dtype is for a mean or a sum");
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

bo_status bo_start_problem(bo_problem *problem, const bo_pooling *pooling, const bo_tensor *x,
                           const bo_tensor *y, const bo_tensor *argmax)
{
    const bo_reduction_kernels *kernels = bo_kernels_for(x->dtype, pooling->reduction);
    if (!kernels->choose) BO_TRY(bo_check_floats("x", x));
    BO_REQUIRE(!argmax || kernels->has_argmax, "this reduction has no argmax");
    BO_TRY(check_result_dtype(pooling, x, y));
    BO_TRY(bo_check_pooling(pooling, x->dtype == BO_FLOAT64 || y->dtype == BO_FLOAT64));
    const bool is_float = bo_is_float(x->dtype), skips_nan = pooling->skips_nan && is_float;
    bo_dtype dtype = is_float && y->dtype == BO_FLOAT64 ? BO_FLOAT64 : x->dtype;
    if (skips_nan) dtype = bo_compute_dtype(dtype);
    BO_REQUIRE(!skips_nan || kernels->can_skip_nan, "this reduction cannot skip NaN");
    /* Kernels store their own type, or an unrounded float. Staging makes any other. */
    const bool is_stored = y->dtype == dtype || (!is_float && !bo_is_float(y->dtype));
    problem->pooling = *pooling;
    problem->pooling.skips_nan = skips_nan;
    problem->dtype = dtype;
    problem->result_dtype = is_stored ? y->dtype : bo_compute_dtype(is_float ? dtype : y->dtype);
    problem->is_backward = false;
    problem->lp_part = BO_LP_NORM;
    problem->argmax_bytes = argmax ? (int)bo_itemsize(argmax->dtype) : 0;
    return BO_OK;
}
