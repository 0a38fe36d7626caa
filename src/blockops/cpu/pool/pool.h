/* One pooling pass over C-ordered arrays of shape (outer, depth, height, width, inner). */
#ifndef BO_POOL_H
#define BO_POOL_H

#include "../common.h"

enum { BO_OUTER, BO_DEPTH, BO_HEIGHT, BO_WIDTH, BO_INNER, BO_POOL_DIMS };

typedef struct {
    int64_t size, outputs, kernel, stride, dilation, before, after;
    bool adaptive; /* then `kernel` is the longest window, and there is no padding or dilation */
} bo_axis;

typedef enum { BO_MAX, BO_ARGMAX, BO_AVERAGE, BO_LP, BO_MAX_GRAD, BO_AVERAGE_GRAD, BO_LP_GRAD } bo_pool_op;

typedef enum {
    BO_DIRECT,  /* every tap of every window, a vector of results at a time: direct.c, sweep.h */
    BO_RUNS,    /* long windows of few channels, vectors along the window: runs.h */
    BO_DENSE,   /* heavily overlapping windows, one axis at a time through a buffer: dense.h */
    BO_SCATTER, /* the gradient of large max windows, one addition an output: scatter.h */
} bo_pool_method;

typedef struct {
    bo_pool_op op;
    bo_dtype dtype;
    int64_t outer, inner;
    bo_axis axes[3];
    bool counts_padding;
    double divisor;     /* of every window; 0 means each window's own count */
    double power;       /* the p of Lp */
    uint64_t sign_flip; /* for integers: see reorder() */

    const void *src; /* the input, or in backward the gradient of the output */
    void *dst;
    bool streams; /* `dst` is large, on a cache line, and of the compute type */
    void *taps;   /* each output's argmax, counted in C order over its whole window */
    int tap_bytes;
    const void *input; /* BO_LP_GRAD */
    void *norms;       /* in the compute type: BO_LP writes them instead of dst, BO_LP_GRAD reads them */

    /* Set by bo_plan_pool. Tiles partition dst, so threads never share an element. */
    bo_pool_method method;
    int64_t itemsize, real_bytes;
    int64_t src_shape[BO_POOL_DIMS], src_pitch[BO_POOL_DIMS], src_size;
    int64_t dst_shape[BO_POOL_DIMS], dst_pitch[BO_POOL_DIMS];
    int64_t tile[BO_POOL_DIMS], tile_counts[BO_POOL_DIMS], tiles;
    int64_t most_taps[3];  /* that one result reads along each axis */
    int64_t rows_per_sum;  /* long sums move to double after so many rows; 0 for short ones */
    double exact_inverse;  /* of a divisor that is a power of two, else 0 */
    double work;           /* bytes moved, or their equivalent in arithmetic */
    int64_t scratch_bytes; /* for each thread, aligned to a cache line */
} bo_pool;

/* A row of a long sum counts as one row for each BO_SUM_BLOCK taps. */
enum { BO_SUM_BLOCK = 64, BO_RUNS_MAX_INNER = 8, BO_DENSE_BUFFERS = 3, BO_DENSE_VECTORS = 4 };

BO_INLINE bool bo_is_backward(const bo_pool *job) { return job->op >= BO_MAX_GRAD; }

/* What decides the order of a sum depends on the geometry alone, never on `threads` or the CPU. */
void bo_plan_pool(bo_pool *job, int threads);

/* Elements in one buffer of the dense method, and bytes of scratch for the direct one. */
int64_t bo_dense_elements(const bo_pool *job);
int64_t bo_direct_scratch(const bo_pool *job);

/* Turns the taps of rows `begin` to `end` of (outer, depth, height) into sum(position * pitch). */
void bo_flat_indices(const bo_pool *job, const int64_t pitch[3], int64_t *indices, int64_t begin,
                     int64_t end);

/* Moves values between (outer, few, inner) and the places that `indices` give in (outer, many, inner). */
typedef struct {
    int64_t few, many, inner, itemsize;
    const int64_t *indices;
    const void *src;
    void *dst;
    bool gathers; /* from many to few; otherwise from few to many, with zeros elsewhere */
} bo_unpool;

void bo_unpool_rows(const bo_unpool *job, int64_t begin, int64_t end);

#endif
