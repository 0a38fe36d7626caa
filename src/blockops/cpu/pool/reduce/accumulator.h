/* A reduction in progress, of steps that arrive a few at a time. A step has a value for each channel. It
   serves long windows and sequences. A sum is made in blocks, which are added pairwise, so that its error
   hardly grows with its length. */
#ifndef BO_POOL_ACCUMULATOR_H
#define BO_POOL_ACCUMULATOR_H

#include "pool/plan.h"

enum { BO_MOST_PARTS = 64, BO_LONGEST_SUMMED_SEGMENT = 4096 };

/* One channel's steps go to bo_reducer.reduce_segments instead, up to so many. */
BO_INLINE int64_t longest_segment(const bo_traits *traits)
{
    return traits->rounds ? BO_LONGEST_SUMMED_SEGMENT : 32 << 10;
}

typedef struct {
    const bo_arithmetic *arithmetic;
    const bo_reducer *reducer;
    int64_t channels, first_label, ahead;
    int64_t steps_per_row; /* few channels would leave a vector empty, so several steps then make a row of
                              lanes */

    /* The rest is set by bo_start_accumulator. */
    char *stack; /* rows of states: the sums of 2**n blocks for falling n, and then the current block */
    int64_t word, top, blocks, rows_in_block;
    bool needs_fallback;
} bo_accumulator;

/* These two decide the order of a sum, so they go by one window or sequence alone. Steps that share a row
   must be adjacent. Threads may share the parts. */
int64_t bo_steps_per_row(int64_t steps, int64_t channels);
int64_t bo_parts_of(double steps, int64_t channels);

/* For one row of states, and for a stack that takes so many steps or parts. */
int64_t bo_states_bytes(const bo_reducer *reducer, int64_t channels);
int64_t bo_accumulator_bytes(const bo_reducer *reducer, int64_t channels, double steps);

void bo_start_accumulator(bo_accumulator *a, char *memory);
void bo_add_steps(bo_accumulator *a, bo_stretch from, int64_t steps, int64_t pitch, int64_t first_label);
/* Returns the one row of states that it all comes to, which another accumulator can take as a part. */
const char *bo_close_part(bo_accumulator *a);
void bo_add_part(bo_accumulator *a, const char *states);
/* Returns false if the reducer's fallback must do it all again. */
bool bo_store_accumulator(bo_accumulator *a, char *dst, char *argmax, double divisor, double inputs);

#endif
