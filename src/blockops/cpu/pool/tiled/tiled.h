/* The tiled method: windows that lie end to end along a row, over few features. A vector holds the results of
   one window or several, whose inputs are a vector for each tap. Rows need no plan, so sparse blocks use them
   too. */
#ifndef BO_POOL_TILED_H
#define BO_POOL_TILED_H

#include "pool/plan.h"

enum { BO_MOST_TILED_TAPS = 4, BO_MOST_SPREAD_TAPS = 64 }; /* in forward, and in backward */
enum { BO_MOST_TILED_FEATURES = 64 };

/* Whole windows of some rows. Counts and pitches are in elements. */
typedef struct {
    void *inputs, *outputs; /* in backward, their gradients */
    uint8_t *argmax;        /* may be NULL in forward */
    int64_t windows, features, taps;
    int64_t rows, input_pitch, output_pitch;
    int64_t cleared; /* in backward, the inputs after each row's windows */
    bool is_backward, prefetches;
    const bo_plan *plan; /* for a mean alone */
} bo_tiled_rows;

typedef void (*bo_tiled_loop)(const bo_tiled_rows *rows);

BO_INLINE bool tiles_by_steps(int64_t features, int64_t lanes) { return 2 * features > lanes; }

BO_INLINE bool has_short_tiles(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    if (plan->reaching.stages_src || plan->reaching.stages_dst || plan->result_dtype != plan->dtype ||
        axis->kernel < 2 || axis->outputs * axis->kernel > axis->size || plan->inner > BO_MOST_TILED_FEATURES)
        return false;
    if (!plan->is_backward) return axis->kernel <= BO_MOST_TILED_TAPS;
    return (plan->can_permute || tiles_by_steps(plan->inner, plan->lanes)) &&
           axis->kernel <= BO_MOST_SPREAD_TAPS;
}

void bo_walk_tiled(const bo_pass *pass, bo_tiled_loop loop, int64_t begin, int64_t end);

#endif
