/* The tables through which the drivers reach one instruction set's kernels. */
#ifndef BO_KERNELS_H
#define BO_KERNELS_H

#include "mask/mask.h"
#include "pool/pool.h"

typedef void (*bo_apply)(const bo_elementwise *job, int64_t first, int64_t count, const uint64_t *bits);

typedef struct {
    void (*pool)(const bo_pool *job, int64_t first_tile, int64_t end_tile, void *scratch);
    /* The rest are NULL for integers. */
    bo_apply apply_bits;
    void (*add_rows)(void *sums, const void *values, int64_t rows, int64_t pitch, int64_t columns,
                     double sign);
} bo_typed_kernels;

typedef struct {
    const char *name;
    void (*draw)(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                 const bo_elementwise *job, uint8_t *packed);
    bool (*plan_view)(bo_mask_view *view);
    void (*apply_view)(const bo_mask_view *view, const bo_elementwise *job, int64_t first_tile,
                       int64_t end_tile);
    void (*pack_bools)(const uint8_t *bools, int64_t count, uint8_t *packed);
    bo_apply unpack_bools;
    const bo_typed_kernels *typed[BO_DTYPES];
} bo_kernels;

/* The tables that this CPU can run, slowest first; NULL past the last. */
const bo_kernels *bo_available_kernels(int index);

#endif
