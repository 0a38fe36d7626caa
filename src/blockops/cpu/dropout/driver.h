/* Applies a random rule to a tensor, in any layout and on any number of threads. */
#ifndef BO_DROPOUT_DRIVER_H
#define BO_DROPOUT_DRIVER_H

#include "dropout/job.h"
#include "random/placement.h"

/* An element's part of the generator's work. */
enum { BO_BIT_WORK = 4, BO_NORMAL_WORK = 16 };

/* `x` is NULL for BO_BOOL_MASK. */
bo_status bo_check_rule(const bo_random_rule *rule, const bo_tensor *x, const bo_tensor *y);
/* It checks the tensors first. */
bo_status bo_apply_rule(const bo_random_rule *rule, const bo_placement *placement, const bo_tensor *x,
                        const bo_tensor *y, const bo_executor *executor);

/* Whole words with one to spare, as a placement's stored bits must be. */
uint64_t *bo_allocate_bits(int64_t count);

#endif
