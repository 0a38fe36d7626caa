#include "sequences/huge_means.h"
#include "pool/overflow.h"
#include "runtime/shares.h"
#include "sequences/steps.h"
#include "staging/copy.h"
#include "staging/staging.h"

enum { FEATURES_AT_ONCE = 256 };

typedef struct {
    const bo_sequences *sequences;
    const bo_problem *problem;
    const bo_tensor *x;
    char *means;
} mending;

static void mend_features(const mending *job, int64_t index, int64_t first, int64_t count)
{
    const bo_tensor *x = job->x;
    const int64_t size = bo_itemsize(x->dtype), across = x->strides[x->ndim - 1];
    const bo_sequence sequence = bo_sequence_at(job->sequences, index, x->shape[1]);
    const char *step_0 = bo_step_0(job->sequences, x, index) + first * across;
    double stored[FEATURES_AT_ONCE] = {0}, values[FEATURES_AT_ONCE], sums[FEATURES_AT_ONCE] = {0},
           terms[FEATURES_AT_ONCE] = {0};
    for (int64_t step = sequence.first; step < sequence.end; step++) {
        if (sequence.mask && !sequence.mask[step]) continue;
        if (bo_should_stop((double)(count * size))) return;
        bo_copy(stored, step_0 + step * x->strides[x->ndim - 2], size, x->is_swapped,
                &(bo_copy_axis){count, across, size}, 1);
        bo_convert(values, BO_FLOAT64, stored, x->dtype, count);
        bo_scale_down(values, count, &job->problem->pooling.gaps);
        for (int64_t i = 0; i < count; i++)
            if (values[i] == values[i] || !job->problem->pooling.skips_nan) sums[i] += values[i], terms[i]++;
    }
    for (int64_t i = 0; i < count; i++) sums[i] /= terms[i];
    const bo_dtype dtype = job->problem->result_dtype;
    const int64_t mean_bytes = bo_itemsize(dtype);
    char *const means = job->means + (index * x->shape[x->ndim - 1] + first) * mean_bytes;
    bo_convert(values, BO_FLOAT64, memcpy(stored, means, (size_t)(count * mean_bytes)), dtype, count);
    bo_restore_means(sums, values, count, true);
    bo_convert(stored, dtype, sums, BO_FLOAT64, count);
    memcpy(means, stored, (size_t)(count * mean_bytes));
}

static void mend_sequences(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const mending *job = untyped;
    const int64_t features = job->x->shape[job->x->ndim - 1];
    for (int64_t index = begin; index < end; index++)
        for (int64_t first = 0; first < features; first += FEATURES_AT_ONCE)
            mend_features(job, index, first, bo_min(FEATURES_AT_ONCE, features - first));
}

void bo_mend_sequence_means(const bo_sequences *sequences, const bo_problem *problem, const bo_tensor *x,
                            void *means, const bo_executor *executor)
{
    if (bo_is_float(x->dtype))
        bo_run(executor, (double)bo_size(x) * sizeof(double), sequences->count, mend_sequences,
               &(mending){sequences, problem, x, means});
}
