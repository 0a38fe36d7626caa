/* What the dropout drivers hand to the mask kernels. A set bit means that an element is kept. */
#ifndef BO_MASK_H
#define BO_MASK_H

#include "../common.h"

enum {
    BO_MAX_DIMS = 64,
    /* Elements whose bits are drawn at once: their data fits the first-level cache. */
    BO_MASK_CHUNK = 2048,
};

typedef struct {
    uint64_t seed;
    uint32_t stream, step;
    uint64_t threshold; /* round(p * 2**32) */
} bo_stream;

/* Gives each element its index in the mask stream. Elements come in runs of consecutive indices. */
typedef struct {
    /* A box: runs of `run` elements, in C order over `shape`. */
    int ndim;
    int64_t run, origin, shape[BO_MAX_DIMS], strides[BO_MAX_DIMS];
    const int64_t *sample_ids; /* if set, they stand for the coordinates on axis 0 */
    /* Or, if `offsets` is set: run r holds elements offsets[r] to offsets[r + 1], from starts[r]. */
    int64_t runs;
    const int64_t *offsets, *starts;
} bo_index_map;

typedef enum {
    BO_SCALE,  /* kept ? x * scale : 0 */
    BO_AFFINE, /* (kept ? x : dropped) * scale + shift */
    BO_ADD,    /* residual + (kept ? (x + bias) * scale : 0), the bias being optional */
    BO_BOOLS,  /* kept, as a byte; there is no x */
} bo_elementwise_op;

typedef struct bo_elementwise {
    bo_elementwise_op op;
    /* Processes `count` elements from `first`. `bits` starts at their first bit, in whole words. */
    void (*apply)(const struct bo_elementwise *job, int64_t first, int64_t count, const uint64_t *bits);
    int64_t itemsize;
    const void *x, *residual;
    void *out;
    bool streams; /* `out` is large, on a cache line, of the compute type, and no input */
    double scale, shift, dropped;
    /* Element i takes bias[i % bias_period]. BO_MAX_LANES more values continue the pattern. */
    const void *bias;
    int64_t bias_period;
} bo_elementwise;

/* A bit string seen as an array in the data's memory order, broadcast or permuted. */
typedef struct {
    const uint64_t *bits; /* with one spare word at the end */
    int ndim;
    int64_t shape[BO_MAX_DIMS], strides[BO_MAX_DIMS];
    /* Set by plan_view. A tile spans the last axis and `row_axis`. */
    int row_axis;
    int64_t tile_rows, tile_columns, tiles;
} bo_mask_view;

#endif
