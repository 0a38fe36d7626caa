/* What planning needs to know of the flat method. */
#ifndef BO_POOL_FLAT_LIMITS_H
#define BO_POOL_FLAT_LIMITS_H

#include "pool/plan.h"

enum { BO_FLAT_MOST_WIDTH = 256, BO_FLAT_MOST_PLANE = 1 << 30 };

/* Pools `count` elements, in whole vectors, of which the first is element `first` of the array. It reads up
   to a row and two vectors past both ends. */
typedef void (*bo_flat_loop)(const bo_pass *moved_to_first, int64_t first, int64_t count);

void bo_flat_tiles(const bo_pass *pass, bo_flat_loop loop, int64_t begin, int64_t end);

#endif
