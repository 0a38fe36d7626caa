#include "staging/copy.h"
#include "runtime/kernels.h"

#include <stdlib.h>

enum { PIECE = 16, LONGEST_REPEAT = 4 << 10, AHEAD_BYTES = 4 << 10, LONG_ROW_BYTES = 64 << 10 };
/* Up to this, moves in line beat calls of memcpy. */
enum { SHORT_BYTES = 256, SHORT_RUNS_AHEAD = 8, FEW_GROUPS = 8 };

/* ---- Rows ---- */

BO_INLINE void copy_items(char *dst, const char *src, bo_copy_axis axis, const int size, const bool swaps)
{
    for (int64_t i = 0; i < axis.count; i++) {
        uint64_t item = 0;
        memcpy(&item, src + i * axis.src, size);
        if (swaps) item = __builtin_bswap64(item) >> (64 - 8 * size);
        memcpy(dst + i * axis.dst, &item, size);
    }
}

static void copy_singly(const bo_row_copy *row, char *dst, const char *src, bo_copy_axis axis)
{
    const int64_t size = row->itemsize;
    if (size == 1) copy_items(dst, src, axis, 1, false);
    else if (size == 2) copy_items(dst, src, axis, 2, row->swaps);
    else if (size == 4) copy_items(dst, src, axis, 4, row->swaps);
    else copy_items(dst, src, axis, 8, row->swaps);
}

static bool is_run(const bo_row_copy *row)
{
    return !row->swaps && row->items.src == row->itemsize && row->items.dst == row->itemsize;
}

/* For runs of at least `size` bytes, whose last move steps back. */
BO_INLINE void copy_short_runs(char *dst, const char *src, bo_copy_axis runs, int64_t bytes, const int size)
{
    for (int64_t i = 0; i < runs.count; i++) {
        char *to = dst + i * runs.dst;
        const char *from = src + i * runs.src;
        bo_prefetch(from, SHORT_RUNS_AHEAD * runs.src);
        memcpy(to, from, size);
        for (int64_t at = size; size == PIECE && at + size < bytes; at += size)
            memcpy(to + at, from + at, size);
        memcpy(to + bytes - size, from + bytes - size, size);
    }
}

/* Fills each run, of a piece or more, with one item. */
BO_INLINE void fill_short_runs(char *dst, const char *src, bo_copy_axis runs, int64_t bytes,
                               const int itemsize)
{
    typedef uint64_t two_words __attribute__((vector_size(PIECE)));
    for (int64_t i = 0; i < runs.count; i++) {
        uint64_t item = 0;
        memcpy(&item, src + i * runs.src, itemsize);
        const two_words items = item * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * itemsize))) + (two_words){0};
        char *to = dst + i * runs.dst;
        for (int64_t at = 0; at + PIECE < bytes; at += PIECE) memcpy(to + at, &items, PIECE);
        memcpy(to + bytes - PIECE, &items, PIECE);
    }
}

static bool is_short_fill(bo_copy_axis items, int64_t itemsize, bool swaps)
{
    const int64_t bytes = items.count * itemsize;
    return !swaps && items.src == 0 && items.dst == itemsize && PIECE <= bytes && bytes <= 4 * SHORT_BYTES;
}

static void copy_groups(const bo_row_copy *row, char *dst, const char *src, int64_t count)
{
    const bo_copy_axis items = row->items, groups = {count, row->groups.src, row->groups.dst};
    const int64_t bytes = items.count * row->itemsize;
    if (is_short_fill(items, row->itemsize, row->swaps)) {
        if (row->itemsize == 1) fill_short_runs(dst, src, groups, bytes, 1);
        else if (row->itemsize == 2) fill_short_runs(dst, src, groups, bytes, 2);
        else if (row->itemsize == 4) fill_short_runs(dst, src, groups, bytes, 4);
        else fill_short_runs(dst, src, groups, bytes, 8);
    } else if (is_run(row) && 8 <= bytes && bytes < PIECE) {
        copy_short_runs(dst, src, groups, bytes, 8);
    } else if (is_run(row) && PIECE <= bytes && bytes <= SHORT_BYTES / 2) {
        copy_short_runs(dst, src, groups, bytes, PIECE);
    } else if (is_run(row) && bytes >= PIECE) {
        for (int64_t i = 0; i < count; i++) {
            /* A new row is a surprise to the hardware's prefetcher. */
            for (int64_t at = 0; at < bo_min(bytes, 4 * BO_CACHE_LINE); at += BO_CACHE_LINE)
                bo_prefetch(src, (i + 2) * groups.src + at);
            memcpy(dst + i * groups.dst, src + i * groups.src, (size_t)bytes);
        }
    } else if (items.count < bo_min(count, PIECE)) {
        for (int64_t i = 0; i < items.count; i++)
            copy_singly(row, dst + i * items.dst, src + i * items.src, groups);
    } else {
        for (int64_t i = 0; i < count; i++)
            copy_singly(row, dst + i * groups.dst, src + i * groups.src, items);
    }
}

