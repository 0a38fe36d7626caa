/* Where the methods, which are compiled once, meet the kernels, which are compiled for each reducer, dtype
   and target. Offsets and pitches count elements. */
#ifndef BO_POOL_KERNELS_H
#define BO_POOL_KERNELS_H

#include "pool/problem.h"

/* The numbers that a reducer works with. They are the same for every window of a pass. */
typedef struct {
    bo_pooling pooling;
    bo_dtype dtype, result_dtype;
    bool is_backward;
    int argmax_bytes;
    bool has_gaps, has_mask;
    bo_lp_part lp_part;
    uint64_t order_flip; /* the bits to flip in a value, so that the wanted extremum is the greatest */
    int64_t most_taps;   /* of a window, padding included */
    double divisor;      /* of every window; 0 if each has its own */
    double inverse;      /* of that, if it may stand for the division; else 0 */
    bool overrides_divisor, has_divisor, has_inverse; /* the same as flags, which are quicker to test */
    int shift;             /* if dividing integers by it is a shift into their own type; else 0 */
    uint16_t byte_inverse; /* for a mean of bytes: the leading bits of one over it, rounded up */
    bool rounds_in_floats; /* a mean of integers is near enough in float32 to round as the true one does */
    bool has_long_sums;    /* the method adds so many terms one after another that rounding would build up */
} bo_arithmetic;

/* What a reducer needs to know of a tap's place. */
typedef enum {
    BO_NO_LABEL,
    BO_TAP_NUMBER, /* its number in the window, which an argmax records */
    BO_ROUTE,      /* backward: the argmax that sends the source to this result */
    BO_WEIGHT,     /* backward: one over the divisor of the source's window */
} bo_label_kind;

/* A route that no argmax takes, whatever is added to it. */
enum { BO_NO_ROUTE = -(1 << 30) };

/* What methods know of a reducer. */
typedef struct {
    int words, lane_bytes; /* of its state, which is so many vectors with lanes of this size */
    bool is_separable;     /* a window can be reduced one axis at a time */
    bool rounds;           /* so that the order of the taps decides its bits */
    bool divides;          /* it needs each window's divisor and count of inputs */
    bo_label_kind labels;
    int saved_bytes; /* of an item of BO_SAVED, if it reads that */
    bool reads_input;
    bool skips_gaps; /* its BO_SAVED is a mask, which a call may lack */
    int cost;        /* of a tap, in additions */
} bo_traits;

/* `count` results along one axis whose windows are alike but for their place. */
typedef struct {
    int64_t result, result_step, count;
    int64_t source,
        source_step; /* the first tap of the first result, and how much later that of each next is */
    int64_t taps;    /* without those in the padding */
    int64_t label, label_step; /* of the first tap, and what each further tap adds */
    double divisor, inputs;    /* this axis's factors of the divisor and of the count of inputs */
    int64_t phases;            /* how many runs, from this one, have results that interleave */
    /* For a scan. */
    int64_t split;   /* if the first window starts a block: where that ends; else -1 */
    int64_t before;  /* the first window's taps before the split */
    int64_t advance; /* and how many fewer each next one has */
} bo_window_run;

/* The table of windows along one axis of a tile. Positions count from the tile's first result and source. */
typedef struct {
    bo_window_run *runs;
    int64_t run_count;
    int64_t tap_step;         /* positions from one tap to the next */
    int64_t stride;           /* positions from one window's taps to the next's; backward, 0 */
    int64_t block;            /* the taps in a block of a scan */
    double *weights;          /* of each source, for BO_WEIGHT */
    bool is_in_order;         /* the runs give their results in rising order */
    bo_span results, sources; /* along the whole axis */
    bo_span listed;           /* the results that the runs were made for, which have the same windows */
} bo_windows;

/* A row of sources under a line, with the label that its depth and height give. */
typedef struct {
    int64_t offset, label;
    double weight;
} bo_row;

/* A row of results: those at one depth and height. Its rows count from `src`. */
typedef struct {
    int64_t src, dst;
    const bo_row *rows;
    int64_t row_count;
    double divisor, inputs;
} bo_line;

typedef struct bo_reducer bo_reducer;

/* A box of results and its sources, as a kernel sees them. */
typedef struct {
    const bo_arithmetic *arithmetic;
    const bo_reducer *reducer;
    char *arrays[BO_ARRAYS]; /* at the first source or result */
    /* If not 0, BO_SRC or BO_DST holds states and not elements: an array for each word, so many bytes apart.
     */
    int64_t src_word_pitch, dst_word_pitch;
    int64_t src_shape[BO_POOL_DIMS], src_pitch[BO_POOL_DIMS], dst_shape[BO_POOL_DIMS],
        dst_pitch[BO_POOL_DIMS];
    int64_t src_room; /* nothing from this offset on may be read */
    int64_t ahead;    /* how far ahead of its loads a kernel prefetches, in bytes */
    const bo_line *lines;
    int64_t line_count;
    const bo_windows *windows; /* along the width */
    /* NULL, or further factors of the divisor and the count of inputs for each of `inner`, in the compute
     * type. */
    const void *lane_divisors, *lane_inputs;
} bo_tile;

