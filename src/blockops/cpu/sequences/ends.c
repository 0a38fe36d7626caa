#include "sequences/ends.h"
#include "runtime/shares.h"
#include "sequences/steps.h"
#include "staging/copy.h"
#include "staging/staging.h"

enum { FEATURES_AT_ONCE = 512, SEQUENCE_WORK = 256 };

typedef struct {
    const bo_sequences *sequences;
    const bo_problem *problem;
    const bo_tensor *x;
    char *values, *argmax;
} taking;

BO_INLINE bool is_nan(uint64_t bits, bo_dtype dtype)
{
    static const uint64_t infinities[] = {[BO_FLOAT16] = 0x7c00,
                                          [BO_BFLOAT16] = 0x7f80,
                                          [BO_FLOAT32] = 0x7f800000,
                                          [BO_FLOAT64] = 0x7ffull << 52};
    return (bits & ((1ull << (8 * bo_itemsize(dtype) - 1)) - 1)) > infinities[dtype];
}

BO_INLINE uint64_t read_item(const char *src, int64_t size, bool is_swapped)
{
    uint64_t bits = 0;
    if (size == 2) memcpy(&bits, src, 2);
    else if (size == 4) memcpy(&bits, src, 4);
    else memcpy(&bits, src, 8);
    return is_swapped ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

/* Features that are NaN at the end step look further in, each until it finds a number. */
static void skip_nans(const taking *job, int64_t index, const bo_sequence *sequence, int64_t step,
                      bo_span features)
{
    const bo_tensor *x = job->x;
    const int64_t size = bo_itemsize(x->dtype), tap_bytes = job->problem->argmax_bytes,
                  first = index * x->shape[x->ndim - 1];
    const int64_t direction = job->problem->pooling.reduction == BO_FIRST ? 1 : -1;
    int64_t waiting[FEATURES_AT_ONCE], count = 0;
    for (int64_t feature = features.begin; feature < features.end; feature++) {
        waiting[count] = feature;
        count += is_nan(read_item(job->values + (first + feature) * size, size, false), x->dtype);
    }
    while (count && sequence->first <= (step += direction) && step < sequence->end &&
           !bo_should_stop(16.0 * (double)count)) {
        if (sequence->mask && !sequence->mask[step]) continue;
        const char *src = bo_step_0(job->sequences, x, index) + step * x->strides[x->ndim - 2];
        for (int64_t i = count - 1; i >= 0; i--) {
            const uint64_t bits = read_item(src + waiting[i] * x->strides[x->ndim - 1], size, x->is_swapped);
            if (is_nan(bits, x->dtype)) continue;
            memcpy(job->values + (first + waiting[i]) * size, &bits, (size_t)size);
            if (job->argmax) memcpy(job->argmax + (first + waiting[i]) * tap_bytes, &step, (size_t)tap_bytes);
            waiting[i] = waiting[--count];
        }
    }
}

static void take_ends(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const taking *job = untyped;
    const bo_tensor *x = job->x;
    const bo_pooling *pooling = &job->problem->pooling;
    const int64_t features = x->shape[x->ndim - 1], size = bo_itemsize(x->dtype),
                  tap_bytes = job->problem->argmax_bytes;
    bo_row_copy row, taps;
    bo_plan_row_copy(&row, size, x->is_swapped, (bo_copy_axis){features, x->strides[x->ndim - 1], size},
                     (bo_copy_axis){1, 0, features * size});
    if (job->argmax)
        bo_plan_row_copy(&taps, tap_bytes, false, (bo_copy_axis){1, tap_bytes, tap_bytes},
                         (bo_copy_axis){0, 0, tap_bytes});
    for (int64_t index = begin; index < end; index++) {
        const bo_sequence sequence = bo_sequence_at(job->sequences, index, x->shape[1]);
        const int64_t step = pooling->reduction == BO_FIRST ? sequence.first : bo_max(0, sequence.end - 1);
        char *const values = job->values + index * features * size;
        if (sequence.count)
            bo_copy_row(&row, values, bo_step_0(job->sequences, x, index) + step * x->strides[x->ndim - 2],
                        1);
        else memset(values, 0, (size_t)(features * size));
        if (x->dtype == BO_BOOL) bo_normalize_bools(values, features);
        if (job->argmax)
            bo_copy_row(&taps, job->argmax + index * features * tap_bytes, (const char *)&step, features);
        for (int64_t first = 0; pooling->skips_nan && first < features; first += FEATURES_AT_ONCE)
            skip_nans(job, index, &sequence, step,
                      (bo_span){first, bo_min(features, first + FEATURES_AT_ONCE)});
    }
}

bo_status bo_take_ends(const bo_sequences *sequences, const bo_problem *problem, const bo_tensor *x,
                       char *values, char *argmax, const bo_executor *executor)
{
    const double work = (double)sequences->count *
                        (double)(2 * x->shape[x->ndim - 1] * bo_itemsize(x->dtype) + SEQUENCE_WORK);
    bo_run(executor, work, sequences->count, take_ends, &(taking){sequences, problem, x, values, argmax});
    return BO_OK;
}
