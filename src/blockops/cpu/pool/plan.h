/* The plan of one pass: its reducer, its method and its tiles. */
#ifndef BO_POOL_PLAN_H
#define BO_POOL_PLAN_H

#include "base/tensor.h"
#include "pool/kernels.h"

/* How kernels reach arrays that are not contiguous. */
typedef struct {
    /* A source that is read where it lies has these pitches, and is `slices` problems with one plan. */
    const int64_t *src_pitch;
    int64_t slices;
    bool stages_src, stages_dst;
    unsigned fast_dims; /* a bit for each dim along which a staged array's items are nearest */
} bo_access;

/* How one dim is cut: into `count` tiles of `units` times `unit` results. The first `longer` have one more
   unit, and the last also has what is left over. */
typedef struct {
    int64_t count, unit, units, longer;
} bo_cut;

/* What fills the lanes of a vector while the separable method pools one axis. */
typedef enum {
    BO_ADJACENT_ITEMS, /* what lies together in memory */
    BO_TRANSPOSED_ROWS,
    BO_TRANSPOSED_PARTS, /* of one long row */
} bo_lane_source;

typedef struct {
    bool scans;
    bo_lane_source lanes;
    int64_t group; /* how many rows or parts are transposed at once */
    int64_t longest_part;
} bo_axis_step;

typedef struct bo_method bo_method;

/* Made by bo_make_plan. Only `is_out_of_cache` may change later, as sparse blocks set it for a whole call. */
typedef struct {
    bo_arithmetic arithmetic;
    const bo_reducer *reducer;
    bo_traits traits;
    const struct bo_kernels *target;
    bool is_backward;
    int64_t outer, inner, itemsize;
    bo_axis axes[3];
    int64_t most_taps[3]; /* that one result reads along each axis */
    int64_t src_shape[BO_POOL_DIMS], src_pitch[BO_POOL_DIMS], src_size;
    int64_t dst_shape[BO_POOL_DIMS], dst_pitch[BO_POOL_DIMS], dst_size;
    bo_access access;

    const bo_method *method;
    int64_t group;         /* how many images are transposed into lanes at once, or 0 */
    bo_axis_step steps[3]; /* of the separable method */
    const struct bo_march_loop *fastest_loop, *any_line_loop; /* of the march */
    int64_t parts; /* that the reduce method cuts each window into */
    double work;
    int32_t threads;
    bool is_out_of_cache;

    /* Tiles partition dst, so shares never write to one element. */
    bo_cut cuts[BO_POOL_DIMS];
    int64_t tile[BO_POOL_DIMS], src_box[BO_POOL_DIMS]; /* the most results and sources that a tile has */
    int64_t tiles;
    int64_t scratch_bytes; /* for each share, in whole cache lines */
    int64_t shared_bytes;  /* of zeros, which all shares see */
} bo_plan;

/* Sources from some place on, with their mask if they have one. `room` of them may be read. */
typedef struct {
    const char *src, *mask;
    int64_t room;
} bo_stretch;

BO_INLINE bo_stretch bo_stretch_from(bo_stretch whole, int64_t offset, int64_t itemsize)
{
    return (bo_stretch){bo_shifted(whole.src, offset * itemsize), bo_shifted(whole.mask, offset),
                        whole.room - offset};
}

/* A plan, and the memory that it runs on. A staged array is a buffer around one tile, and its pointer says
   where the whole array would start. */
typedef struct bo_pass {
    const bo_plan *plan;
    char *arrays[BO_ARRAYS];
    bo_span readable; /* the offsets in the sources that may be read */
    char *shared;
    /* For a method that stages its own sources: brings in a box of them. */
    bo_stretch (*fetch)(const struct bo_pass *pass, const bo_box *box);
} bo_pass;

/* A way to walk the windows, for any reducer. */
struct bo_method {
    const char *name;
    bool (*accepts)(const bo_plan *plan); /* whether it would give the right result */
    /* The most terms that it adds one after another. */
    int64_t (*longest_sum)(const bo_plan *plan);
    void (*prepare)(bo_plan *plan); /* cuts the tiles and sizes the scratch */
    void (*run)(const bo_pass *pass, int64_t first_tile, int64_t end_tile, char *scratch);
    bool stages_its_sources;
    /* NULL, or whether it moves values between lanes, which it can only do in the compute type. */
    bool (*needs_compute_lanes)(const bo_plan *plan);
};

/* Past so many terms, a sum takes a reducer that carries its rounding error along. */
enum { BO_LONGEST_PLAIN_SUM = 512 };

BO_INLINE int64_t item_bytes(const bo_arithmetic *arithmetic, const bo_traits *traits, int array)
{
    if (array == BO_SAVED && traits->labels != BO_ROUTE) return traits->saved_bytes;
    if (array == BO_SAVED || array == BO_ARGMAX) return arithmetic->argmax_bytes;
    return bo_itemsize(array == BO_DST ? arithmetic->result_dtype : arithmetic->dtype);
}

/* Of one lane's state, in whichever of a reducer and its fallback has the larger. */
BO_INLINE int64_t state_bytes(const bo_reducer *reducer)
{
    const bo_traits *traits = (reducer->fallback ? reducer->fallback : reducer)->traits;
    return traits->words * traits->lane_bytes;
}

BO_INLINE double taps_read(const bo_plan *plan)
{
    return (double)plan->most_taps[0] * (double)plan->most_taps[1] * (double)plan->most_taps[2];
}

/* How many times each source is read along one axis, if every tap is read. */
BO_INLINE double overlap_along(const bo_plan *plan, int axis)
{
    return (double)(plan->dst_shape[BO_DEPTH + axis]) * (double)plan->most_taps[axis] /
           (double)plan->src_shape[BO_DEPTH + axis];
}

BO_INLINE bool pools_only_width(const bo_plan *plan)
{
    return plan->axes[1].size == 1 && plan->axes[0].size == 1 && is_unpooled(&plan->axes[0]) &&
           is_unpooled(&plan->axes[1]);
}

/* Backward: whether no windows overlap, and those along the width lie end to end from its start. */
BO_INLINE bool has_abutting_windows(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    return plan->is_backward && taps_read(plan) == 1 && !axis->adaptive && axis->dilation == 1 &&
           !axis->before && (axis->stride == axis->kernel || axis->outputs == 1);
}

/* Whether results have divisors that kernels must look up. */
BO_INLINE bool divisors_differ(const bo_plan *plan)
{
    return plan->traits.divides && plan->arithmetic.divisor == 0;
}

#endif
