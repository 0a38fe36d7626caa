/* Works out where in the mask stream each element of a tensor lies. */
#ifndef BO_DROPOUT_PLACEMENT_H
#define BO_DROPOUT_PLACEMENT_H

#include "random/stream.h"

/* The box of distinct bits under a tensor, in C order. */
typedef struct {
    bo_stream stream;
    bo_index_map map;
    int64_t bits;
    int64_t bit_strides[BO_MAX_DIMS]; /* of the tensor's axes, within those bits */
} bo_placement;

bo_status bo_open_stream(bo_key key, double p, bo_stream *stream);
bo_status bo_place_mask(const bo_mask *mask, int32_t ndim, const int64_t *shape, bo_placement *placement);

#endif
