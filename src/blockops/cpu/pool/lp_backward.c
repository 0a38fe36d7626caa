/* The gradient of Lp pooling. Its kernel gives each input grad * (|x| / base) ** (p - 1), and a window's base
   is its norm. Where that is out of range, or too coarse for a large p, the base is the largest magnitude,
   and the rest of the norm goes into the window's grad beforehand. */
#include "pool/lp_backward.h"
#include "pool/run.h"
#include "runtime/kernels.h"

#include <math.h>

enum { CONVERTED_AT_ONCE = 1024 };

/* A forward pass whose results stay unrounded: 16 bits would spoil their powers. */
static bo_status compute_part(bo_lp_part part, bo_problem problem, const bo_pool_call *call,
                              const bo_tensor *results)
{
    problem.is_backward = false;
    problem.result_dtype = results->dtype;
    problem.lp_part = part;
    return bo_run_problem(&problem, (bo_pool_call){{[BO_SRC] = call->tensors[BO_INPUT], [BO_DST] = results},
                                                   call->order,
                                                   .executor = call->executor});
}

static bool has_sign(const bo_tensor *bases)
{
    const int64_t count = bo_size(bases);
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (bases->dtype == BO_FLOAT64)
        for (int64_t i = 0; i < count; i++) wide |= ((const uint64_t *)bases->data)[i];
    else
        for (int64_t i = 0; i < count; i++) narrow |= ((const uint32_t *)bases->data)[i];
    return wide >> 63 || narrow >> 31;
}

/* A negative factor stands for its fourth power, which is out of range. */
#define WEIGHED(grad, f) ((f) < 0 ? (grad) * (f) * (f) * (f) * (f) : (grad) * (f))

static void move_doubles(double *restrict grad, double *restrict bases, const double *factors, int64_t count)
{
    for (int64_t i = 0; i < count; i++) grad[i] = WEIGHED(grad[i], factors[i]), bases[i] = fabs(bases[i]);
}

static void move_floats(float *restrict grad, float *restrict bases, const float *factors, int64_t count)
{
    for (int64_t i = 0; i < count; i++) grad[i] = WEIGHED(grad[i], factors[i]), bases[i] = fabsf(bases[i]);
}

/* Multiplies `grad` by the factors, and clears the signs that marked their bases. */
static void move_factors(const bo_tensor *grad, void *bases, const void *factors)
{
    const bo_typed_kernels *kernels = bo_current_kernels()->typed[grad->dtype];
    const int64_t count = bo_size(grad);
    if (grad->dtype == BO_FLOAT64) move_doubles(grad->data, bases, factors, count);
    else if (grad->dtype == BO_FLOAT32) move_floats(grad->data, bases, factors, count);
    else
        for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
            /* Conversions take whole vectors, for which `grad` has no room. */
            float singles[CONVERTED_AT_ONCE];
            uint16_t halves[CONVERTED_AT_ONCE] = {0}, *const own = (uint16_t *)grad->data + done;
            const int64_t part = bo_min(CONVERTED_AT_ONCE, count - done);
            kernels->to_float32(singles, memcpy(halves, own, (size_t)part * sizeof *own), part);
            move_floats(singles, (float *)bases + done, (const float *)factors + done, part);
            kernels->from_float32(halves, singles, part);
            memcpy(own, halves, (size_t)part * sizeof *own);
        }
}

static bo_status weigh_gradient(const bo_problem *problem, const bo_pool_call *call, const bo_tensor *weighed)
{
    const bo_tensor *bases = call->tensors[BO_SAVED];
    bo_temporary factors;
    BO_TRY(bo_open_temporary(&factors, bases->dtype, bases, call->order, "the norms"));
    const bo_status status = compute_part(BO_LP_FACTOR, *problem, call, &factors.tensor);
    if (status == BO_OK) {
        bo_stage_whole(BO_IN, call->tensors[BO_SRC], call->order, weighed->data, call->executor);
        move_factors(weighed, bases->data, factors.tensor.data);
    }
    return bo_close_temporary(status, &factors, NULL, call->order, call->executor);
}

static bo_status weigh_and_run(const bo_problem *problem, bo_pool_call call)
{
    bo_temporary weighed;
    BO_TRY(bo_open_temporary(&weighed, problem->dtype, call.tensors[BO_SRC], call.order, "a copy of grad"));
    bo_status status = weigh_gradient(problem, &call, &weighed.tensor);
    call.tensors[BO_SRC] = &weighed.tensor;
    if (status == BO_OK) status = bo_run_problem(problem, call);
    return bo_close_temporary(status, &weighed, NULL, call.order, call.executor);
}

bo_status bo_run_lp_backward(const bo_problem *problem, bo_pool_call call)
{
    bo_temporary bases;
    BO_TRY(bo_open_temporary(&bases, bo_compute_dtype(problem->dtype), call.tensors[BO_SRC], call.order,
                             "the norms"));
    bo_status status = compute_part(BO_LP_BASE, *problem, &call, &bases.tensor);
    call.tensors[BO_SAVED] = &bases.tensor;
    if (status == BO_OK) status = (has_sign(&bases.tensor) ? weigh_and_run : bo_run_problem)(problem, call);
    return bo_close_temporary(status, &bases, NULL, call.order, call.executor);
}
