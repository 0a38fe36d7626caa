/* Copies between any two strided layouts of one shape. They must not overlap. */
#ifndef BO_STAGING_COPY_H
#define BO_STAGING_COPY_H

#include "base/common.h"

typedef struct {
    int64_t count, src, dst; /* the strides are in bytes */
} bo_copy_axis;

/* It reorders and merges `axes` as it likes. */
void bo_copy(void *dst, const void *src, int64_t itemsize, bool swaps, bo_copy_axis *axes, int ndim);

/* How to copy a row of groups, such as pixels, each of a few items. */
typedef struct bo_row_copy {
    int64_t itemsize;
    bool swaps;
    bo_copy_axis items, groups;

    /* One shuffle takes so many groups out of one or two pieces of 16 bytes, which start at `low`. */
    int64_t groups_a_shuffle, pieces, low;
    int64_t ahead; /* the bytes from what is read to what is fetched meanwhile */
    uint8_t index[2][16];
    void (*shuffle)(const struct bo_row_copy *row, char *dst, const char *src, int64_t shuffles);
} bo_row_copy;

/* The count of `groups` is left to bo_copy_row. */
void bo_plan_row_copy(bo_row_copy *row, int64_t itemsize, bool swaps, bo_copy_axis items,
                      bo_copy_axis groups);
void bo_copy_row(const bo_row_copy *row, char *dst, const char *src, int64_t groups);

/* Items are adjacent along `across` in src, and along `along` in dst. Each has 16 bytes or more. */
typedef void (*bo_transpose)(char *dst, const char *src, int64_t itemsize, bo_copy_axis across,
                             bo_copy_axis along);

#endif
