/* The first or the last step of each sequence. */
#ifndef BO_SEQUENCES_ENDS_H
#define BO_SEQUENCES_ENDS_H

#include "base/tensor.h"
#include "pool/problem.h"

/* `values` is a C array of the type of `x`, and `argmax` is one too, or NULL. */
bo_status bo_take_ends(const bo_sequences *sequences, const bo_problem *problem, const bo_tensor *x,
                       char *values, char *argmax, const bo_executor *executor);

#endif
