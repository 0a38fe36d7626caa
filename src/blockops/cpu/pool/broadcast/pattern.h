/* In short rows, the broadcast would spend its time on starting lines, and leave its vectors part empty. But
   such results repeat after a few rows or images. So each vector of one repeat is described once, and those
   descriptions then serve a whole tile. */
#ifndef BO_POOL_BROADCAST_PATTERN_H
#define BO_POOL_BROADCAST_PATTERN_H

#include "pool/broadcast/broadcast.h"
#include "pool/plan.h"

/* The least box of results that repeats through the whole array, and how many sources it has. */
typedef struct {
    int64_t shape[BO_POOL_DIMS], results, sources;
} bo_repeat;

/* It has no results if the plan has no repeat that is small enough. */
bo_repeat bo_repeat_of(const bo_plan *plan);
/* Returns false if there is no such repeat, or it would take too many steps. */
bool bo_list_pattern(bo_pattern *pattern, const bo_plan *plan);

#endif
