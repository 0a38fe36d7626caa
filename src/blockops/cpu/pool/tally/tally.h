/* A tally is a reduction in progress, of steps that arrive a few at a time. It serves sequences, and
   windows that are too large to stage. It adds in the order of the direct and long-window methods. */
#ifndef BO_POOL_TALLY_H
#define BO_POOL_TALLY_H

#include "pool/plan.h"

/* The state of each lane. Kernels take whole vectors, so there is room for one more. */
typedef struct {
    char *values, *tags;
    double *totals;
    int64_t count;
} bo_tally_lanes;

typedef struct {
    const char *src, *array_end;
    int64_t count, pitch; /* in bytes */
    int64_t lanes, tap, taps_a_row;
} bo_rows;

struct bo_tally_kernels {
    void (*clear)(const bo_tally_lanes *lanes, int64_t first_tap);
    void (*take)(const bo_plan *plan, const bo_tally_lanes *lanes, const bo_rows *rows);
    /* For sums of floats: moves the values to the totals, and then if `is_last` back. */
    void (*flush)(const bo_tally_lanes *lanes, bool is_last);
    void (*merge)(const bo_tally_lanes *lanes, const bo_tally_lanes *other);
    void (*store)(const bo_pass *pass, const bo_tally_lanes *lanes, int64_t at, double divisor,
                  double inputs);
};

typedef struct {
    const bo_plan *plan;
    bo_tally_lanes lanes;
    int64_t channels, steps_a_row, rows_in_block;
    bool has_totals;
} bo_tally;

/* Few channels would leave a vector empty, so BO_MAX_LANES steps then make a row. They must be contiguous. */
int64_t bo_steps_a_row(int64_t channels);
int64_t bo_tally_bytes(int64_t channels);

/* `first_tap` wins if nothing beats the identity. */
void bo_start_tally(bo_tally *tally, const bo_plan *plan, void *memory, int64_t channels, int64_t steps_a_row,
                    int64_t first_tap);
/* Whole vectors may be read up to `array_end`. */
void bo_add_steps(bo_tally *tally, const void *src, int64_t pitch_bytes, int64_t steps, int64_t first_tap,
                  const void *array_end);
void bo_join_tallies(bo_tally *tally, bo_tally *later);
void bo_finish_tally(bo_tally *tally, const bo_pass *pass, int64_t at, double divisor, double inputs);

/* A window has a part for each BO_PART_ITEMS, and none is shorter than BO_PART_TAPS. */
enum { BO_PART_ITEMS = 64 << 10, BO_PART_TAPS = 2 << 10, BO_MOST_PARTS = 64 };

/* What the shares need together for a window whose parts they share. */
int64_t bo_shared_window_bytes(const bo_plan *plan);

/* The tally method's kernel, for every reducer. */
void bo_tally_windows(const bo_pass *pass, int64_t begin, int64_t end, void *scratch);

#endif
