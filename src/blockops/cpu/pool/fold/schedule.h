/* The order in which the fold takes the vectors of a line. It is worked out once for a tile, so that the
   kernel only has to follow a list. */
#ifndef BO_POOL_FOLD_SCHEDULE_H
#define BO_POOL_FOLD_SCHEDULE_H

#include "pool/kernels.h"

/* Adaptive windows each take steps of their own, so only so many fit a schedule that can be used again. */
enum { BO_MOST_STEPS = 128, BO_MOST_ADAPTIVE_WINDOWS = 120 };

/* A few vectors of one run of windows, which the kernel takes abreast. Offsets count from the line's start.
 */
typedef struct bo_fold_step {
    int64_t src[BO_MOST_ABREAST], dst[BO_MOST_ABREAST]; /* in rising order */
    int64_t last_load;                                  /* of the last tap of the last vector */
    int64_t src_advance, dst_advance; /* added to the offsets of all later steps of the loop */
    const struct bo_fold_step *next;
    const bo_window_run *windows;
    int64_t channel[BO_MOST_ABREAST]; /* of each vector's first lane */
    bool is_packed;
} bo_fold_step;

/* Takes `count` steps, each followed by its `next`. Steps that repeat make a ring. */
typedef struct {
    const bo_fold_step *first;
    int64_t count;
} bo_fold_loop;

/* All that a schedule depends on, besides its table of windows. */
typedef struct {
    const bo_reducer *reducer;
    bo_span results;
    int64_t channels, src_pitch, dst_pitch, src_image_pitch, dst_image_pitch;
    int64_t most_images; /* that one pass through the schedule may take */
    int64_t adjacent, has_lane_divisors;
} bo_schedule_key;

typedef struct bo_schedule {
    /* With few channels, a vector that is loaded for one window also has the taps of the next few. A packed
       step reduces all of its lanes, and then moves those of the windows together by these indices. */
    bo_lanes packing;
    bo_schedule_key key;
    int64_t images; /* that one pass through it takes */
    int64_t tap_pitch;
    /* A vector with spare lanes is stored whole, over results that are still to come, if it ends within so
       many items of the start of its line, or with `spans_lines` of the tile. */
    int64_t adjacent;
    bool spans_lines;
    int64_t step_count, loop_count;
    int64_t first_adjacent; /* from this loop on, each step's vectors lie end to end, in one image */
    bo_fold_loop loops[BO_MOST_STEPS + 1];
    bo_fold_step steps[BO_MOST_STEPS];
} bo_schedule;

BO_INLINE bo_schedule *cleared_schedule(bo_schedule *schedule)
{
    if (schedule) schedule->key.reducer = NULL;
    return schedule;
}

BO_INLINE bo_schedule *carve_schedule(char *memory, int64_t *used)
{
    return cleared_schedule(bo_carve(memory, used, sizeof(bo_schedule)));
}

/* How many windows of so many channels a vector holds, if their taps are `step` items apart. */
BO_INLINE int64_t windows_per_vector(const bo_reducer *reducer, int64_t channels, int64_t step)
{
    /* Narrow lanes can be moved only within 16 bytes. */
    const int64_t size = reducer->traits->lane_bytes, lanes = size < 4 ? 16 / size : reducer->lanes;
    if (!reducer->can_shuffle || !reducer->traits->is_separable || 2 * channels > lanes) return 1;
    return bo_div(lanes - channels, step ? step : channels) + 1;
}

/* Whether so many channels can be taken by the kernels for vectors that lie end to end. */
bool bo_suits_adjacent_kernels(const bo_tile *tile, int64_t channels);

/* Folds a tile. `schedule` serves one table of windows, and is kept from call to call while it still fits.
   Returns false if the reducer's fallback must do the tile again. */
bool bo_fold_tile(const bo_tile *tile, bo_schedule *schedule);

#endif