/* Rows that are combined, lane by lane, into states that are already there. */
typedef struct {
    const bo_arithmetic *arithmetic;
    char *states;
    int64_t word; /* the bytes between the states' words */
    const char *src;
    int64_t src_word_pitch, src_room; /* as in bo_tile */
    int64_t rows, pitch, lanes;
    int64_t label, label_step; /* of the first row, and what each further row adds */
    int64_t ahead;
    const char *mask; /* if there is one */
} bo_rows;

/* Stretches of adjacent elements, whose results are adjacent too. */
enum { BO_MOST_SEGMENTS = 128 };
typedef struct {
    const bo_arithmetic *arithmetic;
    const char *src, *mask;
    int64_t src_room, ahead, count;
    char *dst, *argmax;
    bool have_one_length;
    int64_t starts[BO_MOST_SEGMENTS];
    int32_t lengths[BO_MOST_SEGMENTS], labels[BO_MOST_SEGMENTS];
    double divisors[BO_MOST_SEGMENTS]; /* read only if they differ */
} bo_segments;

struct bo_broadcasting;
struct bo_march_loop;
struct bo_schedule;
struct bo_scattering;

/* One reducer's kernels. Those that return a bool return false if the work must be done again by `fallback`.
 */
struct bo_reducer {
    const bo_traits *traits;
    int lanes;
    bool can_shuffle;           /* moving values between lanes is fast */
    const bo_reducer *fallback; /* for a shortcut: the reducer that is right for any values */
    const bo_reducer *widened;  /* if its lanes are narrower than the compute type: the same without that */
    bool (*fold)(const bo_tile *tile, const struct bo_schedule *schedule);
    bool (*fold_adjacent)(const bo_tile *tile, const struct bo_schedule *schedule); /* or NULL */
    const struct bo_march_loop *march_loops; /* a list that ends in one without a function */
    /* For separable reducers. */
    bool (*scan)(const bo_tile *tile, void *suffixes);
    bool (*scan_adjacent)(const bo_tile *tile, void *suffixes); /* or NULL */
    void (*clear)(char *states, int64_t word, int64_t lanes, int64_t first_label);
    bool (*accumulate)(const bo_rows *rows);
    bool (*reduce_segments)(const bo_segments *segments); /* if its lanes are those of the compute type */
    /* For backward. */
    void (*broadcast)(const struct bo_broadcasting *job);
    /* For BO_ROUTE. */
    void (*scatter)(const struct bo_scattering *job);
};

BO_INLINE const bo_reducer *in_compute_lanes(const bo_reducer *reducer)
{
    return reducer->widened ? reducer->widened : reducer;
}

/* A scan of very long windows has only so many lanes, as its buffers hold a few windows for each. */
enum { BO_FEW_LANES = 4 };

BO_INLINE bool has_few_lanes(const bo_tile *tile)
{
    return tile->dst_shape[BO_OUTER] == 1 && tile->dst_shape[BO_INNER] == BO_FEW_LANES &&
           !tile->src_word_pitch;
}

/* Kernels reduce up to so many vectors side by side, which hides latency and shares the cost of their loops.
 */
enum { BO_MOST_ABREAST = 4, BO_MOST_VECTOR_BYTES = 64 };

/* As many as keep their states in registers. */
BO_INLINE int vectors_abreast(const bo_traits *traits)
{
    return traits->cost > 4 ? 1 : traits->words > 2 ? 2 : BO_MOST_ABREAST;
}

/* A table with an entry for each lane of the widest vector. */
typedef union {
    _Alignas(BO_CACHE_LINE) uint8_t bytes[BO_MOST_VECTOR_BYTES];
    int32_t i32[16];
    int64_t i64[8];
    float f32[16];
    double f64[8];
} bo_lanes;

BO_INLINE void set_integer(bo_lanes *lanes, int64_t lane, int64_t size, int64_t value)
{
    if (size == 8) lanes->i64[lane] = value;
    else lanes->i32[lane] = (int32_t)value;
}

/* One bo_reduction for one dtype. */
typedef struct {
    const bo_reducer *(*choose)(
        const bo_arithmetic *arithmetic); /* NULL if the dtype has no reducer for it */
    bool has_argmax, gradient_reads_input;
    bool reverses_order; /* by way of order_flip */
} bo_reduction_kernels;

/* Between `lanes` rows at any offsets in an array, and a buffer in which they are the lanes of each position.
 */
typedef struct {
    char *array, *buffer;
    const int64_t *offsets; /* of each row, in items */
    int64_t lanes, positions, itemsize;
    int64_t ahead; /* how far ahead of each row to prefetch, in bytes */
} bo_transposition;

#endif
