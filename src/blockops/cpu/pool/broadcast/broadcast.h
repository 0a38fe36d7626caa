/* The broadcast, for the gradient of windows that lie end to end. Each result has one source at most, so a
   vector of results is a copy of a vector of sources, or with few channels a shuffle of one. */
#ifndef BO_POOL_BROADCAST_H
#define BO_POOL_BROADCAST_H

#include "pool/kernels.h"

/* One vector of a pattern, as pattern.h describes. */
typedef struct {
    bo_lanes index;  /* of each lane: which of the loaded sources it has */
    bo_lanes labels; /* its route, or for other reducers a mask of zeros where it lies in no window */
    int64_t src, dst;
} bo_pattern_step;

enum { BO_MOST_PATTERN_STEPS = 128 };

typedef struct {
    bo_pattern_step steps[BO_MOST_PATTERN_STEPS];
    int64_t step_count, sources, results;
    int64_t at_once; /* so many patterns fit the first-level cache */
} bo_pattern;

/* One tile, whose results lie end to end. Stores are whole vectors, over results that are still to come. */
typedef struct bo_broadcasting {
    const bo_tile *tile;
    const bo_pattern *pattern; /* if not NULL, only this, `tile` and `dst_size` are read */
    bo_lanes index, taps; /* of each lane: which of the loaded sources it has, and its place in the window */
    /* One load serves a few short windows, or one long one, which takes several stores. */
    int64_t sources_per_load, results_per_load, results_per_store, taps_per_store;
    int64_t first_tap;          /* of the first result, if the tile starts inside a window */
    int64_t covered, line_size; /* results past `covered` lie in no window */
    int64_t dst_size;
    bo_span lines;    /* counted through all images */
    bool is_uncached; /* every vector is aligned, and is written past the cache */
    bool is_at_end;   /* whole vectors might reach past the sources or the tile */
} bo_broadcasting;

#endif
