/* The columns method: a few KiB at a time, each row of a window is read front to back as a copy would, and
   folded into a line. Windows are then taken across that line. Sums add in the direct method's order. */
#ifndef BO_POOL_COLUMNS_H
#define BO_POOL_COLUMNS_H

#include "pool/extents.h"

enum { BO_COLUMNS_MOST_WINDOW_BYTES = 16 << 10 }; /* of one of its rows, in the compute type */
/* While a line is taken across, no memory is read, so it is short. But its halo is read twice. */
enum { BO_COLUMNS_LINE_BYTES = 4 << 10 };

/* Results that lie end to end, as each of their taps do in the line. Offsets are in elements. */
typedef struct {
    int64_t dst;
    int32_t src, length, taps;
    bo_real divisor;
} bo_line_run;

/* A part of a row of results, and of each row of its sources. */
typedef struct {
    int64_t src, length;
    const bo_line_run *runs, *runs_end;
} bo_line_part;

typedef struct {
    const bo_pass *pass;
    const bo_line_part *parts, *parts_end;
    void *line;
    int64_t rows[BO_SUM_BLOCK], row_count; /* where each starts; the last lies last */
    int64_t first_prefetched;              /* of the rows */
    int64_t dst, limit;                    /* nothing is stored from the second on */
    bo_real divisors[2];                   /* the factors of depth and height */
} bo_column_row;

int64_t bo_columns_scratch(const bo_plan *plan);
void bo_walk_columns(const bo_pass *pass, void (*pool_row)(const bo_column_row *), int64_t begin, int64_t end,
                     void *scratch);

#endif
