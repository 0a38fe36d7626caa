/* The table of windows: which sources each result has along one axis, forward and backward alike. An axis is
   0 to 2, for depth to width. Results are called windows in both directions, and their sources taps. */
#ifndef BO_POOL_WINDOWS_H
#define BO_POOL_WINDOWS_H

#include "pool/plan.h"

/* The taps of one result, as a run of one whose positions count along the whole axis. */
bo_window_run bo_window_at(const bo_plan *plan, int axis, int64_t result);
/* The label of a source, for BO_WEIGHT. */
double bo_weight_at(const bo_plan *plan, int axis, int64_t source);

/* All that some results may read, and the most that so many results can. */
bo_span bo_sources_along(const bo_plan *plan, int axis, bo_span results);
int64_t bo_most_sources(const bo_plan *plan, int dim, int64_t results);

/* The results that no edge affects. There, the window `period` results later is the same `advance` sources
 * later. */
typedef struct {
    int64_t begin, end, period, advance;
} bo_interior;

bo_interior bo_interior_of(const bo_plan *plan, int axis);

BO_INLINE int64_t tap_step(const bo_plan *plan, int axis)
{
    return plan->is_backward ? cover_step(&plan->axes[axis]) : plan->axes[axis].dilation;
}

/* A scan cuts the axis into blocks of so many taps, which no window that is not cut off by an edge falls
 * short of. */
BO_INLINE int64_t scan_block(const bo_plan *plan, int axis)
{
    return plan->is_backward ? bo_div(plan->axes[axis].kernel, plan->axes[axis].stride)
                             : plan->axes[axis].kernel;
}

/* Gives a table room for the plan's tiles. As with bo_carve, it only counts if there is no `memory`. */
void bo_carve_windows(bo_windows *windows, const bo_plan *plan, int axis, bool scans, char *memory,
                      int64_t *used);
/* Whether two spans of results have the same windows but for their place, as tiles of the interior often do.
 */
bool bo_have_same_windows(const bo_plan *plan, int axis, bo_span a, bo_span b);
/* Fills it, unless it has those windows already. Returns whether it changed. */
bool bo_list_windows(bo_windows *windows, const bo_plan *plan, int axis, bo_span results);

/* The lines of a tile, which combine its tables along depth and height. */
typedef struct {
    bo_windows windows[2];
    bo_line *lines;
    bo_row *rows;
    int64_t pitches[4]; /* that they were listed for */
} bo_lines;

void bo_carve_lines(bo_lines *lines, const bo_plan *plan, char *memory, int64_t *used);
/* Gives `tile` the lines of its box of results. */
void bo_list_lines(bo_lines *lines, const bo_plan *plan, const bo_box *results, bo_tile *tile);
/* The most lines that a tile should have, so that their list stays in cache. */
int64_t bo_most_lines(const bo_plan *plan);

/* The line of a tile that is pooled along its width alone. */
BO_INLINE bo_line lone_line(double divisor, double inputs)
{
    static const bo_row only_row = {.weight = 1};
    return (bo_line){0, 0, &only_row, 1, divisor, inputs};
}

#endif
