/* The second pass of pool/overflow.h, for sequences. */
#ifndef BO_SEQUENCES_HUGE_MEANS_H
#define BO_SEQUENCES_HUGE_MEANS_H

#include "base/tensor.h"
#include "pool/problem.h"

/* Works out again those of `means`, a C array of the problem's result type, that are not finite. */
void bo_mend_sequence_means(const bo_sequences *sequences, const bo_problem *problem, const bo_tensor *x,
                            void *means, const bo_executor *executor);

#endif
