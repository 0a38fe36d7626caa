/* What the Gaussian functions hand to their kernels. An array of normals has room for a vector more. */
#ifndef BO_NOISE_JOB_H
#define BO_NOISE_JOB_H

#include "random/stream.h"

/* Takes normals in the order of the elements. */
typedef struct bo_normal_sink {
    /* For `count` elements from `first`. If it is NULL, they are all written to `normals`. */
    void (*take)(const struct bo_normal_sink *sink, int64_t first, int64_t count, const float *normals);
    float *normals;
    /* Two arrays that `take` will touch, or NULLs, so that they can be fetched while the generator runs. */
    const void *x, *out;
    int64_t itemsize;
} bo_normal_sink;

typedef struct {
    bool multiplies; /* x * (1 + stddev * z), and else x + stddev * z */
    double stddev;
} bo_noise_rule;

#endif
