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

/* Takes draws, which are keep bits or float32 normals, in the order of the elements. */
typedef struct bo_sink {
    /* For `count` elements from `first`, a chunk at most. If it is NULL, all the draws go to `memory`. */
    void (*take)(const struct bo_sink *sink, int64_t first, int64_t count, const void *draws);
    void *memory;
    /* If set, it draws the bits of long runs itself. It gets whole FUSED_GROUPs, whose blocks share their
       upper word, and only if the threshold is below 2**32. */
    void (*take_run)(const struct bo_sink *sink, int64_t first, int64_t count, int64_t index);
    /* Arrays that `take` will touch, or NULL, so that they can be prefetched while the generator runs. */
    const void *arrays[3];
    int64_t itemsize;
} bo_sink;

#endif
