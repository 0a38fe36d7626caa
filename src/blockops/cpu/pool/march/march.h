/* The march, for narrow windows. Vectors lie along a row of results, and each is a strip of the tile. The
   taps of one source row are picked out in registers. A loop for one size of window then goes down the strip,
   and keeps what neighbouring windows share. It adds in the order of the fold. */
#ifndef BO_POOL_MARCH_H
#define BO_POOL_MARCH_H

#include "pool/plan.h"

enum { BO_MOST_STRIP_TAPS = 8 };

/* How the taps of a row get into the lanes of their windows. */
typedef enum {
    BO_NO_FETCH,
    BO_SHIFTED,  /* 3 taps at a stride of 1: a load for each */
    BO_UNZIPPED, /* one channel at a stride of 2: the even and the odd items of two loads */
    BO_PERMUTED, /* few channels at any stride: as many windows as lie within two loads, picked out by a table
                  */
    BO_TRANSPOSED, /* one channel at any stride: 16 bytes from each window, transposed */
    BO_SHUFFLED,   /* backward, with few channels: neighbours share sources, which a table deals out */
} bo_fetch;

/* `count` strips whose lanes have the same taps. */
typedef struct {
    int64_t src[BO_MOST_STRIP_TAPS], dst; /* where each tap is loaded from, and where the results go */
    int64_t count, src_step, dst_step;
    int taps;
    bool has_edges; /* for BO_PERMUTED and BO_TRANSPOSED: some window lacks a tap, so the tables below are
                       needed */
    int64_t lane_step, tap_step; /* and the items from one window, and from one tap, to the next */
    int64_t results;             /* that one strip has */
    bo_lanes index, divisors, inputs;
    bo_lanes is_live[BO_MOST_STRIP_TAPS]; /* zeros where a lane's window lacks the tap */
    bo_lanes labels[BO_MOST_STRIP_TAPS];
} bo_strip;

/* Some lines of some images. All of their loads and stores are whole vectors. */
typedef struct {
    const bo_tile *tile;
    const bo_strip *strips, *strips_end;
    bo_span images, lines;
    int64_t origin;     /* along the height: where the first window starts, from the first input */
    int64_t row_taps;   /* the kernel along the width */
    int64_t band;       /* how many lines a strip goes down before the next takes its turn */
    int64_t group;      /* and through how many images, if they are shorter than that */
    int64_t band_ahead; /* how far ahead of a band the larger array is prefetched, in bytes */
} bo_march_job;

typedef struct {
    bool is_backward;
    bo_fetch fetch;
    int taps;         /* along the width; 0 for any */
    int rows, stride; /* the kernel and stride along the height; 0 for any */
    unsigned masked;  /* a bit for each tap that a window may lack */
} bo_march_form;

typedef struct bo_march_loop {
    bool (*run)(const bo_march_job *job);
    bo_march_form form;
} bo_march_loop;

/* It depends on one image's windows alone. */
bo_fetch bo_fetch_for(const bo_plan *plan);
/* How many windows of the width a strip of BO_PERMUTED has. */
BO_INLINE int64_t windows_per_permutation(const bo_plan *plan, int64_t lanes)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t spare = bo_div(2 * lanes, plan->inner) - axis->kernel;
    return spare < 0 ? 0 : bo_min(bo_div(lanes, plan->inner), bo_div(spare, axis->stride) + 1);
}

/* For a plan that the march accepts: whether it has a loop that goes down the rows. */
bool bo_march_keeps_rows(const bo_plan *plan);

#endif
