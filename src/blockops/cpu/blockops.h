/* The whole interface of the C library. It is for blockops' own adapters, and is not promised to users.

   Every function may be called from any thread at any time. One that fails has written nothing, and
   leaves the cause in bo_last_error(). An output may overlap the inputs in any way. */
#ifndef BLOCKOPS_H
#define BLOCKOPS_H

#include <stdbool.h>
#include <stdint.h>

enum { BO_MAX_DIMS = 64, BO_MAX_POOLED_AXES = 3 };

/* Offsets, with padding and vectors past the end, stay far inside 64 bits, and an argmax or a count of taps
   inside 32. */
#define BO_MAX_ELEMENTS (INT64_C(1) << 56)
#define BO_MAX_ARGMAX_TAPS INT64_C(2000000000)

typedef enum { BO_OK, BO_BAD_VALUE, BO_BAD_TYPE, BO_NO_MEMORY } bo_status;

/* The cause of this thread's latest failure. */
const char *bo_last_error(void);

/* ---- Tensors ---- */

typedef enum {
    BO_FLOAT16,
    BO_BFLOAT16,
    BO_FLOAT32,
    BO_FLOAT64,
    BO_INT8,
    BO_INT16,
    BO_INT32,
    BO_INT64,
    BO_UINT8,
    BO_UINT16,
    BO_UINT32,
    BO_UINT64,
    BO_BOOL,
    BO_DTYPES
} bo_dtype;

/* Any strides and any alignment. A tensor is read fastest if it is contiguous: aligned, and without gaps
   in some order of its axes. */
typedef struct {
    void *data;
    bo_dtype dtype;
    int32_t ndim;
    const int64_t *shape, *strides; /* strides are in bytes */
    bool is_swapped;                /* its bytes are in the other order than the CPU's */
} bo_tensor;

/* A memory order: the axes longer than 1, from the outermost. None at all stands for C order. */
typedef struct {
    int32_t count;
    uint8_t axes[BO_MAX_DIMS];
} bo_ranking;

void bo_rank_axes(const bo_tensor *tensor, bo_ranking *ranking);

/* Gives `result`, whose other fields are set, contiguous strides in that order. */
void bo_lay_out(const bo_ranking *ranking, const bo_tensor *result, int64_t *strides);

/* ---- Threads ---- */

typedef void (*bo_task)(void *job, int32_t share);

/* Whoever calls the library lends it threads. NULL stands for the calling thread alone. */
typedef struct {
    void *context;
    /* How many threads `work`, in bytes moved, may use. It is not asked about small calls. */
    int32_t (*threads)(void *context, double work);
    /* Runs shares 0 to `shares` - 1: in any order, on any threads, or all on the caller's. */
    void (*parallel_for)(void *context, int32_t shares, bo_task task, void *job);
    /* May be NULL. A long call asks every few milliseconds, from each of its threads. After a yes it ends
       early with BO_OK and undefined results, so the lender must remember that it said so. */
    bool (*is_interrupted)(void *context);
} bo_executor;

/* ---- Dropout ---- */

typedef struct {
    uint64_t seed;
    uint32_t stream, step;
} bo_key;

enum { BO_WHOLE_AXIS = -1 };

/* Chooses a mask, as docs/masks.md says. The pointers may be NULL. */
typedef struct {
    bo_key key;
    double p;
    int32_t noise_ndim, shard_ndim;
    const int64_t *noise_shape; /* an entry may be BO_WHOLE_AXIS */
    const uint64_t *shard_shape, *shard_origin;
    const int64_t *sample_ids;
    int64_t sample_count;
} bo_mask;

typedef enum {
    BO_SCALE,  /* kept ? x * scale : 0 */
    BO_AFFINE, /* (kept ? x : dropped) * scale + shift */
    BO_ADD,    /* residual + (kept ? (x + bias) * scale : 0) */
} bo_formula;

