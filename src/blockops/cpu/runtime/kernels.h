/* The tables through which the library reaches one target's kernels. */
#ifndef BO_RUNTIME_KERNELS_H
#define BO_RUNTIME_KERNELS_H

#include "base/tensor.h"
#include "pool/kernels.h"
#include "select/job.h"
#include "sparse/jobs.h"
#include "staging/copy.h"

/* From typed_kernels.c. All the integers of one width share theirs. */
typedef struct {
    const bo_reduction_kernels *reductions; /* one for each bo_reduction */
    /* For integers. The last two also select among the bits of floats. */
    void (*to_floats)(void *dst, bool is_double, const void *src, bool is_signed, int64_t count);
    void (*sort_in_lanes)(const bo_selection *selection, const bo_small_blocks *blocks, bo_selected results);
    void (*partition)(const bo_selection *selection, const bo_large_blocks *blocks, bo_selected results);
    /* For floats. */
    void (*midpoints)(void *lower, const void *upper, int64_t count);
    void (*to_float32)(void *dst, const void *src, int64_t count);
    void (*from_float32)(void *dst, const void *src, int64_t count);
    void (*add_rows)(const bo_columns *columns, int64_t begin, int64_t end);
    void (*add_at)(void *result, const void *values, const int64_t *indices, int64_t few, int64_t many,
                   int64_t inner, bool is_long, void *scratch);
} bo_typed_kernels;

/* From target_kernels.c. */
typedef struct bo_kernels {
    int64_t vector_bytes;
    const struct bo_random_kernels *random; /* from dropout/kernels.c */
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
