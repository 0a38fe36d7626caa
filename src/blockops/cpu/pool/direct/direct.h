/* The direct method. lists.c works out where taps lie, walk.c walks the tiles, and sweep.h and
   fixed_sweep.h run the loops. Results are written in rising order, so a whole vector may be stored
   wherever what it overruns is still to come. */
#ifndef BO_POOL_DIRECT_H
#define BO_POOL_DIRECT_H

#include "pool/sources.h"

enum { BO_MAX_ITEMS = 128, BO_MOST_FIXED_TAPS = 7, BO_LEAST_WIDE_SUM = 16 };

typedef enum {
    BO_ADJACENT, /* lane i reads element i */
    BO_SHUFFLED, /* the lanes' taps of one row lie within one vector */
    BO_PERMUTED, /* within two */
    BO_GATHERED, /* anywhere; this alone touches nothing but taps and results */
} bo_fetch;

/* One vector of the compute type, or of integers as wide. */
typedef union {
    _Alignas(BO_CACHE_LINE) int32_t i32[16];
    int64_t i64[8];
    float f32[16];
    double f64[8];
} bo_lanes;

/* In backward, how much of a window belongs to an input: the argmax that selects it, or a weight. */
typedef union {
    int64_t tap;
    double weight;
} bo_label;

/* The windows of one position along depth or height. */
typedef struct {
    int64_t skipped;        /* the argmax of the first tap that is not padding */
    double divisor, inputs; /* this axis's factors */
    bo_label labels[];
} bo_band;

/* One tap along width, lane by lane. A lane with fewer taps than the others repeats its last one, and is not
 * live. */
typedef struct {
    bo_lanes index, live, label;
} bo_column;

/* The windows of the positions along width that share a vector, lane by lane. */
typedef struct {
    union {
        bo_lanes skipped, inputs; /* for an argmax, or for a count of numbers */
    };
    bo_lanes divisors;
    bo_fetch fetch;
    int64_t lanes, span; /* results; elements from the first tap to the last */
    bo_column columns[];
} bo_strip;

typedef struct {
    int64_t src, dst, taps;
    int64_t adjacent_taps; /* `taps`, or -1 for a strip that is not BO_ADJACENT */
    union {
        const bo_band *band;
        const bo_strip *strip;
    };
} bo_item;

/* Positions `begin` to `end` of one axis. Items whose windows are alike share a band or strip. */
typedef struct {
    bo_item items[BO_MAX_ITEMS];
    int64_t count, capacity, begin, end;
    int64_t src, dst; /* added to every item */
    /* A way to read every strip, or else BO_ADJACENT, and the most taps that any has. */
    bo_fetch fetch;
    int64_t taps;

    int axis;
    int64_t width, lanes, tap_step; /* positions an item; lanes a vector; positions a tap */
    bool can_permute;
    /* In the interior, the taps of a position `period` later lie `advance` later. */
    bo_span interior;
    int64_t period, advance;
    char *patterns;
} bo_list;

/* How many positions of the last axis share a vector. One means vectors across `inner`. */
int64_t bo_strip_width(const bo_plan *plan, int64_t lanes, bool can_permute);

/* Returns the first byte of `scratch` that the list leaves free. */
char *bo_start_list(bo_list *list, const bo_plan *plan, int axis, int64_t lanes, bool can_permute,
                    char *scratch);

/* Lists from `begin` as far towards `end` as there is room. */
void bo_fill_list(bo_list *list, const bo_plan *plan, int64_t begin, int64_t end);

/* Some rows and columns of several planes, which are images or depths. Offsets are in elements. */
typedef struct {
    const bo_pass *pass;
    const bo_plan *plan;
    const bo_item *depth, *rows, *rows_end, *columns, *columns_end;
    int64_t src, dst, planes, src_pitch, dst_pitch, channels, steps[3], ahead;
    bool is_uncached; /* every vector is whole and aligned, and may be written past the cache */
    bool is_shared;   /* strips have several positions, and a table of their taps */
} bo_sweep;

/* Serves any part of any row, with care at the end of the input. Stores stay below `limit`. */
typedef void (*bo_any_row)(const bo_sweep *sweep, const bo_item *row, const bo_item *columns,
                           const bo_item *columns_end, int64_t src, int64_t dst, int64_t limit);

/* A loop for one way to fetch and one size of window, which loads and stores whole vectors unchecked.
   It also takes windows a row short, and if BO_ADJACENT a tap short. 0 depths and rows stand for any. */
typedef struct {
    void (*run)(const bo_sweep *sweep);
    bo_fetch fetch;
    int depths, rows, taps;
    bool has_planes_first; /* then it stores no more than it must, and suits small planes alone */
} bo_fixed_loop;

/* So many planes at least must fit the bytes, which stay in the first-level cache. */
enum { BO_PLANES_AT_ONCE = 8, BO_PLANES_BYTES = 24 << 10 };

BO_INLINE int64_t planes_at_once(const bo_plan *plan)
{
    const int64_t inputs = plan->axes[1].size * plan->axes[2].size,
                  outputs = plan->axes[1].outputs * plan->axes[2].outputs;
    const int64_t planes = bo_div(BO_PLANES_BYTES, (inputs + outputs) * plan->inner * plan->itemsize);
    return planes >= BO_PLANES_AT_ONCE ? planes : plan->prefetches ? 0 : BO_PLANES_AT_ONCE;
}

typedef struct {
    bo_any_row any_row;
    const bo_fixed_loop *loops; /* in order of preference */
    int loop_count;
    int64_t lanes;
    bool can_permute;
} bo_sweeper;

/* Bytes of scratch that the lists of one share take. */
int64_t bo_direct_scratch(const bo_plan *plan);

void bo_walk_tiles(const bo_pass *pass, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch);

#endif
