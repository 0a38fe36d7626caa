/* A window of stride 1 over a flat buffer, at a cost that hardly grows with its length.
   Taps are `unit` elements apart, so one routine serves every axis, layout and dilation. */
#ifndef BO_POOL_SEPARABLE_SLIDE_H
#define BO_POOL_SEPARABLE_SLIDE_H

#include "pool/reducers/reducer.h"
#include "pool/separable/buffers.h"

enum { RADIX = 4, DIRECT_TAPS = 8, SCAN_MIN_TAPS = 17, SCAN_MAX_TAPS = 512 };

/* Buffers have BO_BUFFER_VECTORS to spare at the end. An argmax counts from its own position. */
typedef struct {
    real *values;
    lane_int *tags;
} buffer;

typedef struct {
    int64_t taps, unit, tap_weight;
} slider;

typedef struct {
    buffer src;
    slider s;
    int64_t begin, end;
} tap_range;

BO_INLINE partial read_buffer(const reducer *r, buffer b, int64_t at, int64_t tap_offset)
{
    const partial stored = {load_reals(b.values + at), has_tag(r) ? load_ints(b.tags + at) : int_splat(0)};
    return moved(r, stored, int_splat(tap_offset));
}

BO_INLINE void write_buffer(const reducer *r, buffer b, int64_t at, partial value)
{
    store_reals(b.values + at, value.value);
    if (has_tag(r)) store_ints(b.tags + at, value.tag);
}

BO_INLINE void add_taps_of(const reducer *r, tap_range range, int64_t at, partial results[BO_BUFFER_VECTORS])
{
    for (int64_t tap = range.begin; tap < range.end; tap++) {
        BO_UNROLL
        for (int i = 0; i < BO_BUFFER_VECTORS; i++)
            results[i] = r->combine(results[i], read_buffer(r, range.src, at + tap * range.s.unit + i * LANES,
                                                            tap * range.s.tap_weight));
    }
}

/* dst = `head`, which is not empty, then `tail`. dst may be the source of either. */
BO_INLINE void fold_taps(const reducer *r, buffer dst, tap_range head, tap_range tail, int64_t count)
{
    const int64_t first = head.begin++;
    for (int64_t at = 0; at < count; at += BO_BUFFER_VECTORS * LANES) {
        partial results[BO_BUFFER_VECTORS];
        BO_UNROLL
        for (int i = 0; i < BO_BUFFER_VECTORS; i++)
            results[i] =
                read_buffer(r, head.src, at + first * head.s.unit + i * LANES, first * head.s.tap_weight);
        add_taps_of(r, head, at, results);
        add_taps_of(r, tail, at, results);
        BO_UNROLL
        for (int i = 0; i < BO_BUFFER_VECTORS; i++) write_buffer(r, dst, at + i * LANES, results[i]);
    }
}

/* van Herk, Gil and Werman: with blocks one tap shorter than the window, each window is a suffix
   of one block and a prefix of the next. Needs a unit of at least a vector. */
BO_INLINE void scan_blocks(const reducer *r, buffer dst, buffer src, slider s, int64_t count)
{
    const int64_t block = s.taps - 1, block_length = block * s.unit;
    for (int64_t start = 0; start < count; start += block_length)
        for (int64_t column = 0; column < s.unit; column += LANES) {
            const int64_t first = start + bo_min(column, s.unit - LANES);
            if (first >= count) break;
            int64_t at = first + block_length - s.unit;
            partial suffix = read_buffer(r, src, at, 0);
            for (;; at -= s.unit) {
                write_buffer(r, dst, at, suffix);
                if (at == first) break;
                suffix = moved(r, suffix, int_splat(s.tap_weight));
                suffix = r->combine(read_buffer(r, src, at - s.unit, 0), suffix);
            }
            partial prefix = read_buffer(r, src, first + block_length, block * s.tap_weight);
            for (const int64_t end = bo_min(count, first + block_length);;) {
                write_buffer(r, dst, at, r->combine(read_buffer(r, dst, at, 0), prefix));
                if ((at += s.unit) >= end) break;
                prefix = moved(r, prefix, int_splat(-s.tap_weight));
                prefix = r->combine(prefix, read_buffer(r, src, at + block_length, block * s.tap_weight));
            }
        }
}

BO_INLINE void swap_buffers(buffer *a, buffer *b)
{
    const buffer old = *a;
    *a = *b;
    *b = old;
}

/* The two loops above, for one reducer. */
typedef struct {
    void (*fold)(buffer dst, const tap_range *head, const tap_range *tail, int64_t count);
    void (*scan)(buffer dst, buffer src, slider s, int64_t count);
    int64_t chained_taps;
} slide_loops;

/* Leaves `count` results in buffers[0], and uses the other two as it likes. */
BO_NOINLINE void slide(const slide_loops *loops, buffer buffers[BO_BUFFERS], slider s, int64_t count)
{
    const tap_range none = {0};
    tap_range tail = none;
    const int64_t most_folded = s.taps <= loops->chained_taps ? s.taps : DIRECT_TAPS;
    /* Each round joins RADIX neighbours into one tap. Taps left over wait in the tail, in buffers[1]. */
    while (s.taps > most_folded &&
           (s.unit < BO_MAX_LANES || s.taps < SCAN_MIN_TAPS || s.taps > SCAN_MAX_TAPS)) {
        const tap_range neighbours = {buffers[0], s, 0, RADIX},
                        left_over = {buffers[0], s, s.taps / RADIX * RADIX, s.taps};
        if (s.taps % RADIX && tail.end) {
            loops->fold(buffers[1], &left_over, &tail, count);
            tail = (tap_range){buffers[1], s, 0, 1};
        } else if (s.taps % RADIX) {
            tail = left_over;
            swap_buffers(&buffers[0], &buffers[1]);
        }
        s = (slider){s.taps / RADIX, s.unit * RADIX, s.tap_weight * RADIX};
        loops->fold(buffers[0], &neighbours, &none, count + (s.taps - 1) * s.unit);
    }
    if (s.taps > most_folded) {
        loops->scan(buffers[2], buffers[0], s, count);
        swap_buffers(&buffers[0], &buffers[2]);
        s.taps = 1;
    }
    if (s.taps > 1 || tail.end) loops->fold(buffers[0], &(tap_range){buffers[0], s, 0, s.taps}, &tail, count);
}

#endif
