/* The gradient of pooling sequences. Shares take ranges of the input's steps, padding included. */
#include "pool/planner.h"
#include "pool/reduce/accumulator.h"
#include "runtime/shares.h"
#include "sequences/steps.h"
#include "staging/copy.h"
#include "staging/staging.h"

typedef struct {
    bo_arithmetic arithmetic;
    const bo_reducer *reducer;
    const char *grad, *argmax;
    char *dx;
    int64_t itemsize;
    const bo_sequences *sequences;
    int64_t steps, features; /* `steps` is the T of a padded input */
    int argmax_bytes;
    char *scratch;
} spreading;

static int64_t step_0_of(const spreading *job, int64_t index)
{
    return job->sequences->offsets ? job->sequences->offsets[index] : index * job->steps;
}

/* The last sequence that starts at or before a step of the whole input. */
static int64_t sequence_under(const spreading *job, int64_t step)
{
    int64_t low = 0;
    for (int64_t high = job->sequences->count; high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        *(step_0_of(job, middle) <= step ? &low : &high) = middle;
    }
    return low;
}

/* An argmax may have been edited, so each step is checked. */
BO_INLINE void place_winners(const spreading *job, int64_t index, const bo_sequence *sequence, bo_span part,
                             char *step_0, const int size)
{
    const int64_t features = job->features, first = index * features, tap_bytes = job->argmax_bytes;
    const int64_t begin = bo_max(part.begin, sequence->first), end = bo_min(part.end, sequence->end);
    const char *grad = job->grad + first * size;
    const void *taps = job->argmax + first * tap_bytes;
    const uint8_t *mask = sequence->mask;
    for (int64_t i = 0; i < features; i++) {
        const int64_t step = tap_bytes == 1   ? ((const uint8_t *)taps)[i]
                             : tap_bytes == 2 ? ((const uint16_t *)taps)[i]
                                              : (int64_t)((const uint32_t *)taps)[i];
        if (begin <= step && step < end && (!mask || mask[step]))
            memcpy(step_0 + (step * features + i) * size, grad + i * size, size);
    }
}

static void route(const spreading *job, int64_t index, const bo_sequence *sequence, bo_span part,
                  char *step_0)
{
    const int64_t size = job->itemsize, row = job->features * size;
    memset(step_0 + part.begin * row, 0, (size_t)((part.end - part.begin) * row));
    if (size == 2) place_winners(job, index, sequence, part, step_0, 2);
    else if (size == 4) place_winners(job, index, sequence, part, step_0, 4);
    else place_winners(job, index, sequence, part, step_0, 8);
}

/* Each step's share is the mean or sum of a sequence whose other steps are zeros. */
static void share_out(const spreading *job, int64_t index, const bo_sequence *sequence, bo_span part,
                      char *step_0, char *scratch)
{
    const int64_t size = job->itemsize, row = job->features * size;
    const char *grad = job->grad + index * row;
    char *const share = scratch + bo_accumulator_bytes(job->reducer, job->features, 1);
    bo_accumulator a = {&job->arithmetic, job->reducer, job->features, .steps_per_row = 1};
    bo_start_accumulator(&a, scratch);
    bo_add_steps(&a, (bo_stretch){grad, NULL, job->features}, 1, job->features, 0);
    bo_store_accumulator(&a, share, NULL, (double)bo_max(1, sequence->count), 0);
    bo_row_copy repeat;
    bo_plan_row_copy(&repeat, size, false, (bo_copy_axis){job->features, size, size},
                     (bo_copy_axis){0, 0, row});
    for (bo_span run = {0}; part.begin < part.end; part.begin = run.end) {
        run = bo_next_run(sequence, part);
        memset(step_0 + part.begin * row, 0, (size_t)((run.begin - part.begin) * row));
        if (run.begin < run.end) bo_copy_row(&repeat, step_0 + run.begin * row, share, run.end - run.begin);
    }
}

static int64_t scratch_bytes(const spreading *job)
{
    return bo_accumulator_bytes(job->reducer, job->features, 1) +
           bo_round_up(8 * job->features, BO_CACHE_LINE);
}

static void spread_steps(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const spreading *job = untyped;
    for (int64_t index = sequence_under(job, begin), first; (first = step_0_of(job, index)) < end; index++) {
        const bo_sequence sequence = bo_sequence_at(job->sequences, index, job->steps);
        const bo_span part = {bo_max(begin, first) - first, bo_min(end, step_0_of(job, index + 1)) - first};
        char *const step_0 = job->dx + first * job->features * job->itemsize;
        if (job->argmax_bytes) route(job, index, &sequence, part, step_0);
        else share_out(job, index, &sequence, part, step_0, job->scratch + share * scratch_bytes(job));
    }
}

bo_status bo_pool_sequences_backward(const bo_sequences *sequences, bo_reduction reduction,
                                     const bo_tensor *grad, const bo_tensor *argmax, const bo_tensor *dx,
                                     const bo_executor *executor)
{
    bo_dtype argmax_dtype;
    BO_TRY(bo_check_sequence_reduction(reduction));
    BO_TRY(bo_check_floats("grad", grad));
    BO_TRY(bo_check_sequences(sequences, dx->ndim, dx->shape, &argmax_dtype));
    const bo_reduction_kernels *kernels = bo_kernels_for(grad->dtype, reduction);
    const int64_t shape[2] = {sequences->count, dx->shape[dx->ndim - 1]};
    BO_TRY(bo_check_tensor("grad", grad, grad->dtype, 2, shape));
    BO_TRY(bo_check_result("out", dx, grad->dtype, dx->ndim, dx->shape));
    argmax_dtype = bo_given_taps_dtype(argmax, argmax_dtype);
    if (kernels->has_argmax) BO_TRY(bo_check_tensor("the argmax", argmax, argmax_dtype, 2, shape));
    if (bo_size(dx) == 0) return BO_OK;

    const bo_order c_order = {{0, 1, 2}};
    bo_operand arrays[] = {
        {.tensor = grad}, {.tensor = kernels->has_argmax ? argmax : NULL}, {.tensor = dx, .is_result = true}};
    BO_TRY(bo_open_operands(arrays, 3, &c_order, executor));
    const int64_t steps = bo_size(dx) / shape[1];
    const double work = (double)(bo_size(dx) * bo_itemsize(grad->dtype));
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, steps);
    spreading job = {
        .grad = arrays[0].memory,
        .argmax = arrays[1].memory,
        .dx = arrays[2].memory,
        .itemsize = bo_itemsize(grad->dtype),
        .sequences = sequences,
        .steps = dx->shape[1],
        .features = shape[1],
        .argmax_bytes = kernels->has_argmax ? (int)bo_itemsize(argmax_dtype) : 0,
    };
    job.reducer = bo_set_arithmetic(&job.arithmetic,
                                    &(bo_problem){{.reduction = kernels->has_argmax ? BO_SUM : reduction},
                                                  grad->dtype,
                                                  .result_dtype = grad->dtype},
                                    1, false);
    job.scratch = bo_allocate((double)scratch_bytes(&job) * shares, "pooling buffers");
    const bo_status status = job.scratch ? BO_OK : BO_NO_MEMORY;
    if (status == BO_OK) bo_run_slices(executor, shares, work, steps, spread_steps, &job);
    bo_release(job.scratch);
    return bo_close_operands(status, arrays, 3, &c_order, executor);
}
