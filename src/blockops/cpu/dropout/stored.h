/* Masks that are kept as bits in memory, because they cannot be applied as they are drawn. */
#ifndef BO_DROPOUT_STORED_H
#define BO_DROPOUT_STORED_H

#include "dropout/placement.h"
#include "runtime/kernels.h"

/* Whether a tensor's memory takes the placed bits one to one, so that they need not be stored. */
bool bo_follows(const bo_placement *placement, const bo_order *order, int32_t ndim, const int64_t *shape);
/* Whole words with one to spare, as a bo_bit_view needs them. */
uint64_t *bo_allocate_bits(int64_t count);
/* Hands `sink` the bits of a tensor that lies in `order`, and whose axes step through them by `bit_strides`.
 */
void bo_feed_bits(const bo_kernels *kernels, const uint64_t *bits, const int64_t *bit_strides,
                  const bo_tensor *like, const bo_order *order, const bo_bit_sink *sink,
                  const bo_executor *executor);

#endif
