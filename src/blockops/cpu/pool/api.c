/* The pooling functions: each checks its tensors, poses a problem, and runs it. */
#include "pool/checks.h"
#include "pool/layout.h"
#include "pool/lp_backward.h"
#include "pool/planner.h"
#include "pool/run.h"

bo_status bo_pool(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *x,
                  const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor)
{
    bo_problem problem;
    bo_order order;
    BO_REQUIRE(pooling->reduction <= BO_LP, "this reduction is not for pooling");
    BO_TRY(bo_check_tensor("x", x, x->dtype, geometry->ndim, geometry->input_shape));
    BO_TRY(bo_check_result("out", y, y->dtype, geometry->ndim, geometry->output_shape));
    BO_TRY(bo_start_problem(&problem, pooling, (bo_masked){x, NULL}, (bo_masked){y, NULL}, argmax));
    if (argmax) BO_TRY(bo_check_argmax(geometry, argmax));
    if (bo_size(x) == 0) return BO_OK;
    bo_fit_problem(geometry, x, &order, &problem);
    return bo_run_problem(
        &problem,
        (bo_pool_call){{[BO_SRC] = x, [BO_DST] = y, [BO_ARGMAX] = argmax}, &order, .executor = executor});
}

bo_status bo_pool_backward(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *grad,
                           const bo_tensor *saved, const bo_tensor *dx, const bo_executor *executor)
{
    BO_REQUIRE(pooling->reduction <= BO_LP, "this reduction is not for pooling");
    BO_TRY(bo_check_floats("grad", grad));
    const bo_reduction_kernels *kernels = bo_kernels_for(grad->dtype, pooling->reduction);
    const bool reads_argmax = kernels->has_argmax, reads_input = kernels->gradient_reads_input;
    BO_REQUIRE(!pooling->skips_nan || reads_argmax, "a sum that skips NaN has no gradient");
    BO_TRY(bo_check_pooling(pooling, grad->dtype == BO_FLOAT64));
    BO_TRY(bo_check_tensor("grad", grad, grad->dtype, geometry->ndim, geometry->output_shape));
    BO_TRY(bo_check_result("out", dx, grad->dtype, geometry->ndim, geometry->input_shape));
    if (reads_argmax) BO_TRY(bo_check_argmax(geometry, saved));
    if (reads_input) BO_TRY(bo_check_tensor("x", saved, grad->dtype, geometry->ndim, geometry->input_shape));
    if (bo_size(dx) == 0) return BO_OK;

    bo_order order;
    bo_problem problem = {*pooling, grad->dtype, .is_backward = true, .result_dtype = grad->dtype,
                          .argmax_bytes = reads_argmax ? (int)bo_itemsize(saved->dtype) : 0};
    bo_pool_call call = {{[BO_SRC] = grad, [BO_DST] = dx}, &order, .executor = executor};
    if (reads_argmax || reads_input) call.tensors[reads_argmax ? BO_SAVED : BO_INPUT] = saved;
    bo_fit_problem(geometry, reads_input ? saved : dx, &order, &problem);
    return reads_input ? bo_run_lp_backward(&problem, call) : bo_run_problem(&problem, call);
}
