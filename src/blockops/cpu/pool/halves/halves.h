/* The halves method: one channel, and windows of 2 or 3 columns at a stride of 2. A row is parted into its
   even and odd columns, so no table says where taps lie. Sums add in the direct method's order. Results are
   written in rising order, so a vector may run into those that are still to come. */
#ifndef BO_POOL_HALVES_H
#define BO_POOL_HALVES_H

#include "pool/extents.h"

/* The same rows and columns of results in some planes. Offsets are in elements. A row starts at a window's
   last tap but one, and in backward at that window. */
typedef struct {
    const bo_pass *pass;
    bo_extent depth;
    const bo_extent *lines, *lines_end;
    /* Lines that come `repeats` times, with sources `advance` apart: one, or in backward two. They may run on
       through planes. */
    const bo_extent *alike, *alike_end;
    int64_t repeats, advance;
    int64_t src, dst, planes, last_row; /* of the sources */
    int64_t results, sources;           /* of a row, from its start */
    /* In forward, whether a column lies before the start. In backward, whether a result does, and whether a
       window does. */
    bool has_lead, has_earlier_window;
    int64_t limit;           /* nothing is stored from here on */
    int64_t steps[2], ahead; /* between a window's slices and rows; 0 for no prefetching */
} bo_halving;

/* Serves any row of results, with care at the ends of the arrays. */
typedef void (*bo_any_halved_row)(const bo_halving *job, const bo_extent *line, int64_t from, int64_t to);

/* A loop for windows of one size, which loads and stores whole vectors unchecked. */
typedef struct {
    void (*run)(const bo_halving *job);
    int taps, depths, rows;
    bool is_short; /* it takes rows of one vector of windows */
} bo_halved_loop;

BO_INLINE bool bo_takes_a_row_less(int taps, int rows) { return taps == 3 && rows > 1; }

typedef struct {
    bo_any_halved_row any_row;
    const bo_halved_loop *loops; /* in order of preference */
    int loop_count;
} bo_halver;

void bo_walk_halves(const bo_pass *pass, bo_halver halver, int64_t begin, int64_t end, void *scratch);

#endif
