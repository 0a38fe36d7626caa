/* Yields the runs of an index map in order, from any element. */
#ifndef BO_RANDOM_CURSOR_H
#define BO_RANDOM_CURSOR_H

#include "random/stream.h"

typedef struct {
    const bo_index_map *map;
    int64_t index, left; /* the next stream index, and how many follow it in its run */
    int64_t run, coordinates[BO_MAX_DIMS];
} run_cursor;

BO_INLINE void enter_run(run_cursor *cursor)
{
    const bo_index_map *map = cursor->map;
    if (map->runs) {
        cursor->index = map->runs->starts[cursor->run];
        cursor->left = map->runs->offsets[cursor->run + 1] - map->runs->offsets[cursor->run];
        return;
    }
    cursor->index = map->origin;
    cursor->left = map->run;
    for (int axis = 0; axis < map->steps.ndim; axis++) {
        int64_t at = cursor->coordinates[axis];
        cursor->index += (axis == 0 && map->sample_ids ? map->sample_ids[at] : at) * map->steps.strides[axis];
    }
}

BO_INLINE void next_run(run_cursor *cursor)
{
    cursor->run++;
    for (int axis = cursor->map->steps.ndim - 1; axis >= 0; axis--) {
        if (++cursor->coordinates[axis] < cursor->map->steps.shape[axis]) break;
        cursor->coordinates[axis] = 0;
    }
    enter_run(cursor);
}

/* The last index of a run may be INT64_MAX, so the step past it is unsigned. */
BO_INLINE void advance(run_cursor *cursor, int64_t count)
{
    cursor->index = (int64_t)((uint64_t)cursor->index + (uint64_t)count);
    cursor->left -= count;
}

static void seek(run_cursor *cursor, const bo_index_map *map, int64_t position)
{
    cursor->map = map;
    cursor->run = 0;
    if (map->runs) {
        for (int64_t end = map->runs->count; end - cursor->run > 1;) {
            int64_t middle = (cursor->run + end) / 2;
            if (map->runs->offsets[middle] <= position) cursor->run = middle;
            else end = middle;
        }
        position -= map->runs->offsets[cursor->run];
    } else {
        int64_t run = position / map->run;
        position %= map->run;
        for (int axis = map->steps.ndim - 1; axis >= 0; run /= map->steps.shape[axis--])
            cursor->coordinates[axis] = run % map->steps.shape[axis];
    }
    enter_run(cursor);
    advance(cursor, position);
}

/* The stream indices at which `count` places of a box start, from `first` in C order over its steps up to
   `axis`. With the last step, those are its runs. */
BO_NOINLINE void list_runs(const bo_index_map *map, int axis, int64_t first, int64_t count,
                           uint64_t *restrict starts)
{
    const uint64_t stride = (uint64_t)map->steps.strides[axis], origin = (uint64_t)map->origin;
    if (axis == 0) {
        const int64_t *ids = map->sample_ids;
        for (int64_t i = 0; ids && i < count; i++) starts[i] = origin + (uint64_t)ids[first + i] * stride;
        for (int64_t i = 0; !ids && i < count; i++) starts[i] = origin + (uint64_t)(first + i) * stride;
        return;
    }
    /* The outer places wait at the end of the list, and each is read before it is overwritten. */
    const int64_t size = map->steps.shape[axis], first_outer = bo_div(first, size);
    int64_t at = first - first_outer * size, outer = count - bo_ceil_div(at + count, size);
    list_runs(map, axis - 1, first_outer, count - outer, starts + outer);
    for (int64_t done = 0; done < count; at = 0) {
        uint64_t start = starts[outer++] + (uint64_t)at * stride;
        for (const int64_t end = bo_min(count, done + size - at); done < end; start += stride)
            starts[done++] = start;
    }
}

#endif
