/* Where the driver of medians and modes meets its kernels. */
#ifndef BO_SELECT_JOB_H
#define BO_SELECT_JOB_H

#include "base/common.h"

/* A small block is sorted in one lane, which must also hold a count of its taps. Up to BO_SORTED_TAPS of them
   are sorted in registers. */
enum { BO_MOST_SMALL_TAPS = 255, BO_SORTED_TAPS = 16, BO_MOST_EXCHANGES = 3839 };

/* Values are given as the bits of an input. */
typedef struct {
    bool is_mode, is_signed, is_bool;
    bool keeps_both; /* a median gives its two middle values, where it would round their mean to an integer */
    bool has_gaps, has_mask, has_nodata, skips_nan;
    uint64_t infinity; /* 0 for integers */
    uint64_t nodata, missing;
    int64_t taps, min_count;
} bo_selection;

/* Results lie end to end, with room for a vector more. `is_missing` is written only if there are gaps. */
typedef struct {
    char *lower, *upper, *is_missing;
} bo_selected;

/* Where the taps of the first block lie, in bytes. Those of the next block follow each of them. */
typedef struct {
    const char *data;
    int64_t row_pitch, offsets[BO_MOST_SMALL_TAPS];
} bo_tap_rows;

typedef struct {
    bo_tap_rows values, mask;
    int64_t rows, count;  /* a row has so many blocks, and at least a vector of them */
    bool has_pairs;       /* taps lie side by side in twos, and each two have one offset */
    int64_t result_pitch; /* from one row to the next, in items */
    bo_tap_rows later;    /* input that is needed soon: a vector of it is prefetched for each tap */
    int64_t later_step;   /* the bytes by which that moves on with each block */
    int64_t exchange_count;
    uint8_t exchanges[BO_MOST_EXCHANGES][2]; /* the network that merges what was sorted in registers */
} bo_small_blocks;

/* Blocks lie end to end. Each array has room for a vector more, and `spare` may be `values` for one block. */
typedef struct {
    const char *values, *mask;
    int64_t count;
    void *keys, *spare; /* for one block, in lanes of at least 4 bytes */
} bo_large_blocks;

/* Batcher's odd-even merge sort joins sorted runs of length `run` in rounds, whose `step` halves from that.
   This tells whether a round orders place `low` with `low + step`. */
BO_INLINE bool bo_exchanges(const int low, const int run, const int step)
{
    return low / (2 * run) == (low + step) / (2 * run) && ((low & step) == 0) == (step == run);
}

#endif
