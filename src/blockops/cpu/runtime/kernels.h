/* The tables through which the library reaches one target's kernels. */
#ifndef BO_RUNTIME_KERNELS_H
#define BO_RUNTIME_KERNELS_H

#include "drop_block/job.h"
#include "dropout/job.h"
#include "noise/job.h"
#include "pool/kernels.h"
#include "sparse/jobs.h"
#include "staging/copy.h"

/* From typed_kernels.c. Integers have only pooling, and all those of one width share it. */
typedef struct {
    const bo_reduction_kernels *reductions; /* one for each bo_reduction */
    bo_apply_kernel apply_bits;
    void (*apply_noise)(const bo_noise_rule *rule, void *out, const void *x, int64_t count,
                        const float *normals);
    void (*apply_scales)(void *out, const void *x, int64_t first, int64_t count, const uint64_t *bits,
                         const bo_sample_scales *samples);
    void (*to_float32)(void *dst, const void *src, int64_t count);
    void (*from_float32)(void *dst, const void *src, int64_t count);
    void (*add_rows)(const bo_columns *columns, int64_t begin, int64_t end);
    void (*add_at)(void *result, const void *values, const int64_t *indices, int64_t few, int64_t many,
                   int64_t inner, bool is_long, void *scratch);
} bo_typed_kernels;

/* From target_kernels.c. */
typedef struct bo_kernels {
    void (*draw)(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                 const bo_bit_sink *sink);
    void (*plan_view)(bo_bit_view *view);
    void (*apply_view)(const bo_bit_view *view, const bo_bit_sink *sink, int64_t first_tile,
                       int64_t end_tile);
    void (*draw_normals)(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                         const bo_normal_sink *sink);
    bool (*arrange_normals)(float *dst, const float *src, const bo_steps *steps);
    void (*grow_blocks)(const bo_block_mask *mask, int64_t first_slab, int64_t end_slab);
    int64_t (*count_bits)(const uint64_t *words, int64_t at, int64_t count);
    void (*pack_bools)(const uint8_t *bools, int64_t count, uint8_t *packed);
    void (*unpack_bools)(const uint64_t *bits, int64_t count, uint8_t *bools);
    void (*shuffle_pieces)(const bo_row_copy *row, char *dst, const char *src,
                           int64_t shuffles); /* or NULL */
    bo_transpose transpose;
    void (*rows_to_lanes)(const bo_transposition *t), (*lanes_to_rows)(const bo_transposition *t);
    const bo_typed_kernels *typed[BO_DTYPES];
    void (*index_taps)(int64_t *indices, const uint8_t *taps, const int32_t *offsets, int64_t tap_count,
                       const int32_t *starts, int64_t count, int64_t inner);
    const struct bo_attention_kernels *attention[2]; /* from attention/kernels.c, for float32 and float64 */
} bo_kernels;

/* Those of the instruction set in use. A call asks once, so that all its shares agree. */
const bo_kernels *bo_current_kernels(void);

/* How much a thread may read and write before prefetching pays. */
int64_t bo_near_bytes(void);

/* A result that will not stay in cache is best written past it, which saves reading it first. */
bool bo_suits_uncached_stores(const void *result, int64_t count, int64_t itemsize);

#endif
