/* The part of a plan that is the channels method's own. */
#ifndef BO_POOL_CHANNELS_SHAPE_H
#define BO_POOL_CHANNELS_SHAPE_H

#include "base/common.h"

/* Rows of at most `width` positions, each with a cell of lanes. */
typedef struct {
    int64_t rows, width, spare;   /* the last is in positions, for squares that reach past the rows in use */
    int64_t values, tags, places; /* offsets in a share's scratch */
} bo_ring;

typedef struct {
    bool is_transposed, has_two_stages, goes_down_first, scans_across, scans_down;
    int64_t cell;        /* the channels that are taken at once */
    int64_t band, chunk; /* rows of results, and of sources, that a loop takes at once */
    bo_ring sources, middle, results;
    int64_t lists, suffixes, scratch_bytes;
} bo_channel_shape;

#endif
