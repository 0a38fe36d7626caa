/* Lists the sources of a tile's results along one axis. */
#ifndef BO_POOL_EXTENTS_H
#define BO_POOL_EXTENTS_H

#include "pool/sources.h"

/* A number of the compute type. */
typedef union {
    float f32;
    double f64;
} bo_real;

/* The sources of one result along one axis. Offsets are in elements, from the start of a tile or ring. */
typedef struct {
    int64_t dst;
    int32_t first, count;      /* positions along a row; for a line, entries of the table of rows */
    int32_t label, label_step; /* the argmax of the first source, and what each further one adds */
    bo_real divisor, inputs;   /* this axis's factors */
} bo_extent;

bo_extent bo_extent_of(const bo_plan *plan, int index, int64_t at, int64_t first_source);

/* The windows of a row, of which those in `alike` repeat every `period` results and `advance` sources. */
typedef struct {
    const bo_extent *windows;
    int64_t count, src_step, dst_step;
    bo_span alike;
    int64_t period, advance;
} bo_row_of_results;

bo_row_of_results bo_list_axis(const bo_plan *plan, int index, const bo_box *results, const bo_box *sources,
                               int64_t src_step, int64_t dst_step, bo_extent *extents);

#endif
