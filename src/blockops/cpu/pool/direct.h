/* The direct method. direct.c works out where taps lie, and hands the arithmetic to sweep.h as
   lists of items: vectors of results whose windows have one shape. */
#ifndef BO_POOL_DIRECT_H
#define BO_POOL_DIRECT_H

#include "pool.h"

/* Items run together: they hide each other's latency, and share the cost of the loops. */
enum { BO_ITEMS = 4 };

typedef enum {
    BO_ADJACENT, /* lane i reads element i */
    BO_PERMUTED, /* the lanes' taps of one row lie within two vectors */
    BO_GATHERED, /* anywhere; this alone reads nothing but taps, so it serves an array's end */
} bo_fetch;

/* One vector of the compute type, or of integers as wide. */
typedef union {
    _Alignas(BO_CACHE_LINE) int32_t i32[16];
    int64_t i64[8];
    float f32[16];
    double f64[8];
} bo_lanes;

/* `count` evenly spaced groups of `width` results along an axis, whose taps are alike. */
typedef struct {
    int64_t dst, width, count, dst_step, src_step;
    int64_t src, taps; /* the first source position, and the most taps of any result */
} bo_segment;

/* A segment of the last axis, lane by lane. */
typedef struct {
    bo_lanes first;    /* offset of the first tap */
    bo_lanes count;    /* a lane with fewer taps than the others repeats its last one, masked */
    bo_lanes skipped;  /* taps in the leading padding */
    bo_lanes divisors;
    bo_lanes *labels;  /* backward, for each tap: the argmax that selects it, or its weight */
    bo_segment segment;
    bo_fetch fetch;
    bool is_ragged;
    int64_t span;      /* elements from the first tap to the last */
} bo_strip;

typedef struct {
    const bo_strip *strip;
    int64_t lanes;               /* that are stored */
    int64_t taps[2], steps[3];   /* along depth and height; steps along width too, in elements */
    int64_t skipped;             /* the argmax of the first row's first tap */
    double divisor;              /* the factor from depth and height */
    const double *labels[2];     /* as in a strip */
    int64_t src_ahead, dst_ahead; /* elements to prefetch ahead */
    const int64_t *src_items, *dst_items;
    int64_t src, dst;            /* added to every item */
} bo_sweep;

typedef struct {
    /* For each bo_fetch; NULL if the CPU cannot permute. `count` is rounded up to BO_ITEMS. */
    void (*run[3])(const bo_pool *job, const bo_sweep *sweep, int64_t count);
    int64_t lanes;
} bo_sweeper;

void bo_pool_direct(const bo_pool *job, const bo_sweeper *sweeper, int64_t begin, int64_t end, void *scratch);

#endif