/* What becomes of kept and of dropped elements. */
typedef struct {
    bo_formula formula;
    double scale, shift, dropped;
    const bo_tensor *residual,
        *bias; /* of the shape of x, with strides of 0 to broadcast; bias may be NULL */
} bo_rule;

bo_rule bo_scaling_rule(double p);
/* Keeps the mean and variance of a SELU network. Its gradient is BO_SCALE with the same scale. */
bo_rule bo_alpha_rule(double p);

/* Whether the mask can be placed on a tensor of this shape. */
bo_status bo_check_mask(const bo_mask *mask, int32_t ndim, const int64_t *shape);

/* `kept`, unless it is NULL, receives the mask as bools. */
bo_status bo_dropout(const bo_mask *mask, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                     const bo_tensor *kept, const bo_executor *executor);
bo_status bo_draw_bools(const bo_mask *mask, const bo_tensor *kept, const bo_executor *executor);
/* One bit an element in C order, from the low end of each byte. */
bo_status bo_draw_packed(const bo_mask *mask, int32_t ndim, const int64_t *shape, uint8_t *packed,
                         const bo_executor *executor);
/* `kept` has the shape of x, with strides of 0 to broadcast. */
bo_status bo_apply_bools(const bo_tensor *kept, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                         const bo_executor *executor);
bo_status bo_apply_packed(const uint8_t *packed, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                          const bo_executor *executor);

/* ---- Gaussian dropout and noise. `mask` places the normals z, as it would place keep bits. ---- */

/* x * (1 + sqrt(p / (1 - p)) * z), for p below 1. It is its own gradient. */
bo_status bo_gaussian_dropout(const bo_mask *mask, const bo_tensor *x, const bo_tensor *y,
                              const bo_executor *executor);
/* x + stddev * z. Leave the mask's p at 0. */
bo_status bo_gaussian_noise(const bo_mask *mask, double stddev, const bo_tensor *x, const bo_tensor *y,
                            const bo_executor *executor);

/* ---- Attention ---- */

/* dropout(softmax(scale * query @ key.T + bias)) @ value, without ever holding all the weights. The query
   has every leading axis in full. The others may broadcast, and `key` and `value` may serve groups of heads
   along the last leading axis. Nothing may be empty, and here no result may overlap another tensor. */
typedef struct {
    const bo_tensor *query, *key, *value; /* (..., L, E), (..., S, E) and (..., S, Ev) */
    const bo_tensor *bias; /* NULL, or (..., L, S): floats, or bools that are set where a key is seen */
    /* Of the whole (..., L, S). A noise shape has every axis, and neither it nor a shard may touch L or S. */
    const bo_mask *dropout;
    double scale;
    bool is_causal;
} bo_attention;

bo_status bo_check_attention(const bo_attention *attention);
/* Results are float64 for float64, and otherwise float32. `log_sums` is (..., L, 1). */
bo_status bo_attend(const bo_attention *attention, const bo_tensor *out, const bo_tensor *log_sums,
                    const bo_executor *executor);
/* `out` and `grad` have the query's dtype or the results'. A rounded `out` makes the gradients less accurate.
   `gradients` are those of the query, key, value and bias, in their shapes. Any of them may be NULL. */
bo_status bo_attend_backward(const bo_attention *attention, const bo_tensor *out, const bo_tensor *log_sums,
                             const bo_tensor *grad, const bo_tensor *const gradients[4],
                             const bo_executor *executor);

/* ---- Pooling: geometry ---- */

typedef enum { BO_EXPLICIT, BO_SAME, BO_SAME_LOWER } bo_padding;

/* What a user asks for along one axis. */
typedef struct {
    int64_t kernel, stride, dilation;
    bo_padding padding;
    int64_t before, after; /* if BO_EXPLICIT */
    bool ceil_mode;
} bo_window;

