/* As bo_run_problem, for the gradient of Lp. It works out the norms itself. */
#ifndef BO_POOL_LP_BACKWARD_H
#define BO_POOL_LP_BACKWARD_H

#include "pool/call.h"

bo_status bo_run_lp_backward(const bo_problem *problem, bo_pool_call call);

#endif
