/* Finds the runs of an index map, and lists the blocks of the stream that lie under them. */
#ifndef BO_RANDOM_RUNS_H
#define BO_RANDOM_RUNS_H

#include "random/philox.h"

/* The stream indices at which `count` places of a box start, from `first` in C order over its steps up to
   `axis`. With the last step, those are its runs. */
BO_NOINLINE void list_starts(const bo_index_map *map, int axis, int64_t first, int64_t count,
                             uint64_t *restrict starts)
{
    const uint64_t stride = (uint64_t)map->steps.strides[axis], origin = (uint64_t)map->origin;
    if (axis == 0) {
        const int64_t *ids = map->sample_ids;
        for (int64_t i = 0; i < count; i++)
            starts[i] = origin + (uint64_t)(ids ? ids[first + i] : first + i) * stride;
        return;
    }
    /* The outer places wait at the end of the list, and each is read before it is overwritten. */
    const int64_t size = map->steps.shape[axis], first_outer = bo_div(first, size);
    int64_t at = first - first_outer * size, outer = count - bo_ceil_div(at + count, size);
    list_starts(map, axis - 1, first_outer, count - outer, starts + outer);
    for (int64_t done = 0; done < count; at = 0) {
        uint64_t start = starts[outer++] + (uint64_t)at * stride;
        for (const int64_t end = bo_min(count, done + size - at); done < end; start += stride)
            starts[done++] = start;
    }
}

/* An element's run, its index in the stream, and the elements from it to the end of that run. */
typedef struct {
    int64_t run, index, left;
} position;

BO_NOINLINE position locate(const bo_index_map *map, int64_t element)
{
    if (map->runs) {
        const int64_t *offsets = map->runs->offsets;
        int64_t run = 0;
        for (int64_t count = map->runs->count; count > 1; count -= count / 2)
            run += offsets[run + count / 2] <= element ? count / 2 : 0;
        return (position){run, map->runs->starts[run] + (element - offsets[run]), offsets[run + 1] - element};
    }
    const int64_t run = bo_div(element, map->run), skipped = element - run * map->run;
    uint64_t start = (uint64_t)map->origin;
    if (map->steps.ndim) list_starts(map, map->steps.ndim - 1, run, 1, &start);
    return (position){run, (int64_t)start + skipped, map->run - skipped};
}

/* Where a run lies among the draws of the listed blocks. */
typedef struct {
    uint16_t at, count;
} listed_run;

typedef struct {
    int64_t blocks, runs;
    bool is_seamless; /* no draws lie between the runs */
} listing;

enum { MOST_BOX_RUNS = BO_MASK_CHUNK / 8 };

/* Lists the blocks under `count` elements, so that short runs still fill the vectors. It may write a vector
   of blocks more. */
BO_INLINE listing list_blocks(const bo_index_map *map, position from, int64_t count, uint64_t *blocks,
                              listed_run *runs)
{
    const bo_runs *const sparse = map->runs;
    uint64_t box_starts[MOST_BOX_RUNS];
    const uint64_t *next = sparse ? (const uint64_t *)sparse->starts + from.run + 1 : box_starts;
    if (!sparse && count > from.left)
        list_starts(map, map->steps.ndim - 1, from.run + 1, bo_ceil_div(count - from.left, map->run),
                    box_starts);
    listed_run *run = runs;
    uint64_t index = (uint64_t)from.index, listed = 0;
    for (int64_t left = count, whole = from.left, box_run = map->run;; index = *next++) {
        const uint64_t length = (uint64_t)bo_min(left, whole);
        if (length) {
            /* As many as such a run can need, so that runs of one length take the same branches. */
            enum { AT_ONCE = VECTOR_BYTES < 32 ? 2 : 4 }; /* wider stores would all straddle cache lines */
            vec_u64 numbers = (vec_u64)load_low(IN_ORDER, VECTOR_BYTES) + index / 8;
            for (uint64_t i = 0; 8 * i < length + 7; i += AT_ONCE, numbers += AT_ONCE)
                store_low(blocks + listed + i, (bytes)numbers, 8 * AT_ONCE);
            *run++ = (listed_run){(uint16_t)(8 * listed + index % 8), (uint16_t)length};
            listed += (index % 8 + length + 7) / 8;
        }
        if ((left -= whole) <= 0) break;
        from.run++;
        whole = sparse ? sparse->offsets[from.run + 1] - sparse->offsets[from.run] : box_run;
    }
    return (listing){(int64_t)listed, run - runs, run[-1].at + run[-1].count - runs[0].at == count};
}

#endif