static bool fills_dst(const bo_row_copy *row)
{
    return row->items.dst == row->itemsize && row->groups.dst == row->items.count * row->itemsize;
}

/* The bytes of src under so many groups. */
static int64_t span_of(const bo_row_copy *row, int64_t groups)
{
    return (groups - 1) * llabs(row->groups.src) + (row->items.count - 1) * llabs(row->items.src) +
           row->itemsize;
}

void bo_plan_row_copy(bo_row_copy *row, int64_t itemsize, bool swaps, bo_copy_axis items, bo_copy_axis groups)
{
    *row = (bo_row_copy){.itemsize = itemsize, .swaps = swaps, .items = items, .groups = groups};
    if (!fills_dst(row) || groups.dst > PIECE || groups.src == 0 || span_of(row, 1) > 2 * PIECE) return;
    const int64_t count =
        bo_min(bo_div(PIECE, groups.dst), bo_div(2 * PIECE - span_of(row, 1), llabs(groups.src)) + 1);
    if (count * items.count < 2) return;
    row->shuffle = bo_current_kernels()->shuffle_pieces;
    row->groups_a_shuffle = count;
    row->pieces = span_of(row, count) > PIECE ? 2 : 1;
    /* The bytes to spare lie towards the later groups. */
    const int64_t reach = (items.count - 1) * items.src;
    row->low = groups.src > 0 ? bo_min(0, reach) : bo_max(0, reach) + itemsize - row->pieces * PIECE;
    memset(row->index, BO_NO_BYTE, sizeof row->index);
    for (int64_t group = 0, to = 0; group < count; group++)
        for (int64_t item = 0; item < items.count; item++)
            for (int64_t byte = 0; byte < itemsize; byte++) {
                const uint64_t from = (uint64_t)(group * groups.src + item * items.src +
                                                 (swaps ? itemsize - 1 - byte : byte) - row->low);
                row->index[from / PIECE][to++] = from % PIECE;
            }
}

static void repeat_group(const bo_row_copy *row, char *dst, const char *src, int64_t count)
{
    copy_groups(row, dst, src, 1);
    for (int64_t done = row->groups.dst, block = done, all = count * done; done < all;) {
        memcpy(dst + done, dst, (size_t)bo_min(block, all - done));
        done += block;
        if (done <= LONGEST_REPEAT) block = done;
    }
}

void bo_copy_row(const bo_row_copy *row, char *dst, const char *src, int64_t groups)
{
    if (row->groups.src == 0 && fills_dst(row) && groups > FEW_GROUPS) {
        repeat_group(row, dst, src, groups);
        return;
    }
    int64_t done = 0;
    if (row->shuffle) {
        /* Whole pieces are loaded and stored, and must stay within the row. */
        const int64_t each = row->groups_a_shuffle, src_room = span_of(row, groups) - row->pieces * PIECE,
                      dst_room = groups * row->groups.dst - PIECE;
        if (src_room >= 0 && dst_room >= 0) {
            const int64_t last =
                bo_min(bo_div(src_room, llabs(row->groups.src)), bo_div(dst_room, row->groups.dst));
            row->shuffle(row, dst, src, bo_div(last, each) + 1);
            row->shuffle(row, dst + last * row->groups.dst, src + last * row->groups.src, 1);
            done = last + each;
        }
    }
    if (done < groups)
        copy_groups(row, dst + done * row->groups.dst, src + done * row->groups.src, groups - done);
}

/* ---- Any number of axes ---- */

