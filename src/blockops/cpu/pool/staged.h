/* Runs a plan a tile at a time, through buffers. */
#ifndef BO_POOL_STAGED_H
#define BO_POOL_STAGED_H

#include "pool/call.h"
#include "pool/plan.h"

/* `views` has one for each of the call's tensors. */
bo_status bo_run_staged(const bo_plan *plan, const bo_pool_call *call, const bo_view views[BO_ARRAYS]);

#endif
