/* Runs a problem on tensors of any strides: where they lie if kernels can, and else a tile at a time. */
#ifndef BO_POOL_RUN_H
#define BO_POOL_RUN_H

#include "pool/call.h"

bo_status bo_run_problem(const bo_problem *problem, bo_pool_call call);

#endif
