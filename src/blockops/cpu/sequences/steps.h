/* Which steps belong to a sequence, in any of the three forms. */
#ifndef BO_SEQUENCES_STEPS_H
#define BO_SEQUENCES_STEPS_H

#include "base/tensor.h"

/* Steps count from the sequence's own step 0. */
typedef struct {
    int64_t first, end; /* from the first that belongs to past the last */
    int64_t count;
    const uint8_t *mask; /* NULL if there are no gaps */
} bo_sequence;

/* `steps` is the T of a padded input. */
bo_sequence bo_sequence_at(const bo_sequences *sequences, int64_t index, int64_t steps);

/* The first run of steps that belong, among some. It is empty if there is none. */
bo_span bo_next_run(const bo_sequence *sequence, bo_span among);

BO_INLINE bo_status bo_check_sequence_reduction(bo_reduction reduction)
{
    BO_REQUIRE(reduction < BO_LP || reduction == BO_FIRST || reduction == BO_LAST,
               "this reduction is not for sequences");
    return BO_OK;
}

/* Where a sequence's step 0 lies in the input. */
BO_INLINE const char *bo_step_0(const bo_sequences *sequences, const bo_tensor *x, int64_t index)
{
    return (const char *)x->data + (sequences->offsets ? sequences->offsets[index] : index) * x->strides[0];
}

/* A caller that allocates before it knows the lengths may give an argmax of a wider type than is needed. */
BO_INLINE bo_dtype bo_given_taps_dtype(const bo_tensor *argmax, bo_dtype needed)
{
    return argmax && needed < argmax->dtype && argmax->dtype <= BO_UINT32 ? argmax->dtype : needed;
}

#endif
