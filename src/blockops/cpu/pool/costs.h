/* What a pass of floats would take with each of the methods that give the same bits. */
#ifndef BO_POOL_COSTS_H
#define BO_POOL_COSTS_H

#include "pool/plan.h"

/* The sizes that the costs are made of. Counts are of the whole pass, for one channel. */
typedef struct {
    const bo_plan *plan;
    float lanes, channels;
    float vectors;               /* that one position's channels fill */
    float slices, rows, results; /* of the results */
    float source_rows, sources;
    float rows_met, columns_met; /* by one result, on average */
    float far_bytes;             /* if too many for the caches, which punishes reading them out of order */
    float breadth, tags,
        weight; /* what a vector's work is multiplied by: for its width, for an argmax, and in all */
    bool is_volume, is_widest, converts;
} bo_sizes;

bo_sizes bo_sizes_of(const bo_plan *plan);

/* In nanoseconds. */
float bo_halves_cost(const bo_sizes *s), bo_tiled_cost(const bo_sizes *s), bo_scatter_cost(const bo_sizes *s),
    bo_columns_cost(const bo_sizes *s), bo_channels_cost(const bo_sizes *s),
    bo_separable_cost(const bo_sizes *s), bo_long_window_cost(const bo_sizes *s),
    bo_direct_cost(const bo_sizes *s);

#endif
