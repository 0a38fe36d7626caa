/* What DropBlock hands to its kernels. */
#ifndef BO_DROP_BLOCK_JOB_H
#define BO_DROP_BLOCK_JOB_H

#include "base/common.h"

/* Keep bits in C order. A slab is what one index of the axes before the pooled ones leads to. */
typedef struct {
    int32_t rank;
    int64_t blocks[BO_MAX_POOLED_AXES], places[BO_MAX_POOLED_AXES];
    int64_t pitches[BO_MAX_POOLED_AXES], slab; /* in `kept` */
    int64_t starts_a_slab;
    /* Both have a word to spare. */
    const uint64_t *starts; /* a bit for each place where a block fits, clear if one starts there */
    uint64_t *kept;         /* a bit for each element */
} bo_block_mask;

typedef struct {
    void *scales; /* one of the compute type for each sample, with room for a vector more */
    int64_t count;
    int64_t pitch; /* the elements in memory from one sample to the next */
} bo_sample_scales;

#endif
