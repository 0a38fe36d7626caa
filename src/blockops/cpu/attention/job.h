/* What the attention functions hand to their kernels: one head, and a part of its weights. */
#ifndef BO_ATTENTION_JOB_H
#define BO_ATTENTION_JOB_H

#include "random/stream.h"

/* A tile of weights is a strip of queries by a block of keys, and stays in the second-level cache. The
   order of every sum follows from these two sizes. A band is the strips that share one packing of a block. */
enum { BO_STRIP = 96, BO_KEY_BLOCK = 256, BO_BAND = 4 * BO_STRIP };
/* Rows of a tile lie an odd number of cache lines apart, or a column would fill one set of the cache. */
enum { BO_TILE_PITCH = BO_KEY_BLOCK + BO_MAX_LANES };

typedef struct {
    char *data;                    /* NULL if it is absent */
    int64_t row_step, column_step; /* in bytes, and 0 to broadcast */
    int64_t next_head;             /* in bytes, to the next head's matrix; 0 if there is no other */
    bo_dtype dtype;
    bool is_written; /* by an earlier head, whose gradient this one adds to */
} bo_matrix;

typedef enum {
    BO_QUERY,
    BO_KEY,
    BO_VALUE,
    BO_BIAS,
    BO_QUERY_GRAD,
    BO_KEY_GRAD,
    BO_VALUE_GRAD,
    BO_BIAS_GRAD,
    BO_RESULT,
    BO_RESULT_GRAD,
    BO_LOG_SUMS,
    BO_MATRICES
} bo_role;

/* A weight is `exp(score - shift) * factor`. `mean` is its row's weighted mean of the weights' gradients. */
typedef struct {
    double shift, factor, mean;
} bo_row_summary;

typedef struct {
    int64_t queries, keys, width, value_width;
    double scale, keep_scale;
    bool is_causal;
    bo_matrix matrices[BO_MATRICES];
    bo_row_summary *summaries; /* for backward */

    bo_stream stream;
    int64_t origin;         /* the first weight's index in the stream */
    const int64_t *row_ids; /* if set, they stand for the numbers of the queries */
    const struct bo_kernels *kernels;
} bo_head;

/* A share's buffers, of the compute type. Rows are padded to whole vectors. */
typedef struct {
    void *weights, *weight_grads;       /* tiles */
    void *keys_across, *values_across;  /* a block, transposed */
    void *keys, *values;                /* a block */
    void *key_grads, *value_grads;      /* a block */
    void *queries, *outs, *query_grads; /* a band; `outs` holds their gradients in backward */
} bo_attention_scratch;

BO_INLINE int64_t bo_padded(int64_t count) { return (count + BO_MAX_LANES - 1) & -BO_MAX_LANES; }

/* Of a transposed block. With few keys and wide heads, a tile's pitch would take many times the input. */
BO_INLINE int64_t bo_across_pitch(const bo_head *head)
{
    return head->keys <= BO_KEY_BLOCK / 4 ? bo_padded(head->keys) : BO_TILE_PITCH;
}

/* Spans start at multiples of BO_STRIP and BO_KEY_BLOCK. The first two take at most a band, and all keys. */
typedef void (*bo_attention_kernel)(const bo_head *head, bo_span queries, bo_span keys,
                                    const bo_attention_scratch *scratch);
typedef struct bo_attention_kernels {
    bo_attention_kernel forward, summarize, backward;
} bo_attention_kernels;

#endif
