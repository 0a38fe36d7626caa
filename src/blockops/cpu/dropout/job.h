/* What the dropout family hands to its kernels. A draw is a keep bit, or a float32 normal. */
#ifndef BO_DROPOUT_JOB_H
#define BO_DROPOUT_JOB_H

#include "random/stream.h"

/* The rules, whose arithmetic is in rules.h. The first three are the formulas of blockops.h. */
typedef enum {
    BO_DROPOUT = BO_SCALE,
    BO_ALPHA_DROPOUT = BO_AFFINE,
    BO_DROPOUT_ADD = BO_ADD,
    BO_BIAS_DROPOUT_ADD,
    BO_DROP_BLOCK,
    BO_GAUSSIAN_DROPOUT,
    BO_GAUSSIAN_NOISE,
    BO_BOOL_MASK, /* has no input */
} bo_rule_kind;

BO_INLINE bool bo_takes_normals(bo_rule_kind kind)
{
    return kind == BO_GAUSSIAN_DROPOUT || kind == BO_GAUSSIAN_NOISE;
}

typedef struct {
    bo_rule_kind kind;
    double scale, shift, dropped; /* the scale of normals is their standard deviation */
    const bo_tensor *residual, *bias;
    /* For DropBlock: one of the compute type for each sample, with room for a vector more. */
    const void *sample_scales;
    int64_t samples;
} bo_random_rule;

/* Contiguous elements of each operand: `count` of them, from the tensor's `first` in memory order. */
typedef struct {
    const bo_random_rule *rule;
    const void *x, *residual, *bias;
    void *out;
    int64_t first, count;
    /* It takes these from `first_draw` on. A word or a vector past its last draw may be read. */
    const void *draws;
    int64_t first_draw;
    int64_t sample_pitch; /* the elements from one index of axis 0 to the next */
    int64_t ahead;        /* the bytes from what is read to what is prefetched meanwhile */
    bool is_uncached;     /* then `out` is of the compute type, and on a cache line */
} bo_stretch;

typedef void (*bo_rule_kernel)(const bo_stretch *stretch);

typedef struct {
    bo_rule_kernel apply;
    bo_rule_kernel draw_and_apply; /* its `draws` are a bo_stream: see bo_sink's take_run */
} bo_rule_kernels;

typedef struct {
    void (*draw)(const bo_stream *stream, const bo_index_map *map, int64_t begin, int64_t end,
                 const bo_sink *sink);
    /* Puts in C order the draws that two or more `steps` lead to from `first`. It may write a vector more. */
    void (*arrange)(void *dst, const void *draws, int64_t first, const bo_steps *steps);
} bo_draw_kernels;

/* DropBlock's keep bits in C order. A slab is what one index of the axes before the pooled ones leads to. */
typedef struct {
    int32_t rank;
    int64_t blocks[BO_MAX_POOLED_AXES], places[BO_MAX_POOLED_AXES];
    int64_t pitches[BO_MAX_POOLED_AXES], slab; /* in `kept` */
    int64_t starts_a_slab;
    /* Both have a word to spare. */
    uint64_t *starts; /* a bit for each place where a block fits, clear if one starts there */
    uint64_t *kept;   /* a bit for each element */
} bo_block_mask;

/* From kernels.c. */
typedef struct bo_random_kernels {
    bo_draw_kernels bits, normals;
    const bo_rule_kernels *rules[BO_DTYPES]; /* by the result's dtype */
    void (*finish_uncached_stores)(void);
    void (*pack_bools)(const uint8_t *bools, int64_t count, uint8_t *packed);
    void (*grow_blocks)(const bo_block_mask *mask, int64_t first_slab, int64_t end_slab);
    int64_t (*count_bits)(const uint64_t *words, int64_t at, int64_t count);
} bo_random_kernels;

#endif
