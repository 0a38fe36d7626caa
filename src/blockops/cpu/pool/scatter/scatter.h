/* The scatter, for the gradient of large windows' extrema: one addition for each source, at its winner. */
#ifndef BO_POOL_SCATTER_H
#define BO_POOL_SCATTER_H

#include "pool/argmax.h"
#include "pool/plan.h"

/* One tile, which is a contiguous part of the results and takes only the additions that fall inside it. */
typedef struct bo_scattering {
    const bo_plan *plan;
    const char *src;
    int64_t src_end; /* nothing from here on may be read */
    argmax_decoder decoder;
    bo_box sources;
    char *dst;
    int64_t first, size; /* of the tile, in the results */
    char *sums;          /* the tile itself, or a buffer of a wider type; NULL if no windows overlap */
    bool sums_doubles;
    /* If `starts` is not NULL, neighbours along `run_axis` that have the same winner are added in vectors
       first. These three arrays have a lane for each of the `slice` sources across that axis: where its
       window starts, and the place and the value of its sum so far. */
    void *starts, *open_places, *open_sums;
    int64_t slice;
    int run_axis;
} bo_scattering;

#endif