/* Puts the axes in the memory order of dst, rising, and merges what steps as one. Returns their number. */
static int tidy(char **dst, const char **src, bo_copy_axis *axes, int ndim)
{
    int count = 0;
    for (int i = 0; i < ndim; i++) {
        bo_copy_axis axis = axes[i];
        if (axis.count == 1) continue;
        if (axis.dst < 0) {
            *dst += (axis.count - 1) * axis.dst;
            *src += (axis.count - 1) * axis.src;
            axis = (bo_copy_axis){axis.count, -axis.src, -axis.dst};
        }
        int place = count++;
        for (; place > 0 && axes[place - 1].dst < axis.dst; place--) axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    int merged = 0;
    for (int i = 0; i < count; i++) {
        bo_copy_axis axis = axes[i];
        if (merged && axes[merged - 1].src == axis.count * axis.src &&
            axes[merged - 1].dst == axis.count * axis.dst)
            axis.count *= axes[--merged].count;
        axes[merged++] = axis;
    }
    return merged;
}

typedef struct {
    bo_row_copy row;
    bo_transpose transpose;
} plane_copy;

static void copy_planes(const plane_copy *plane, char *dst, const char *src, const bo_copy_axis *axes,
                        int ndim)
{
    const bo_row_copy *row = &plane->row;
    if (ndim > 0)
        for (int64_t i = 0; i < axes->count; i++)
            copy_planes(plane, dst + i * axes->dst, src + i * axes->src, axes + 1, ndim - 1);
    else if (plane->transpose) plane->transpose(dst, src, row->itemsize, row->groups, row->items);
    else bo_copy_row(row, dst, src, row->groups.count);
}

/* The axis before the last along which src is contiguous, if a transposition suits the two. Or -1. */
static int axis_to_transpose(const bo_copy_axis *axes, int ndim, int64_t itemsize)
{
    const bo_copy_axis along = axes[ndim - 1];
    if (along.dst != itemsize || along.count * itemsize < PIECE || llabs(along.src) < PIECE) return -1;
    for (int i = 0; i < ndim - 1; i++)
        if (axes[i].src == itemsize && axes[i].count * itemsize >= PIECE) return i;
    return -1;
}

void bo_copy(void *untyped_dst, const void *untyped_src, int64_t itemsize, bool swaps, bo_copy_axis *axes,
             int ndim)
{
    char *dst = untyped_dst;
    const char *src = untyped_src;
    ndim = tidy(&dst, &src, axes, ndim);
    const bo_copy_axis one = {1, itemsize, itemsize}, last = ndim ? axes[ndim - 1] : one;
    const int across = ndim && !swaps ? axis_to_transpose(axes, ndim, itemsize) : -1;
    const bool is_group = last.count * itemsize <= PIECE || is_short_fill(last, itemsize, swaps) ||
                          (!swaps && last.src == itemsize && last.dst == itemsize);
    bo_copy_axis items = is_group || across >= 0 ? last : one,
                 groups = is_group ? (bo_copy_axis){1, 1, 1} : last;
    ndim -= ndim > 0;
    if (across >= 0) {
        groups = axes[across];
        memmove(axes + across, axes + across + 1, (size_t)(--ndim - across) * sizeof *axes);
    } else if (is_group && ndim) {
        groups = axes[--ndim];
        /* A row of a few small groups is mostly overhead, so the row runs along the longer axis. */
        if (ndim && groups.count < FEW_GROUPS && groups.count * items.count * itemsize <= BO_CACHE_LINE &&
            axes[ndim - 1].count > 2 * FEW_GROUPS) {
            const bo_copy_axis few = groups;
            groups = axes[ndim - 1];
            axes[ndim - 1] = few;
        }
    }
    plane_copy plane;
    plane.transpose = across >= 0 ? bo_current_kernels()->transpose : NULL;
    bo_plan_row_copy(&plane.row, itemsize, swaps, items, groups);
    /* Along a long row, and else in a later one. */
    const int64_t row_bytes = groups.count * llabs(groups.src);
    plane.row.ahead = groups.src < 0 ? -AHEAD_BYTES : AHEAD_BYTES;
    if (ndim && row_bytes && row_bytes < LONG_ROW_BYTES)
        plane.row.ahead = axes[ndim - 1].src * bo_ceil_div(AHEAD_BYTES, row_bytes);
    copy_planes(&plane, dst, src, axes, ndim);
}
