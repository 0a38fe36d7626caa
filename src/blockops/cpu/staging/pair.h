/* An input and a result of its shape, with any strides, taken a stretch at a time in the input's order. */
#ifndef BO_STAGING_PAIR_H
#define BO_STAGING_PAIR_H

#include "staging/staging.h"

typedef struct {
    bo_order order;
    int64_t size, itemsize;
    char *x, *y; /* NULL for one that is staged */
    bo_view x_view, y_view;
    const bo_tensor *result;
    bo_temporary stand_in; /* for a result that could overwrite what is still to be read */
} bo_pair;

/* Checks that they are floats, and alike. After a failure there is nothing to close. */
bo_status bo_open_pair(bo_pair *pair, const bo_tensor *x, const bo_tensor *y);
/* Delivers the result if `status` is BO_OK, and returns it. */
bo_status bo_close_pair(bo_status status, bo_pair *pair, const bo_executor *executor);

/* One `buffer`, of `count` elements, serves all three for one stretch. */
BO_INLINE const void *bo_read_stretch(const bo_pair *pair, int64_t first, int64_t count, void *buffer)
{
    if (pair->x) return pair->x + first * pair->itemsize;
    bo_stage_in(&pair->x_view, first, count, buffer);
    return buffer;
}

BO_INLINE void *bo_result_stretch(const bo_pair *pair, int64_t first, void *buffer)
{
    return pair->y ? pair->y + first * pair->itemsize : buffer;
}

BO_INLINE void bo_finish_stretch(const bo_pair *pair, int64_t first, int64_t count, const void *buffer)
{
    if (!pair->y) bo_stage_out(&pair->y_view, first, count, buffer);
}

#endif
