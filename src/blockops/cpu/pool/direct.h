/* The direct method. lists.c works out where taps lie, direct.c walks the tiles, and sweep.h does
   the arithmetic. Results are written in rising order, so a whole vector may be stored wherever
   what it overruns is still to come. */
#ifndef BO_POOL_DIRECT_H
#define BO_POOL_DIRECT_H

#include "pool.h"

enum { BO_MAX_ITEMS = 128 };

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
    int64_t skipped; /* the argmax of the first tap that is not padding */
    double divisor;  /* this axis's factor */
    bo_label labels[];
} bo_band;

/* A lane with fewer taps than the others repeats its last one, and is not live. */
typedef struct {
    bo_lanes index, live, label;
} bo_tap;

/* The windows of the positions along width that share a vector, lane by lane. */
typedef struct {
    bo_lanes skipped, divisors;
    bo_fetch fetch;
    int64_t lanes, span; /* results; elements from the first tap to the last */
    bo_tap taps[];
} bo_strip;

typedef struct {
    int64_t src, dst, taps;
    union {
        const bo_band *band;
        const bo_strip *strip;
    };
} bo_item;

/* Positions `begin` to `end` of one axis. Items whose windows are alike share a band or strip. */
typedef struct {
    bo_item items[BO_MAX_ITEMS];
    int64_t count, begin, end;
    int64_t src, dst; /* added to every item */
    /* If every item can be read in one way with one count of taps, those; else no taps. */
    bo_fetch fetch;
    int64_t taps, reach;

    int axis;
    int64_t width, lanes, tap_step; /* positions an item; lanes a vector; positions a tap */
    bool can_permute;
    /* In the interior, the taps of a position `period` later lie `advance` later. */
    int64_t interior_begin, interior_end, period, advance;
    char *patterns;
} bo_list;

/* Returns the first byte of `scratch` that the list leaves free. */
char *bo_start_list(bo_list *list, const bo_pool *job, int axis, int64_t lanes, bool can_permute, char *scratch);

/* Lists from `begin` as far towards `end` as there is room. */
void bo_fill_list(bo_list *list, const bo_pool *job, int64_t begin, int64_t end);

/* One depth of several images. Offsets are in elements. */
typedef struct {
    const bo_item *depth;
    const bo_list *rows, *columns;
    int64_t src, dst, images, channels, steps[3], ahead;
    /* Stores stay below `end`, and within so much of the start of their plane and of their row. */
    int64_t end, plane_room, row_room;
} bo_sweep;

typedef struct {
    void (*run)(const bo_pool *job, const bo_sweep *sweep);
    int64_t lanes;
    bool can_permute;
} bo_sweeper;

void bo_pool_direct(const bo_pool *job, bo_sweeper sweeper, int64_t begin, int64_t end, void *scratch);

#endif
