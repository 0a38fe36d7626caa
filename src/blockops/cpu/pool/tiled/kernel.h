/* The tiled method's kernels, each for forward and backward. */
#ifndef BO_POOL_TILED_KERNEL_H
#define BO_POOL_TILED_KERNEL_H

#include "pool/tiled/broadcast.h"
#include "pool/tiled/short.h"

static void max_tiled(const bo_pass *pass, int64_t begin, int64_t end, void *scratch BO_UNUSED)
{
    if (has_short_tiles(pass->plan)) bo_walk_tiled(pass, pool_tiled_rows, begin, end);
    else broadcast_tiles(pass, &routed, begin, end);
}

static void mean_tiled(const bo_pass *pass, int64_t begin, int64_t end, void *scratch BO_UNUSED)
{
    if (has_short_tiles(pass->plan)) bo_walk_tiled(pass, average_tiled_rows, begin, end);
    else broadcast_tiles(pass, &mean, begin, end);
}

#endif
