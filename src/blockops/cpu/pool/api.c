/* The pooling functions: each checks its tensors, plans, and shares out the tiles. */
#include "base/staging.h"
#include "pool/argmax.h"
#include "pool/layout.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

typedef struct {
    bo_pass pass;
    char *scratch;
} pooling_job;

static void run_tiles(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const pooling_job *job = untyped;
    const bo_plan *plan = job->pass.plan;
    plan->kernel(&job->pass, begin, end, job->scratch + share * plan->scratch_bytes);
}

static const bo_reduction_kernels *kernels_for(bo_dtype dtype, bo_reduction reduction)
{
    BO_ASSERT((unsigned)dtype < BO_DTYPES && (unsigned)reduction < BO_REDUCTIONS);
    return &bo_current_kernels()->typed[dtype]->reductions[reduction];
}

/* `pass` has only its arrays set. */
static bo_status run_pass(const bo_problem *problem, bo_pass pass, const bo_executor *executor)
{
    bo_plan plan;
    bo_make_plan(&plan, problem, kernels_for(problem->dtype, problem->pooling.reduction), executor);
    pass.plan = &plan;
    pass.src_size = plan.src_size;
    pass.stores_uncached =
        plan.is_backward &&
        bo_suits_uncached_stores(pass.dst, plan.outer * plan.dst_pitch[BO_OUTER], plan.itemsize);
    const int32_t shares = bo_shares_for(plan.threads, plan.work, plan.tiles);
    pooling_job job = {pass, bo_allocate((double)plan.scratch_bytes * shares, "pooling buffers")};
    if (!job.scratch) return BO_NO_MEMORY;
    bo_run_shares(executor, shares, plan.tiles, run_tiles, &job);
    bo_release(job.scratch);
    return BO_OK;
}

static bo_status check_pooling(const bo_pooling *pooling)
{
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

/* The layout is that of `like`, which has the input's shape. */
static void pose(const bo_geometry *geometry, const bo_tensor *like, bo_layout *layout, bo_problem *problem)
{
    bo_layout_of(like, geometry->first_axis, geometry->rank, layout);
    bo_pose_problem(geometry, layout, problem);
    bo_simplify_problem(problem);
}

bo_status bo_pool(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *x,
                  const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor)
{
    const bo_reduction_kernels *kernels = kernels_for(x->dtype, pooling->reduction);
    if (!kernels->value) BO_TRY(bo_check_floats("x", x));
    BO_REQUIRE(!argmax || kernels->argmax, "this reduction has no argmax");
    BO_TRY(check_pooling(pooling));
    BO_TRY(bo_check_tensor("x", x, x->dtype, geometry->ndim, geometry->input_shape));
    BO_TRY(bo_check_result("out", y, x->dtype, geometry->ndim, geometry->output_shape));
    if (argmax) BO_TRY(bo_check_argmax(geometry, argmax));
    if (bo_size(x) == 0) return BO_OK;

    bo_layout layout;
    bo_problem problem = {*pooling, x->dtype, .argmax_bytes = argmax ? (int)bo_itemsize(argmax->dtype) : 0};
    pose(geometry, x, &layout, &problem);
    bo_operand arrays[] = {
        {.tensor = x}, {.tensor = y, .is_result = true}, {.tensor = argmax, .is_result = true}};
    BO_TRY(bo_open_operands(arrays, 3, &layout.order, executor));
    const bo_pass pass = {.src = arrays[0].memory, .dst = arrays[1].memory, .argmax = arrays[2].memory};
    return bo_close_operands(run_pass(&problem, pass, executor), arrays, 3, &layout.order, executor);
}

/* The gradient needs the results of forward, unrounded: 16 bits would spoil the powers of Lp's norms. */
static bo_status recompute_and_run(const bo_problem *problem, bo_pass pass, int64_t outputs,
                                   const bo_executor *executor)
{
    bo_problem forward = *problem;
    forward.is_backward = false;
    forward.stores_reals = true;
    void *results =
        bo_allocate((double)(outputs * bo_itemsize(bo_compute_dtype(problem->dtype))), "the norms");
    if (!results) return BO_NO_MEMORY;
    bo_status status = run_pass(&forward, (bo_pass){.src = pass.input, .dst = results}, executor);
    pass.extras = results;
    if (status == BO_OK) status = run_pass(problem, pass, executor);
    bo_release(results);
    return status;
}

bo_status bo_pool_backward(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *grad,
                           const bo_tensor *saved, const bo_tensor *dx, const bo_executor *executor)
{
    BO_TRY(bo_check_floats("grad", grad));
    const bo_traits *traits = kernels_for(grad->dtype, pooling->reduction)->gradient->traits;
    const bool reads_argmax = traits->labels == BO_ROUTES;
    BO_TRY(check_pooling(pooling));
    BO_TRY(bo_check_tensor("grad", grad, grad->dtype, geometry->ndim, geometry->output_shape));
    BO_TRY(bo_check_result("out", dx, grad->dtype, geometry->ndim, geometry->input_shape));
    if (reads_argmax) BO_TRY(bo_check_argmax(geometry, saved));
    if (traits->reads_input)
        BO_TRY(bo_check_tensor("x", saved, grad->dtype, geometry->ndim, geometry->input_shape));
    if (bo_size(dx) == 0) return BO_OK;

    bo_layout layout;
    bo_problem problem = {*pooling, grad->dtype, .is_backward = true,
                          .argmax_bytes = reads_argmax ? (int)bo_itemsize(saved->dtype) : 0};
    pose(geometry, traits->reads_input ? saved : dx, &layout, &problem);
    bo_operand arrays[] = {{.tensor = grad},
                           {.tensor = dx, .is_result = true},
                           {.tensor = reads_argmax || traits->reads_input ? saved : NULL}};
    BO_TRY(bo_open_operands(arrays, 3, &layout.order, executor));
    const bo_pass pass = {.src = arrays[0].memory,
                          .dst = arrays[1].memory,
                          .extras = arrays[2].memory,
                          .input = arrays[2].memory};
    const bo_status status = traits->reads_input ? recompute_and_run(&problem, pass, bo_size(grad), executor)
                                                 : run_pass(&problem, pass, executor);
    return bo_close_operands(status, arrays, 3, &layout.order, executor);
}