/* The windows along one axis. */
typedef struct {
    int64_t size, outputs, kernel, stride, dilation, before, after;
    bool adaptive; /* then `kernel` is the longest window, and there is no padding or dilation */
} bo_axis;

/* The windows of one input shape, over `rank` adjacent axes. */
typedef struct {
    int32_t ndim, first_axis, rank;
    bo_axis axes[BO_MAX_POOLED_AXES];
    int64_t input_shape[BO_MAX_DIMS], output_shape[BO_MAX_DIMS];
} bo_geometry;

typedef struct {
    int32_t ndim, first_axis, rank;
    const int64_t *shape;
} bo_pooled_shape;

/* A geometry comes from one of these three, which check it. Each takes an entry for each pooled axis. */
bo_status bo_window_geometry(bo_geometry *geometry, bo_pooled_shape input, const bo_window *windows);
bo_status bo_adaptive_geometry(bo_geometry *geometry, bo_pooled_shape input, const int64_t *output_size);
bo_status bo_restore_geometry(bo_geometry *geometry, bo_pooled_shape input, const bo_axis *axes);

typedef struct {
    int64_t begin, end;
} bo_span;

/* From a window's first tap to its last, padding included. */
bo_span bo_window_span(const bo_axis *axis, int64_t output);
/* The windows whose spans meet some of `inputs`. */
bo_span bo_windows_over(const bo_axis *axis, bo_span inputs);
/* The inputs under `outputs`, and the axis on which they alone give those outputs. Adaptive windows
   can only be taken all together. */
bo_span bo_inputs_under(const bo_axis *axis, bo_span outputs);
bo_axis bo_part_of_axis(const bo_axis *axis, bo_span outputs);

/* An argmax is the number of the winning tap, in C order over the whole window. */
bo_status bo_argmax_dtype(const bo_geometry *geometry, bo_dtype *dtype);
bo_status bo_dtype_for_taps(int64_t taps, bo_dtype *dtype);

/* As bo_lay_out, for any result of pooling an input that has this ranking. */
void bo_lay_out_pooled(const bo_geometry *geometry, const bo_ranking *ranking, const bo_tensor *result,
                       int64_t *strides);
/* Every axis from the outermost, in that order but with the pooled axes together. A stored argmax has it. */
void bo_pooling_order(const bo_geometry *geometry, const bo_ranking *ranking, uint8_t *axes);

/* ---- Pooling: passes ---- */

/* Exported programs store these numbers. */
typedef enum {
    BO_MAX,
    BO_MIN,
    BO_MEAN,
    BO_SUM,
    BO_LP,  /* for bo_pool */
    BO_VAR, /* these three for blocks and moving windows */
    BO_STD,
    BO_COUNT,
    BO_MEDIAN, /* these two for blocks */
    BO_MODE,
    BO_FIRST, /* and these for sequences */
    BO_LAST,
    BO_REDUCTIONS
} bo_reduction;

/* For blocks and moving windows. An element that equals the nodata value is left out, as a masked one is. A
   result of fewer than `min_count` elements is missing, and is then nodata, or else NaN, or else 0. */
typedef struct {
    int64_t min_count;
    bool has_nodata;
    uint64_t integer_nodata; /* for an input or a result of integers, in two's complement */
    double nodata, missing;  /* for an input of floats, and for a result of floats */
} bo_gaps;

typedef struct {
    bo_reduction reduction;
    bool counts_padding;
    double divisor; /* of every mean; 0 leaves each window its own count */
    double power;   /* the p of Lp */
    bool skips_nan;
    bool gives_floats; /* results go to `y` unrounded, whichever float type that has */
    double ddof;
    bo_gaps gaps;
} bo_pooling;

/* That of `y` without `gives_floats`. */
bo_dtype bo_pooled_dtype(bo_reduction reduction, bo_dtype input);

/* `argmax` may be NULL. */
bo_status bo_pool(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *x,
                  const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor);
