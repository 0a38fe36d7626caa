/* The median and the mode, which need all of a block's values at once and so have no reducer. */
#ifndef BO_SELECT_SELECT_H
#define BO_SELECT_SELECT_H

#include "base/tensor.h"

/* A block is the axes along which `y` has size 1. The tensors have been checked, have their axes in the
   memory order of `x`, and neither are empty nor overlap. */
bo_status bo_select(const bo_pooling *pooling, bo_masked x, bo_masked y, const bo_executor *executor);

#endif
