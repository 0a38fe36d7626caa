/* The six methods, and the choice among them. */
#ifndef BO_POOL_CHOOSE_H
#define BO_POOL_CHOOSE_H

#include "pool/plan.h"

extern const bo_method bo_scatter, bo_broadcast, bo_reduce, bo_march, bo_separable, bo_fold;

const bo_method *bo_choose_method(const bo_plan *plan);

#endif
