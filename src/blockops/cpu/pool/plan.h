/* The plan of one pooling pass, over arrays of shape (outer, depth, height, width, inner). */
#ifndef BO_POOL_PLAN_H
#define BO_POOL_PLAN_H

#include "pool/channels/shape.h"

enum { BO_OUTER, BO_DEPTH, BO_HEIGHT, BO_WIDTH, BO_INNER, BO_POOL_DIMS };

/* In the order of the table in choose.c. */
typedef enum {
    BO_HALVES,
    BO_TILED,
    BO_SCATTER,
    BO_TALLY,
    BO_LINES,
    BO_FLAT,
    BO_COLUMNS,
    BO_CHANNELS,
    BO_ROWS,
    BO_SEPARABLE,
    BO_LONG_WINDOW,
    BO_DIRECT,
    BO_METHODS
} bo_method;

/* In backward, what tells how much of a window belongs to an input. */
typedef enum {
    BO_NO_LABELS,
    BO_ROUTES,  /* the argmax that selects the input */
    BO_WEIGHTS, /* one over the window's divisor */
} bo_labels;

/* What a forward pass of Lp gives. lp_backward.c says what the last two are for. */
typedef enum {
    BO_LP_NORM,
    BO_LP_BASE,   /* the norm, or else minus the largest magnitude */
    BO_LP_FACTOR, /* 1, or else (that magnitude / the norm) ** (p - 1) */
} bo_lp_part;

/* What planning knows of a reducer. */
typedef struct {
    bool is_sum; /* it must not take a tap twice, and of floats it rounds, so that its order matters */
    bool is_separable;
    bool has_argmax;
    bool sums_tags; /* its state has a second word */
    bool divides;
    bool counts_numbers; /* it needs to know how many of a window's taps are not padding */
    bool reads_input;    /* in backward, the input and the results of forward */
    bo_labels labels;
    int tap_work; /* as a multiple of one addition's */
} bo_traits;

typedef struct bo_plan bo_plan;
typedef struct bo_tally_kernels bo_tally_kernels;
typedef struct bo_channel_loops bo_channel_loops;

typedef struct {
    int64_t begin[BO_POOL_DIMS], end[BO_POOL_DIMS];
} bo_box;

/* A plan, and the memory that it runs on. */
typedef struct bo_pass {
    const bo_plan *plan;
    const void *src;    /* the input, or in backward the gradient of the output */
    const void *extras; /* of the shape of src: in backward the argmax, or the norms of Lp */
    const void *input;  /* of the shape of dst: in Lp's backward, the input of forward */
    void *dst, *argmax;
    char *shared;
    int64_t src_size;     /* nothing from here on may be read */
    bool stores_uncached; /* allowed, as `dst` is large, on a cache line and of the compute type */
    /* If so, the arrays are buffers around one tile, and their pointers say where the whole would start. */
    bool is_staged;
    /* For the tally method, if `src` is staged: brings in a box of it, and returns the box's start. */
    const void *(*fetch)(const struct bo_pass *pass, const bo_box *box);
} bo_pass;

typedef void (*bo_kernel)(const bo_pass *pass, int64_t first_tile, int64_t end_tile, void *scratch);

/* One reducer, for one target and dtype. A method that it lacks is NULL, on every target alike. */
typedef struct {
    const bo_traits *traits;
    bo_kernel methods[BO_METHODS];
    const bo_tally_kernels *tally;
    const bo_channel_loops *channels;
    int lanes;
    bool can_permute;
} bo_reducer_kernels;

/* The reducers of one bo_reduction. One that a dtype lacks is NULL. */
typedef struct {
    const bo_reducer_kernels *value, *argmax, *gradient;
    const bo_reducer_kernels *skipping_value, *skipping_argmax; /* that leave out NaNs */
    const bo_reducer_kernels *weighted_gradient;                /* for windows whose divisors differ */
    bool reverses_order;                                        /* by way of order_flip */
} bo_reduction_kernels;

