/* One pass of pooling, over arrays of shape (outer, depth, height, width, inner). A pass reads sources and
   writes results. Forward, the sources are the inputs. Backward, they are the gradients of the outputs. */
#ifndef BO_POOL_PROBLEM_H
#define BO_POOL_PROBLEM_H

#include "pool/axis.h"

enum { BO_OUTER, BO_DEPTH, BO_HEIGHT, BO_WIDTH, BO_INNER, BO_POOL_DIMS };

/* The arrays of a pass. Those before BO_INPUT have the shape of the sources, and the rest that of the
 * results. */
enum {
    BO_SRC,
    BO_SAVED, /* forward: a mask. Backward: the argmax, or the norms of Lp. */
    BO_INPUT, /* backward of Lp: the input of forward */
    BO_DST,
    BO_ARGMAX, /* or a byte that tells whether each result is missing */
    BO_ARRAYS
};

/* The gradient of an extremum is summed in double if more windows than this may share an input. */
enum { BO_SHORT_COVER = 256 };

/* A sum of integers of 1 or 2 bytes shares 32 bits with their count, if that fits so many of them. */
#define BO_COUNT_BITS(itemsize) ((itemsize) == 1 ? 12 : 8)

/* What a forward pass of Lp gives. lp_backward.c says what the last two are for. */
typedef enum {
    BO_LP_NORM,
    BO_LP_BASE,   /* the norm, or else minus the largest magnitude */
    BO_LP_FACTOR, /* 1, or else (that magnitude / the norm) ** (p - 1) */
} bo_lp_part;

/* No array is empty. */
typedef struct {
    bo_pooling pooling;
    bo_dtype dtype;
    bool is_backward;
    bo_dtype result_dtype;
    int argmax_bytes; /* 0 if there is none */
    bool has_mask, marks_missing;
    bo_lp_part lp_part;
    int64_t outer, inner;
    bo_axis axes[3];
} bo_problem;

BO_INLINE bool is_variance(bo_reduction reduction) { return reduction == BO_VAR || reduction == BO_STD; }

/* Whether the valid elements of each window must be counted, for another reason than to skip NaN. */
BO_INLINE bool has_gaps(const bo_problem *problem)
{
    const bo_pooling *pooling = &problem->pooling;
    return problem->has_mask || problem->marks_missing || pooling->gaps.has_nodata ||
           pooling->gaps.min_count > 1 || pooling->reduction == BO_COUNT || is_variance(pooling->reduction);
}

typedef struct {
    int64_t begin[BO_POOL_DIMS], end[BO_POOL_DIMS];
} bo_box;

BO_INLINE int64_t box_length(const bo_box *box, int dim) { return box->end[dim] - box->begin[dim]; }

BO_INLINE int64_t offset_at(const int64_t pitch[BO_POOL_DIMS], const int64_t at[BO_POOL_DIMS])
{
    return at[0] * pitch[0] + at[1] * pitch[1] + at[2] * pitch[2] + at[3] * pitch[3] + at[4];
}

/* Those of a C array. Returns its size. */
BO_INLINE int64_t set_dense_pitches(int64_t pitch[BO_POOL_DIMS], const int64_t shape[BO_POOL_DIMS])
{
    int64_t size = 1;
    for (int dim = BO_INNER; dim >= 0; size *= shape[dim--]) pitch[dim] = size;
    return size;
}

#endif