/* `saved` is the argmax of an extremum, the input of Lp, or NULL for a mean. */
bo_status bo_pool_backward(const bo_geometry *geometry, const bo_pooling *pooling, const bo_tensor *grad,
                           const bo_tensor *saved, const bo_tensor *dx, const bo_executor *executor);

/* `mask` is NULL, or has bools that are set where an input is to be left out, or a result is missing. */
typedef struct {
    const bo_tensor *values, *mask;
} bo_masked;

/* Pools windows that lie end to end along every axis. One at an edge holds what is there. */
bo_status bo_block_reduce(const int64_t *block_size, const bo_pooling *pooling, bo_masked x, bo_masked y,
                          const bo_executor *executor);
/* Pools a window for each element. Along each axis it reaches so many elements before and after that. */
bo_status bo_moving_reduce(const int64_t *before, const int64_t *after, const bo_pooling *pooling,
                           bo_masked x, bo_masked y, const bo_executor *executor);

/* Each winner's int64 index, in C order within the pooled axes. */
bo_status bo_flat_indices(const bo_geometry *geometry, const bo_tensor *argmax, const bo_tensor *indices,
                          const bo_executor *executor);

/* The gradient of max pooling from such indices. One out of range is passed over. */
bo_status bo_add_at_indices(const bo_geometry *geometry, const bo_tensor *grad, const bo_tensor *indices,
                            const bo_tensor *dx, const bo_executor *executor);

typedef enum {
    BO_PLACE,  /* from `few` to their places in `many`, with zeros elsewhere */
    BO_GATHER, /* from those places to `few`, with 0 for all but the last of one place */
} bo_move;

/* `indices` has the shape of `few`, and counts over `rank` axes of `many`. One out of range is passed over.
 */
bo_status bo_unpool(bo_move move, int32_t first_axis, int32_t rank, const bo_tensor *few,
                    const bo_tensor *indices, const bo_tensor *many, const bo_executor *executor);

/* ---- DropBlock. `mask` has no noise shape or shard, and `block_size` an entry for each pooled axis. ---- */

bo_status bo_check_drop_block(const bo_mask *mask, bo_pooled_shape input, const int64_t *block_size);
/* It is its own gradient. */
bo_status bo_drop_block(const bo_mask *mask, int32_t first_axis, int32_t rank, const int64_t *block_size,
                        const bo_tensor *x, const bo_tensor *y, const bo_executor *executor);

/* ---- Sequences ---- */

/* Which steps belong to each of `count` sequences. One of the three is set. */
typedef struct {
    int64_t count;
    const int64_t *lengths; /* the first steps of (count, T, F) */
    const uint8_t *mask;    /* any of them: a 0 or 1 for each of (count, T), in C order */
    const int64_t *offsets; /* count + 1 bounds within (total, F) */
} bo_sequences;

/* Whether they suit an input of this shape. An argmax is the winner's step within its sequence. */
bo_status bo_check_sequences(const bo_sequences *sequences, int32_t ndim, const int64_t *shape,
                             bo_dtype *argmax_dtype);
/* `y`, `grad` and `argmax` have shape (count, F). `argmax` is for all but a mean and a sum, and in forward
   may be NULL. It may have a wider type than it needs. Forward's results must not overlap `x`. */
bo_status bo_pool_sequences(const bo_sequences *sequences, const bo_pooling *pooling, const bo_tensor *x,
                            const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor);
bo_status bo_pool_sequences_backward(const bo_sequences *sequences, bo_reduction reduction,
                                     const bo_tensor *grad, const bo_tensor *argmax, const bo_tensor *dx,
                                     const bo_executor *executor);

/* ---- Sparse blocks ---- */

/* Blocks of shape (rows, length, features) that lie end to end in a tensor of one axis. */
typedef struct {
    int64_t count;
    const int64_t *rows, *lengths, *features;
} bo_blocks;

/* Run r holds elements offsets[r] to offsets[r + 1], which lie in the mask stream from starts[r]. */
typedef struct {
    int64_t count;
    const int64_t *offsets, *starts;
} bo_runs;