/* What is to be planned. No array is empty. */
typedef struct {
    bo_pooling pooling;
    bo_dtype dtype;
    bool is_backward;
    bo_dtype result_dtype;
    int argmax_bytes; /* 0 if there is none */
    bo_lp_part lp_part;
    int64_t outer, inner;
    bo_axis axes[3];
} bo_problem;

/* How kernels reach arrays that are not contiguous. */
typedef struct {
    /* A source that is read where it lies has these pitches, and is `slices` problems with one plan. */
    const int64_t *src_pitch;
    int64_t slices;
    bool stages_src, stages_dst;
    unsigned fast_dims; /* a bit for each dim along which a staged array's items are nearest */
} bo_reaching;

/* Made by bo_make_plan, and never changed. */
struct bo_plan {
    bo_traits traits;
    bo_reduction reduction;
    bo_dtype dtype, result_dtype;
    bool is_backward, counts_padding;
    int argmax_bytes;
    int64_t outer, inner, itemsize, real_bytes;
    bo_axis axes[3];
    double divisor;       /* of every window; 0 means each window's own count */
    double inverse;       /* of `divisor` */
    bool multiplies;      /* by that, instead of dividing */
    double fixed_divisor; /* one that was asked for, else 0 */
    double most_divisor;
    int shift; /* if dividing integers by `divisor` is a shift into their own type, else 0 */
    double power, inverse_power;
    bo_lp_part lp_part;
    uint64_t order_flip; /* the bits to flip in a value, so that lanes compare as wanted */

    int64_t src_shape[BO_POOL_DIMS], src_pitch[BO_POOL_DIMS], src_size;
    int64_t dst_shape[BO_POOL_DIMS], dst_pitch[BO_POOL_DIMS];
    int64_t most_taps[3]; /* that one result reads along each axis */

    int lanes; /* of this CPU's vectors. Only methods that give the same bits may be chosen by it. */
    bool can_permute;
    bo_method method;
    bo_kernel kernel;
    const bo_tally_kernels *tally;
    const bo_channel_loops *channel_loops, *storing_loops; /* for lanes as they come, and for `dtype` */
    int64_t parts;                                         /* that each window is tallied in */
    bool prefetches;                                       /* as the arrays are too large to be in cache */
    bool is_far;          /* the same whatever the threads, which are not known until there is a method */
    int64_t rows_per_sum; /* long sums move to double after so many rows; 0 for short ones */
    double work;

    /* Tiles partition dst, so shares never write to one element. */
    int32_t threads;
    int64_t tile[BO_POOL_DIMS], tile_counts[BO_POOL_DIMS], tiles;
    int64_t scratch_bytes; /* for each share, in whole cache lines */
    int64_t shared_bytes;  /* of zeros, which all shares see */
    bo_channel_shape channels;
    bo_reaching reaching;
    int64_t src_box[BO_POOL_DIMS]; /* the most of a staged source that is held at once */
};

/* A row of a long sum counts as one row for each BO_SUM_BLOCK taps. */
enum { BO_SUM_BLOCK = 64 };

/* The gradient of an extremum is summed in double if more windows than this may share an input. */
enum { BO_SHORT_COVER = 256 };

/* Of one staged array, unless the windows call for more. */
enum { BO_STAGE_BYTES = 192 << 10 };

/* What decides the order of a sum depends on the problem alone, never on the threads, the CPU or
   `reaching`, which is NULL for contiguous arrays. */
void bo_make_plan(bo_plan *plan, const bo_problem *problem, const bo_reaching *reaching,
                  const bo_reduction_kernels *kernels, const bo_executor *executor);
/* Only what a tally needs, for results that each have a divisor of their own, up to `most_taps`. */
void bo_plan_tallies(bo_plan *plan, const bo_problem *problem, const bo_reduction_kernels *kernels,
                     int64_t most_taps);

/* The steps of bo_make_plan that are in choose.c and tiles.c. */
void bo_choose_method(bo_plan *plan, const bo_reducer_kernels *kernels);
int64_t bo_useful_lanes(const bo_plan *plan); /* that the plan's method could fill */
void bo_cut_tiles(bo_plan *plan);

#endif
