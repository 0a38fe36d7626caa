/* The mask stream, and where elements lie in it. A set bit means that an element is kept. */
#ifndef BO_RANDOM_STREAM_H
#define BO_RANDOM_STREAM_H

#include "base/tensor.h"

/* Elements whose bits are drawn at once: their data fits the first-level cache. */
enum { BO_MASK_CHUNK = 2048 };

typedef struct {
    uint64_t seed;
    uint32_t stream, step;
    uint64_t threshold; /* round(p * 2**32) */
} bo_stream;

/* Gives each element its index in the stream. Elements come in runs of consecutive indices. */
typedef struct {
    /* A box: runs of `run` elements, which start where `steps` lead from `origin`. */
    int64_t run, origin;
    bo_steps steps;
    const int64_t *sample_ids; /* if set, they stand for the coordinates of the first step */
    const bo_runs *runs;       /* if set, these take the place of the box */
} bo_index_map;

/* Takes bits in the order of the elements. */
typedef struct bo_bit_sink {
    /* For `count` elements from `first`. `bits` starts at their first bit, in whole words. */
    void (*take)(const struct bo_bit_sink *sink, int64_t first, int64_t count, const uint64_t *bits);
    /* Arrays that `take` will touch, or NULL, so that they can be fetched while the generator runs. */
    const void *x, *out, *residual;
    int64_t itemsize;
    bool stores_uncached;
} bo_bit_sink;

#endif
