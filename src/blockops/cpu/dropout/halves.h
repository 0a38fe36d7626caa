/* A mask that is not applied in the order of its stream is stored. A large one goes a shard at a time. */
#ifndef BO_DROPOUT_HALVES_H
#define BO_DROPOUT_HALVES_H

#include "dropout/placement.h"

enum { BO_MOST_STORED_BITS = 16 << 20 };

/* As bo_dropout, whose x, y and kept are `tensors`. They are checked, and lie in `order`. */
bo_status bo_drop_in_halves(const bo_mask *mask, const bo_placement *placement, const bo_order *order,
                            const bo_rule *rule, const bo_tensor *const tensors[3],
                            const bo_executor *executor);

#endif