bo_status bo_check_blocks(const bo_blocks *blocks);
bo_status bo_drop_runs(bo_key key, double p, const bo_runs *runs, const bo_rule *rule, const bo_tensor *x,
                       const bo_tensor *y, const bo_executor *executor);

/* Max pooling along each block's length, with a window that shrinks to a shorter block. */
typedef struct {
    bo_blocks blocks; /* of the input */
    int64_t kernel, stride;
} bo_block_windows;

int64_t bo_pooled_length(int64_t length, int64_t kernel, int64_t stride);
bo_status bo_pool_blocks(const bo_block_windows *windows, const bo_tensor *x, const bo_tensor *y,
                         const bo_tensor *argmax, const bo_executor *executor);
bo_status bo_pool_blocks_backward(const bo_block_windows *windows, const bo_tensor *grad,
                                  const bo_tensor *argmax, const bo_tensor *dx, const bo_executor *executor);
/* Each block has a row in `totals`, the sum of all the batch's rows, and one in `absent`, the float64 sum of
   those that it does not store. One is found from the other. */
bo_status bo_sum_block_rows(const bo_blocks *blocks, const bo_tensor *values, const bo_tensor *totals,
                            const bo_tensor *absent, bool finds_absent, const bo_executor *executor);
/* Copies piece i, unless it is NULL, to bytes offsets[i] to offsets[i + 1] of `joined`. */
void bo_join_pieces(int64_t count, const void *const *pieces, const int64_t *offsets, void *joined,
                    const bo_executor *executor);

/* ---- Settings, for the whole process. None changes a mask or an exact result. ---- */

/* The instruction sets that this CPU can run, slowest first; NULL past the last. */
const char *bo_isa_name(int32_t index);
/* The methods of pooling, in the order in which they are asked; NULL past the last. */
const char *bo_method_name(int32_t index);

typedef enum {
    BO_ISA,            /* an index of bo_isa_name; at first the fastest */
    BO_FORCED_METHOD,  /* an index of bo_method_name, taken wherever it accepts the call; or -1 */
    BO_WORK_PER_SHARE, /* less than this, in bytes moved, does not repay a thread */
    BO_UNCACHED_BYTES, /* results so large are written past the cache */
    BO_SETTINGS
} bo_setting;

int64_t bo_get_setting(bo_setting setting);
bo_status bo_set_setting(bo_setting setting, int64_t value);

/* What this thread's calls have done since it last asked. */
typedef struct {
    const char *method;               /* of the latest pooling */
    uint64_t loops_listed, loops_run; /* a bit for each of its fixed loops */
    int64_t temporary_bytes;          /* the most that was allocated at once */
    int32_t shares;                   /* the most that ran at once */
} bo_trace;

bo_trace bo_take_trace(void);

/* ---- The table through which an adapter's own shared object reaches this copy of the library ---- */

// clang-format off
#define BO_FUNCTIONS(X) \
    X(last_error) X(rank_axes) X(lay_out) \
    X(scaling_rule) X(alpha_rule) X(check_mask) X(dropout) X(draw_bools) \
    X(gaussian_dropout) X(gaussian_noise) X(check_drop_block) X(drop_block) \
    X(check_attention) X(attend) X(attend_backward) \
    X(window_geometry) X(adaptive_geometry) X(restore_geometry) X(argmax_dtype) X(lay_out_pooled) \
    X(pool) X(pool_backward) X(flat_indices) X(unpool) X(add_at_indices) \
    X(check_sequences) X(pool_sequences) X(pool_sequences_backward)
// clang-format on

#define BO_TABLE_FIELD(name) __typeof__(bo_##name) *name;
typedef struct {
    BO_FUNCTIONS(BO_TABLE_FIELD)
} bo_function_table;

extern const bo_function_table bo_functions;

#endif
